"""The Filebeat side of the join. Each source has a clock, and the slowest seals the windows."""

from collections.abc import Iterable

import numpy as np
from msgspec import Struct, field

from ...schema.limits import SECOND_NS, WINDOW_NS
from ...schema.messages import ReadingBatch
from ...schema.readings import Readings
from ...schema.tally import Reason, Tally
from ...schema.windows import FeedState
from .clock import FOREVER, NEVER, Clock, Pace
from .held_readings import MOST_ROWS_PER_WINDOW, HeldReadings
from .timeline import Timeline

# Filebeat holds events for up to 10 s, so two of them at one site disagree by that much.
PACE = Pace(grace_ns=12 * SECOND_NS, leap_ns=60 * SECOND_NS)

_MOST_HELD_ROWS = 8 * MOST_ROWS_PER_WINDOW  # past this, a source that lags is not waited for


class ReadingWindow(Struct):
    index: int
    state: FeedState
    readings: Readings


class _Source(Struct):
    clock: Clock = field(default_factory=Clock)
    undecided: Readings = field(default_factory=Readings)  # after a leap in time
    next_offset: int = 0
    newest_ns: int = NEVER  # of all that it has brought, set aside or not
    promised_ns: int = NEVER  # the feed's clock at its last `Drained`
    ended: bool = False


class ReadingFeed(Struct):
    sources: dict[str, _Source] = {}
    floor: int = NEVER
    ticked_ns: int = NEVER
    timeline: Timeline = field(default_factory=Timeline)
    held: HeldReadings = field(default_factory=HeldReadings)

    sealed: list[ReadingWindow] = []
    tally: Tally = field(default_factory=Tally)
    ended: bool = False

    @property
    def now_ns(self) -> int:
        return max([self.ticked_ns, *(source.clock.now_ns for source in self.sources.values())])

    def add(self, batch: ReadingBatch) -> None:
        self._expect((*batch.sources, batch.source))
        source = self.sources[batch.source]
        readings, (first_offset, next_offset) = batch.readings, batch.offsets or (0, 0)
        seen = readings.rows["offset"] < source.next_offset
        # Old offsets with new times are no repeat: the topic was made anew.
        newer = readings.rows["time_ns"][seen] > source.newest_ns
        if first_offset < source.next_offset and not newer.any():
            readings, next_offset = readings.take(~seen), max(next_offset, source.next_offset)
            for offset, reason, was_reading in batch.aside:
                if offset >= source.next_offset:
                    self.tally.put_aside(reason)
                    self.tally.readings += was_reading
        else:
            self.tally.add(batch.tally)
        source.next_offset = next_offset
        source.newest_ns = int(readings.rows["time_ns"].max(initial=source.newest_ns))
        self.tally.readings += readings.messages
        self._judge(source, readings, NEVER)
        self._seal_due()

    def mark_drained(self, names: Iterable[str]) -> None:
        for source in (self.sources[name] for name in names if name in self.sources):
            if source.promised_ns != NEVER:
                self._advance(source, source.promised_ns)
            source.promised_ns = self.now_ns if self.now_ns != NEVER else self._earliest_undecided()
        self._seal_due()

    def mark_down(self, clock_ns: int) -> None:
        if Clock(self.now_ns).is_far_past(clock_ns):
            self._rewind()
        for source in self.sources.values():
            self._advance(source, clock_ns)
        self.ticked_ns = clock_ns
        self.timeline.went_down()
        self._seal_due((clock_ns - PACE.grace_ns) // WINDOW_NS)

    def end(self, name: str | None, names: tuple[str, ...]) -> None:
        self._expect(names if name is None else (*names, name))
        for source in self.sources.values() if name is None else [self.sources[name]]:
            self._judge(source, Readings(), FOREVER)
            source.ended = True
        self.ended = all(source.ended for source in self.sources.values())
        if self.ended:
            self._seal(self.timeline.remaining(self.held.windows))
        else:
            self._seal_due()

    def _expect(self, names: tuple[str, ...]) -> None:
        """A source that Filebeat's topics no longer have is no longer waited for."""
        if names:
            for name in set(self.sources).difference(names):
                self._judge(self.sources.pop(name), Readings(), FOREVER)
            self.sources = {
                name: self.sources.get(name) or _Source() for name in sorted(set(names))
            }

    def _earliest_undecided(self) -> int:
        waiting = [source.undecided.rows["time_ns"] for source in self.sources.values()]
        return min((int(times_ns[0]) for times_ns in waiting if len(times_ns)), default=NEVER)

    def _advance(self, source: _Source, clock_ns: int) -> None:
        self._judge(source, Readings(), clock_ns)
        source.clock.advance(clock_ns, PACE)

    def _judge(self, source: _Source, readings: Readings, vouched_ns: int) -> None:
        if len(source.undecided.rows):
            readings = Readings.concatenate([source.undecided, readings])
        while len(readings.rows):
            times_ns = np.ascontiguousarray(readings.rows["time_ns"])
            source.clock.floor = max(source.clock.floor, self.floor)
            judgement = source.clock.judge(times_ns, PACE, vouched_ns)
            judged = len(judgement.windows)
            accepted = judgement.accepted(self.tally, readings.rows["position"][:judged] == 0)
            for window in self.held.hold(readings, judgement.windows, accepted, self.tally):
                self.timeline.heard(window)
            readings = readings.take(slice(judged, None))
            if not judgement.rewound:
                break
            self._rewind()
            source.clock = Clock(int(times_ns[judged]))
        source.undecided = readings

    def _rewind(self) -> None:
        self._seal(self.timeline.remaining(self.held.windows))
        self.floor = self.ticked_ns = NEVER
        for source in self.sources.values():
            source.clock, source.promised_ns = Clock(), NEVER

    def _seal_due(self, at_least: int = NEVER) -> None:
        floors = [source.clock.floor for source in self.sources.values() if not source.ended]
        slowest = max if self.held.rows > _MOST_HELD_ROWS else min
        self.floor = max(self.floor, at_least, slowest(floors, default=NEVER))
        self._seal(self.timeline.due(self.floor, self.held.windows))

    def _seal(self, due: Iterable[tuple[int, FeedState]]) -> None:
        for window, state in due:
            readings = self._without_retries(self.held.release(window))
            self.sealed.append(ReadingWindow(window, state, readings))

    def _without_retries(self, readings: Readings) -> Readings:
        rows = readings.rows
        order = np.lexsort((rows["position"], rows["fingerprint"]))
        prints, positions = rows["fingerprint"][order], rows["position"][order]
        again = (prints[1:] == prints[:-1]) & (positions[1:] == positions[:-1]) & (prints[1:] != 0)
        if not again.any():
            return readings
        self.tally.put_aside(Reason.REPEATED, int((positions[1:][again] == 0).sum()))
        return readings.take(np.delete(np.arange(len(rows)), order[1:][again]))
