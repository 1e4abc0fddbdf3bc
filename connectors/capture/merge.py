"""Several captures as one, in order of time.

Each file keeps its own order, and is open only while the merge is within its span of time. A frame
is due at the earlier of its own time and the next frame's, and never before the frame ahead of
it; so one stray time from the future does not hold up the rest of its file.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing

import numpy as np

from ...schema.errors import InputError
from ...schema.tally import Tally
from ..files import Source
from .container import FrameChunks, read_frames
from .frames import Frames

_PEEK_BYTES = 1 << 14


def first_time_ns(source: Source) -> int | None:
    """When a capture begins; None if it has no frames. This uses up the start of a pipe."""
    with closing(read_frames(source, _PEEK_BYTES)) as chunks:
        return next((int(due[0]) for _, due in _with_due_times(chunks) if len(due)), None)


def merged_frames(sources: Sequence[Source], chunk_bytes: int) -> FrameChunks:
    # Ties go by name, so that the order of the arguments does not matter.
    starts = [(None if source.is_pipe else first_time_ns(source), source) for source in sources]
    unopened = deque(
        sorted(((start or 0, source) for start, source in starts), key=lambda s: (s[0], s[1].name))
    )
    files: list[_OpenFile] = []
    try:
        while files or unopened:
            for file in files:
                yield from file.refill()
            files = [file for file in files if len(file.due_ns)]
            # All that is due before the first of the chunks at hand runs out can go.
            limiting = min(files, key=lambda file: file.due_ns[-1], default=None)
            if unopened and (limiting is None or unopened[0][0] < limiting.due_ns[-1]):
                start_ns, source = unopened.popleft()
                yield from _interleaved(files, start_ns, len(files))
                share = max(chunk_bytes // (len(files) + 1), min(chunk_bytes, _PEEK_BYTES))
                files.append(_OpenFile(read_frames(source, share)))
            elif limiting is not None:
                yield from _interleaved(files, limiting.due_ns[-1], files.index(limiting) + 1)
    finally:
        for file in files:
            file.chunks.close()


class _OpenFile:
    def __init__(self, chunks: FrameChunks) -> None:
        self.chunks = chunks
        self._upcoming = _with_due_times(chunks)
        self._frames = Frames.none(Tally())
        self.due_ns = np.empty(0, np.int64)

    def refill(self) -> Iterator[Frames]:
        """Leaves `due_ns` empty only at the end of the file. Yields what was set aside."""
        while not len(self.due_ns) and (upcoming := next(self._upcoming, None)):
            self._frames, self.due_ns = upcoming
            if self._frames.tally.packets:
                yield Frames.none(self._frames.tally)

    def take(self, until_ns: int, inclusive: bool) -> tuple[Frames, np.ndarray]:
        count = np.searchsorted(self.due_ns, until_ns, "right" if inclusive else "left")
        data, table, _ = self._frames
        taken = Frames(data, table[:count], Tally()), self.due_ns[:count]
        self._frames, self.due_ns = Frames(data, table[count:], Tally()), self.due_ns[count:]
        return taken


def _interleaved(files: list[_OpenFile], until_ns: int, inclusive_files: int) -> Iterator[Frames]:
    """What is due before `until_ns`, and in the first `inclusive_files` what is due just then."""
    taken = [file.take(until_ns, place < inclusive_files) for place, file in enumerate(files)]
    taken = [(frames, due_ns) for frames, due_ns in taken if len(due_ns)]
    if len(taken) == 1:
        yield taken[0][0]
    elif taken:
        data, table, tally = Frames.concatenate([frames for frames, _ in taken])
        order = np.argsort(np.concatenate([due_ns for _, due_ns in taken]), kind="stable")
        yield Frames(data, table.take(order), tally)


def _with_due_times(chunks: Iterator[Frames]) -> Iterator[tuple[Frames, np.ndarray]]:
    floor_ns = 0
    held: Frames | None = None  # until the time of the frame after it is known

    def due(frames: Frames, next_ns: int) -> tuple[Frames, np.ndarray]:
        nonlocal floor_ns
        times = frames.table["time_ns"]
        due_ns = np.maximum.accumulate(np.minimum(times, np.append(times[1:], next_ns)))
        due_ns = due_ns.clip(min=floor_ns)
        floor_ns = due_ns[-1]
        return frames, due_ns

    fault = None
    try:
        for frames in chunks:
            if not len(frames.table):
                yield frames, np.empty(0, np.int64)
                continue
            if held:
                yield due(held, frames.table["time_ns"][0])
            held = frames
    except InputError as error:
        fault = error
    if held:
        yield due(held, held.table["time_ns"][-1])
    if fault:
        raise fault
