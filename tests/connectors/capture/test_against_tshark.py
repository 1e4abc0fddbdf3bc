import lzma

import pytest

from cpsnet.connectors.capture import read_captures
from cpsnet.connectors.files import file_source
from cpsnet.schema.features import CYBER_INDEX
from cpsnet.schema.limits import HISTORY_WINDOWS, WINDOW_NS
from cpsnet.schema.messages import Begin, End
from cpsnet.schema.packets import PACKET
from cpsnet.schema.windows import Window
from cpsnet.streams.join import Join
from tests.connectors.capture import reference
from tests.connectors.capture.build import pcap, read
from tests.connectors.capture.samples import EVERY_FORM, public_captures
from tests.connectors.capture.tshark import dissected, tshark

NETLINK = "pcap-be-usec-netlink.pcap"


def differences(path):
    packets = read(file_source(path)).packets
    for number, (ours, theirs) in enumerate(zip(packets, dissected(path), strict=True), 1):
        for name in PACKET.names:
            if theirs[name] is not None and ours[name] != theirs[name]:
                yield f"{path.name} frame {number} {name}: {ours[name]} != {theirs[name]}"


def test_every_field_of_every_public_capture_is_tsharks(public_data):
    paths = [path for path in public_captures(public_data) if path.name != NETLINK]
    assert [line for path in paths for line in differences(path)] == []


def test_every_field_of_every_made_up_form_is_tsharks(tmp_path):
    (path := tmp_path / "forms.pcap").write_bytes(pcap(EVERY_FORM))
    assert list(differences(path)) == []


def test_an_unknown_link_type_is_counted_and_named(public_data):
    path = public_data / "captures" / NETLINK
    tally = read(file_source(path)).tally
    assert tally.packets == len(dissected(path))
    assert tally.set_aside == {"unknown link type: netlink (253)": tally.packets}


def test_readings_are_the_publishes_that_tshark_sees_going_to_a_broker(public_data, tmp_path):
    mqttset = tmp_path / "mqttset.pcap"
    mqttset.write_bytes(
        lzma.decompress((public_data / "recordings/mqttset-benign.pcap.xz").read_bytes())
    )
    for path in [*(public_data / "captures").glob("mqtt*"), mqttset]:
        options = "-Y", "tcp.dstport == 1883 && mqtt.msgtype == 3", "-T", "fields"
        fields = "ip.src", "ipv6.src", "tcp.srcport", "tcp.seq_raw", "mqtt.topic"
        lines = tshark(path, *options, *(f"-e{field}" for field in fields)).decode().splitlines()
        rows = (line.split("\t") for line in dict.fromkeys(lines))  # without repeated segments
        theirs = [(v4 or v6, topic) for v4, v6, *_, topics in rows for topic in topics.split(",")]
        packets, readings, tally = read(file_source(path))
        firsts = readings.rows["channel"][readings.rows["position"] == 0]
        assert [(readings.channels[at].ip, readings.channels[at].topic) for at in firsts] == theirs
        assert not tally.set_aside
    assert (len(packets), len(theirs)) == (54_477, 13_985)


def windows_of(path):
    join = Join()
    bodies = [Begin("packets"), *read_captures([file_source(path)]), End()]
    return [out for body in bodies for out in join.on_packets(body)]


def timed(frames):
    """Gives each frame its neighbour's time if it has none, and its gap to the one before."""
    latest_ns = next(frame["time_ns"] for frame in frames if frame["time_ns"] is not None)
    for frame in frames:
        time_ns = latest_ns if frame["time_ns"] is None else frame["time_ns"]
        jumped = abs(time_ns - latest_ns) > HISTORY_WINDOWS * WINDOW_NS
        yield frame | {"time_ns": time_ns, "gap_s": 0 if jumped else (time_ns - latest_ns) / 1e9}
        latest_ns = time_ns


def test_window_features_are_a_plain_references_from_tsharks_fields(public_data):
    faults, compared = [], 0
    for path in public_captures(public_data):
        if path.name == NETLINK:
            continue
        output = windows_of(path)
        windows = [window for window in output if isinstance(window, Window)]
        filled = {window.index for window in windows}
        frames = [f for f in timed(dissected(path)) if f["time_ns"] // WINDOW_NS in filled]
        frames = list(timed(frames))
        aside = [
            sum(out.tally.set_aside.get(why, 0) for out in output) for why in ("late", "stray time")
        ]
        assert len(frames) + sum(aside) == len(dissected(path)), path.name
        for window in windows:
            within = [frame for frame in frames if frame["time_ns"] // WINDOW_NS == window.index]
            for device, vector in zip(window.devices, window.cyber, strict=True):
                if device.origin == "topic" or not within:
                    continue
                expected = reference.features(device, within)
                compared += expected["network_packets_all_count"] > 0
                faults += [
                    f"{path.name} {window.index} {device.name} {name}: {ours} != {value}"
                    for name, value in expected.items()
                    if (ours := vector[CYBER_INDEX[name]]) != pytest.approx(value, abs=1e-6)
                ]
    assert faults == []
    assert compared > 150
