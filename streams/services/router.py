"""Batches Filebeat's unkeyed events by site, onto the readings topic.

It has no state but its group's offsets, committed after delivery. What it repeats after a crash
carries its source and offsets, by which the join drops it.
"""

import time
from collections.abc import Mapping

import structlog
from msgspec.structs import replace

from ...connectors.filebeat import parse_events
from ...connectors.kafka.reader import SURVEY_INTERVAL_S
from ...connectors.kafka.stage import Fetch, Offsets, Place
from ...connectors.kafka.topics import REPLAY_PARTITIONS, source_name
from ...schema.messages import LIVE, Drained, End, Message, ReadingBatch
from ...schema.tally import Reason
from . import metrics
from .worker import Pulse, Worker, origin_of

_QUIET_REPORT_S = 3  # between reports on topics where nothing happens

log = structlog.get_logger(__name__)


class Router:
    busy = False

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self.topics = (*worker.topics.filebeat, worker.topics.replay_filebeat)
        self._pulse = Pulse(worker, "router")
        self._offsets: Offsets = {}
        self._committed_at = 0.0
        self._sources: dict[bool, tuple[str, ...]] = {}  # by whether they are live
        self._routed_at = dict.fromkeys((True, False), 0.0)  # likewise
        self._reported_at = dict.fromkeys((True, False), 0.0)
        self._added = range(0)  # partitions that `cpsnet setup` has made since we started
        self._surveyed = False
        self._stepped_at = self._doubtful_until = 0.0

    def assign(self, places: set[Place]) -> None:
        worker = self._worker
        self._sources = {live: worker.sources(live=live) for live in (True, False)}
        for topic in worker.topics.filebeat:
            if source_name(topic, 0) not in self._sources[True] and self._filebeat_partitions():
                log.warning(
                    "Filebeat's topic does not exist yet; check filebeat.topics", topic=topic
                )
        self._offsets = {p: worker.resume_at(p, worker.reader.committed(p)) for p in places}
        self._surveyed, self._stepped_at, self._doubtful_until = False, time.monotonic(), 0
        self._pulse.assigned(True)

    def wanted(self) -> Offsets:
        return dict(self._offsets)

    def step(self, fetches: Mapping[Place, Fetch]) -> Offsets:
        for place, fetch in fetches.items():
            with metrics.BATCH_SECONDS.labels("router").time():
                self._route(place, fetch)
        self._report_drained()
        self._pulse.beat(self._offsets, worked=bool(fetches), owns_any=bool(self._offsets))
        interval_s = self._worker.settings.service.checkpoint_interval_s
        return self._deliver() if time.monotonic() - self._committed_at >= interval_s else {}

    def release(self) -> Offsets:
        offsets = self._deliver()
        self._offsets = {}
        self._pulse.assigned(False)
        return offsets

    def _deliver(self) -> Offsets:
        self._worker.producer.flush()
        self._committed_at = time.monotonic()
        return dict(self._offsets)

    def _route(self, place: Place, fetch: Fetch) -> None:
        worker, live = self._worker, self._is_live(place)
        offsets = fetch.records[0][0] if fetch.records else fetch.end, fetch.end
        if offsets[0] - self._offsets[place] > 1:  # a transaction leaves one, or more if aborted
            held_from = worker.reader.extent(place)[0]
            worker.count_expired(place, min(offsets[0], held_from) - self._offsets[place])
        self._offsets[place], self._routed_at[live] = fetch.end, time.monotonic()
        metrics.MESSAGES.labels(place.topic).inc(len(fetch.records))

        parsed = parse_events(fetch.records)
        for offset, value, reason in parsed.unreadable:
            worker.dead_letter(origin_of(place, (offset, value)), value, reason)
        source, sources = source_name(*place), self._sources[live]
        if live and not all(worker.topics.has_place_for(m.site, m.run) for m in parsed.messages):
            known = worker.producer.partition_counts[worker.topics.readings]
            self._added = range(known, len(worker.reader.places([worker.topics.readings])))
        for message in parsed.messages:
            site, run, body = message.site, message.run, message.body
            # A replay has a topic of its own: nothing on the plant's may pose as one.
            routable = (run == LIVE) == live and worker.topics.has_place_for(site, run)
            if isinstance(body, End) and routable:
                worker.producer.send_readings(site, run, End(source, sources))
            elif isinstance(body, ReadingBatch) and routable:
                stamped = replace(body, source=source, sources=sources, offsets=offsets)
                worker.producer.send_readings(site, run, stamped)
            elif isinstance(body, ReadingBatch) and live and run == LIVE and self._added:
                # Our settings are out of date. The site's partition is one of these.
                stamped = replace(body, source=source, sources=sources, offsets=offsets)
                for number in self._added:
                    worker.producer.send(
                        worker.topics.readings, number, Message(site, run, stamped)
                    )
                event = "readings of a site that the settings lack wait for a restart"
                worker.warn("new site", event, site=site[:100])
            elif isinstance(body, ReadingBatch):
                metrics.count_set_aside(body.tally.set_aside)
                if count := body.readings.messages:
                    metrics.SET_ASIDE.labels(Reason.UNKNOWN_SITE).inc(count)
                    event = "readings of a site that the settings lack; check fields.site"
                    worker.warn(Reason.UNKNOWN_SITE, event, site=site[:100], source=source)

    def _report_drained(self) -> None:
        """Each survey is asked for after the last report landed, which is what `Drained` says."""
        self._surveyed = self._surveyed or self._pulse.take_survey(self._offsets)
        if self._may_be_stale() or not self._surveyed:
            self._surveyed = False
            return
        asked_at, ends = self._pulse.survey
        drained = [p for p, offset in self._offsets.items() if offset >= ends.get(p, offset + 1)]
        patient = time.monotonic() - asked_at < 2 * SURVEY_INTERVAL_S
        if patient and len(drained) < len(self._offsets):
            return
        for live, partitions in (
            (True, [*self._filebeat_partitions(), *self._added]),
            (False, range(REPLAY_PARTITIONS)),
        ):
            sources = tuple(source_name(*p) for p in drained if self._is_live(p) == live)
            quiet = asked_at - self._routed_at[live] > 20 * _QUIET_REPORT_S
            if sources and not (quiet and asked_at - self._reported_at[live] < _QUIET_REPORT_S):
                self._reported_at[live] = asked_at
                for partition in partitions:
                    message = Message("", LIVE, Drained(sources))
                    self._worker.producer.send(self._worker.topics.readings, partition, message)
        self._worker.producer.flush()
        self._surveyed = False

    def _may_be_stale(self) -> bool:
        """After a long stall another worker may be reporting too, which would falsify both."""
        now, session_s = time.monotonic(), self._worker.settings.kafka.session_timeout_s
        if now - self._stepped_at > 0.7 * session_s:
            self._doubtful_until = now + session_s  # by when the group will have told us
        self._stepped_at = now
        return now < self._doubtful_until

    def _is_live(self, place: Place) -> bool:
        return place.topic != self._worker.topics.replay_filebeat

    def _filebeat_partitions(self) -> list[int]:
        sites = self._worker.topics.sites
        return [number for number, site in sites.items() if site.readings_from == "filebeat"]
