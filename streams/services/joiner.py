"""Drives a `Join` for each run from the packet and readings topics, onto the window topic."""

import time
from collections import deque
from statistics import median
from typing import NamedTuple

import structlog

from ...connectors.inventory import read_inventory
from ...connectors.kafka.checkpoints import SavedRun
from ...connectors.kafka.reader import Survey
from ...connectors.kafka.topics import REPLAY_PARTITIONS
from ...schema.limits import MAX_SKEW_S, SECOND_NS
from ...schema.messages import (
    LIVE,
    Begin,
    Drained,
    End,
    JoinOutput,
    Message,
    PacketInput,
    ReadingBatch,
    ReadingInput,
)
from ...schema.tally import Reason, Tally
from ...schema.windows import Window
from ..join import MAX_LEAD, Join
from . import metrics
from .inputs import Arrival
from .partitions import Partition, PartitionedStage, RunKey
from .silence import FEEDS, Feed, Silence
from .worker import Worker

_TURN_S = 0.1  # of one partition, before the next
_FRESH_S = 5  # how long a survey says anything about now; a router's report, twice that

log = structlog.get_logger(__name__)


class _Run(NamedTuple):
    join: Join
    silence: Silence
    tally: Tally  # of the windows so far


class JoinPartition(Partition[_Run]):
    def __init__(
        self, worker: Worker, number: int, begin: Begin | None, sources: tuple[str, ...]
    ) -> None:
        self._begin = begin
        self._drained_at = dict.fromkeys(sources, -float("inf"))
        self._survey = Survey(time.monotonic(), {})
        self._skews_s: deque[float] = deque(maxlen=15)
        self._skew_taken_at = 0.0
        self._skewed = False
        topics = worker.topics
        self._live_key = (topics.sites[number].name, LIVE) if begin else None
        super().__init__(worker, number, (topics.packets, topics.readings), topics.join_checkpoints)
        self._feeds = dict(zip(FEEDS, self.inputs, strict=True))

    def start(self, key: RunKey) -> _Run:
        return self._configured(key, Join(), Tally())

    def restore(self, saved: SavedRun) -> _Run:
        return self._configured((saved.site, saved.run), Join.restore(saved.snapshot), saved.tally)

    def save(self, key: RunKey, run: _Run) -> SavedRun:
        return SavedRun(*key, run.join.snapshot(), run.tally)

    def _configured(self, key: RunKey, join: Join, tally: Tally) -> _Run:
        # A site that has left the settings is ended like a replay, once it falls silent.
        live, limit_s = key == self._live_key, self.worker.settings.service.feed_silence_s
        run = _Run(join, Silence(join, limit_s, time.monotonic(), live=live), tally)
        if live and self._begin:
            self._emit(key, run, join.on_packets(self._begin))
        return run

    def next_feed(self) -> Feed | None:
        """The input to take a record from: one that has any, and is not too far ahead."""
        lead = max(map(_lead, self.runs.items()), key=abs, default=0)
        held = None if abs(lead) <= MAX_LEAD else "packets" if lead > 0 else "readings"
        order = reversed(FEEDS) if lead >= 0 else FEEDS
        return next((f for f in order if f != held and self._feeds[f].has_records), None)

    def take_turn(self) -> None:
        deadline = time.monotonic() + _TURN_S
        while time.monotonic() < deadline and (feed := self.next_feed()):
            if arrival := self._feeds[feed].take():
                self._apply(feed, arrival)

    def watch(self, survey: Survey) -> None:
        """Counts silence, and writes the markers that are due."""
        now = time.monotonic()
        if survey is not self._survey:
            # By the survey before, since a busy input is seldom at the very end of the latest.
            for feed in self._read_up_to(self._survey):
                for run in self.runs.values():
                    run.silence.elapse(feed, self._survey.asked_at, survey.asked_at)
            self._survey = survey
        caught_up = self._read_up_to(survey)
        for key, run in self.runs.items():
            for feed, marker in run.silence.markers(caught_up, now).items():
                self.worker.producer.send(*self._feeds[feed].place, Message(*key, marker))

    def _read_up_to(self, survey: Survey) -> list[Feed]:
        fresh_since = time.monotonic() - _FRESH_S
        routed = all(at > fresh_since - _FRESH_S for at in self._drained_at.values())
        return [
            feed
            for feed, each in self._feeds.items()
            if survey.asked_at > fresh_since
            and each.offset >= survey.ends.get(each.place, each.offset + 1)
            and (routed or feed == "packets")
        ]

    def _apply(self, feed: Feed, arrival: Arrival) -> None:
        body, place = arrival.message.body, self._feeds[feed].place
        key = arrival.message.site, arrival.message.run
        fits = isinstance(body, PacketInput if feed == "packets" else ReadingInput)
        if not fits or (key == self._live_key and isinstance(body, Begin | End)):
            self.refuse_misplaced(arrival, place)
        elif isinstance(body, Drained):
            for source in self._drained_at.keys() & body.sources:
                self._drained_at[source] = time.monotonic()
            for key, run in self.runs.items():
                self._emit(key, run, run.join.on_readings(body))
        elif key[1] == LIVE and key != self._live_key and key not in self.runs:
            # A router with older settings copies a new site's readings to each new partition.
            if feed == "packets" or not self.worker.topics.has_place_for(*key):
                self.refuse(arrival, place, Reason.UNKNOWN_SITE)
        elif run := self.run_of(arrival, place):
            if isinstance(body, ReadingBatch) and key == self._live_key:
                self._measure_skew(key[0], run, body)
            give = run.join.on_packets if feed == "packets" else run.join.on_readings
            self._emit(key, run, give(body))  # pyright: ignore[reportArgumentType]
            run.silence.observe(feed, body, time.monotonic())
            if run.join.finished:
                self.finish(key, for_good=key[1] != LIVE)  # a site's name may come back

    def _emit(self, key: RunKey, run: _Run, outputs: list[JoinOutput]) -> None:
        for output in outputs:
            metrics.count_tally(key, output.tally)
            # Which window a count falls in depends on how the inputs interleaved, and a crash
            # changes that. Their sum does not, so it travels with the run's end.
            run.tally.add(output.tally)
            if isinstance(output, Window):
                metrics.count_window(key, output)
            output.tally = Tally() if isinstance(output, Window) else run.tally
            self.worker.producer.send(
                self.worker.topics.windows, self.number, Message(*key, output)
            )

    def _measure_skew(self, site: str, run: _Run, batch: ReadingBatch) -> None:
        """While both feeds are current, the gap between their times is one between clocks."""
        packet_clock_ns, times_ns = run.join.packet_clock_ns, batch.readings.rows["time_ns"]
        current = len(self._read_up_to(self._survey)) == 2 and not run.silence.is_silent("packets")
        due = time.monotonic() - self._skew_taken_at >= 1  # so that one burst cannot decide
        if not (current and due) or packet_clock_ns is None or not len(times_ns):
            return
        self._skew_taken_at = time.monotonic()
        self._skews_s.append((int(times_ns[-1]) - packet_clock_ns) / SECOND_NS)
        if len(self._skews_s) == self._skews_s.maxlen:
            skew_s = median(self._skews_s)
            metrics.CLOCK_SKEW.labels(site).set(skew_s)
            if abs(skew_s) > MAX_SKEW_S and not self._skewed:
                event = "Filebeat's clock and the tap's disagree; synchronise them"
                log.warning(event, site=site, filebeat_ahead_s=round(skew_s))
            self._skewed = abs(skew_s) > MAX_SKEW_S / (2 if self._skewed else 1)


def _lead(item: tuple[RunKey, _Run]) -> int:
    """A replay gets no ticks, so it does not wait for a silent input: that would never end."""
    (_, run_id), (join, silence, _) = item
    awaited = "readings" if join.lead > 0 else "packets"
    return 0 if run_id != LIVE and silence.is_silent(awaited) else join.lead


class Joiner(PartitionedStage[JoinPartition]):
    def __init__(self, worker: Worker) -> None:
        super().__init__(worker, "join", (worker.topics.packets, worker.topics.readings))
        self._begins = {
            number: Begin(site.readings_from, read_inventory(site.devices) if site.devices else ())
            for number, site in worker.topics.sites.items()
        }

    @property
    def busy(self) -> bool:
        return any(partition.next_feed() for partition in self.partitions.values())

    def open(self, number: int) -> JoinPartition | None:
        begin = self._begins.get(number)
        if number >= REPLAY_PARTITIONS and not begin:
            log.warning("no site in the settings has this partition; it waits", partition=number)
            return None
        return JoinPartition(self.worker, number, begin, self.worker.sources(live=bool(begin)))

    def work(self) -> bool:
        worked = False
        for partition in self.partitions.values():
            if partition.next_feed():
                with metrics.BATCH_SECONDS.labels("join").time():
                    partition.take_turn()
                worked = True
            partition.watch(self.pulse.survey)
        return worked
