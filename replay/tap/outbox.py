"""Batches that wait for Kafka. Past a fixed size new ones are lost, and that is put on record."""

from collections import deque

from ...schema.arrays import join_records
from ...schema.limits import WINDOW_NS
from ...schema.messages import FeedDown, PacketBatch
from ...schema.packets import PACKET
from ...schema.readings import Readings
from ...schema.tally import Reason, Tally

MESSAGE_PACKETS = 1 << 15
LOST = f"{Reason.OVERFLOW}: the tap's buffer"

_BATCH_OVERHEAD_BYTES, _CHANNEL_OVERHEAD_BYTES = 1000, 300


class Outbox:
    def __init__(self, counts_readings: bool, limit_bytes: int) -> None:
        self._counts_readings, self._limit_bytes = counts_readings, limit_bytes
        self._waiting: deque[PacketBatch | FeedDown] = deque()
        self._lost_span_ns: tuple[int, int] | None = None
        self.tally = Tally()  # goes with the next message
        self.bytes = 0
        self.packets = 0

    @property
    def is_full(self) -> bool:
        return self.bytes >= self._limit_bytes

    def put(self, batch: PacketBatch) -> None:
        self.tally.add(batch.tally)
        if not len(batch.packets):
            return
        if self.is_full:
            self._lose(batch)
            return
        self._own_up_to_loss()
        self._waiting.append(batch)
        self.bytes += _weight(batch)
        self.packets += len(batch.packets)

    def mark_blind(self, until_ns: int) -> None:
        """Without it, whole windows that nobody saw would read as a quiet network."""
        self._waiting.append(FeedDown(until_ns, by_tap=True))

    def take(self, clock_ns: int | None) -> PacketBatch | FeedDown | None:
        """The next message. It carries `clock_ns` only if nothing is left waiting behind it."""
        if not self._waiting:
            self._own_up_to_loss()
        if self._waiting and isinstance(self._waiting[0], FeedDown):
            return self._waiting.popleft()
        parts, packets = [], 0
        while self._waiting and packets < MESSAGE_PACKETS:
            if isinstance(batch := self._waiting[0], FeedDown):
                break
            parts.append(self._waiting.popleft())
            packets += len(batch.packets)
            self.bytes -= _weight(batch)
        self.packets -= packets
        if self._waiting or self._lost_span_ns:
            clock_ns = None
        if not parts and clock_ns is None and not self.tally.set_aside:
            return None
        tally, self.tally = self.tally, Tally()
        return PacketBatch(
            join_records([part.packets for part in parts], PACKET),
            Readings.concatenate([part.publishes for part in parts]),
            tally,
            clock_ns,
        )

    def _lose(self, batch: PacketBatch) -> None:
        lost = Tally(len(batch.packets), batch.publishes.messages * self._counts_readings)
        lost.put_aside(LOST, lost.packets + lost.readings)
        self.tally.add(lost)
        first_ns, last_ns = batch.packets["time_ns"][[0, -1]].tolist()
        self._lost_span_ns = (self._lost_span_ns or (first_ns,))[0], last_ns

    def _own_up_to_loss(self) -> None:
        if self._lost_span_ns and self._lost_span_ns[1] - self._lost_span_ns[0] >= WINDOW_NS:
            self.mark_blind(self._lost_span_ns[1])
        self._lost_span_ns = None


def _weight(batch: PacketBatch) -> int:
    names = (len(channel.topic) + len(channel.field) for channel in batch.publishes.channels)
    channels = sum(names) + _CHANNEL_OVERHEAD_BYTES * len(batch.publishes.channels)
    return batch.packets.nbytes + batch.publishes.rows.nbytes + channels + _BATCH_OVERHEAD_BYTES
