"""Filebeat's Kafka output: read for the router, and written for a replay."""

from collections.abc import Iterable
from typing import NamedTuple

import orjson

from ..schema.addresses import ecs_mac
from ..schema.messages import DEFAULT_SITE, LIVE, End, Message, ReadingBatch
from ..schema.tally import Reason, Tally
from .events import (
    Document,
    Event,
    SetAsideError,
    event_of,
    group,
    nested,
    parse_document,
    readings_of,
)
from .times import AmbiguousError, time_text

RUN_FIELD = "cpsnet_run"  # under `fields`; a user's own `fields.run` must not make a replay
END_FIELD = "cpsnet_end"


class Unreadable(NamedTuple):
    offset: int
    value: bytes
    reason: str


class ParsedEvents(NamedTuple):
    messages: list[Message]
    """A ReadingBatch for each site and run, and after it any End. Callers name the source."""
    unreadable: list[Unreadable]
    """For the dead-letter topic. The batches' tallies already count them."""


class _Batch:
    def __init__(self) -> None:
        self.events: list[Event] = []
        self.offsets: list[int] = []
        self.tally = Tally()
        self.aside: list[tuple[int, str, bool]] = []

    def body(self) -> ReadingBatch:
        return ReadingBatch(readings_of(self.events, self.offsets), self.tally, aside=self.aside)


def parse_events(
    events: Iterable[tuple[int, bytes]], default_site: str = DEFAULT_SITE
) -> ParsedEvents:
    """`events` are the offsets and values of one partition. No value can make this raise."""
    parsed = ParsedEvents([], [])
    batches: dict[tuple[str, str], _Batch] = {}
    for offset, value in events:
        key, outcome = _read(value, default_site)
        if isinstance(outcome, End):
            if key in batches:
                parsed.messages.append(Message(*key, batches.pop(key).body()))
            parsed.messages.append(Message(*key, outcome))
            continue
        batch = batches.get(key) or batches.setdefault(key, _Batch())
        if isinstance(outcome, Event):
            batch.events.append(outcome)
            batch.offsets.append(offset)
        else:
            outcome.count_in(batch.tally)
            batch.aside.append((offset, outcome.reason, outcome.was_reading))
            if outcome.reason not in (Reason.UNRELATED, Reason.RETAINED):
                parsed.unreadable.append(Unreadable(offset, value, str(outcome.reason)))
    parsed.messages.extend(Message(*key, batch.body()) for key, batch in batches.items())
    return parsed


def _read(value: bytes, default_site: str) -> tuple[tuple[str, str], Event | End | SetAsideError]:
    key = default_site, LIVE
    try:
        document = nested(parse_document(value or b""))
        fields = group(document, "fields")
        site = fields.get("site")
        key = default_site if site in (None, "") else str(site), str(fields.get(RUN_FIELD) or LIVE)
        if key[1] != LIVE and fields.get(END_FIELD) is True:
            return key, End()
        return key, event_of(document)
    except SetAsideError as aside:
        return key, aside.with_traceback(None)
    except AmbiguousError:
        return key, SetAsideError(Reason.NO_TIME, was_reading=True)


def write_event(event: Event, site: str, run: str, number: int) -> bytes:
    """What Filebeat would have sent. `number` tells apart equal events that are not retries."""
    document: Document = {
        "@timestamp": time_text(event.time_ns),
        "@metadata": {"beat": "filebeat", "type": "_doc", "_id": f"{event.fingerprint or number}"},
        "message": event.payload,
        "mqtt": {
            "topic": event.topic,
            "qos": 0,
            "retained": False,
            "duplicate": False,
            "message_id": 0,
        },
        "input": {"type": "mqtt"},
        "fields": {"site": site, RUN_FIELD: run},
    }
    if event.mac or event.ip:
        publisher = {"mac": ecs_mac(event.mac), "ip": event.ip}
        document["source"] = {name: value for name, value in publisher.items() if value}
    return orjson.dumps(document)


def end_marker(site: str, run: str) -> bytes:
    return orjson.dumps({"fields": {"site": site, RUN_FIELD: run, END_FIELD: True}})
