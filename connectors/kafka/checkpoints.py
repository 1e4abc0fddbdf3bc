"""A partition's state with its input offsets, in a compacted topic. Both services use this.

State is a function of the inputs, and is saved only after its output is safe. So every whole
checkpoint is a right one, even a stale worker's, and the furthest is the best. Each has keys of
its own and is deleted only after a newer one is whole: compaction can never leave half of one.
"""

import re
from collections.abc import Callable

from msgspec import Struct, field

from ...schema import wire
from ...schema.errors import MessageError, ServerError
from ...schema.tally import Tally
from .parts import Assembler, Part, merge, split
from .producer import Producer
from .reader import Reader
from .stage import Place, Record

_KEY = re.compile(rb"checkpoint/(\w+)/\d+")


class SavedInput(Struct):
    offset: int
    assembler: Assembler


class SavedRun(Struct):
    site: str
    run: str
    snapshot: bytes
    tally: Tally = field(default_factory=Tally)  # what it has read so far
    history: dict[int, int] = {}  # offsets of the windows to read again, by their sequence


class Checkpoint(Struct):
    inputs: list[SavedInput]
    runs: list[SavedRun]
    finished: list[tuple[str, str]]  # sites and runs


class CheckpointStore:
    def __init__(self, producer: Producer, place: Place) -> None:
        self._producer, self._place = producer, place
        self._superseded: list[bytes] = []

    def load(
        self, reader: Reader, set_aside: Callable[[Place, Record, MessageError], None]
    ) -> Checkpoint | None:
        stored: dict[bytes, Record] = {}
        for record in reader.read(self._place):
            key, value = record.key() or b"", record.value()
            if value is None:
                stored.pop(key, None)
            else:
                stored[key] = record.offset() or 0, value
        self._superseded = list(stored)

        by_token: dict[bytes, list[Record]] = {}
        for key, record in stored.items():
            if named := _KEY.fullmatch(key):
                by_token.setdefault(named[1], []).append(record)
            else:
                set_aside(self._place, record, MessageError("not a checkpoint"))
        whole: list[Checkpoint] = []
        unreadable: list[tuple[Record, MessageError]] = []
        for records in by_token.values():
            try:
                parts = [wire.decode(value, Part) for _, value in records]
                if len(parts) == parts[0].count:
                    whole.append(merge(parts, Checkpoint, limit=None))
            except MessageError as error:
                unreadable.append((records[0], error))
        if unreadable and not whole:
            # Starting afresh would lose every baseline and open incident, and then delete them.
            raise ServerError(
                f"the checkpoint in {self._place.topic}, partition {self._place.partition}, "
                f"cannot be read: {unreadable[-1][1]}"
            )
        for record, error in unreadable:
            set_aside(self._place, record, error)
        return max(reversed(whole), key=_progress, default=None)

    def save(self, checkpoint: Checkpoint) -> None:
        self._producer.flush()  # the output that it stands for
        keys = []
        for part in split(checkpoint):
            keys.append(f"checkpoint/{part.token}/{part.number}".encode())
            self._producer.send_record(*self._place, wire.encode(part), key=keys[-1])
        self._producer.flush()
        for key in self._superseded:
            self._producer.send_record(*self._place, None, key=key)
        self._superseded = keys


def _progress(checkpoint: Checkpoint) -> int:
    return sum(saved.offset for saved in checkpoint.inputs)
