"""One capture file or pipe, read in chunks of whole frames that all have a time."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from io import BufferedIOBase
from typing import cast

import numpy as np

from ...schema.errors import InputError
from ...schema.tally import Reason, Tally
from ..files import Source
from . import pcap, pcapng
from .frames import FRAME, NO_TIME, DamageError, Frames, count_aside

_HEAD_BYTES = 12
FRAMES_PER_CHUNK = 1 << 15
_SMALLEST_RECORD_BYTES = 16
_MAX_UNTIMED_FRAMES = 64  # that wait for the file's first timestamp

FrameChunks = Generator[Frames, None, None]
OnIdle = Callable[[bool], None]
"""Told True when every byte so far has been yielded, and False when the next one arrives."""


def is_capture(head: bytes) -> bool:
    """Whether a file that begins with these bytes, twelve or more, is pcap or pcapng."""
    return head[:4] in pcap.MAGICS or (
        head[:4] == pcapng.MAGIC and head[8:12] in pcapng.BYTE_ORDERS
    )


def read_frames(
    source: Source, chunk_bytes: int, on_idle: OnIdle = lambda idle: None
) -> FrameChunks:
    with closing(_scan(source, chunk_bytes, on_idle)) as chunks:
        yield from _timed(chunks)


class _Buffer:
    """The unread part of a stream. Bytes that were handed out are never overwritten."""

    def __init__(self, stream: BufferedIOBase, chunk_bytes: int, is_pipe: bool) -> None:
        self._stream, self._chunk_bytes, self._is_pipe = stream, chunk_bytes, is_pipe
        self._store = np.empty(0, np.uint8)
        self._start = self._end = 0
        self._ended = False
        self.offset = 0  # of `data` in the stream
        self.fault: Exception | None = None  # that ended the stream

    @property
    def data(self) -> np.ndarray:
        return self._store[self._start : self._end]

    def holds(self, wanted: int) -> bool:
        """Reads on until `data` has that many bytes; false if the stream ends first."""
        if len(self.data) >= wanted:
            return True
        if self._start + wanted > len(self._store):
            kept, self._store = self.data, np.empty(wanted + self._chunk_bytes, np.uint8)
            self._store[: len(kept)] = kept
            self._start, self._end = 0, len(kept)
        enough = self._start + wanted if self._is_pipe else len(self._store)
        while self._end < enough and not self._ended:
            try:
                arrived = self._read_into(self._store[self._end :].data)
            except (EOFError, InputError) as fault:
                arrived, self.fault = 0, fault
            self._end += arrived
            self._ended = not arrived
        return len(self.data) >= wanted

    def _read_into(self, room: memoryview) -> int:
        if not self._is_pipe:
            return self._stream.readinto1(room)
        arrived = self._stream.read1(len(room))  # `readinto1` may wait with bytes in hand
        room[: len(arrived)] = arrived
        return len(arrived)

    def skip(self, count: int) -> bool:
        """False if the stream ends first."""
        while count and self.holds(1):
            step = min(count, len(self.data))
            self._start, self.offset, count = self._start + step, self.offset + step, count - step
        return not count


def _scan(source: Source, chunk_bytes: int, on_idle: OnIdle) -> FrameChunks:
    with source.open() as stream:
        buffer = _Buffer(cast(BufferedIOBase, stream), chunk_bytes, source.is_pipe)
        buffer.holds(_HEAD_BYTES)
        head = buffer.data[:_HEAD_BYTES].tobytes()
        if head and not is_capture(head):
            raise InputError(f"{source.name}: not a pcap or pcapng capture; save it as one")
        layout = pcapng.Pcapng() if head.startswith(pcapng.MAGIC) else pcap.Pcap()
        frames_read, wanted, whole = 0, 1, True
        try:
            while whole and buffer.holds(wanted):
                data = buffer.data
                room = np.empty(
                    min(len(data) // _SMALLEST_RECORD_BYTES + 1, FRAMES_PER_CHUNK), FRAME
                )
                scanned = layout.scan(data, room)
                frames_read += len(scanned.table) + scanned.oversized_frames
                whole, wanted = buffer.skip(scanned.end), max(scanned.wanted_bytes, 1)
                tally = Tally()
                count_aside(tally, Reason.OVERSIZED, scanned.oversized_frames and whole)
                if len(scanned.table) or tally.packets:
                    yield Frames(data, scanned.table, tally)
                if source.is_pipe and not len(buffer.data):
                    on_idle(True)
                    buffer.holds(1)
                    on_idle(False)
        except DamageError as error:
            raise InputError(
                f"{source.name}: cannot be read past byte {buffer.offset:,}, where frame "
                f"{frames_read + 1:,} should begin ({error}); copy it again, or run pcapfix on it"
            ) from error
        if isinstance(buffer.fault, InputError):
            raise buffer.fault
        if not whole or len(buffer.data) or buffer.fault:
            tally = Tally()
            count_aside(tally, f"{Reason.CUT_SHORT}: end of {source.name}")
            yield Frames.none(tally)


def _timed(chunks: Iterator[Frames]) -> Iterator[Frames]:
    """A frame with no time takes that of the one before it, or else the file's first."""
    latest_ns = NO_TIME
    waiting = Frames.none(Tally())
    for data, table, tally in chunks:
        if len(table) and table["time_ns"].min() == NO_TIME:
            times = np.append(latest_ns, table["time_ns"])
            timed = np.maximum.accumulate(np.arange(len(times)) * (times != NO_TIME))
            table["time_ns"] = times[timed[1:]]
            untimed = int(np.count_nonzero(table["time_ns"] == NO_TIME))
            kept = min(untimed, _MAX_UNTIMED_FRAMES - len(waiting.table))
            count_aside(tally, Reason.NO_TIME, untimed - kept)
            if kept:
                waiting = Frames.concatenate([waiting, Frames(data, table[:kept], Tally())])
            table = table[untimed:]
        if len(table):
            latest_ns = table["time_ns"][-1]
            if len(waiting.table):
                waiting.table["time_ns"] = table["time_ns"][0]
                yield waiting
                waiting = Frames.none(Tally())
        yield Frames(data, table, tally)
    if len(waiting.table):
        count_aside(waiting.tally, Reason.NO_TIME, len(waiting.table))
        yield Frames.none(waiting.tally)
