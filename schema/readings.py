"""Sensor readings in columns: one row for each number in a message, and one if it has none."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np
from msgspec import Struct, field

from .arrays import join_records, require_records


class ValueType(IntEnum):
    NONE = 0
    NUMERIC = 1
    ARRAY = 2
    STRING = 3
    OBJECT = 4


READING = np.dtype(
    [
        ("time_ns", "<i8"),
        ("value", "<f8"),  # finite, or NaN where the message holds no number
        ("fingerprint", "<i8"),  # equal for a shipper's retries of one message; zero: never equal
        ("offset", "<i8"),  # in the Filebeat partition that the message came from
        ("channel", "<u4"),
        ("payload_bytes", "<u4"),
        ("position", "u1"),  # among its message's rows, which are adjacent; zero for the first
        ("value_type", "u1"),
    ],
    align=True,
)


class Channel(Struct, frozen=True, array_like=True, order=True):
    """One series of values, with its publisher's addresses where the source knows them."""

    topic: str
    field: str = ""  # the path inside an object, or the place in an array
    mac: str = ""
    ip: str = ""


class Readings(Struct, eq=False):
    channels: list[Channel] = []
    rows: np.ndarray = field(default_factory=lambda: np.empty(0, READING))

    def __post_init__(self) -> None:
        require_records(self.rows, READING)
        if len(self.rows) and self.rows["channel"].max() >= len(self.channels):
            raise ValueError("a reading names a channel that its batch lacks")

    @property
    def messages(self) -> int:
        return int(np.count_nonzero(self.rows["position"] == 0))

    def take(self, which: np.ndarray | slice) -> "Readings":
        """The chosen rows, with only the channels that they use."""
        rows = self.rows.take(np.arange(len(self.rows))[which])
        used, rows["channel"] = np.unique(rows["channel"], return_inverse=True)
        return Readings([self.channels[channel] for channel in used.tolist()], rows)

    @staticmethod
    def concatenate(parts: Sequence["Readings"]) -> "Readings":
        """All the rows, in order, over one sorted list of channels."""
        channels = sorted({channel for part in parts for channel in part.channels})
        place = {channel: index for index, channel in enumerate(channels)}
        rows = join_records([part.rows for part in parts], READING)
        start = 0
        for part in parts:
            renumbered = np.array([place[channel] for channel in part.channels], np.uint32)
            rows["channel"][start : start + len(part.rows)] = renumbered[part.rows["channel"]]
            start += len(part.rows)
        return Readings(channels, rows)
