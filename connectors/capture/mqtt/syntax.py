"""MQTT 3.1, 3.1.1 and 5 messages, each at the start of the bytes given."""

from ....schema.compiled import step
from ..octets import Bytes, be16, be48, u8

CONNECT, CONNACK, PUBLISH = 1, 2, 3
_PUBREL, _SUBSCRIBE, _UNSUBSCRIBE = 6, 8, 10
_PINGREQ, _PINGRESP, _DISCONNECT, _AUTH = 12, 13, 14, 15
DUPLICATE, QUALITY = 8, 6  # bits of a PUBLISH's first byte

INCOMPLETE, INVALID = 0, -1

_NAME, _OLD_NAME = int.from_bytes(b"\0\4MQTT"), int.from_bytes(b"\0\6MQIs")
_FORMAT, _EXPIRY, _CONTENT_TYPE, _RESPONSE_TOPIC, _CORRELATION = 1, 2, 3, 8, 9
_TOPIC_ALIAS, _USER_PROPERTY = 0x23, 0x26
_PLUS, _HASH = ord("+"), ord("#")


@step
def fixed_header(data: Bytes, version: int = 0) -> tuple[int, int]:
    """The sizes of the fixed header and of the message; the first may be INCOMPLETE or INVALID."""
    kind, flags = u8(data, 0) >> 4, u8(data, 0) & 15
    if kind == PUBLISH:
        valid = flags & QUALITY != QUALITY
    elif version == 3:  # which leaves the flags open where it has no use for them
        valid = kind != 0
    elif kind in (_PUBREL, _SUBSCRIBE, _UNSUBSCRIBE):
        valid = flags & ~DUPLICATE == 2  # version 3.1 marks these too when it repeats them
    else:
        valid = kind != 0 and flags == 0
    if not valid:
        return INVALID, 0
    end, rest_bytes = _variable_integer(data, 1)
    return end, end + rest_bytes


@step
def _variable_integer(data: Bytes, start: int) -> tuple[int, int]:
    """Where it ends, or INCOMPLETE or INVALID, and its value."""
    value = 0
    for at in range(start, start + 4):
        if at >= len(data):
            return INCOMPLETE, 0
        value |= (u8(data, at) & 127) << 7 * (at - start)
        if u8(data, at) < 128:
            return at + 1, value
    return INVALID, 0


@step
def connect_version(data: Bytes) -> int:
    """The protocol level, if `data` begins a CONNECT, and otherwise zero."""
    if len(data) < 9 or u8(data, 0) != CONNECT << 4:
        return 0
    at, _ = _variable_integer(data, 1)
    if at > 0 and len(data) > at + 6 and be48(data, at) == _NAME:
        return u8(data, at + 6) & 127  # bridges set the top bit
    return 3 if at > 0 and len(data) > at + 6 and be48(data, at) == _OLD_NAME else 0


@step
def begins_message(data: Bytes) -> bool:
    """Whether bytes from within a stream are, beyond reasonable doubt, a chain of messages."""
    at = 0
    while at < len(data):
        header_bytes, size = fixed_header(data[at:])
        if header_bytes <= 0:
            return header_bytes == INCOMPLETE and at > 0
        kind, body = u8(data, at) >> 4, data[at + header_bytes : at + size]
        whole, rest_bytes = at + size <= len(data), size - header_bytes
        if kind == CONNECT:
            return connect_version(data[at:]) > 0
        if kind == PUBLISH:
            if len(body) < 2:
                return not whole and at > 0
            topic = body[2 : 2 + be16(body, 0)]
            if 2 + be16(body, 0) > rest_bytes or not is_topic(topic):
                return False
            if not whole:  # text can pass for the start of a topic of thousands of letters
                return at > 0 or (0 < be16(body, 0) < 256 and len(topic) > 0)
        elif kind in (_PINGREQ, _PINGRESP):
            if rest_bytes:
                return False
        elif not whole:
            return at > 0
        elif kind not in (_SUBSCRIBE, _UNSUBSCRIBE) and not _is_brief(kind, body):
            return False
        at += size
    return True


@step
def _is_brief(kind: int, body: Bytes) -> bool:
    """Acknowledgements and farewells are a few bytes, and begin like no text."""
    if kind in (_DISCONNECT, _AUTH):
        return len(body) < 8
    return 2 <= len(body) < 8 or (len(body) >= 8 and u8(body, 0) < 9)


@step
def is_topic(name: Bytes) -> bool:
    for at in range(len(name)):  # noqa: SIM110 (numba has no generator expressions)
        if u8(name, at) < 32 or u8(name, at) in (_PLUS, _HASH):
            return False
    return True


@step
def publish_properties(data: Bytes, start: int) -> tuple[int, int]:
    """Where a version 5 PUBLISH's properties end, or INVALID, and its topic alias, or zero."""
    at, size = _variable_integer(data, start)
    end, alias = at + size, 0
    if at <= 0 or end > len(data):
        return INVALID, 0
    while at < end:
        name, at = u8(data, at), at + 1
        if name in (_FORMAT, _EXPIRY):
            at += 1 if name == _FORMAT else 4
        elif name == _TOPIC_ALIAS and at + 2 <= end:
            alias, at = be16(data, at), at + 2
        elif name in (_CONTENT_TYPE, _RESPONSE_TOPIC, _CORRELATION, _USER_PROPERTY):
            for _ in range(2 if name == _USER_PROPERTY else 1):
                at += 2 + (be16(data, at) if at + 2 <= end else 0)
        else:
            return INVALID, 0
    return (end if at == end else INVALID), alias
