"""Everything that we write to Kafka goes through here, in order and to a chosen partition."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

import confluent_kafka
from confluent_kafka import KafkaError, KafkaException

from ...schema import wire
from ...schema.errors import ServerError
from ...schema.messages import Message, PacketInput, ReadingInput
from ...schema.settings import Settings
from .clients import connect
from .cluster import require_layout
from .parts import PART_BYTES, split
from .refusals import refusal
from .topics import Topics

_OPTIONS = {
    "enable.idempotence": True,
    # Readers take what comes after a later record for a repeat, so none may be skipped:
    # neither one that Kafka refuses, nor one that times out.
    "enable.gapless.guarantee": True,
    "message.timeout.ms": 0,
    "queue.buffering.max.kbytes": 64 << 10,
    "linger.ms": 2,
    "delivery.report.only.error": True,
}
_FIX = "grant our user Write on our topics, and give them a max.message.bytes of 1 MiB"


class Producer:
    """Raises `ServerError` at once if Kafka is unreachable or `cpsnet setup` has not run.

    Later, while Kafka is away, 64 MB wait in memory; then sending blocks, and fails once
    nothing has been delivered for `patience_s`. Leaving a `with` block waits for delivery.
    """

    def __init__(self, settings: Settings, patience_s: float = math.inf) -> None:
        self.topics = Topics(settings)
        self._servers = settings.kafka.bootstrap_servers
        self._patience_s = patience_s
        self._failure: KafkaError | None = None
        self.sent_bytes = 0
        options = _OPTIONS | {"on_delivery": self._note_failure}
        self._client = connect(confluent_kafka.Producer, settings.kafka, options)
        self.partition_counts = require_layout(self._client, self.topics)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not ServerError:
            self.flush()

    def send_packets(self, site: str, run: str, body: PacketInput) -> None:
        partition = self.topics.partition_of(site, run)
        self.send(self.topics.packets, partition, Message(site, run, body))

    def send_readings(self, site: str, run: str, body: ReadingInput) -> None:
        partition = self.topics.partition_of(site, run)
        self.send(self.topics.readings, partition, Message(site, run, body))

    def send(self, topic: str, partition: int, message: Message) -> None:
        for part in split(message):
            self.send_record(topic, partition, wire.encode(part))

    def send_dead_letter(self, value: bytes, *, origin: str, reason: str) -> None:
        """`origin` is where the whole of it can be found; its first 900 kB are kept here."""
        headers = {"origin": origin[:1000], "reason": reason[:1000], "bytes": str(len(value))}
        self.send_record(self.topics.dead_letters, 0, value[:PART_BYTES], headers=headers)

    def send_record(self, topic: str, partition: int, value: bytes | None, **extras: Any) -> None:
        def queued() -> bool:
            try:
                self._client.produce(topic, value, partition=partition, **extras)
            except BufferError:
                self._serve(self._client.poll, 0.05)
                return False
            except KafkaException as error:
                if error.args[0].code() != KafkaError._UNKNOWN_PARTITION:
                    self._serve(self._client.poll, 0.2)  # for the cause of a fatal one
                    raise refusal(f"take a message for {topic}", error.args[0]) from error
                with suppress(KafkaException):  # a new site's, which we have yet to hear of
                    self._client.list_topics(topic, timeout=1)
                self._serve(self._client.poll, 0.2)
                return False
            return True

        if not queued():
            self._wait_until(queued)
        self.sent_bytes += len(value or b"")
        self._serve(self._client.poll, 0)

    def flush(self) -> None:
        """Returns once every replica has all that was sent."""
        self._wait_until(lambda: not self._serve(self._client.flush, 0.2))

    def _wait_until(self, done: Callable[[], bool]) -> None:
        waiting, since = len(self._client), time.monotonic()
        while not done():
            if len(self._client) < waiting:
                waiting, since = len(self._client), time.monotonic()
            if time.monotonic() - since > self._patience_s:
                raise ServerError(
                    f"Kafka at {self._servers} has taken nothing for {self._patience_s:g} s, "
                    f"and {waiting:,} messages were not delivered; check its brokers"
                )

    def _serve(self, call: Callable[[float], int], timeout_s: float) -> int:
        """librdkafka reports a failure once, in `poll` or `flush`. We raise it from then on."""
        count = 0
        try:
            count = call(timeout_s)
        except KafkaException as error:
            self._note_failure(error.args[0])
        if self._failure:
            raise refusal("take our messages", self._failure, _FIX)
        return count

    def _note_failure(self, error: KafkaError | None, *_: object) -> None:
        self._failure = self._failure or error
