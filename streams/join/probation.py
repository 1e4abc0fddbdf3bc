"""The gate that keeps a flood of forged addresses or topics from becoming a flood of devices."""

import numpy as np
from msgspec import Struct

from ...schema.limits import MAX_NEWCOMERS

_SLOTS = 1 << 17
_WINDOWS_NEEDED = 3  # random addresses do recur in two windows of a large flood
_MEMORY_WINDOWS = 64

_CANDIDATE = np.dtype([("key", "<i8"), ("last", "<i4"), ("windows", "<i4")], align=True)


class Probation(Struct):
    window: int = 0
    sighted: int = 0  # in that window
    last_crowded: int = 0
    candidates: np.ndarray | None = None  # direct-mapped by key

    def admits(self, keys: np.ndarray, window: int) -> np.ndarray:
        """Of these distinct hashes: all if they are few, else those that keep coming back."""
        self.sighted = len(keys) + (self.sighted if window == self.window else 0)
        self.window = window
        if self.sighted <= MAX_NEWCOMERS:
            if abs(window - self.last_crowded) > _MEMORY_WINDOWS:
                self.candidates = None
            return np.ones(len(keys), bool)

        self.last_crowded = window
        if self.candidates is None:
            self.candidates = np.zeros(_SLOTS, _CANDIDATE)
        slots = keys & (_SLOTS - 1)
        held = self.candidates.take(slots)
        idle = np.abs(window - held["last"].astype(np.int64))
        back = (held["key"] == keys) & (idle <= _MEMORY_WINDOWS)
        windows = np.where(back, held["windows"] + (idle > 0), 1)
        admitted = windows >= _WINDOWS_NEEDED
        # A candidate keeps its slot for a while, or two that share one would starve each other.
        takes = back | (held["windows"] == 0) | (idle > np.where(held["windows"] > 1, 32, 7))
        self.candidates["key"][slots[takes]] = keys[takes]
        self.candidates["last"][slots[takes]] = window
        self.candidates["windows"][slots[takes]] = np.where(admitted, 0, windows)[takes]
        return admitted
