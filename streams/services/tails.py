"""The ends of partitions, read from outside any group to see what goes on there."""

from collections.abc import Iterator

from ...connectors.kafka.parts import Assembler, Part
from ...connectors.kafka.reader import Reader
from ...connectors.kafka.stage import Place, Record
from ...schema import wire
from ...schema.errors import MessageError
from ...schema.messages import Message
from .inputs import arrival_of

_TAIL = 64  # records, of up to 1 MB each


def last_records(reader: Reader, place: Place, count: int) -> Iterator[Record]:
    _, end = reader.extent(place)
    for record in reader.read(place, end - count):
        yield (offset := record.offset() or 0), record.value() or b""
        if offset + 1 >= end:
            return  # a busy topic has no end to wait for


def last_messages(reader: Reader, place: Place) -> Iterator[tuple[int, Message | MessageError]]:
    """Of one of our topics: each message, or why it cannot be read, with its offset."""
    assembler = Assembler()
    for record in last_records(reader, place, _TAIL):
        try:
            part = wire.decode(record[1], Part)
            if part.number and part.token not in assembler.unfinished:
                continue  # its message began before the tail
            if arrival := arrival_of(record, assembler):
                yield record[0], arrival.message
        except MessageError as error:
            yield record[0], error
