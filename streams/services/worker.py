"""What the stages of one worker share: its clients, its health, and where bad input goes."""

import time
from collections import Counter

import structlog

from ...connectors.kafka.parts import OversizedError
from ...connectors.kafka.producer import Producer
from ...connectors.kafka.reader import Reader, Survey
from ...connectors.kafka.stage import Offsets, Place, Record
from ...connectors.kafka.topics import source_name
from ...schema.errors import MessageError
from ...schema.settings import Settings
from ...schema.tally import Reason
from . import metrics
from .runtime import Health

_UNREACHABLE_S = 15

log = structlog.get_logger(__name__)


class Worker:
    def __init__(self, settings: Settings, group: str, health: Health) -> None:
        self.settings, self.health = settings, health
        self.producer = Producer(settings)
        self.topics = self.producer.topics
        self.reader = Reader(settings.kafka, group)
        self._reasons = Counter[str]()

    def sources(self, *, live: bool) -> tuple[str, ...]:
        """Every Filebeat partition that a live site, or else a replay, may have readings in."""
        topics = self.topics.filebeat if live else (self.topics.replay_filebeat,)
        return tuple(source_name(*place) for place in self.reader.places(topics))

    def resume_at(self, place: Place, offset: int | None) -> int:
        """`offset`, or the nearest to it that Kafka still holds."""
        first, end = self.reader.extent(place)
        if offset is None:
            return first
        if offset > end:
            log.error("the topic was emptied or made anew; reading it all", **place._asdict())
            return first
        self.count_expired(place, first - offset)
        return max(offset, first)

    def count_expired(self, place: Place, count: int) -> None:
        if count > 0:
            metrics.SET_ASIDE.labels("expired").inc(count)
            log.error("Kafka deleted messages before we read them", count=count, **place._asdict())

    def set_aside(self, place: Place, record: Record, error: MessageError) -> None:
        reason = Reason.OVERSIZED if isinstance(error, OversizedError) else Reason.MALFORMED
        metrics.SET_ASIDE.labels(reason).inc()
        self.dead_letter(origin_of(place, record), record[1], reason, str(error))

    def dead_letter(self, origin: str, value: bytes, reason: str, detail: str = "") -> None:
        why = f"{reason}: {detail}" if detail else reason
        self.producer.send_dead_letter(value, origin=origin, reason=why)
        metrics.DEAD_LETTERS.inc()
        self.warn(reason, "sent to the dead letters", origin=origin, why=why)

    def warn(self, kind: str, event: str, **facts: object) -> None:
        """Logs the 1st, 2nd, 4th, 8th... of a kind, so that a flood stays readable."""
        self._reasons[kind] += 1
        if self._reasons[kind].bit_count() == 1:
            log.warning(event, so_far=self._reasons[kind], **facts)

    def calm(self, kind: str) -> bool:
        """Has the next of that kind logged as a first. Says whether there were any."""
        return self._reasons.pop(kind, 0) > 0


def origin_of(place: Place, record: Record) -> str:
    return f"{place.topic}/{place.partition}@{record[0]}"


class Pulse:
    """One stage's lag, liveness and readiness, judged by where its inputs end."""

    def __init__(self, worker: Worker, stage: str) -> None:
        self._health, self._stage = worker.health, stage
        self._reader = worker.reader
        self._surveyor = self._reader.surveyor()
        self._assigned = False
        self.survey = Survey(time.monotonic(), {})
        """The latest."""

    def assigned(self, assigned: bool) -> None:
        self._assigned = assigned
        self._surveyor = self._reader.surveyor()  # an answer on its way is about the old ones
        self.survey = Survey(time.monotonic(), {})
        self._health.complain(self._stage, None if assigned else "waiting for partitions")
        if not assigned:
            metrics.forget_partitions()

    def take_survey(self, handled: Offsets) -> bool:
        """Whether there is a new one."""
        if survey := self._surveyor.poll(handled):
            self.survey = survey
            for place, offset in handled.items():
                if place in survey.ends:
                    metrics.LAG.labels(*place).set(max(0, survey.ends[place] - offset))
        return survey is not None

    def beat(self, wanted: Offsets, *, worked: bool, owns_any: bool) -> None:
        """Idleness is progress, unless records that it wants are there and do not come."""
        if not self._assigned:
            return
        unreachable = owns_any and time.monotonic() - self.survey.asked_at > _UNREACHABLE_S
        self._health.complain(self._stage, "Kafka does not answer" if unreachable else None)
        starved = any(self.survey.ends.get(place, 0) > at for place, at in wanted.items())
        if worked or unreachable or not starved:
            self._health.progress(self._stage)
