"""librdkafka's in-memory broker, on loopback, for the demo.

It silently drops all but the last 5 MiB of a partition, so its sender waits for the services.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import confluent_kafka

from ...schema.messages import PacketInput
from ...schema.settings import Settings
from .clients import REQUEST_TIMEOUT_S
from .reader import Reader
from .sender import KafkaSender
from .stage import Offsets
from .topics import Topics

_STRIDE_BYTES = 1 << 20  # two strides, and a batch over each, can be unread


@contextmanager
def embedded_broker(topics: Topics) -> Iterator[str]:
    """Gives its address."""
    host = confluent_kafka.Producer({"test.mock.num.brokers": 1, "log_level": 0})
    for topic in topics.ours:
        host.list_topics(topic, timeout=REQUEST_TIMEOUT_S)  # which creates it
    (broker,) = host.list_topics(timeout=REQUEST_TIMEOUT_S).brokers.values()
    try:
        yield f"{broker.host}:{broker.port}"
    finally:
        host.close()


class WaitingSender(KafkaSender):
    """After each stride, waits until the services have read all that came before it."""

    def __init__(self, settings: Settings, site: str, run: str) -> None:
        super().__init__(settings, site, run)
        topics = self._producer.topics
        join = Reader(settings.kafka, topics.join_group)
        scorer = Reader(settings.kafka, topics.scorer_group)
        self._inputs = {
            join: join.places((topics.packets, topics.replay_filebeat, topics.readings)),
            scorer: scorer.places((topics.windows,)),
        }
        self._earlier_ends: dict[Reader, Offsets] = {}
        self._stride_began = 0

    def packets(self, body: PacketInput) -> None:
        super().packets(body)
        self._keep_in_step()

    def events(self, events: list[bytes]) -> None:
        super().events(events)
        self._keep_in_step()

    def _keep_in_step(self) -> None:
        if self._producer.sent_bytes - self._stride_began < _STRIDE_BYTES:
            return
        self._producer.flush()
        self._stride_began = self._producer.sent_bytes
        for group, ends in self._earlier_ends.items():
            for place, end in ends.items():
                while end and (group.committed(place) or 0) < end:
                    time.sleep(0.05)
        self._earlier_ends = {
            group: {place: group.extent(place)[1] for place in places}
            for group, places in self._inputs.items()
        }
