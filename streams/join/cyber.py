"""One open window's packet totals, and the cyber vectors that they become."""

from collections.abc import Iterable
from threading import local
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from ...schema.arrays import grown, join_records
from ...schema.features import CYBER, CYBER_INDEX, HEADER_FIELDS, LIST_COLUMNS, SIDES, STATISTICS
from ...schema.limits import SECOND_NS
from ...schema.protocols import PROTOCOLS
from ...schema.windows import LISTED, Suspect
from .accumulate import Groups, accumulate, end_groups, is_full
from .distinct import CONVERSATIONS, SETS, Sets
from .kinds import KIND, classify
from .survey import Lookup
from .totals import (
    COUNT,
    COUNTED,
    FRAGMENTED,
    GAP,
    GAP_REMAINDER,
    GAP_SQUARE_UNIT,
    MAX,
    MIN,
    PACKETS,
    SQUARES,
    SUM,
    TOTALS,
)

_FRAGMENTATION_OFFSET = 1.9  # fits DataSense's rows; its authors' formula is unpublished

_SET_STEMS = ("ips", "macs", "ports")
_SET_COUNTS = [CYBER_INDEX[f"network_{stem}_{side}_count"] for stem in _SET_STEMS for side in SIDES]
_SET_LISTS = np.array(
    [LIST_COLUMNS.index(f"network_{stem}_{side}") for stem in _SET_STEMS for side in SIDES[:2]]
)
_PROTOCOL_COUNTS = [CYBER_INDEX[f"network_protocols_{side}_count"] for side in SIDES]
_PROTOCOL_LISTS = np.array([LIST_COLUMNS.index(f"network_protocols_{side}") for side in SIDES[:2]])
_STATISTICS = [CYBER_INDEX[f"{of.name}_{suffix}"] for of in HEADER_FIELDS for suffix in STATISTICS]


class _Scratch(local):
    def __init__(self) -> None:
        self.groups = Groups.empty()
        self.spare: list[Sets] = []  # at most one

    def take_sets(self) -> Sets:
        return self.spare.pop() if self.spare else Sets.empty()


_scratch = _Scratch()


class Piece(NamedTuple):
    packets: np.ndarray
    gaps_ns: np.ndarray  # to the frame before each, in whatever window


class Traffic(Struct):
    totals: np.ndarray = field(default_factory=lambda: np.zeros(0, TOTALS))
    protocols: np.ndarray = field(default_factory=lambda: np.zeros((0, 2, len(PROTOCOLS)), int))
    """Packets by device, sent or received, and protocol."""
    sets: Sets = field(default_factory=lambda: _scratch.take_sets())

    def make_rows(self, devices: int) -> None:
        self.totals, self.protocols = grown(self.totals, devices), grown(self.protocols, devices)
        self.sets = self.sets._replace(sets=grown(self.sets.sets, devices * SETS))

    def add(self, stretch: Iterable[Piece], owners: Iterable[np.ndarray], lookup: Lookup) -> int:
        """Returns how many of the packets belong to no device."""
        groups, unclaimed = _scratch.groups, 0
        for (packets, gaps_ns), owned in zip(stretch, owners, strict=True):
            kinds, at = np.empty(len(packets), KIND), 0
            classify(packets, owned, lookup.overflow, kinds)
            while (
                at := accumulate(packets, gaps_ns, kinds, at, lookup.by_ip, groups, self.sets)
            ) < len(packets):
                if is_full(groups):
                    unclaimed += end_groups(groups, self.totals, self.protocols, self.sets)
                else:
                    self.sets = self.sets.enlarged()
        return unclaimed + end_groups(groups, self.totals, self.protocols, self.sets)

    def recycle(self) -> None:
        """Ends its use. The next window is likely to need sets of the same size."""
        _scratch.spare = [self.sets.cleared()] if self.sets.is_well_used else []

    def vectors(self) -> np.ndarray:
        """(devices, CYBER), but for the columns about conversations and topics."""
        totals, protocols = self.totals, self.protocols
        cyber = np.zeros((len(totals), len(CYBER)))
        cyber[:, COUNTED] = totals["counts"]
        packets, fragments = totals["counts"][:, PACKETS], totals["counts"][:, FRAGMENTED]
        either_way = protocols.sum(axis=1, keepdims=True)
        span_ms = (totals["last_ns"] - totals["first_ns"]) / 1e6
        for name, column in {
            "present": packets > 0,
            "interval-packets": span_ms / np.maximum(packets - 1, 1),
            "fragmentation-score": (np.log(np.maximum(fragments, 1)) + _FRAGMENTATION_OFFSET)
            * (fragments > 0),
            "top-protocol": either_way[:, 0].argmax(axis=1),
        }.items():
            cyber[:, CYBER_INDEX[f"network_{name}"]] = column
        cyber[:, _PROTOCOL_COUNTS] = (np.concatenate((protocols, either_way), axis=1) > 0).sum(2)
        cyber[:, _SET_COUNTS] = self.sets.counts().reshape(len(cyber), len(_SET_COUNTS))
        cyber[:, _STATISTICS] = _statistics(totals["moments"]).reshape(len(cyber), len(_STATISTICS))
        return cyber

    def suspects(self) -> list[Suspect]:
        impostors = self.totals["impostor"]
        return [Suspect(row, int(impostors[row]) - 1) for row in np.flatnonzero(impostors).tolist()]

    def listed(self) -> np.ndarray:
        members = self.sets.listed
        which = members["set"] & (SETS - 1)
        places = np.flatnonzero(which < CONVERSATIONS)
        values = np.zeros(len(places), LISTED)
        values["high"], values["low"] = members["high"][places], members["low"][places]
        values["device"] = members["set"][places] // SETS
        values["column"] = _SET_LISTS[which[places]]
        devices, sides, codes = np.nonzero(self.protocols)
        protocols = np.zeros(len(codes), LISTED)
        protocols["low"], protocols["device"] = codes, devices
        protocols["column"] = _PROTOCOL_LISTS[sides]
        return join_records([values, protocols], LISTED)


def _statistics(moments: np.ndarray) -> np.ndarray:
    """(devices, HEADER_FIELDS, STATISTICS)."""
    fields = moments[:, :GAP_REMAINDER].astype(float)
    samples = np.maximum(fields[..., COUNT], 1)
    squares = fields[..., SQUARES]
    squares[:, GAP] = squares[:, GAP] * GAP_SQUARE_UNIT + moments[:, GAP_REMAINDER, SQUARES]
    mean, low, high = fields[..., SUM] / samples, fields[..., MIN], fields[..., MAX]
    deviation = np.sqrt(np.maximum(squares / samples - mean * mean, 0)) * (low < high)
    statistics = np.stack((mean, high, low, deviation), axis=-1)
    statistics[:, GAP] /= SECOND_NS
    return statistics
