"""Drives a `Diagnoser` for each run from the window topic, into the search server.

While the server defers any document, nothing more is scored and no checkpoint is written.
"""

import time
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import structlog

from ...connectors.elasticsearch import Store
from ...connectors.kafka.checkpoints import SavedRun
from ...connectors.kafka.stage import Offsets
from ...schema.documents import Document
from ...schema.limits import HISTORY_WINDOWS
from ...schema.messages import LIVE, JoinOutput
from ...schema.windows import Window
from ..diagnosis import Diagnoser, diagnose
from . import metrics
from .model_watch import ModelWatch
from .partitions import MAX_RUNS, Partition, PartitionedStage, RunKey
from .worker import Worker

_BATCH_S = 0.5  # batches are sized to take about this long, so that no site waits for another
_MOST_ROWS = 8192
_LONGEST_WAIT_S = 5

log = structlog.get_logger(__name__)


class _Run(NamedTuple):
    diagnoser: Diagnoser
    history: dict[int, int]  # where each of its last windows starts in the topic, by sequence


class ScorerPartition(Partition[_Run]):
    def __init__(self, worker: Worker, number: int, model: ModelWatch) -> None:
        self._model, self._detection = model, worker.settings.detection
        super().__init__(worker, number, (worker.topics.windows,), worker.topics.scorer_checkpoints)
        (self.windows,) = self.inputs
        self._rebuild_histories()

    def start(self, key: RunKey) -> _Run:
        return _Run(Diagnoser(*key, self._model.predictor, self._detection), {})

    def restore(self, saved: SavedRun) -> _Run:
        diagnoser = Diagnoser.restore(saved.snapshot, self._model.predictor, self._detection)
        return _Run(diagnoser, saved.history)

    def save(self, key: RunKey, run: _Run) -> SavedRun:
        return SavedRun(*key, run.diagnoser.snapshot(), history=run.history)

    def change_model(self) -> None:
        for run in self.runs.values():
            run.diagnoser.predictor = self._model.predictor
        self._rebuild_histories()

    def take_due(self, rows: int) -> dict[RunKey, list[JoinOutput]]:
        """The next windows, up to about so many rows."""
        due: dict[RunKey, list[JoinOutput]] = {}
        while rows > 0 and self.windows.has_records:
            rows -= 1
            if not (arrival := self.windows.take()):
                continue
            message, body = arrival.message, arrival.message.body
            key = message.site, message.run
            if not isinstance(body, JoinOutput):
                self.refuse_misplaced(arrival, self.windows.place)
                continue
            if message.run == LIVE and body.sequence == 0:
                self.finished.pop(key, None)  # a site's name may come back
            if key not in self.runs and key not in self.finished:
                self._make_room(due)
            if run := self.run_of(arrival, self.windows.place):
                due.setdefault(key, []).append(body)
                if isinstance(body, Window):
                    rows -= len(body.devices)
                    run.history.setdefault(body.sequence, arrival.first_offset)
                    metrics.count_window(key, body)
        return due

    def tidy(self) -> None:
        for key, (diagnoser, history) in list(self.runs.items()):
            end = diagnoser.next_sequence
            for sequence in [each for each in history if not end - HISTORY_WINDOWS <= each < end]:
                del history[sequence]
            if diagnoser.finished:
                self.finish(key)

    def _make_room(self, busy: Collection[RunKey]) -> None:
        """A table's replay bypasses the join, so nobody ends one that was killed."""
        idle = [key for key in self.runs if key not in busy and key[1] != LIVE]
        if idle and len(self.runs) >= MAX_RUNS:
            self.finish(min(idle, key=lambda key: max(self.runs[key].history.values(), default=0)))

    def _rebuild_histories(self) -> None:
        offsets = {offset for run in self.runs.values() for offset in run.history.values()}
        for message in self.windows.again(offsets):
            run = self.runs.get((message.site, message.run))
            if run and isinstance(message.body, Window):
                run.diagnoser.remember(message.body)


class Scorer(PartitionedStage[ScorerPartition]):
    def __init__(self, worker: Worker, model: ModelWatch, store: Store) -> None:
        super().__init__(worker, "scorer", (worker.topics.windows,))
        self._model, self._store = model, store
        self._unstored: list[Document] = []
        self._retry_at = self._wait_s = 0.0
        self._rows = 64.0

    @property
    def output_is_safe(self) -> bool:
        return not self._unstored

    @property
    def busy(self) -> bool:
        return self.output_is_safe and bool(self._waiting())

    def open(self, number: int) -> ScorerPartition:
        return ScorerPartition(self.worker, number, self._model)

    def release(self) -> Offsets:
        offsets = super().release()
        self._unstored = []  # no checkpoint covers them, so the next owner makes them again
        self.worker.health.complain("storage", None)
        return offsets

    def work(self) -> bool:
        if self._model.has_changed():
            for partition in self.partitions.values():
                partition.change_model()
        if self.busy:
            self._unstored = self._score(self._waiting())
        elif self.output_is_safe:
            return False
        if self._unstored and time.monotonic() >= self._retry_at:
            self._write()
        return True

    def _waiting(self) -> list[ScorerPartition]:
        return [each for each in self.partitions.values() if each.windows.has_records]

    def _score(self, partitions: list[ScorerPartition]) -> list[Document]:
        started = time.monotonic()
        share = max(1, int(self._rows) // len(partitions))
        work = [
            (partition.runs[key].diagnoser, outputs)
            for partition in partitions
            for key, outputs in partition.take_due(share).items()
        ]
        documents = diagnose(work)
        for partition in partitions:
            partition.tidy()
        took_s = time.monotonic() - started
        metrics.BATCH_SECONDS.labels("scorer").observe(took_s)
        if took_s > _BATCH_S or self._waiting():
            self._rows = min(max(self._rows * min(2, _BATCH_S / took_s), 16), _MOST_ROWS)
        self._count_incidents()
        return documents

    def _write(self) -> None:
        with metrics.WRITE_SECONDS.time():
            deferred, rejected, trouble = self._store(self._unstored)
        for document, why in rejected:
            origin = f"{document.index}/{document.id}"
            self.worker.dead_letter(origin, document.source, "rejected", why)
        stored = len(self._unstored) - len(deferred) - len(rejected)
        metrics.DOCUMENTS.labels("stored").inc(stored)
        metrics.DOCUMENTS.labels("deferred").inc(len(deferred))
        metrics.DOCUMENTS.labels("rejected").inc(len(rejected))
        self._unstored = deferred
        if deferred:
            self._wait_s = 0.1 if stored else min(2 * self._wait_s + 0.2, _LONGEST_WAIT_S)
            self._retry_at = time.monotonic() + self._wait_s
            self.worker.warn("deferred", "holding documents", count=len(deferred), why=trouble)
        else:
            self._wait_s = 0
            if self.worker.calm("deferred"):
                log.info("the search server takes documents again")
        self.worker.health.complain("storage", trouble)

    def _count_incidents(self) -> None:
        counts = Counter[str]()
        for partition in self.partitions.values():
            for key, run in partition.runs.items():
                counts[metrics.site_label(key)] += run.diagnoser.open_incidents
        metrics.OPEN_INCIDENTS.clear()
        for site, count in counts.items():
            metrics.OPEN_INCIDENTS.labels(site).set(count)
