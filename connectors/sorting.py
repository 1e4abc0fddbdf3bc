"""Sorting more records than memory should hold: sorted runs in a temporary file, merged."""

import heapq
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from types import GenericAlias
from typing import IO, Any, Generic, TypeVar

from msgspec import msgpack

from .files import temporary_file

RUN_BYTES = 32 << 20
_BLOCK_BYTES = 1 << 13  # what the merge holds of each run

Record = TypeVar("Record", bound=Any)  # type checkers do not see what `order=True` adds


class Sorted(Generic[Record]):
    """Structs with `order=True`, in order, to be read any number of times."""

    def __init__(self, records: Iterable[Record], kind: type[Record]) -> None:
        self._decode = msgpack.Decoder(GenericAlias(list, kind)).decode
        self._file: IO[bytes] | None = None
        self._stored: list[list[int]] = []  # for each run, the offsets that bound its blocks
        self._held: list[Record] = []
        self._count = 0
        self.ends: list[Record] = []  # the first and the last, unless there are none
        encode, held_bytes = msgpack.Encoder().encode, 0
        for record in records:
            self._count += 1
            self._held.append(record)
            held_bytes += len(encode(record)) + 300  # with what Python's objects add
            if held_bytes > RUN_BYTES:
                self._store()
                held_bytes = 0
        self._sort()

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Record]:
        runs = (chain.from_iterable(map(self._block, pairwise(run))) for run in self._stored)
        return iter(heapq.merge(*runs, self._held))

    def _sort(self) -> None:
        self._held.sort()
        candidates = sorted(self.ends + self._held[:1] + self._held[-1:])
        self.ends = candidates[:1] + candidates[-1:]

    def _store(self) -> None:
        file = self._file = self._file or temporary_file()
        self._sort()
        offsets, start, step = [file.tell()], 0, 1
        while start < len(self._held):
            size = file.write(msgpack.encode(self._held[start : start + step]))
            offsets.append(file.tell())
            start, step = start + step, max(1, min(2 * step, step * _BLOCK_BYTES // size))
        self._stored.append(offsets)
        self._held = []

    def _block(self, bounds: tuple[int, int]) -> list[Record]:
        assert self._file
        self._file.seek(bounds[0])
        return self._decode(self._file.read(bounds[1] - bounds[0]))
