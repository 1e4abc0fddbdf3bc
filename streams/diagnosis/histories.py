"""Each device's latest rows, as the model takes them, and the batches in which they are scored.

A history is an unbroken run of windows: it starts again where the device was missing from a
window, or where the clock jumped. So it depends on the last 128 windows and on nothing else,
and rewinding that far rebuilds it exactly.
"""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from ...models.baseline.slots import Slots, grown
from ...schema.limits import HISTORY_WINDOWS
from ...schema.windows import Window

_BATCH_HISTORIES = 512
_TAPE_ROWS = HISTORY_WINDOWS + 32
_REWOUND_AT_ONCE = 16  # numpy takes a copy of what overlaps, which should stay in the cache


class Encoder(Protocol):
    @property
    def classes(self) -> Sequence[str]: ...
    @property
    def version(self) -> Any: ...  # text; type checkers do not see that through a cached property
    def encode(self, cyber: np.ndarray, physical: np.ndarray) -> np.ndarray: ...


class Scorer(Protocol):
    """What diagnosis needs of a `Predictor`."""

    @property
    def bundle(self) -> Encoder: ...
    def predict(self, histories: np.ndarray, used: np.ndarray) -> np.ndarray: ...


class Histories:
    """Rows are appended along a tape, so that all the histories together are one view of it."""

    def __init__(self) -> None:
        self._slots = Slots(limit=0)  # any device that is away may lose its slot
        self._tape = np.empty((0, _TAPE_ROWS, 0), np.float32)
        self._used = np.empty(0, np.int64)
        self._end = HISTORY_WINDOWS
        self._newest: tuple[int, int] | None = None  # sequence and index
        self._pushes = 0

    @property
    def view(self) -> np.ndarray:
        """(slots, 128, width), newest last. The next push spoils it."""
        return self._tape[: len(self._slots), self._end - HISTORY_WINDOWS : self._end]

    def holds(self, window: Window) -> bool:
        return self._newest is not None and window.sequence <= self._newest[0]

    def push(self, window: Window, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the slot of each of the window's devices, and how many rows it now has."""
        follows = self._newest == (window.sequence - 1, window.index - 1)
        self._newest, self._pushes = (window.sequence, window.index), self._pushes + 1
        slots, fresh = self._slots.assign([device.name for device in window.devices], self._pushes)
        if not len(self._tape):
            self._tape = np.empty((0, _TAPE_ROWS, rows.shape[1]), np.float32)
        if len(self._slots) > len(self._tape):
            room = len(self._slots) * 9 // 8
            self._tape, self._used = grown(self._tape, room), grown(self._used, room)
        if self._end == _TAPE_ROWS:
            for first in range(0, len(self._slots), _REWOUND_AT_ONCE):
                tape = self._tape[first : first + _REWOUND_AT_ONCE]
                tape[:, :HISTORY_WINDOWS] = tape[:, -HISTORY_WINDOWS:]
            self._end = HISTORY_WINDOWS
        used = np.minimum(self._used[slots] * (follows & ~fresh) + 1, HISTORY_WINDOWS)
        self._used[:] = 0
        self._used[slots] = used
        self._tape[slots, self._end] = rows
        self._end += 1
        return slots, used


class Batch:
    """Small windows, of any sites, are gathered and scored together; a large one, where it lies."""

    def __init__(self, scorer: Scorer, expected: int) -> None:
        self._scorer, self._room = scorer, min(expected, _BATCH_HISTORIES)
        self._buffer: np.ndarray | None = None
        self._used = np.empty(self._room, np.int64)
        self._filled = self._added = 0
        self._scored = [np.empty((0, len(scorer.bundle.classes)), np.float32)]

    def add(self, histories: np.ndarray, slots: np.ndarray, used: np.ndarray) -> slice:
        """Returns where the probabilities for `histories[slots]` will be."""
        start, self._added = self._added, self._added + len(slots)
        if len(slots) >= max(_BATCH_HISTORIES, 0.7 * len(histories)):
            self._flush()
            lengths = np.ones(len(histories), np.int64)
            lengths[slots] = used
            self._scored.append(self._scorer.predict(histories, lengths)[slots])
            return slice(start, self._added)
        if self._buffer is None:
            self._buffer = np.empty((self._room, *histories.shape[1:]), np.float32)
        for slot, length in zip(slots.tolist(), used.tolist(), strict=True):
            self._buffer[self._filled, -length:] = histories[slot, -length:]
            self._used[self._filled] = length
            self._filled += 1
            if self._filled == self._room:
                self._flush()
        return slice(start, self._added)

    def probabilities(self) -> np.ndarray:
        self._flush()
        return np.concatenate(self._scored)

    def _flush(self) -> None:
        if self._filled and self._buffer is not None:
            filled, self._filled = slice(self._filled), 0
            self._scored.append(self._scorer.predict(self._buffer[filled], self._used[filled]))
