"""Each device's latest rows, as the model takes them, and the batches in which they are scored.

A history is an unbroken run of windows: it starts again where the device was missing from a
window, or where the clock jumped. So it depends on the last 128 windows and on nothing else,
and rewinding that far rebuilds it exactly.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from ...models.baseline.slots import Slots, grown
from ...schema.limits import HISTORY_WINDOWS
from ...schema.windows import Window

_BATCH_HISTORIES = 1_024


class Encoder(Protocol):
    @property
    def classes(self) -> Sequence[str]: ...
    @property
    def version(self) -> str: ...
    def encode(self, cyber: np.ndarray, physical: np.ndarray) -> np.ndarray: ...


class Scorer(Protocol):
    """What diagnosis needs of a `Predictor`."""

    @property
    def bundle(self) -> Encoder: ...
    def predict(self, histories: np.ndarray, used: np.ndarray) -> np.ndarray: ...


class Histories:
    def __init__(self) -> None:
        self._slots = Slots(limit=0)  # any device that is away may lose its slot
        self._rings = np.empty((0, HISTORY_WINDOWS, 0), np.float32)
        self._used = np.empty(0, np.int64)
        self._newest: tuple[int, int] | None = None  # sequence and index
        self._pushes = 0

    def holds(self, window: Window) -> bool:
        return self._newest is not None and window.sequence <= self._newest[0]

    def push(self, window: Window, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the slot of each of the window's devices, and how many rows it now has."""
        follows = self._newest == (window.sequence - 1, window.index - 1)
        self._newest, self._pushes = (window.sequence, window.index), self._pushes + 1
        slots, fresh = self._slots.assign([device.name for device in window.devices], self._pushes)
        if not len(self._rings):
            self._rings = np.empty((0, HISTORY_WINDOWS, rows.shape[1]), np.float32)
        if len(self._slots) > len(self._rings):
            room = len(self._slots) * 9 // 8
            self._rings, self._used = grown(self._rings, room), grown(self._used, room)
        used = np.minimum(self._used[slots] * (follows & ~fresh) + 1, HISTORY_WINDOWS)
        self._used[:] = 0
        self._used[slots] = used
        self._rings[slots, self._pushes % HISTORY_WINDOWS] = rows
        return slots, used

    def copy_out(self, slots: np.ndarray, length: int, out: np.ndarray) -> None:
        """Puts the newest `length` rows of each history at the end of its place in `out`."""
        places = np.arange(self._pushes + 1 - length, self._pushes + 1) % HISTORY_WINDOWS
        rows = slots[:, None] * HISTORY_WINDOWS + places
        flat = self._rings.reshape(-1, self._rings.shape[2])
        flat.take(rows, 0, out[:, -length:], "clip")  # any other mode copies twice


class Batch:
    """Histories from any number of windows and sites, scored a buffer at a time."""

    def __init__(self, scorer: Scorer, expected: int) -> None:
        self._scorer, self._room = scorer, min(expected, _BATCH_HISTORIES)
        self._buffer: np.ndarray | None = None
        self._used = np.empty(self._room, np.int64)
        self._filled = self._added = 0
        self._scored = [np.empty((0, len(scorer.bundle.classes)), np.float32)]

    def add(self, histories: Histories, slots: np.ndarray, used: np.ndarray, width: int) -> slice:
        """Returns where these histories' probabilities will be."""
        if self._buffer is None:
            self._buffer = np.empty((self._room, HISTORY_WINDOWS, width), np.float32)
        start, self._added = self._added, self._added + len(slots)
        while len(slots):
            count = min(len(slots), self._room - self._filled)
            places = slice(self._filled, self._filled + count)
            histories.copy_out(slots[:count], int(used[:count].max()), self._buffer[places])
            self._used[places], self._filled = used[:count], places.stop
            slots, used = slots[count:], used[count:]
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
