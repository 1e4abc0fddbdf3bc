"""All that is remembered between segments. The tables never grow: old entries make way."""

from typing import NamedTuple

import numpy as np

from ....schema.limits import MAX_RECORD_BYTES
from ..octets import inlined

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
        ("used_at", "<i8"),  # by `Counters.segments`; zero for a free run
        ("held_at", "<i8"),  # in the ring, counted from its first use
        ("end", "<u4"),  # the sequence number after the last byte seen
        ("length", "<i4"),
        ("held_bytes", "<i4"),  # the last of the run, not yet a whole message
        ("held_room", "<i4"),
        ("skip_bytes", "<i4"),  # the rest of a message that is of no interest
        ("synced", "<i4"),  # whether it is known where the next message begins
    ]
)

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

COUNTERS = np.dtype([(name, "<i8") for name in ("segments", "ring_end", "publishes", "text_bytes")])


class Slots(NamedTuple):
    """A set-associative index. A key is a digest; what it leads to is in arrays of the same size."""

    keys: np.ndarray
    worth: np.ndarray  # the least makes way; zero for a free slot

    @staticmethod
    def empty(size: int) -> "Slots":
        return Slots(np.zeros(size, np.int64), np.zeros(size, np.int64))


class State(NamedTuple):
    counters: np.ndarray
    ports: np.ndarray  # whether a CONNECT was ever sent to each
    brokers: Slots  # addresses and ports that have answered one
    connection_slots: Slots
    connections: np.ndarray
    runs: np.ndarray  # (connection, from the broker or to it, run)
    ring: np.ndarray
    alias_slots: Slots
    aliases: np.ndarray
    acknowledged: np.ndarray  # digests of recent publishes that a client may send again
    publishes: np.ndarray
    text: np.ndarray
    aside: np.ndarray

    @staticmethod
    def empty() -> "State":
        """About 90 MB of address space, of which only floods touch much."""
        return State(
            counters=np.zeros(1, COUNTERS),
            ports=np.zeros(1 << 16, np.bool_),
            brokers=Slots.empty(_BROKERS),
            connection_slots=Slots.empty(_CONNECTIONS),
            connections=np.zeros(_CONNECTIONS, CONNECTION),
            runs=np.zeros((_CONNECTIONS, 2, RUNS), RUN),
            ring=np.empty(_RING_BYTES, np.uint8),
            alias_slots=Slots.empty(_ALIASES),
            aliases=np.zeros(_ALIASES, ALIAS),
            acknowledged=np.zeros(_ACKNOWLEDGED, np.int64),
            publishes=np.empty(PUBLISHES_MARK + _SEGMENT_PUBLISHES, PUBLISH),
            text=np.empty(TEXT_MARK + _SEGMENT_TEXT, np.uint8),
            aside=np.zeros(REPEATED + 1, np.int64),
        )


@inlined
def find(slots: Slots, key: int) -> int:
    """The key's slot, or -1."""
    first = key & (len(slots.keys) - WAYS)
    for slot in range(first, first + WAYS):
        if slots.keys[slot] == key:
            return slot
    return -1


@inlined
def claim(slots: Slots, key: int, worth: int) -> int:
    """The key's slot, taken from the least worthy if need be."""
    slot = find(slots, key)
    if slot < 0:
        slot = first = key & (len(slots.keys) - WAYS)
        for other in range(first + 1, first + WAYS):
            if slots.worth[other] < slots.worth[slot]:
                slot = other
    slots.keys[slot], slots.worth[slot] = key, worth
    return slot
