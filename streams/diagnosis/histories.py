"""Each device's latest rows, as the model takes them, and the batches in which they are scored.

A history is an unbroken run of windows: it starts again where the device was missing from a
window, or where the clock jumped. So it depends on the last 128 windows and on nothing else,
and rewinding that far rebuilds it exactly.
"""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from ...models.baseline.slots import Slots
from ...schema.arrays import grown
from ...schema.limits import HISTORY_WINDOWS
from ...schema.windows import Window

_BATCH_HISTORIES = 512
_TAPE_ROWS = HISTORY_WINDOWS + 32
_REWOUND_AT_ONCE = 16  # they overlap, so they go by a copy, which should stay in the cache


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


def _arrays_of(scorer: Scorer) -> Any:
    """numpy, unless the scorer has arrays on a GPU: then only new rows travel there."""
    return getattr(scorer, "arrays", np)


class Histories:
    """Rows are appended along a tape, so that all the histories together are one view of it."""

    def __init__(self, scorer: Scorer) -> None:
        self._arrays = _arrays_of(scorer)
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
        arrays, held = self._arrays, len(self._tape)
        if not held or len(self._slots) > held:
            room = len(self._slots) * 9 // 8
            # Zeros, since a large window is scored along with the slots of absent devices.
            tape = arrays.zeros((room, _TAPE_ROWS, rows.shape[1]), dtype=arrays.float32)
            if held:
                tape[:held] = self._tape
            self._tape, self._used = tape, grown(self._used, room)
        if self._end == _TAPE_ROWS:
            for first in range(0, len(self._slots), _REWOUND_AT_ONCE):
                tape = self._tape[first : first + _REWOUND_AT_ONCE]
                tape[:, :HISTORY_WINDOWS] = arrays.asarray(tape[:, -HISTORY_WINDOWS:], copy=True)
            self._end = HISTORY_WINDOWS
        used = np.minimum(self._used[slots] * (follows & ~fresh) + 1, HISTORY_WINDOWS)
        self._used[:] = 0
        self._used[slots] = used
        self._tape[slots, self._end] = arrays.asarray(rows)
        self._end += 1
        return slots, used


class Batch:
    """Small windows, of any sites, are gathered and scored together; a large one, where it lies."""

    def __init__(self, scorer: Scorer, expected: int) -> None:
        self._scorer, self._room = scorer, min(expected, _BATCH_HISTORIES)
        self._buffer: Any = None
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
            shape = self._room, *histories.shape[1:]
            self._buffer = _arrays_of(self._scorer).empty(shape, dtype=histories.dtype)
        places, lengths, first = slots.tolist(), used.tolist(), 0
        while first < len(places):
            # Neighbours are copied together, since each copy on a GPU is a launch.
            count, most = 1, min(len(places) - first, self._room - self._filled)
            while count < most and places[first + count] == places[first] + count:
                count += 1
            own, target = lengths[first : first + count], slice(self._filled, self._filled + count)
            source = histories[places[first] : places[first] + count]
            self._buffer[target, -max(own) :] = source[:, -max(own) :]
            self._used[target] = own
            first, self._filled = first + count, target.stop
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
