"""Questions to Kafka from outside a consumer group: offsets, and whole partitions."""

import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future
from typing import NamedTuple, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # pyright: ignore[reportPrivateImportUsage]

from ...schema.server_settings import KafkaSettings
from .clients import REQUEST_TIMEOUT_S, connect
from .cluster import partition_counts
from .refusals import raise_if_lasting
from .stage import Offsets, Place

SURVEY_INTERVAL_S = 1

Answer = TypeVar("Answer")


class Reader:
    """Its calls wait for as long as Kafka is away."""

    def __init__(self, kafka: KafkaSettings, group: str) -> None:
        options = {
            "group.id": group,  # for reading its offsets: this client never joins
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "auto.offset.reset": "earliest",
            "queued.max.messages.kbytes": 16 << 10,
            "fetch.wait.max.ms": 10,
            "fetch.queue.backoff.ms": 10,
        }
        self._client = connect(Consumer, kafka, options)
        self._admin = connect(AdminClient, kafka, {})

    def places(self, topics: Collection[str]) -> list[Place]:
        counts = _patiently("describe topics", lambda: partition_counts(self._admin, topics))
        return [Place(topic, number) for topic in topics for number in range(counts[topic])]

    def extent(self, place: Place) -> tuple[int, int]:
        """The first offset that the partition still holds, and its end."""

        def ask() -> tuple[int, int]:
            self._client.list_topics(place.topic, REQUEST_TIMEOUT_S)  # the partition may be new
            return self._client.get_watermark_offsets(TopicPartition(*place), REQUEST_TIMEOUT_S)

        return _patiently(f"list the offsets of {place.topic}", ask)

    def committed(self, place: Place) -> int | None:
        (found,) = _patiently(
            "read our group's offsets",
            lambda: self._client.committed([TopicPartition(*place)], REQUEST_TIMEOUT_S),
        )
        return found.offset if found.offset >= 0 else None

    def read(self, place: Place, start: int = 0) -> Iterator[Message]:
        """All that the partition holds from `start` on."""
        first, end = self.extent(place)
        if max(first, start) >= end:
            return
        self._client.assign([TopicPartition(*place, max(first, start))])
        try:
            while True:
                if (record := self._client.poll(1)) is None:
                    continue
                if not (error := record.error()):
                    yield record
                elif error.code() == KafkaError._PARTITION_EOF:
                    return
                else:
                    raise_if_lasting(f"read {place.topic}", error)
        finally:
            self._client.unassign()

    def surveyor(self) -> "Surveyor":
        return Surveyor(self._admin)


class Survey(NamedTuple):
    asked_at: float  # on the monotonic clock
    ends: Offsets


class Surveyor:
    """Asks the brokers where partitions end, about once a second and without ever waiting."""

    def __init__(self, admin: AdminClient) -> None:
        self._admin = admin
        self._asked_at = 0.0
        self._answers: dict[TopicPartition, Future] = {}

    def poll(self, places: Collection[Place]) -> Survey | None:
        """Each answer once. It was asked for by a later call than the one that gave the last."""
        if not self._answers:
            if places and time.monotonic() - self._asked_at >= SURVEY_INTERVAL_S:
                self._asked_at = time.monotonic()
                self._admin.poll(0)
                asked: dict = {TopicPartition(*place): OffsetSpec.latest() for place in places}
                self._answers = self._admin.list_offsets(asked, request_timeout=REQUEST_TIMEOUT_S)
            return None
        if not all(answer.done() for answer in self._answers.values()):
            return None
        answers, self._answers = self._answers, {}
        ends = {
            Place(asked.topic, asked.partition): answer.result().offset
            for asked, answer in answers.items()
            if not answer.exception() and answer.result().offset >= 0
        }
        return Survey(self._asked_at, ends) if ends else None


def _patiently(action: str, ask: Callable[[], Answer | None]) -> Answer:
    while True:
        try:
            if (answer := ask()) is not None:
                return answer
        except KafkaException as error:
            raise_if_lasting(action, error.args[0])
        time.sleep(0.5)
