"""Feeds a stage from a confluent-kafka consumer group."""

import logging
from threading import Event

from confluent_kafka import Consumer, KafkaError, TopicPartition

from ...schema.server_settings import KafkaSettings
from .clients import MAX_POLL_INTERVAL_MS, connect
from .refusals import raise_if_lasting
from .stage import IDLE_POLL_S, Fetch, Offsets, Place, Record, Stage

_RECORDS_PER_POLL = 64  # each up to 1 MB

log = logging.getLogger(__name__)


class GroupConsumer:
    def __init__(self, kafka: KafkaSettings, group: str, stage: Stage) -> None:
        self._stage = stage
        self._positions: Offsets = {}  # where the client will read next
        self._paused: set[Place] = set()
        session_ms = int(kafka.session_timeout_s * 1000)
        options = {
            "group.id": group,
            "group.protocol": "classic",  # the default is to change, to one without our timeouts
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
            "partition.assignment.strategy": "roundrobin",
            "session.timeout.ms": session_ms,
            "heartbeat.interval.ms": min(session_ms // 4, 3000),
            "max.poll.interval.ms": MAX_POLL_INTERVAL_MS,
            "queued.max.messages.kbytes": 16 << 10,
            "fetch.queue.backoff.ms": 50,
            "on_commit": _log_failure,
        }
        self._client = connect(Consumer, kafka, options)

    def run(self, stopping: Event) -> None:
        self._client.subscribe(
            list(self._stage.topics), on_assign=self._on_assign, on_revoke=self._on_revoke
        )
        while not stopping.is_set():
            self._pause(self._positions.keys() - self._stage.wanted().keys())
            self._commit(self._stage.step(self._poll()))
        self._client.close()  # which revokes

    def _on_assign(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        self._stage.assign({Place(each.topic, each.partition) for each in partitions})
        self._seek(self._stage.wanted())

    def _on_revoke(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        self._commit(self._stage.release())
        self._pause(set())
        self._positions = {}

    def _seek(self, positions: Offsets) -> None:
        self._pause(set())
        self._client.assign([TopicPartition(*place, at) for place, at in positions.items()])
        self._positions = positions

    def _pause(self, places: set[Place]) -> None:
        if newly := places - self._paused:
            self._client.pause([TopicPartition(*place) for place in newly])
        if no_longer := self._paused - places:
            self._client.resume([TopicPartition(*place) for place in no_longer])
        self._paused = places

    def _poll(self) -> dict[Place, Fetch]:
        positions = self._positions
        first = self._client.poll(0 if self._stage.busy else IDLE_POLL_S)
        polled = [first, *self._client.consume(_RECORDS_PER_POLL, 0)] if first is not None else []
        if self._positions is not positions:
            # A rebalance came between: what was polled may be from either side of it.
            if polled and self._positions:
                self._seek(self._positions)
            return {}
        records: dict[Place, list[Record]] = {}
        for record in polled:
            if error := record.error():
                raise_if_lasting("serve our consumer group", error)
                continue
            place, offset = Place(record.topic() or "", record.partition() or 0), record.offset()
            records.setdefault(place, []).append((offset or 0, record.value() or b""))
            positions[place] = (offset or 0) + 1
        return {place: Fetch(found, positions[place]) for place, found in records.items()}

    def _commit(self, offsets: Offsets) -> None:
        """Only lag monitors read these: a restart goes by its checkpoint."""
        if offsets:
            committed = [TopicPartition(*place, at) for place, at in offsets.items()]
            self._client.commit(offsets=committed, asynchronous=True)


def _log_failure(error: KafkaError | None, _: object) -> None:
    if error:
        log.info("Kafka did not commit our offsets: %s", error.str())
