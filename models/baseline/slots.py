"""Rows of state arrays, lent to names that come and go."""

from collections.abc import Sequence
from itertools import repeat

import numpy as np
from msgspec import Struct, field

from ...schema.arrays import grown


class Slots(Struct, eq=False):
    """Past `limit`, a newcomer takes the slot of the name that has been away longest."""

    limit: int
    places: dict[str, int] = {}
    names: list[str] = []
    last_seen: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))

    def __len__(self) -> int:
        return len(self.names)

    def assign(self, names: Sequence[str], now: int) -> tuple[np.ndarray, np.ndarray]:
        """The slot of each name, and whether it is newly lent, so that its state is not its own."""
        slots = np.fromiter(map(self.places.get, names, repeat(-1)), np.int64, len(names))
        fresh = slots < 0
        self.last_seen[slots[~fresh]] = now
        if fresh.any():
            newcomers = [names[row] for row in np.flatnonzero(fresh).tolist()]
            self._admit(list(dict.fromkeys(newcomers)), now)
            slots[fresh] = [self.places[name] for name in newcomers]
            self.last_seen[slots[fresh]] = now
        return slots, fresh

    def _admit(self, newcomers: list[str], now: int) -> None:
        vacated = []
        if (lacking := len(self) + len(newcomers) - self.limit) > 0:
            oldest = self.last_seen.argsort(kind="stable")[:lacking]
            vacated = oldest[self.last_seen[oldest] != now].tolist()
        for slot, name in zip(vacated, newcomers, strict=False):
            del self.places[self.names[slot]]
            self.names[slot], self.places[name] = name, slot
        for name in newcomers[len(vacated) :]:
            self.places[name] = len(self.names)
            self.names.append(name)
        self.last_seen = grown(self.last_seen, len(self))
