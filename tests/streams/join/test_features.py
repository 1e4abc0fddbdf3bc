import numpy as np
import pytest

from cpsnet.schema import packets as p
from cpsnet.schema.addresses import IPV4_PREFIX, ip_text
from cpsnet.schema.features import CYBER, LIST_COLUMNS, PHYSICAL
from cpsnet.schema.inventory import InventoryEntry
from cpsnet.schema.protocols import PROTOCOL_CODES, PortClass
from tests.streams.traffic import BROADCAST, feature, frames, host, in_order, merged, readings, run

PLC, HMI = host(1), host(2)


def test_the_catalogue_has_the_84_released_features():
    assert sum(each.released for each in CYBER + PHYSICAL) + len(LIST_COLUMNS) == 84


def test_statistics_equal_numpys_on_random_headers():
    rng = np.random.default_rng(0)
    size = 5000
    fields = {
        "frame_bytes": rng.integers(60, 65000, size),
        "ip_bytes": rng.integers(40, 1500, size),
        "ttl": rng.integers(1, 256, size),
        "tcp_flags": rng.integers(0, 64, size),
        "tcp_window": rng.integers(0, 65536, size),
        "payload_bytes": rng.integers(0, 1400, size),
    }
    packets = frames(np.sort(rng.uniform(0, 9.9, size)), HMI, PLC, **fields)
    (window,), _ = run(packets)
    gaps_s = np.diff(packets["time_ns"], prepend=packets["time_ns"][0]) / 1e9
    stems = ("packet-size", "ip-length", "ttl", "tcp-flags", "window-size", "payload-length")
    for stem, values in (*zip(stems, fields.values(), strict=True), ("time-delta", gaps_s)):
        found = [
            feature(window, PLC[0], f"{stem}_{s}") for s in ("avg", "max", "min", "std_deviation")
        ]
        assert found == pytest.approx([values.mean(), values.max(), values.min(), values.std()])
    assert feature(window, PLC[0], "tcp-flags-rst_count") == np.count_nonzero(
        fields["tcp_flags"] & 4
    )


def test_src_is_sent_but_address_sets_span_both_directions():
    packets = in_order(
        frames([1, 2, 3], HMI, PLC), frames([4], PLC, HMI, src_port=502, dst_port=40000)
    )
    (window,), _ = run(packets)
    expected = {
        "packets_src_count": 1, "packets_dst_count": 3, "interval-packets": 1000,
        "ips_src_count": 2, "ports_dst_count": 2, "ports_all_count": 2, "served_count": 1,
        "requested_count": 0, "control_count": 4, "top-protocol": PROTOCOL_CODES["modbus"],
        "top-port-class": PortClass.CONTROL,
    }  # fmt: skip
    assert {name: feature(window, PLC[0], name) for name in expected} == expected


def test_a_broadcast_counts_only_for_its_sender():
    udp = {"traits": p.HAS_IP | p.HAS_UDP, "ip_protocol": p.IP_UDP, "tcp_flags": 0}
    (window,), _ = run(in_order(frames([1], HMI, BROADCAST, **udp), frames([2], PLC, HMI)))
    assert feature(window, PLC[0], "packets_all_count") == 1
    assert feature(window, HMI[0], "broadcast_src_count") == 1
    assert feature(window, HMI[0], "payload-length_max") == 12 + 8


@pytest.mark.parametrize("sources", [999, 1000, 1001, 20_000, 90_000, 400_000])
def test_distinct_counts_are_exact_while_few_then_within_two_percent(sources):
    flood = frames(np.linspace(0, 9, sources), HMI, PLC, tcp_flags=p.SYN)
    flood["src_ip_low"] = IPV4_PREFIX | (0x20000000 + 7919 * np.arange(sources))
    (window,), _ = run(flood)
    tolerance = 0 if sources <= 1000 else 0.02
    assert feature(window, PLC[0], "ips_src_count") == pytest.approx(sources, rel=tolerance)
    assert feature(window, PLC[0], "ips_all_count") == pytest.approx(sources + 1, rel=tolerance)
    assert feature(window, PLC[0], "ips_dst_count") == 1
    assert feature(window, PLC[0], "opens_dst_count") == sources


def test_a_new_control_client_shows_among_busier_conversations():
    chatter = [frames(np.arange(0, 30, 0.5), host(n), PLC, dst_port=80) for n in range(10, 40)]
    *_, last = run(in_order(*chatter, frames([25], HMI, PLC)))[0]
    of_plc = last.conversations[last.conversations["device"] == 0]
    (new,) = of_plc[of_plc["age_windows"] == 0]
    assert ip_text(new["peer_ip_high"], new["peer_ip_low"]) == HMI[1]
    assert (new["port"], new["serving"]) == (502, True)
    assert last.devices[new["peer_device"]].mac == HMI[0]


def test_values_come_from_the_main_topic_and_counts_from_all():
    inventory = (InventoryEntry("oven", topics=("oven/temp", "oven/#")),)
    logged = merged(readings([1, 2, 5], "oven/temp", [10, 20, 60]), readings([3], "oven/door", 1e6))
    (window,), _ = run(frames([1], HMI, PLC), logged, inventory=inventory)
    expected = {
        "log_messages_count": 4, "log_interval-messages": 2000, "log_data-ranges_avg": 30,
        "log_data-ranges_max": 60, "log_data-ranges_std_deviation": np.std([10, 20, 60]),
    }  # fmt: skip
    assert {name: feature(window, "oven", name) for name in expected} == pytest.approx(expected)
    assert window.sensor_names == [("oven/door", ""), ("oven/temp", "")]


def test_young_conversations_are_counted_apart_from_their_background():
    packets = in_order(
        frames(np.arange(0, 100, 0.5), HMI, PLC),
        frames(np.arange(80, 100, 2), host(9), PLC, dst_port=22),
    )
    *_, last = run(packets)[0]
    expected = {
        "young-served-packets_count": 5, "young-callers_count": 1, "new-served_count": 0,
        "lead-port-class": PortClass.SHELL, "heavy-callers_count": 1,
        "lead-age": 1, "lead-duty": 1, "lead-missed": 8,
    }  # fmt: skip
    assert {name: feature(last, PLC[0], name) for name in expected} == expected


def test_the_lead_conversations_requests_and_replies_are_measured_apart():
    web = {"dst_port": 80}
    packets = in_order(
        frames(np.arange(0, 10, 0.1), HMI, PLC, payload_bytes=0),
        frames([1, 2], host(9), PLC, tcp_flags=p.SYN, payload_bytes=0, **web),
        frames([3, 4, 5], host(9), PLC, payload_bytes=[100, 200, 600], **web),
        frames(4.5, host(9), PLC, dst_port=81, payload_bytes=999),
        frames([6, 7], PLC, host(9), src_port=80, dst_port=40000, payload_bytes=[1000, 0]),
    )
    (window,), _ = run(packets)
    expected = {
        "packets_count": 7, "opens_count": 2, "requests_count": 3, "replies_count": 1,
        "request-length_avg": 300, "request-length_std_deviation": np.std([100, 200, 600]),
        "reply-length_avg": 1000, "reply-length_std_deviation": 0,
    }  # fmt: skip
    found = {name: feature(window, PLC[0], f"lead-{name}") for name in expected}
    assert found == pytest.approx(expected)


@pytest.mark.parametrize(
    ("seconds", "young"),
    [
        (np.arange(50, 1_000, 5), True),  # though it has filled most of the watch
        (np.arange(50, 1_000, 94.5), False),  # so slow that the watch had only just missed it
        (np.arange(50, 4_000, 5), False),  # after an hour
        ([0, 2_000], True),  # back after a silence longer than a history
    ],
)
def test_a_conversation_is_young_if_its_rhythm_says_that_it_began(seconds, young):
    background = frames(np.arange(0, seconds[-1], 5), HMI, PLC)
    *_, last = run(in_order(background, frames(seconds, host(9), PLC, dst_port=22)))[0]
    assert feature(last, PLC[0], "young-served_count") == young


def test_a_refusal_belongs_to_its_attempt_though_the_client_has_the_lower_port():
    attempt = frames(1, HMI, PLC, tcp_flags=p.SYN, src_port=3560, dst_port=13969)
    refusal = frames(2, PLC, HMI, tcp_flags=p.RST | p.ACK, src_port=13969, dst_port=3560)
    (window,), _ = run(in_order(attempt, refusal))
    assert window.conversations[["port", "packets"]].tolist() == [(13969, 2)] * 2


def test_a_forged_flood_does_not_hide_a_devices_real_conversations():
    flood = frames(np.linspace(1, 9, 3_000), host(9), PLC, tcp_flags=p.SYN, dst_port=80)
    flood["src_ip_low"] = IPV4_PREFIX + (11 << 24) + np.arange(len(flood))
    (window,), _ = run(in_order(frames(np.arange(0, 10, 0.5), HMI, PLC), flood))
    talks = window.conversations
    assert talks["packets"][talks["serving"] & (talks["port"] == 502)].tolist() == [20]
