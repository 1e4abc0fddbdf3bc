"""All that is remembered between segments. The tables never grow: old entries make way."""

import numpy as np

from ....schema.compiled import Record, step
from ....schema.limits import MAX_RECORD_BYTES

WAYS = 8
"""A key has this many possible slots, which share a cache line."""
RUNS = 4
"""Separate stretches of one direction's bytes that are followed at once."""
MAX_SEGMENT_BYTES = 1 << 18
MAX_UNSYNCED_BYTES = 1 << 14
MAX_ALIASED_TOPIC_BYTES = 256

_CONNECTIONS, _BROKERS, _ALIASES, _ACKNOWLEDGED = 1 << 16, 1 << 8, 1 << 15, 1 << 16
_RING_BYTES = 1 << 25

# Output is collected at these marks. Past them there is room for all that one segment can bring.
PUBLISHES_MARK, TEXT_MARK = 1 << 15, 1 << 22
_SEGMENT_BYTES = MAX_SEGMENT_BYTES + RUNS * MAX_UNSYNCED_BYTES
_SEGMENT_PUBLISHES = _SEGMENT_BYTES // 5 + RUNS
_SEGMENT_TEXT = RUNS * MAX_RECORD_BYTES + _SEGMENT_PUBLISHES * (MAX_ALIASED_TOPIC_BYTES + 5)

CONNECTION = np.dtype([("session", "<i8"), ("version", "<i8")])
"""`session` differs for each use of the same ports. `version` is zero until it is known."""

RUN = np.dtype(
    [
        ("used_at", "<i8"),  # by `segments`; zero for a free run
        ("held_at", "<i8"),  # in the ring, counted from its first use
        ("head_at", "<i8"),
        ("head_bytes", "<i4"),  # those of the unread bytes that are still in the ring
        ("unread_bytes", "<i4"),  # the first of the run, before a message was found; or -1
        ("end", "<u4"),  # the sequence number after the last byte seen
        ("length", "<i4"),
        ("held_bytes", "<i4"),  # the last of the run, not yet a whole message
        ("held_room", "<i4"),
        ("skip_bytes", "<i4"),  # the rest of a message that is of no interest
        ("synced", "<i4"),  # whether it is known where the next message begins
    ]
)

UNSYNCED, SYNCED, IN_READING = range(3)
"""A run's `synced`. The last is within a client's PUBLISH, whose end is still to come."""

ALIAS = np.dtype([("length", "<i8"), ("topic", "u1", MAX_ALIASED_TOPIC_BYTES)])

PUBLISH = np.dtype(
    [
        ("packet", "<i8"),
        ("origin", "<i8"),  # a digest of the topic and the publisher's addresses
        ("content", "<i8"),  # a digest of the payload; zero for a bare number
        ("number", "<f8"),
        ("topic_at", "<i8"),  # in `text`
        ("payload_at", "<i8"),
        ("payload_bytes", "<i8"),
    ]
)

MALFORMED, OVERSIZED, CUT_SHORT, UNKNOWN_ALIAS, REPEATED = range(5)
"""Places in `State.aside`."""


def _slots(size: int) -> np.dtype:
    """A set-associative index of digests. The least worthy makes way, and a free slot has none."""
    return np.dtype([("keys", "<i8", size), ("worth", "<i8", size)])


STATE = np.dtype(
    [
        ("brokers", _slots(_BROKERS)),  # addresses and ports that have answered a CONNECT
        ("connection_slots", _slots(_CONNECTIONS)),
        ("connections", CONNECTION, _CONNECTIONS),
        ("runs", RUN, (_CONNECTIONS, 2, RUNS)),  # from the broker, and to it
        ("alias_slots", _slots(_ALIASES)),
        ("aliases", ALIAS, _ALIASES),
        ("acknowledged", "<i8", _ACKNOWLEDGED),  # digests of publishes that may be sent again
        ("ports", "u1", 1 << 16),  # whether a CONNECT was ever sent to each
        ("segments", "<i8"),  # how many were read, which serves as a clock
        ("ring_end", "<i8"),
        ("ring", "u1", _RING_BYTES),
        ("aside", "<i8", REPEATED + 1),
        ("publish_count", "<i8"),
        ("publishes", PUBLISH, PUBLISHES_MARK + _SEGMENT_PUBLISHES),
        ("text_bytes", "<i8"),
        ("text", "u1", TEXT_MARK + _SEGMENT_TEXT),
    ]
)
"""One record, so that steps pass a single pointer. Only floods touch much of its 100 MB."""

State = Record


@step
def find(slots: Record, key: int) -> int:
    """The key's slot, or -1."""
    first = key & (len(slots.keys) - WAYS)
    for slot in range(first, first + WAYS):
        if slots.keys[slot] == key:
            return slot
    return -1


@step
def claim(slots: Record, key: int, worth: int) -> int:
    """The key's slot, taken from the least worthy if need be."""
    slot = find(slots, key)
    if slot < 0:
        slot = first = key & (len(slots.keys) - WAYS)
        for other in range(first + 1, first + WAYS):
            if slots.worth[other] < slots.worth[slot]:
                slot = other
    slots.keys[slot], slots.worth[slot] = key, worth
    return slot
