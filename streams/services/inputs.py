"""One partition of one of our topics, as whole messages."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from ...connectors.kafka.checkpoints import SavedInput
from ...connectors.kafka.parts import MAX_MESSAGE_BYTES, Assembler, Part, merge
from ...connectors.kafka.stage import Fetch, Place, Record
from ...schema import wire
from ...schema.errors import MessageError
from ...schema.messages import Message
from ...schema.tally import Reason
from . import metrics
from .worker import Worker

_READ_AHEAD_BYTES = 2 << 20


class Arrival(NamedTuple):
    message: Message
    first_offset: int  # of its first part
    record: Record  # its last


class Input:
    def __init__(self, worker: Worker, place: Place, saved: SavedInput | None) -> None:
        self._worker, self.place = worker, place
        self.offset = worker.resume_at(place, saved.offset if saved else None)
        """Of the next record to handle."""
        self.fetch_from = self.offset
        self._assembler = saved.assembler if saved else Assembler()
        self._waiting: deque[Record] = deque()
        self._waiting_bytes = 0

    @property
    def has_records(self) -> bool:
        return bool(self._waiting)

    @property
    def has_room(self) -> bool:
        return self._waiting_bytes < _READ_AHEAD_BYTES and len(self._waiting) < 10_000

    def saved(self) -> SavedInput:
        return SavedInput(self.offset, self._assembler)

    def accept(self, fetch: Fetch) -> None:
        metrics.MESSAGES.labels(self.place.topic).inc(len(fetch.records))
        self._waiting += fetch.records
        self._waiting_bytes += sum(len(value) for _, value in fetch.records)
        self.fetch_from = fetch.end

    def take(self) -> Arrival | None:
        """Handles one record, which may be garbage or only a part."""
        record = offset, value = self._waiting.popleft()
        self._waiting_bytes -= len(value)
        self._worker.count_expired(self.place, offset - self.offset)
        self.offset = offset + 1
        if abandoned := self._assembler.forget_abandoned(offset):
            metrics.SET_ASIDE.labels(Reason.CUT_SHORT).inc(abandoned)
        try:
            return arrival_of(record, self._assembler)
        except MessageError as error:
            self._worker.set_aside(self.place, record, error)
            return None

    def again(self, first_offsets: set[int]) -> Iterator[Message]:
        """The handled messages that start at those offsets, as far as Kafka still has them."""
        assembler = Assembler()
        start = min(first_offsets, default=self.offset)
        for stored in self._worker.reader.read(self.place, start) if first_offsets else ():
            record = stored.offset() or 0, stored.value() or b""
            if record[0] >= self.offset:
                return
            assembler.forget_abandoned(record[0])
            with suppress(MessageError):  # it was set aside the first time
                arrival = arrival_of(record, assembler)
                if arrival and arrival.first_offset in first_offsets:
                    yield arrival.message


def arrival_of(record: Record, assembler: Assembler) -> Arrival | None:
    if whole := assembler.add(record[0], wire.decode(record[1], Part)):
        return Arrival(merge(whole.parts, Message, MAX_MESSAGE_BYTES), whole.first_offset, record)
    return None
