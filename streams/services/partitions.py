"""What the join and the scorer have in common: partitions of runs, restored and checkpointed.

The order that makes a crash harmless lives here and in `CheckpointStore.save`: deliver the
output, save the state with its input offsets, and only then commit those offsets to the group.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Generic, TypeVar

import structlog

from ...connectors.kafka.checkpoints import Checkpoint, CheckpointStore, SavedRun
from ...connectors.kafka.stage import Fetch, Offsets, Place
from ...schema.errors import MessageError, ServerError
from ...schema.tally import Reason
from . import metrics
from .inputs import Arrival, Input
from .worker import Pulse, Worker, origin_of

MAX_RUNS = 32  # at once on one partition
_FINISHED_KEPT = 1000

RunKey = tuple[str, str]  # a site and a run
Run = TypeVar("Run")

log = structlog.get_logger(__name__)


class Partition(ABC, Generic[Run]):
    """The runs that are active on one partition number, and the inputs that feed them."""

    def __init__(
        self, worker: Worker, number: int, topics: Iterable[str], checkpoints: str
    ) -> None:
        self.worker, self.number = worker, number
        self._store = CheckpointStore(worker.producer, Place(checkpoints, number))
        checkpoint = self._store.load(worker.reader, worker.set_aside) or Checkpoint([], [], [])
        saved = iter(checkpoint.inputs)
        self.inputs = [Input(worker, Place(topic, number), next(saved, None)) for topic in topics]
        self.finished = dict.fromkeys(checkpoint.finished)
        try:
            self.runs = {(run.site, run.run): self.restore(run) for run in checkpoint.runs}
        except MessageError as error:
            raise ServerError(
                f"the checkpoint in {checkpoints}, partition {number}, cannot be read: {error}"
            ) from error
        self._saved_offsets: Offsets = {}

    @abstractmethod
    def restore(self, saved: SavedRun) -> Run: ...

    @abstractmethod
    def save(self, key: RunKey, run: Run) -> SavedRun: ...

    @abstractmethod
    def start(self, key: RunKey) -> Run: ...

    @property
    def offsets(self) -> Offsets:
        return {each.place: each.offset for each in self.inputs}

    def run_of(self, arrival: Arrival, place: Place) -> Run | None:
        """The message's run, started if need be; None if the message has been set aside."""
        key = arrival.message.site, arrival.message.run
        if key in self.finished:
            metrics.SET_ASIDE.labels(Reason.REPEATED).inc()
        elif key not in self.runs and len(self.runs) >= MAX_RUNS:
            self.refuse(arrival, place, Reason.OVERFLOW)
        elif key not in self.runs:
            log.info("run began", site=key[0], run=key[1], partition=self.number)
            self.runs[key] = self.start(key)
        return self.runs.get(key)

    def refuse(self, arrival: Arrival, place: Place, reason: Reason) -> None:
        metrics.SET_ASIDE.labels(reason).inc()
        detail = f"site {arrival.message.site[:100]!r}, run {arrival.message.run[:100]!r}"
        self.worker.dead_letter(origin_of(place, arrival.record), arrival.record[1], reason, detail)

    def refuse_misplaced(self, arrival: Arrival, place: Place) -> None:
        error = MessageError(f"a {type(arrival.message.body).__name__} has no place here")
        self.worker.set_aside(place, arrival.record, error)

    def finish(self, key: RunKey, *, for_good: bool = True) -> None:
        log.info("run ended", site=key[0], run=key[1], partition=self.number)
        del self.runs[key]
        if for_good:
            self.finished[key] = None
        if len(self.finished) > _FINISHED_KEPT:
            del self.finished[next(iter(self.finished))]

    def checkpoint(self) -> None:
        """The caller vouches that all output so far is stored, or is with our producer."""
        if self.offsets == self._saved_offsets:
            return
        runs = [self.save(key, run) for key, run in self.runs.items()]
        self._store.save(Checkpoint([i.saved() for i in self.inputs], runs, list(self.finished)))
        self._saved_offsets = self.offsets


Kind = TypeVar("Kind", bound=Partition)


class PartitionedStage(ABC, Generic[Kind]):
    def __init__(self, worker: Worker, name: str, topics: tuple[str, ...]) -> None:
        self.worker, self.name, self.topics = worker, name, topics
        self.partitions: dict[int, Kind] = {}
        self.pulse = Pulse(worker, name)
        self._checkpoint_at = 0.0

    @abstractmethod
    def open(self, number: int) -> Kind | None: ...

    @abstractmethod
    def work(self) -> bool:
        """A bounded amount of it, shared among the partitions. Says whether there was any."""

    @property
    def output_is_safe(self) -> bool:
        return True

    def assign(self, places: set[Place]) -> None:
        for number in sorted({place.partition for place in places}):
            # While `cpsnet setup` adds a site, one of its topics may have grown before the other.
            complete = all(Place(topic, number) in places for topic in self.topics)
            if complete and (partition := self.open(number)):
                self.partitions[number] = partition
                self.worker.health.progress(self.name)
        self._checkpoint_at = time.monotonic() + self.worker.settings.service.checkpoint_interval_s
        log.info("assigned", stage=self.name, partitions=list(self.partitions))
        self.pulse.assigned(True)

    def wanted(self) -> Offsets:
        return {each.place: each.fetch_from for each in self._inputs() if each.has_room}

    def step(self, fetches: Mapping[Place, Fetch]) -> Offsets:
        for each in self._inputs():
            if each.place in fetches:
                each.accept(fetches[each.place])
        self.pulse.take_survey(self._offsets())
        worked = self.work() or bool(fetches)
        self.pulse.beat(self.wanted(), worked=worked, owns_any=bool(self.partitions))
        return self.checkpoint() if time.monotonic() >= self._checkpoint_at else {}

    def release(self) -> Offsets:
        offsets = self.checkpoint()
        self.worker.producer.flush()
        self.partitions = {}
        self.pulse.assigned(False)
        return offsets

    def checkpoint(self) -> Offsets:
        if not self.output_is_safe:
            return {}
        started = time.monotonic()
        for partition in self.partitions.values():
            partition.checkpoint()
        took_s = time.monotonic() - started
        metrics.CHECKPOINT_SECONDS.observe(took_s)
        # A very large state is saved less often, so that saving never crowds out the work.
        interval_s = self.worker.settings.service.checkpoint_interval_s
        self._checkpoint_at = time.monotonic() + min(max(interval_s, 10 * took_s), 10 * interval_s)
        return self._offsets()

    def _offsets(self) -> Offsets:
        return {each.place: each.offset for each in self._inputs()}

    def _inputs(self) -> list[Input]:
        return [each for partition in self.partitions.values() for each in partition.inputs]
