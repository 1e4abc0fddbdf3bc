import math
import random
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cpsnet.connectors.payloads import parse_payload
from cpsnet.schema.limits import MAX_RECORD_BYTES
from cpsnet.schema.packets import SYN
from cpsnet.schema.readings import Channel, ValueType
from tests.connectors.capture.build import (
    CONNACK,
    SENSOR,
    SENSOR_MAC,
    START_NS,
    Connection,
    connect,
    message,
    pcap,
    publish,
    read,
    text,
)

PING = message(0xC0)


def alias(number):
    return struct.pack("!BH", 0x23, number)


def pieces(stream, size):
    return [stream[at : at + size] for at in range(0, len(stream), size)]


def counting(count):
    return [("plant/oven", float(number)) for number in range(count)]


def counted(count, **options):
    return [publish("plant/oven", b"%d" % number, **options) for number in range(count)]


def test_a_reading_has_its_fields_its_publisher_and_the_time_of_its_last_piece():
    client, payload = Connection(), b'{"t": 21.5, "seq": 9, "fan": {"rpm": 900}}'
    frames = map(client.send, pieces(publish("plant/oven", payload), 30))
    packets, readings, _ = read(pcap(frames))
    assert [readings.channels[at] for at in readings.rows["channel"]] == [
        Channel("plant/oven", field, SENSOR_MAC, SENSOR) for field in ("t", "fan.rpm")
    ]
    columns = ["time_ns", "value", "position", "value_type", "payload_bytes"]
    assert readings.rows[columns].tolist() == [
        (START_NS + 10**6, value, position, ValueType.OBJECT, len(payload))
        for position, value in enumerate((21.5, 900))
    ]
    assert packets["mqtt_publishes"].tolist() == [1, 0]


@pytest.mark.parametrize("version", [3, 4, 5])
@pytest.mark.parametrize("size", [1, 2, 7, 50, 9999])
def test_publishes_are_read_however_they_are_packed_or_split(version, size):
    properties = b"\x26" + text("key") + text("value") + b"\1\1" if version == 5 else None
    stream = connect(version) + PING.join(counted(20, properties=properties, packet_id=7))
    result = read(pcap(map(Connection().send, pieces(stream, size))))
    assert result.values == counting(20)
    assert (result.packets["mqtt_publishes"].sum(), result.packets["mqtt_connects"].sum()) == (
        20,
        1,
    )


@pytest.mark.parametrize("properties", [None, b"", b"\3" + text("text/plain")])
def test_the_version_is_worked_out_where_the_capture_began_after_connect(properties):
    client = Connection()
    frames = map(client.send, [b'end of another"}', *counted(3, properties=properties)])
    assert read(pcap(frames)).values == counting(3)


def test_a_brokers_deliveries_count_as_publishes_but_not_as_readings():
    client, (first, second) = Connection(), counted(2)
    result = read(pcap([client.send(first), client.receive(first + second)]))
    assert result.values == counting(1)
    assert result.packets["mqtt_publishes"].tolist() == [1, 2]


@pytest.mark.parametrize("seed", range(30))
def test_repeated_overlapping_and_reordered_segments_give_each_reading_once(seed):
    draw = random.Random(seed)
    first = draw.choice([1000, 2**32 - 300])  # sequence numbers wrap
    client, stream = Connection(sequence=first), b"".join(counted(60))
    frames, start = [client.send(connect())], client.sent

    def segment(begin, end):
        client.sent = start + begin
        return client.send(stream[begin:end])

    cuts = [0, *sorted(draw.sample(range(1, len(stream)), 39)), len(stream)]
    for group in range(0, 40, 4):
        for place in draw.sample(range(group, group + 4), 4):
            frames.append(segment(cuts[place], cuts[place + 1]))
        frames.append(segment(draw.randrange(cuts[group + 4]), cuts[group + 4]))
    result = read(pcap(frames))
    assert sorted(result.values) == counting(60)
    assert result.packets["mqtt_publishes"].sum() == 60
    assert read(pcap(frames), chunk_bytes=1).content == result.content


def test_readings_go_on_at_once_after_a_segment_that_never_comes():
    frames = list(map(Connection().send, counted(20)))
    assert read(pcap(frames[::2])).values == counting(20)[::2]


def test_a_forged_segment_far_ahead_does_not_hide_the_real_ones():
    client, frames = Connection(), []
    for number, real in enumerate(counted(10)):
        frames += client.send(real), Connection(sequence=10**6 * (number + 1)).send(PING)
    assert read(pcap(frames)).values == counting(10)


def test_a_client_that_reboots_into_the_same_port_and_sequence_is_read_again():
    frames = []
    for each in counted(2):
        client = Connection()
        frames += client.send(b"", SYN), client.send(connect()), client.send(each)
    assert read(pcap(frames)).values == counting(2)


def test_a_publish_sent_again_after_reconnecting_is_a_repeat_unless_the_first_was_missed():
    sent = [(1, 0), (1, 8), (2, 8), (1, 0)]
    frames = [
        Connection(port=port).send(publish("plant/oven", b"0", packet_id=number, flags=flags))
        for port, (number, flags) in enumerate(sent, 40000)
    ]
    _, readings, tally = read(pcap(frames))
    assert (readings.messages, tally.readings) == (3, 1)
    assert tally.set_aside == {"repeated: MQTT publish": 1}


def test_topic_aliases_belong_to_their_connection():
    one, other = Connection(), Connection(port=40001)
    frames = [
        one.send(connect(5) + publish("plant/oven", b"0", properties=alias(1))),
        other.send(publish("", b"9", properties=alias(1))),
        one.send(publish("", b"1", properties=alias(1))),
        one.send(publish("plant/fan", b"2", properties=alias(1))),
        one.send(publish("", b"3", properties=alias(1))),
    ]
    result = read(pcap(frames))
    assert result.values == [*counting(2), ("plant/fan", 2), ("plant/fan", 3)]
    assert result.tally.set_aside == {"unknown device: MQTT topic alias": 1}


def test_clients_that_reboot_together_into_the_same_ports_keep_their_aliases_apart():
    frames = []
    for _ in range(2):
        clients = {"plant/oven": Connection(), "plant/fan": Connection("10.0.0.11")}
        frames += [client.send(b"", SYN) for client in clients.values()]
        frames += [
            client.send(connect(5) + publish(topic, b"0", properties=alias(1)))
            for topic, client in clients.items()
        ]
    frames.append(clients["plant/oven"].send(publish("", b"1", properties=alias(1))))
    assert read(pcap(frames)).values[-1] == ("plant/oven", 1)


@pytest.mark.parametrize(("version", "read_on"), [(3, 2), (4, 0)])
def test_only_version_3_1_may_leave_anything_in_the_flags_that_a_message_does_not_use(
    version, read_on
):
    client, (first, second) = Connection(), counted(2)
    stream = message(0x60, b"\0\7") + first + message(0x42, b"\0\7") + second
    frames = [client.send(connect(version)), client.send(stream)]
    assert read(pcap(frames)).values == counting(read_on)


def test_another_port_is_mqtt_for_whoever_connects_and_for_all_once_the_broker_has_answered():
    new, old = (Connection(port=port, broker_port=1884) for port in (40000, 40001))
    unseen, first, second = publish("plant/oven", b"9"), *counted(2)
    frames = [old.send(unseen), new.send(connect()), old.send(unseen), new.send(first)]
    assert read(pcap([*frames, new.receive(CONNACK), old.send(second)])).values == counting(2)


def test_a_publish_that_the_snap_length_cut_is_counted_and_gives_no_value():
    client = Connection()
    frames = map(client.send, [publish("plant/oven", b"1" * 99), *counted(1)])
    result = read(pcap(frames, snap=96))
    assert result.values == counting(1)
    assert result.packets["mqtt_publishes"].tolist() == [1, 1]
    assert (result.tally.readings, result.tally.set_aside) == (1, {"cut short: MQTT publish": 1})


@pytest.mark.parametrize("later", [0, 2])
def test_a_publish_whose_end_never_comes_is_counted_when_the_capture_ends(later):
    client, whole = Connection(), publish("plant/oven", b"1" * 99)
    begun, _, *others = map(client.send, [whole[:50], whole[50:], *counted(later)])
    result = read(pcap([begun, *others]))
    assert result.values == counting(later)
    assert (result.tally.readings, result.tally.set_aside) == (1, {"cut short: MQTT publish": 1})


def test_a_malformed_or_oversized_publish_is_counted_and_the_stream_goes_on():
    fits = publish("a", b"7".ljust(MAX_RECORD_BYTES - 7))
    assert len(fits) == MAX_RECORD_BYTES
    stream = connect() + fits + publish("a", bytes(MAX_RECORD_BYTES)) + publish("a/#", b"1")
    result = read(pcap(map(Connection().send, pieces(stream + counted(1)[0], 60_000))))
    assert result.values == [("a", 7), *counting(1)]
    assert result.tally.set_aside == {"malformed: MQTT publish": 1, "oversized: MQTT publish": 1}


def test_a_flood_of_forged_connections_does_not_displace_a_real_one():
    client, whole = Connection(), publish("", b"1", properties=alias(1))
    opening = [connect(5), publish("plant/oven", b"0", properties=alias(1)) + whole[:4]]
    forged = bytearray(Connection().send(publish("plant/oven", b"x" * 50)[:20]))
    frames = list(map(client.send, opening))
    for address in range(150_000):  # more than the table holds
        forged[26:30] = address.to_bytes(4)
        frames.append(bytes(forged))
    result = read(pcap([*frames, client.send(whole[4:])]))
    assert result.values == counting(2)
    assert result.tally.set_aside["cut short: MQTT publish"] == 150_000


def test_more_publishes_than_one_collection_holds_are_all_read():
    stream = b"".join(counted(50_000))
    assert read(pcap(map(Connection().send, pieces(stream, 60_000)))).values == counting(50_000)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.lists(st.text("0123456789" * 2 + ".-e+ ", max_size=19), min_size=1, max_size=30))
def test_the_kernels_numbers_are_parse_payloads(payloads):
    stream = connect() + b"".join(publish("a", payload.encode()) for payload in payloads)
    rows = read(pcap([Connection().send(stream)])).readings.rows
    parsed = map(parse_payload, payloads)
    expected = [(kind.value, values[0][1] if values else math.nan) for kind, values in parsed]
    assert repr(rows[["value_type", "value"]].tolist()) == repr(expected)
