"""Decides when a run's input has fallen silent, and which marker to write into it. No I/O.

Silence is counted only while it is seen: the input is read to its end, and Kafka and the router
are known to be passing on whatever there is. A backlog, an outage or a paused worker is none.
"""

from collections.abc import Collection
from typing import Literal

from ...schema.limits import SECOND_NS
from ...schema.messages import End, FeedDown, PacketBatch, ReadingBatch
from ..join import Join

Feed = Literal["packets", "readings"]
FEEDS: tuple[Feed, Feed] = ("packets", "readings")


class Silence:
    def __init__(self, join: Join, limit_s: float, now_s: float, *, live: bool) -> None:
        self._join, self._limit_s, self._live = join, limit_s, live
        self._silent_s = dict.fromkeys(FEEDS, 0.0)
        self._heard_s = dict.fromkeys(FEEDS, now_s)
        self._written: set[Feed] = set()  # have a marker that is not yet read back
        self._ticked_ns: dict[Feed, int] = {}
        self._heard_ns = self._newest_clock_ns()

    def is_silent(self, feed: Feed) -> bool:
        unused = feed == "readings" and not self._join.waits_for_readings
        return unused or self._silent_s[feed] >= self._limit_s

    def observe(self, feed: Feed, body: object, now_s: float) -> None:
        """Follows each message that the join was given."""
        if isinstance(body, End) or (isinstance(body, FeedDown) and not body.by_tap):
            self._written.discard(feed)
        elif not self._live or _moves_the_clock(body):
            self._silent_s[feed], self._heard_s[feed] = 0, now_s
            self._ticked_ns.pop(feed, None)
            self._heard_ns = self._newest_clock_ns()

    def elapse(self, feed: Feed, from_s: float, to_s: float) -> None:
        """Between those times, anything sent to this input would have been seen."""
        self._silent_s[feed] += max(0, to_s - max(from_s, self._heard_s[feed]))

    def markers(self, caught_up: Collection[Feed], now_s: float) -> dict[Feed, FeedDown | End]:
        """What to write now, given the inputs that are read to their end."""
        feeds = FEEDS if self._join.waits_for_readings else FEEDS[:1]
        silent: list[Feed] = [f for f in feeds if f in caught_up and self.is_silent(f)]
        due: dict[Feed, FeedDown | End] = {}
        for feed in silent:
            if feed in self._written:
                continue
            if not self._live:
                if len(silent) == len(feeds):
                    due[feed] = End()
            elif (clock_ns := self._clock_for(feed, now_s)) is not None:
                last_ns = self._ticked_ns.get(feed)
                if last_ns is None or abs(clock_ns - last_ns) >= SECOND_NS:
                    due[feed], self._ticked_ns[feed] = FeedDown(clock_ns), clock_ns
        self._written.update(due)
        return due

    def _clock_for(self, feed: Feed, now_s: float) -> int | None:
        if feed == "packets" and not self.is_silent("readings"):
            return self._join.reading_clock_ns
        if feed == "readings" and not self.is_silent("packets"):
            return self._join.reading_tick_ns
        if self._heard_ns is None:
            self._heard_ns = self._newest_clock_ns()  # a first record may have been in doubt
            return None
        return self._heard_ns + int((now_s - max(self._heard_s.values())) * SECOND_NS)

    def _newest_clock_ns(self) -> int | None:
        clocks = (self._join.packet_clock_ns, self._join.reading_clock_ns)
        return max((clock for clock in clocks if clock is not None), default=None)


def _moves_the_clock(body: object) -> bool:
    """Other people's logs on Filebeat's topic, for one, say nothing about the sensors."""
    if isinstance(body, FeedDown):
        return body.by_tap
    if isinstance(body, PacketBatch):
        return len(body.packets) > 0 or body.clock_ns is not None
    return isinstance(body, ReadingBatch) and len(body.readings.rows) > 0
