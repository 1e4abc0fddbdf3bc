"""Every device's sets of addresses, ports and conversations in one window.

A set lists its values exactly while they are few. Past that, a HyperLogLog sketch counts them,
read with Ertl's estimator (arXiv:1702.01284), whose standard error here is 0.6%.
"""

from math import inf, log
from typing import NamedTuple

import numpy as np

from ...schema.arrays import grown
from ...schema.compiled import Records, inlined, kernel, unsigned
from ...schema.limits import MAX_LISTED_VALUES
from .kernels import AHEAD, lowest_bit, mix, prefetch

# A device's sets. A source set is even, and its destination set follows it.
IPS, MACS, PORTS, CONVERSATIONS = 0, 2, 4, 6
SETS = 8
KINDS = (IPS, MACS, PORTS)

MEMBER = np.dtype(
    [
        ("high", "<i8"),
        ("low", "<i8"),
        ("packets", "<i8"),  # for conversations only, like `service` and `peer`
        ("set", "<i4"),  # device * SETS + which
        ("service", "<i4"),
        ("peer", "<i4"),
    ],
    align=True,
)
EXCHANGE = np.dtype(
    [("opens", "<i8"), ("messages", "<i8", 2), ("bytes", "<i8", 2), ("squares", "<i8", 2)],
    align=True,
)
"""What was said in a served conversation. A message is a packet that has a payload."""
REQUESTS, REPLIES = 0, 1
SET = np.dtype([("size", "<i4"), ("sketch", "<i4")], align=True)  # sketch zero means none

_REGISTER_BITS = 15
_REGISTERS = 1 << _REGISTER_BITS
_LEAST_MEMBERS, _MOST_MEMBERS = 1 << 12, 1 << 22
_LEAST_SKETCHES, _MOST_SKETCHES = 1 << 5, 1 << 11
# A slot has spare bits. With some of its member's hash there, a search reads no other members.
_TAG = (1 << 31) - 2 * _MOST_MEMBERS
_SIEVE_BYTES = 1 << 14
_SKETCHES_PER_PACKET = 24  # four devices with six sets
_MEMBERS, _SKETCHES = 0, 1


class Sets(NamedTuple):
    sets: Records
    members: Records
    exchanges: Records  # by member; apart, so that the other sets never touch it
    slots: np.ndarray  # open addressing: a tag and one more than a member's place, or zero
    sieve: np.ndarray  # a Bloom filter of conversations, with one bit set for each
    sketches: np.ndarray
    noted: np.ndarray  # direct-mapped: digests of headers whose values need not be added again
    used: np.ndarray  # how many members and sketches

    @staticmethod
    def empty() -> "Sets":
        return Sets(
            np.zeros(0, SET),
            np.zeros(_LEAST_MEMBERS, MEMBER),
            np.zeros(_LEAST_MEMBERS, EXCHANGE),
            np.zeros(2 * _LEAST_MEMBERS, np.int32),
            np.zeros(_SIEVE_BYTES, np.uint8),
            np.zeros((_LEAST_SKETCHES, _REGISTERS), np.uint8),
            np.zeros(_LEAST_MEMBERS, np.int64),
            np.array([0, 1], np.int64),
        )

    def enlarged(self) -> "Sets":
        """Doubles whichever store is running short."""
        if _short_of_sketches(self):
            return self._replace(sketches=grown(self.sketches, 2 * len(self.sketches)))
        capacity = 2 * len(self.members)
        larger = self._replace(
            members=grown(self.members, capacity),
            exchanges=grown(self.exchanges, capacity),
            slots=np.zeros(2 * capacity, np.int32),
            noted=np.zeros(capacity, np.int64),
        )
        _reindex(larger)
        return larger

    def cleared(self) -> "Sets":
        """Empty sets in the same memory."""
        members, sketches = self.used
        for store in (self.members[:members], self.exchanges[:members], self.sketches[1:sketches]):
            store.view(np.uint8).fill(0)
        self.slots[:] = self.sieve[:] = self.noted[:] = 0
        self.used[:] = 0, 1
        return self._replace(sets=self.sets[:0])

    @property
    def is_well_used(self) -> bool:
        """False for the large stores that a flood leaves behind."""
        members, sketches = 8 * self.used + (_LEAST_MEMBERS, _LEAST_SKETCHES)
        return len(self.members) <= members and len(self.sketches) <= sketches

    @property
    def listed(self) -> np.ndarray:
        return self.members[: self.used[_MEMBERS]]

    def conversations(self) -> tuple[np.ndarray, np.ndarray]:
        """Their members, and their exchanges."""
        places = np.flatnonzero(self.listed["set"] & (SETS - 1) == CONVERSATIONS)
        return self.members.take(places), self.exchanges.take(places)

    def counts(self) -> np.ndarray:
        """(devices, KINDS, SIDES). It completes the sketches, so call it when the window ends."""
        counts = np.zeros((len(self.sets) // SETS, len(KINDS), 3))
        _count(self, counts, np.zeros(64, np.int64))
        return counts


@inlined
def _short_of_sketches(sets: Sets) -> bool:
    capacity = len(sets.sketches)
    return sets.used[_SKETCHES] + _SKETCHES_PER_PACKET > capacity and capacity < _MOST_SKETCHES


@inlined
def needs_room(sets: Sets, members: int) -> bool:
    capacity = len(sets.members)
    short_of_members = sets.used[_MEMBERS] + members > capacity and capacity < _MOST_MEMBERS
    return short_of_members or _short_of_sketches(sets)


@inlined
def _hash(which: int, high: int, low: int, service: int) -> int:
    return mix(high + (which << 32) + service, low)


@inlined
def _place(entry: int) -> int:
    return (entry & ~_TAG) - 1


@inlined
def foresee(sets: Sets, key: tuple[int, int, int, int], imminent: bool) -> None:
    """Prefetches a member's slot and, when called again nearer the time, what that points to."""
    slot = _hash(*key) & (len(sets.slots) - 1)
    if imminent:
        prefetch(sets.members, _place(sets.slots[slot]))
        if key[0] % SETS == CONVERSATIONS:
            prefetch(sets.exchanges, _place(sets.slots[slot]))
    else:
        prefetch(sets.slots, slot)
        prefetch(sets.sets, key[0])


@inlined
def foresee_news(sets: Sets, digest: int) -> None:
    prefetch(sets.noted, digest & (len(sets.noted) - 1))


@inlined
def is_news(sets: Sets, digest: int) -> bool:
    """False only if this digest has been offered before."""
    slot = unsigned(digest & (len(sets.noted) - 1))
    before, sets.noted[slot] = sets.noted[slot], digest | 1
    return before != digest | 1


@inlined
def _find(sets: Sets, which: int, high: int, low: int, service: int) -> tuple[int, int]:
    """A member's slot and place, or else a free slot and -1."""
    hashed, last = _hash(which, high, low, service), unsigned(len(sets.slots) - 1)
    slot = unsigned(hashed) & last
    while sets.slots[slot]:
        if sets.slots[slot] & _TAG == hashed & _TAG:
            member = sets.members[unsigned(_place(sets.slots[slot]))]
            same = member.low == low and member.set == which and member.service == service
            if same and member.high == high:
                break
        slot = (slot + unsigned(1)) & last
    return slot, _place(sets.slots[slot])


@inlined
def _file(sets: Sets, slot: int, place: int) -> None:
    member = sets.members[unsigned(place)]
    sets.slots[slot] = _hash(member.set, member.high, member.low, member.service) & _TAG | place + 1


@inlined
def _place_of(sets: Sets, which: int, high: int, low: int, service: int, most: int) -> int:
    """The member's place, after adding it if there is room; else -1."""
    slot, place = _find(sets, which, high, low, service)
    used = sets.used[_MEMBERS]
    if place >= 0 or sets.sets[which].size >= most or used == len(sets.members):
        return place
    member = sets.members[used]
    member.set, member.high, member.low, member.service = which, high, low, service
    member.peer = -1
    _file(sets, slot, used)
    sets.sets[which].size += 1
    sets.used[_MEMBERS] += 1
    return used


@inlined
def place_of_conversation(
    sets: Sets, which: int, high: int, low: int, service: int, lasting: bool
) -> int:
    """In a flood, the sieve turns most away from a full set without a search.

    A flood's conversations follow each other within one group of packets. A `lasting` one was its
    group's last, and has room kept for it, so that a flood cannot hide the real ones.
    """
    most = MAX_LISTED_VALUES << lasting
    hashed = _hash(which, high, low, service)
    byte, bit = hashed >> 3 & (_SIEVE_BYTES - 1), 1 << (hashed & 7)
    if sets.sets[unsigned(which)].size < most:
        sets.sieve[byte] |= bit
    return _place_of(sets, which, high, low, service, most) if sets.sieve[byte] & bit else -1


@inlined
def _sketch(sets: Sets, sketch: int, high: int, low: int) -> None:
    hashed = mix(high, low)
    register = hashed & (_REGISTERS - 1)
    rank = lowest_bit((hashed >> _REGISTER_BITS) | 1 << 48) + 1
    row = unsigned(sketch)
    sets.sketches[row, register] = max(sets.sketches[row, register], rank)


@inlined
def add(sets: Sets, which: int, high: int, low: int) -> None:
    state = sets.sets[unsigned(which)]
    if not state.sketch:
        listed = _place_of(sets, which, high, low, 0, MAX_LISTED_VALUES) >= 0
        if listed or sets.used[_SKETCHES] == len(sets.sketches):
            return
        state.sketch = sets.used[_SKETCHES]
        sets.used[_SKETCHES] += 1
    _sketch(sets, state.sketch, high, low)


@kernel
def _reindex(sets: Sets) -> None:
    for place in range(sets.used[_MEMBERS]):
        member = sets.members[place]
        _file(sets, _find(sets, member.set, member.high, member.low, member.service)[0], place)


@inlined
def _estimate(sets: Sets, sketch: int, other: int, histogram: np.ndarray) -> float:
    """The size of the union of two sketches."""
    for rank in range(len(histogram)):
        histogram[rank] = 0
    for register in range(_REGISTERS):
        histogram[max(sets.sketches[sketch, register], sets.sketches[other, register])] += 1
    harmonic = 0.0
    for rank in range(len(histogram) - 1, 0, -1):
        harmonic = (harmonic + histogram[rank]) / 2
    power = sigma = histogram[0] / _REGISTERS
    weight, before = 1.0, -inf
    while sigma != before:
        power, before = power * power, sigma
        sigma, weight = sigma + power * weight, 2 * weight
    return np.rint(_REGISTERS**2 / (2 * log(2)) / (harmonic + _REGISTERS * sigma))


@kernel
def _count(sets: Sets, counts: np.ndarray, histogram: np.ndarray) -> None:
    members, states = sets.members, sets.sets
    for place in range(sets.used[_MEMBERS]):
        for turns in (AHEAD, 2 * AHEAD):
            later = members[min(place + turns, len(members) - 1)]
            foresee(sets, (later.set & ~1, later.high, later.low, 0), turns == AHEAD)
        member = members[place]
        which, high, low = member.set, member.high, member.low
        if states[which].sketch:
            _sketch(sets, states[which].sketch, high, low)
        if which % SETS < CONVERSATIONS:
            device, kind, side = which // SETS, which % SETS // 2, which % 2
            counts[device, kind, side] += 1
            counts[device, kind, 2] += side == 0 or _find(sets, which - 1, high, low, 0)[1] < 0

    for which in range(len(states)):
        if states[which].sketch:
            size = _estimate(sets, states[which].sketch, states[which].sketch, histogram)
            counts[which // SETS, which % SETS // 2, which % 2] = max(size, states[which].size + 1)

    # A sketch takes in its listed partner's values, and so becomes their union.
    for place in range(sets.used[_MEMBERS]):
        member = members[place]
        if states[member.set ^ 1].sketch:
            _sketch(sets, states[member.set ^ 1].sketch, member.high, member.low)
    for which in range(0, len(states), 2):
        source, destination = states[which].sketch, states[which + 1].sketch
        if source or destination:
            size = _estimate(sets, source or destination, destination or source, histogram)
            device, kind = which // SETS, which % SETS // 2
            counts[device, kind, 2] = max(size, counts[device, kind, 0], counts[device, kind, 1])
