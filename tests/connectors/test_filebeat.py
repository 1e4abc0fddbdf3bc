import json
import random

import pytest
from msgspec.structs import replace

from cpsnet.connectors.events import Event
from cpsnet.connectors.filebeat import end_marker, parse_events, write_event
from cpsnet.schema import wire
from cpsnet.schema.limits import MAX_JSON_DEPTH, MAX_RECORD_BYTES
from cpsnet.schema.messages import End, ReadingBatch
from cpsnet.schema.readings import Channel
from cpsnet.schema.tally import Tally
from cpsnet.streams.join import Join
from tests.connectors.made_up import OVEN_IP, OVEN_MAC, at, filebeat, listed, mutations
from tests.streams.traffic import split


def parsed(*events):
    values = [e if isinstance(e, bytes) else json.dumps(e).encode() for e in events]
    return parse_events(enumerate(values, 100))


def only_batch(*events):
    (message,) = parsed(*events).messages
    return message.body


def test_events_are_batched_by_site_with_their_offsets():
    north = {"site": "north", "run": "the user's own field"}
    first, second = parsed(
        filebeat(1, '{"temp":21.5,"fan":{"rpm":900}}', fields=north),
        filebeat(2, "ON"),
        filebeat(3, "hello", fields=north),
    ).messages
    assert [(m.site, m.run) for m in (first, second)] == [("north", ""), ("default", "")]
    assert listed(first.body.readings) == [
        (1, "plant/oven", "temp", 21.5),
        (1, "plant/oven", "fan.rpm", 900),
        (3, "plant/oven", "", None),
    ]
    assert first.body.readings.rows[["offset", "position"]].tolist() == [
        (100, 0),
        (100, 1),
        (102, 0),
    ]


def test_a_retry_has_the_same_fingerprint_and_no_other_message_does():
    event = filebeat(1)
    others = [
        filebeat(1.001),
        filebeat(1, "21.6"),
        filebeat(1, topic="plant/fan"),
        event | {"mqtt": event["mqtt"] | {"message_id": 7}},
        event | {"@metadata": {"_id": "a"}},
    ]
    retry = dict(reversed(event.items()))  # Go writes keys in any order
    prints = only_batch(retry, event, *others).readings.rows["fingerprint"].tolist()
    assert prints[0] == prints[1]
    assert len({0, *prints}) == 2 + len(others)


def test_a_decoded_payload_reads_like_its_text():
    plain = filebeat(1, '{"temp":21.5}', host={"name": "gw", "cpus": 4})
    bare = {key: value for key, value in plain.items() if key != "message"}
    forms = (plain, bare | {"json": {"temp": 21.5}}, bare | {"temp": 21.5})
    assert listed(only_batch(*forms).readings) == [(1, "plant/oven", "temp", 21.5)] * 3


def test_all_that_gives_no_reading_is_counted_and_the_stream_goes_on():
    result = parsed(
        filebeat(1, retained=True),
        {"@timestamp": "2025-01-16T04:00:00Z", "message": "sshd: session opened"},
        b"\xff not json",
        b"[1]",
        filebeat(2) | {"@timestamp": "2025-01-16T04:00:02"},
        filebeat(3, topic=7),
        filebeat(4, "x" * MAX_RECORD_BYTES),
        b'{"a":' * 5000 + b"1" + b"}" * 5000,
        filebeat(5),
    )
    batch = result.messages[0].body
    assert listed(batch.readings) == [(5, "plant/oven", "", 21.5)]
    assert batch.tally.readings == 3
    assert batch.tally.set_aside == {
        "retained": 1,
        "unrelated": 1,
        "malformed": 3,
        "no time": 1,
        "oversized": 1,
        "oversized: nesting": 1,
    }
    assert [each.offset for each in result.unreadable] == [102, 103, 104, 105, 106, 107]


def test_nesting_is_limited_exactly():
    def nest(levels):
        return filebeat(1, extra=json.loads("[" * (levels - 1) + "]" * (levels - 1)))

    batch = only_batch(nest(MAX_JSON_DEPTH), nest(MAX_JSON_DEPTH + 1))
    assert (batch.readings.messages, batch.tally.set_aside) == (1, {"oversized: nesting": 1})


def test_a_run_ends_after_its_readings():
    event = write_event(Event(at(1), "plant/oven", "1", OVEN_MAC, OVEN_IP), "s", "r", 2)
    batch, end = parsed(event, end_marker("s", "r")).messages
    assert [(m.site, m.run, type(m.body)) for m in (batch, end)] == [
        ("s", "r", ReadingBatch),
        ("s", "r", End),
    ]
    assert batch.body.readings.channels == [Channel("plant/oven", "", OVEN_MAC, OVEN_IP)]


def test_no_event_can_end_a_live_site():
    assert only_batch(end_marker("s", "")).tally.set_aside == {"unrelated": 1}


def test_every_mutated_event_is_used_or_counted():
    event = filebeat(1, '{"a":[1,2]}', fields={"site": "n"}, source={"ip": OVEN_IP})
    values = list(mutations(json.dumps(event).encode(), random.Random(5), 5000))
    odd = [None, 1, -1e300, True, "", [], [[]], {}, {"topic": {}}]
    values += [event | {key: value} for key in event for value in odd]
    values += [event | {"mqtt": event["mqtt"] | {k: v}} for k in event["mqtt"] for v in odd]
    bodies = [message.body for message in parsed(*values).messages]
    assert sum(b.readings.messages + sum(b.tally.set_aside.values()) for b in bodies) == len(values)


@pytest.mark.parametrize("again_from", range(5))
def test_what_a_router_repeats_after_a_crash_is_counted_once(again_from):
    events = [filebeat(1, retained=True), b"{", filebeat(2), {"log": 1}, filebeat(3, retained=True)]
    records = [e if isinstance(e, bytes) else json.dumps(e).encode() for e in events * 2]
    join = Join()
    output = join.on_packets(End())
    for first, stop in ((0, 4), (again_from, 10)):
        (message,) = parse_events(enumerate(records[first:stop], first)).messages
        body = wire.decode(wire.encode(message.body), ReadingBatch)
        output += join.on_readings(replace(body, offsets=(first, stop)))
    _, tally = split(output + join.on_readings(End()))
    assert tally == Tally(0, 6, {"retained": 4, "malformed": 2, "unrelated": 2, "repeated": 1})
