"""Labelled rows, each linked to its device's previous row, so that any history can be gathered."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..schema.classes import CLASSES
from ..schema.errors import InputError
from ..schema.limits import HISTORY_WINDOWS
from .encoding import Columns, encode_rows
from .labels import coarser

NO_ROW = -1
_CHUNK = 1024

FACTS = np.dtype(
    [
        ("window", "<i8"),  # on the epoch grid
        ("previous", "<i8"),  # the row before it in its history, or NO_ROW
        ("run", "<i4"),  # a place in `runs`
        ("device", "<i4"),  # a place in `devices`
        ("label", "u1"),  # a place in CLASSES
        ("accessory", "?"),  # the row of that attack's attacker or relay, not of its target
    ]
)


@dataclass(frozen=True)
class Examples:
    rows: np.ndarray  # (rows, CATALOGUE), float32, as the join gave them
    facts: np.ndarray  # (rows,), FACTS; never a model's input
    runs: Sequence[str]  # a run is a recording, or one capture of a table
    devices: Sequence[str]
    finest: int = len(CLASSES)  # 8 or 2, where some labels name only a family, or only "attack"

    @staticmethod
    def concatenate(parts: Sequence["Examples"]) -> "Examples":
        """No two parts share a run or a device, even under the same name."""
        if len(parts) == 1:
            return parts[0]
        facts, runs, devices = np.concatenate([part.facts for part in parts]), [], []
        start = 0
        for part in parts:
            own = facts[start : start + len(part.facts)]
            own["previous"][own["previous"] != NO_ROW] += start
            own["run"] += len(runs)
            own["device"] += len(devices)
            runs += part.runs
            devices += part.devices
            start += len(own)
        rows = np.vstack([part.rows for part in parts])
        return Examples(rows, facts, runs, devices, min(part.finest for part in parts))

    def labels(self, classes: int) -> np.ndarray:
        """Each row's place in the set of so many labels."""
        if classes > self.finest:
            raise InputError(
                f"the labels tell only {self.finest} classes apart, not {classes}; "
                f"train with --classes {self.finest}"
            )
        return coarser(len(CLASSES), classes)[self.facts["label"]]

    def histories(self, columns: Columns) -> "Histories":
        return Histories(encode_rows(columns, self.rows), self.facts["previous"])

    def relinked(self, previous: np.ndarray) -> "Examples":
        facts = self.facts.copy()
        facts["previous"] = previous
        return replace(self, facts=facts)


class Histories:
    """Encoded rows, and the means to line them up as the stream does."""

    def __init__(self, encoded: np.ndarray, previous: np.ndarray) -> None:
        # NO_ROW indexes an extra last row, which is absent and precedes itself.
        self.rows = np.vstack([encoded, np.full_like(encoded[:1], np.nan)])
        self.previous = np.append(previous, NO_ROW)

    def gather(
        self, newest: np.ndarray, longest: int = HISTORY_WINDOWS
    ) -> tuple[np.ndarray, np.ndarray]:
        """Histories (batch, HISTORY_WINDOWS, columns) that end in these rows, and their lengths."""
        places = np.empty((HISTORY_WINDOWS, len(newest)), np.int64)
        places[-1] = newest
        for step in range(HISTORY_WINDOWS - 1, 0, -1):
            places[step - 1] = self.previous[places[step]]
        places[:-longest] = NO_ROW
        return self.rows.take(places.T, 0), np.count_nonzero(places != NO_ROW, 0)

    def through(
        self,
        read: Callable[[np.ndarray, np.ndarray], np.ndarray],
        newest: np.ndarray,
        longest: int = HISTORY_WINDOWS,
    ) -> np.ndarray:
        """What `read` makes of those histories, which are gathered a few at a time."""
        chunks = np.array_split(newest, len(newest) // _CHUNK + 1)
        return np.vstack([read(*self.gather(chunk, longest)) for chunk in chunks])
