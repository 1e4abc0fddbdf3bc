"""Undecoded frames: a run of a file's bytes, and where each frame lies in it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...schema.arrays import join_records
from ...schema.tally import Tally

FRAME = np.dtype(
    [
        ("time_ns", "<i8"),
        ("start", "<i8"),
        ("captured_bytes", "<u4"),
        ("wire_bytes", "<u4"),
        ("link_type", "<i8"),
    ]
)

NO_TIME = -1
"""For `time_ns`: the file gives none, or one outside the years 1970 to 2106."""


class Frames(NamedTuple):
    data: np.ndarray
    table: np.ndarray  # of FRAME
    tally: Tally  # what was set aside among them

    @staticmethod
    def none(tally: Tally) -> "Frames":
        return Frames(np.empty(0, np.uint8), np.empty(0, FRAME), tally)

    @staticmethod
    def concatenate(parts: Sequence["Frames"]) -> "Frames":
        """A copy of all the frames, in order. Those of each part must lie in its data in order."""
        table = join_records([part.table for part in parts], FRAME)
        spans, tally = [np.empty(0, np.uint8)], Tally()
        count = size = 0
        for part in parts:
            tally.add(part.tally)
            if len(part.table):
                first, last = part.table[0], part.table[-1]
                spans.append(part.data[first["start"] : last["start"] + last["captured_bytes"]])
                table["start"][count : count + len(part.table)] += size - first["start"]
                count, size = count + len(part.table), size + len(spans[-1])
        return Frames(np.concatenate(spans), table, tally)


class Scanned(NamedTuple):
    """How far a format got in the bytes at hand."""

    table: np.ndarray  # of FRAME
    end: int  # past the bytes at hand, if a record that is passed over goes on beyond them
    wanted_bytes: int = 0  # from `end`, before scanning again is of use
    oversized_frames: int = 0


class DamageError(Exception):
    """The bytes at hand do not begin with a record, so the next one cannot be found."""


def count_aside(tally: Tally, reason: str, frames: int = 1) -> None:
    tally.packets += int(frames)
    tally.put_aside(reason, frames)
