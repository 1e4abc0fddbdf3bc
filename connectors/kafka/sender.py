"""A replay's way into the topics."""

from itertools import cycle
from typing import Self

from ...schema.messages import JoinOutput, Message, PacketInput
from ...schema.settings import Settings
from .producer import Producer

PATIENCE_S = 30


class KafkaSender:
    """Fails at once where Kafka is unusable. Leaving its `with` block waits for delivery."""

    def __init__(self, settings: Settings, site: str, run: str) -> None:
        self._producer = producer = Producer(settings, PATIENCE_S)
        self._site, self._run = site, run
        self._topic = producer.topics.replay_filebeat
        self._partitions = range(producer.partition_counts[self._topic])
        self._turns = cycle(self._partitions)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        self._producer.__exit__(kind, *details)

    def packets(self, body: PacketInput) -> None:
        self._producer.send_packets(self._site, self._run, body)

    def events(self, events: list[bytes]) -> None:
        """Unkeyed, and a batch to each partition in turn, as Filebeat sends them."""
        partition = next(self._turns)
        for event in events:
            self._producer.send_record(self._topic, partition, event)
        # At full speed, a batch that overtook this one could be hours ahead of it.
        self._producer.flush()

    def mark_events(self, marker: bytes) -> None:
        for partition in self._partitions:
            self._producer.send_record(self._topic, partition, marker)

    def windows(self, body: JoinOutput) -> None:
        topics = self._producer.topics
        partition = topics.partition_of(self._site, self._run)
        self._producer.send(topics.windows, partition, Message(self._site, self._run, body))
