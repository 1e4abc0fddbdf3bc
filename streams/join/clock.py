"""One source's event-time clock: which window a record belongs to, or why it has none.

A record's fate depends on the records before it in its own source and, where its time leaps,
on the few after it. It never depends on batching, on another source or on the wall clock.
"""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from ...schema.compiled import inlined, kernel
from ...schema.limits import HISTORY_WINDOWS, SECOND_NS, WINDOW_NS
from ...schema.tally import Reason, Tally

NEVER = -(1 << 62)
FOREVER = 1 << 62
LATE, STRAY = NEVER, NEVER + 1  # in place of a window

_LEAP_BACK_NS = HISTORY_WINDOWS * WINDOW_NS  # anything nearer is merely late
_UNSET_CLOCK_NS = 25 * 365 * 86_400 * SECOND_NS  # a first record so far behind the rest is stray
_VOTES = 8  # later times that decide whether a leap is real
_MOST_VOTERS = 1024
_FOLLOW, _REJECT, _WAIT = 0, 1, 2


class Pace(NamedTuple):
    grace_ns: int  # how long a window stays open after its end
    leap_ns: int  # a record further ahead than this must be borne out by those that follow
    burst: int = FOREVER  # so many records of the newest window end the grace early


class Judgement(NamedTuple):
    windows: np.ndarray  # for a prefix of the records; the rest must be offered again
    rewound: bool  # the next record really is in the past: close all windows, and start afresh

    def accepted(self, tally: Tally, counted: np.ndarray | bool = True) -> np.ndarray:
        """Marks the records that have a window, and tallies the others."""
        accepted = self.windows > STRAY
        if not accepted.all():
            for verdict, reason in ((LATE, Reason.LATE), (STRAY, Reason.STRAY_TIME)):
                tally.put_aside(reason, int(np.count_nonzero((self.windows == verdict) & counted)))
        return accepted


class Clock(Struct):
    now_ns: int = NEVER
    floor: int = NEVER  # the oldest window that is still open
    in_newest: int = 0  # records of the window that `now_ns` is in

    def judge(self, times_ns: np.ndarray, pace: Pace, vouched_ns: int = NEVER) -> Judgement:
        """Times near or before `vouched_ns` need no vote. FOREVER says that no more will come."""
        windows = np.empty(len(times_ns), np.int64)
        judged, rewound, self.now_ns, self.floor, self.in_newest = _judge(
            times_ns, windows, pace, vouched_ns, self.now_ns, self.floor, self.in_newest
        )
        return Judgement(windows[:judged], rewound)

    def is_far_past(self, now_ns: int) -> bool:
        return now_ns < self.now_ns - _LEAP_BACK_NS

    def advance(self, now_ns: int, pace: Pace) -> None:
        if now_ns // WINDOW_NS > self.now_ns // WINDOW_NS:
            self.in_newest = 0
        self.now_ns = max(self.now_ns, now_ns)
        self.floor = max(self.floor, (self.now_ns - pace.grace_ns) // WINDOW_NS)


@inlined
def _vote(times_ns: np.ndarray, at: int, low_ns: int, high_ns: int, vouched_ns: int) -> int:
    """Whether most of the next few distinct times are between the bounds, like this one."""
    votes = against = 0
    later = at + 1
    while later < len(times_ns) and votes < _VOTES and later - at < _MOST_VOTERS:
        if times_ns[later] != times_ns[later - 1]:
            votes += 1
            against += not low_ns <= times_ns[later] <= high_ns
        later += 1
    if votes == _VOTES or later - at == _MOST_VOTERS or vouched_ns == FOREVER:
        return _REJECT if 2 * against > votes else _FOLLOW
    return _REJECT if against and vouched_ns != NEVER else _WAIT


@kernel
def _judge(
    times_ns: np.ndarray,
    windows: np.ndarray,
    pace: Pace,
    vouched_ns: int,
    now_ns: int,
    floor: int,
    in_newest: int,
) -> tuple[int, bool, int, int, int]:
    trusted_ns = NEVER if vouched_ns == FOREVER else vouched_ns
    newest = now_ns // WINDOW_NS
    for at in range(len(times_ns)):
        time_ns = times_ns[at]
        outcome = _FOLLOW
        if not NEVER // 2 < time_ns < FOREVER:
            outcome = _REJECT
        elif time_ns > max(now_ns, trusted_ns) + pace.leap_ns:
            latest_ns = time_ns + _UNSET_CLOCK_NS if now_ns == NEVER else FOREVER
            outcome = _vote(times_ns, at, time_ns - pace.leap_ns, latest_ns, vouched_ns)
        elif time_ns < now_ns - _LEAP_BACK_NS:
            outcome = _vote(times_ns, at, NEVER, now_ns - _LEAP_BACK_NS, vouched_ns)
            if outcome == _FOLLOW:
                return at, True, now_ns, floor, in_newest
        if outcome == _WAIT:
            return at, False, now_ns, floor, in_newest
        window = time_ns // WINDOW_NS
        if outcome == _REJECT or window < floor:
            windows[at] = STRAY if outcome == _REJECT else LATE
            continue
        windows[at] = window
        if window > newest:
            newest, in_newest = window, 0
        in_newest += window == newest
        now_ns = max(now_ns, time_ns)
        if floor < newest:
            burst = in_newest >= pace.burst
            floor = newest if burst else max(floor, (now_ns - pace.grace_ns) // WINDOW_NS)
    return len(times_ns), False, now_ns, floor, in_newest
