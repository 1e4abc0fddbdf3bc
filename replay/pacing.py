"""Holds a replay to its speed."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

from ..schema.errors import InputError
from ..schema.limits import HISTORY_WINDOWS, SECOND_NS, WINDOW_NS

HEARTBEAT_S = 5.0
_LONGEST_GAP_NS = HISTORY_WINDOWS * WINDOW_NS  # the join jumps a longer one, and so does a replay
_STEP_S = 0.1  # of wall time between sends
_LONGEST_STEP_NS = 3 * WINDOW_NS  # which bounds how far one input runs ahead of the other
_TOLERANCE = 0.05


class WallClock(NamedTuple):
    now_s: Callable[[], float] = time.monotonic
    sleep: Callable[[float], None] = time.sleep


def parse_speed(text: str) -> float:
    """`10x`, `10`, `0.5x` or `max`."""
    word = text.strip().lower()
    try:
        speed = math.inf if word == "max" else float(word.removesuffix("x").removesuffix("\u00d7"))
    except ValueError:
        speed = math.nan
    if not speed >= 0.001:
        raise InputError(f"--speed {text!r} is no speed; give a factor such as 10x or 0.5x, or max")
    return speed


class Pacer:
    """Each time is due at a fixed distance from the start, so delays do not add up."""

    def __init__(self, speed: float, clock: WallClock, heartbeat: Callable[[], None]) -> None:
        self._speed, self._clock, self._heartbeat = speed, clock, heartbeat
        self.step_ns = int(min(_STEP_S * speed * SECOND_NS, _LONGEST_STEP_NS))
        self._latest_ns: int | None = None
        self._started_s = self._beat_s = clock.now_s()
        self.played_s = self.elapsed_s = 0.0  # recorded time without its gaps, and wall time

    def wait_for(self, time_ns: int) -> None:
        if self._latest_ns is None:
            self._latest_ns, self._started_s = time_ns, self._clock.now_s()
        ahead_ns = time_ns - self._latest_ns
        if 0 < ahead_ns <= _LONGEST_GAP_NS:
            self.played_s += ahead_ns / SECOND_NS
        if ahead_ns > 0 or ahead_ns < -_LONGEST_GAP_NS:
            self._latest_ns = time_ns
        due_s = self._started_s + self.played_s / self._speed
        while (now_s := self._clock.now_s()) < due_s:
            if now_s >= self._beat_s + HEARTBEAT_S:
                self._heartbeat()
                self._beat_s = now_s
            else:
                self._clock.sleep(min(due_s, self._beat_s + HEARTBEAT_S) - now_s + 1e-6)
        self.elapsed_s = now_s - self._started_s

    def sent_packets(self) -> None:
        self._beat_s = self._clock.now_s()

    @property
    def fell_behind(self) -> bool:
        planned_s = self.played_s / self._speed
        return self._speed < math.inf and self.elapsed_s > planned_s * (1 + _TOLERANCE) + _STEP_S
