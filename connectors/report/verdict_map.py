"""Verdicts by device and time, in a fixed number of columns however long the run."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from ...schema.classes import ATTACKS, UNKNOWN

COLUMNS = 720
SHADES = ("", "benign", "no_data", "anomaly", UNKNOWN, *ATTACKS)
"""What a cell can show. Where windows share a cell, the later in this list wins."""
_CODES = {shade: code for code, shade in enumerate(SHADES)}


class Stretch(NamedTuple):
    start: int  # a column
    length: int
    shade: str


class VerdictMap:
    """Columns follow the windows as they came, so a gap in time takes no room."""

    def __init__(self) -> None:
        self.rows: dict[str, bytearray] = {}
        self.starts: list[str] = []  # the date of each column's first window
        self.latest = ""
        self.windows, self.windows_per_column = 0, 1
        self._counts: Counter[str] = Counter()

    @property
    def verdicts(self) -> dict[str, int]:
        return {name: self._counts[name] for name in ("benign", "attack", "anomaly", "no_data")}

    def add(self, date: str, device: str, verdict: str, family: str) -> None:
        if date != self.latest:
            self._advance(date)
        self._counts[verdict] += 1
        row = self.rows.get(device) or self.rows.setdefault(device, bytearray(COLUMNS))
        code, column = _CODES[family if verdict == "attack" else verdict], len(self.starts) - 1
        if code > row[column]:
            row[column] = code

    def trouble(self, device: str) -> tuple[int, int]:
        """How many of its columns show an attack, and how many an anomaly."""
        row = self.rows[device]
        attacks = sum(row.count(code) for code in range(_CODES[UNKNOWN], len(SHADES)))
        return attacks, row.count(_CODES["anomaly"])

    def stretches(self, *devices: str) -> Iterator[Stretch]:
        """Of one device, or of the worst of several."""
        start = 0
        for code, cells in groupby(
            map(max, zip(*map(self.rows.__getitem__, devices), strict=True))
        ):
            length = len(list(cells))
            if code:
                yield Stretch(start, length, SHADES[code])
            start += length

    def _advance(self, date: str) -> None:
        if self.windows == COLUMNS * self.windows_per_column:
            self.windows_per_column *= 2
            self.starts = self.starts[::2]
            for row in self.rows.values():
                row[:] = bytes(map(max, row[::2], row[1::2])).ljust(COLUMNS, b"\0")
        if self.windows % self.windows_per_column == 0:
            self.starts.append(date)
        self.windows, self.latest = self.windows + 1, date
