"""A whole PUBLISH from a client to a `PUBLISH` record."""

import math

import numpy as np

from ....schema.compiled import Record, inlined, step
from ..octets import Bytes, be16, copy, mix, mix_bytes, u8
from .state import MALFORMED, MAX_ALIASED_TOPIC_BYTES, REPEATED, UNKNOWN_ALIAS, State, claim, find
from .syntax import DUPLICATE, INVALID, QUALITY, is_topic, publish_properties

Flow = tuple[Record, Record, int, bool]
"""The connection, the packet at hand, its place in the batch, and whether it goes to the broker."""

_EXACT_DIGITS = 15  # so few, and a power of ten, are exact floats; their quotient rounds rightly
_POWERS_OF_TEN = np.array([float(10**digits) for digits in range(_EXACT_DIGITS + 1)])
_MINUS, _POINT, _ZERO = ord("-"), ord("."), ord("0")


@step
def read_publish(state: State, flow: Flow, message: Bytes, header_bytes: int) -> None:
    connection, packet, place, _ = flow
    flags, body = u8(message, 0), message[header_bytes:]
    topic_end = 2 + (be16(body, 0) if len(body) >= 2 else 0)
    topic, at, alias = body[2:topic_end], topic_end + (2 if flags & QUALITY else 0), 0
    if connection["version"] in (0, 5):
        end, alias = publish_properties(body, at)
        if end != INVALID or connection["version"] == 5:
            at = end
        elif at <= len(body):  # the CONNECT was missed, and version 5 is now ruled out
            connection["version"], alias = 4, 0
    if not 0 < at <= len(body) or not is_topic(topic) or not (len(topic) or alias):
        state.aside[MALFORMED] += 1
        return
    if alias:
        slot = _alias_slot(state, mix(mix(3, connection["session"]), alias), topic)
        if not len(topic):
            if slot < 0 or not state.aliases[slot]["length"]:
                state.aside[UNKNOWN_ALIAS] += 1
                return
            topic = state.aliases[slot]["topic"][: state.aliases[slot]["length"]]
    payload = body[at:]
    publisher = mix(mix(mix(4, packet["src_mac"]), packet["src_ip_high"]), packet["src_ip_low"])
    origin = mix_bytes(publisher, topic)
    if flags & QUALITY:
        digest = mix_bytes(mix(origin, be16(body, topic_end)), payload)
        recent = digest & (len(state.acknowledged) - 1)
        if flags & DUPLICATE and state.acknowledged[recent] == digest:
            state.aside[REPEATED] += 1
            return
        state.acknowledged[recent] = digest
    publish = state.publishes[state.publish_count]
    state.publish_count += 1
    publish["packet"], publish["origin"], publish["payload_bytes"] = place, origin, len(payload)
    publish["topic_at"] = _keep(state, topic)
    publish["payload_at"] = state.text_bytes
    publish["number"], publish["content"] = _plain_number(payload), 0
    if math.isnan(publish["number"]):
        publish["content"] = mix_bytes(5, payload) | 1
        _keep(state, payload)


@step
def _alias_slot(state: State, key: int, topic: Bytes) -> int:
    """A topic sets the alias. Without one, an alias that was never seen gives -1."""
    if not len(topic) and find(state.alias_slots, key) < 0:
        return -1
    slot = claim(state.alias_slots, key, state.segments)
    if len(topic):
        alias = state.aliases[slot]
        alias["length"] = len(topic) if len(topic) <= MAX_ALIASED_TOPIC_BYTES else 0
        copy(alias["topic"], topic[: alias["length"]])
    return slot


@inlined
def _keep(state: State, text: Bytes) -> int:
    start = state.text_bytes
    copy(state.text[start:], text)
    state.text_bytes += len(text)
    return start


@inlined
def _plain_number(text: Bytes) -> float:
    """The value of a payload like `-21.5`. For all others NaN, and `parse_payload` decides."""
    start = 1 if len(text) and u8(text, 0) == _MINUS else 0
    whole = digits = 0
    point = len(text) - 1
    for at in range(start, len(text)):
        digit = u8(text, at) - _ZERO
        if 0 <= digit <= 9 and digits < _EXACT_DIGITS:
            whole, digits = whole * 10 + digit, digits + 1
        elif u8(text, at) == _POINT and digits == at - start:
            point = at
        else:
            return math.nan
    value = whole / _POWERS_OF_TEN[len(text) - 1 - point] if digits else math.nan
    return -value if start else value
