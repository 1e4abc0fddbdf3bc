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
from .container import FRAMES_PER_CHUNK, FrameChunks, read_frames
from .frames import Frames

_PEEK_BYTES, _LEAST_SHARE_BYTES = 1 << 14, 1 << 16

Timed = tuple[Frames, np.ndarray]
"""Frames, and when each is due."""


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
            files = [file for file in files if file.at_hand]
            # All that is due before the first of the files runs out of frames at hand can go.
            limiting = min(files, key=lambda file: file.last_due_ns, default=None)
            if unopened and (limiting is None or unopened[0][0] < limiting.last_due_ns):
                start_ns, source = unopened.popleft()
                yield from _interleaved(files, start_ns, len(files))
                share = max(chunk_bytes // (len(files) + 1), min(chunk_bytes, _LEAST_SHARE_BYTES))
                files.append(_OpenFile(read_frames(source, share)))
            elif limiting is not None:
                yield from _interleaved(files, limiting.last_due_ns, files.index(limiting) + 1)
    finally:
        for file in files:
            file.chunks.close()


class _OpenFile:
    def __init__(self, chunks: FrameChunks) -> None:
        self.chunks = chunks
        self.at_hand: deque[Timed] = deque()
        self._upcoming = _with_due_times(chunks)
        self._fault: InputError | None = None

    @property
    def last_due_ns(self) -> int:
        return self.at_hand[-1][1][-1]

    def refill(self) -> Iterator[Frames]:
        """Yields what was set aside. With a chunk to spare in each file, no turn is a tiny one."""
        try:
            while len(self.at_hand) < 2 and (upcoming := next(self._upcoming, None)):
                frames, due_ns = upcoming
                if frames.tally.packets:
                    yield Frames.none(frames.tally)
                if len(due_ns):
                    self.at_hand.append(upcoming)
        except InputError as fault:
            self._fault = fault
        if self._fault and not self.at_hand:
            raise self._fault

    def take(self, until_ns: int, inclusive: bool) -> list[Timed]:
        taken = []
        while self.at_hand and self.at_hand[0][1][0] < until_ns + inclusive:
            (data, table, tally), due_ns = self.at_hand.popleft()
            count = due_ns.searchsorted(until_ns + inclusive)
            taken.append((Frames(data, table[:count], Tally()), due_ns[:count]))
            if count < len(due_ns):
                self.at_hand.appendleft((Frames(data, table[count:], tally), due_ns[count:]))
        return taken


def _interleaved(files: list[_OpenFile], until_ns: int, inclusive_files: int) -> Iterator[Frames]:
    """What is due before `until_ns`, and in the first `inclusive_files` what is due just then."""
    by_file = [file.take(until_ns, place < inclusive_files) for place, file in enumerate(files)]
    taken = [timed for pieces in by_file for timed in pieces]
    if sum(map(bool, by_file)) <= 1:
        yield from (frames for frames, _ in taken)
        return
    data, table, _ = Frames.concatenate([frames for frames, _ in taken])
    order = np.argsort(np.concatenate([due_ns for _, due_ns in taken]), kind="stable")
    for start in range(0, len(order), FRAMES_PER_CHUNK):
        yield Frames(data, table.take(order[start : start + FRAMES_PER_CHUNK]), Tally())


def _with_due_times(chunks: Iterator[Frames]) -> Iterator[Timed]:
    floor_ns = 0
    held: Frames | None = None  # until the time of the frame after it is known

    def due(frames: Frames, next_ns: int) -> Timed:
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
