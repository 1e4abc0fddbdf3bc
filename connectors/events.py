"""One logged MQTT message, whoever logged it, and the readings in it.

The router and the file readers share this, so that a replay gives the readings that its files do.
"""

import re
from collections.abc import Sequence
from datetime import tzinfo
from functools import lru_cache
from hashlib import blake2b
from ipaddress import ip_address
from typing import Any

import numpy as np
import orjson
from msgspec import Struct, msgpack

from ..schema.addresses import ip_text, ip_words
from ..schema.limits import MAX_JSON_DEPTH, MAX_RECORD_BYTES
from ..schema.readings import READING, Channel, Readings
from ..schema.tally import Reason, Tally
from .inventory import parse_mac
from .payloads import NO_VALUES, parse_payload
from .times import parse_time

TOO_DEEP = f"{Reason.OVERSIZED}: nesting"
_MAX_TOPIC_LENGTH = 65_535  # MQTT's own limit
_NOT_FINITE = re.compile(r"(?<=[:,\[ ])(?:NaN|-?Infinity)(?=\s*[,\]}])")
_FILEBEAT_KEYS = frozenset(
    {"agent", "cloud", "container", "data_stream", "ecs", "error", "event", "fields", "host"}
    | {"input", "kubernetes", "labels", "log", "mqtt", "observer", "source", "tags", "@metadata"}
    | {"general"}  # where DataSense names the publisher
)

Document = dict[str, Any]


class Event(Struct, array_like=True, order=True, gc=False):
    """Its order is total, so that a shuffled log sorts to the same sequence."""

    time_ns: int
    topic: str
    payload: str
    mac: str = ""  # the publisher's, where the log has it
    ip: str = ""
    fingerprint: int = 0


class SetAsideError(Exception):
    """A record that gives no fresh reading."""

    def __init__(self, reason: str, *, was_reading: bool = False) -> None:
        self.reason, self.was_reading = reason, was_reading

    def count_in(self, tally: Tally) -> None:
        tally.put_aside(self.reason)
        tally.readings += self.was_reading


def parse_document(text: bytes | str) -> Document:
    if len(text) > MAX_RECORD_BYTES:
        raise SetAsideError(Reason.OVERSIZED)
    try:
        document = _loaded(text)
    except orjson.JSONDecodeError as error:
        raise SetAsideError(TOO_DEEP if "depth" in error.msg else Reason.MALFORMED) from None
    if not isinstance(document, dict):
        raise SetAsideError(Reason.MALFORMED)
    raw: Any = text
    brace, bracket = (b"{", b"[") if isinstance(text, bytes) else "{["
    if raw.count(brace) + raw.count(bracket) > MAX_JSON_DEPTH:
        _require_shallow(document)
    return document


def _loaded(text: bytes | str) -> object:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        if isinstance(text, bytes):
            raise
        # A file that Python wrote has a failed measurement as a bare NaN, which JSON lacks.
        return orjson.loads(_NOT_FINITE.sub('"nan"', text))


def _require_shallow(document: Document) -> None:
    level: list[Any] = [document]
    for _ in range(MAX_JSON_DEPTH):
        members = (m for v in level for m in (v.values() if isinstance(v, dict) else v))
        if not (level := [member for member in members if isinstance(member, dict | list)]):
            return
    raise SetAsideError(TOO_DEEP)


def group(document: Document, name: str) -> Document:
    """The object under `name`, or nothing."""
    found = document.get(name)
    return found if type(found) is dict else {}


def event_of(document: Document, zone: tzinfo | None = None) -> Event:
    """Reads Filebeat's mqtt events, DataSense's log lines and `mosquitto_sub -F %j`."""
    mqtt = group(document, "mqtt") or document
    topic = mqtt.get("topic")
    if topic is None or (mqtt is document and "payload" not in mqtt):
        raise SetAsideError(Reason.UNRELATED)
    if type(topic) is not str or not 0 < len(topic) <= _MAX_TOPIC_LENGTH:
        raise SetAsideError(Reason.MALFORMED, was_reading=True)
    if mqtt.get("retained", mqtt.get("retain")) in (True, "true", "1"):
        raise SetAsideError(Reason.RETAINED, was_reading=True)
    stamp = document.get("@timestamp") or document.get("tst") or document.get("timestamp")
    time_ns = parse_time(stamp, zone)
    if time_ns is None:
        raise SetAsideError(Reason.NO_TIME, was_reading=True)
    event = Event(time_ns, topic, _text(_payload(document, mqtt)))
    if publisher := group(document, "general") or group(document, "source"):
        event.mac, event.ip = _addresses(str(publisher.get("mac")), str(publisher.get("ip")))
    # Only Filebeat retries. In other logs, equal lines are a flood or a coarse clock.
    if mqtt is not document and "message_value" not in mqtt:
        identity = group(document, "@metadata").get("_id"), mqtt.get("message_id"), stamp
        digest = blake2b(msgpack.encode((event, identity)), digest_size=8).digest()
        event.fingerprint = int.from_bytes(digest, signed=True) | 1
    return event


def readings_of(events: Sequence[Event], offsets: Sequence[int] | None = None) -> Readings:
    channels: dict[tuple[str, str, str, str], int] = {}
    types, counts, row_channels, row_values = [], [], [], []
    for event in events:
        parse = _parse_short if len(event.payload) < 32 else parse_payload
        value_type, values = parse(event.payload)
        types.append(value_type)
        counts.append(len(values) or 1)
        for path, value in values or NO_VALUES:
            channel = event.topic, path, event.mac, event.ip
            row_channels.append(channels.setdefault(channel, len(channels)))
            row_values.append(value)

    rows, repeats = np.zeros(len(row_values), READING), np.array(counts, int)
    rows["channel"], rows["value"] = row_channels, row_values
    rows["position"] = np.arange(len(rows)) - (repeats.cumsum() - repeats).repeat(repeats)
    for name, column in {
        "time_ns": [event.time_ns for event in events],
        "fingerprint": [event.fingerprint for event in events],
        "offset": offsets or [0] * len(events),
        "payload_bytes": [len(event.payload.encode()) for event in events],
        "value_type": types,
    }.items():
        rows[name] = np.fromiter(column, int, len(events)).repeat(repeats)
    return Readings([Channel(*channel) for channel in channels], rows)


_parse_short = lru_cache(maxsize=1 << 14)(parse_payload)  # sensors repeat themselves


def _payload(document: Document, mqtt: Document) -> object:
    for holder, key in ((mqtt, "message_value"), (document, "message"), (mqtt, "payload")):
        if key in holder:
            return holder[key]
    # `decode_json_fields` puts the payload under a key of the user's choice, or at the top.
    rest = {k: v for k, v in document.items() if k not in _FILEBEAT_KEYS and k[:1] != "@"}
    only = next(iter(rest.values())) if len(rest) == 1 else None
    return only if isinstance(only, dict | list) else rest or None


def _text(payload: object) -> str:
    if isinstance(payload, str):
        return payload
    return "" if payload is None else orjson.dumps(payload).decode()


@lru_cache(maxsize=1 << 14)
def _addresses(mac: str, ip: str) -> tuple[str, str]:
    """What is not an address says nothing about the publisher, and the topic decides."""
    try:
        ip = ip_text(*ip_words(ip_address(ip.strip())))
    except ValueError:
        ip = ""
    return parse_mac(mac) or "", ip


def nested(document: Document) -> Document:
    """Dotted keys, as exports write them, made into the objects that they stand for."""
    if "mqtt.topic" not in document and "fields.site" not in document:
        return document
    tree: Document = {}
    for key, value in document.items():
        top, dot, rest = key.partition(".")
        if dot:
            tree[top] = {**group(tree, top), rest: value}
        else:
            tree[key] = {**group(tree, key), **value} if type(value) is dict else value
    return tree
