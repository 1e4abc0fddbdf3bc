"""Accounting: every record is used, or is counted under a reason."""

from collections.abc import Mapping
from enum import StrEnum

from msgspec import Struct


class Reason(StrEnum):
    """Why a record was set aside. A count's key may add `: detail`, such as a link type."""

    LATE = "late"
    STRAY_TIME = "stray time"
    NO_TIME = "no time"
    MALFORMED = "malformed"
    OVERSIZED = "oversized"
    CUT_SHORT = "cut short"
    UNKNOWN_LINK_TYPE = "unknown link type"
    UNKNOWN_DEVICE = "unknown device"
    UNKNOWN_SITE = "unknown site"
    UNRELATED = "unrelated"
    RETAINED = "retained"
    REPEATED = "repeated"
    OVERLAPPING = "overlapping"
    OVERFLOW = "overflow"
    DROPPED = "dropped"


class Tally(Struct):
    """`packets` and `readings` count all that were read, those set aside among them."""

    packets: int = 0
    readings: int = 0
    set_aside: dict[str, int] = {}

    def put_aside(self, reason: str, count: int = 1) -> None:
        if count:
            self.set_aside[str(reason)] = self.set_aside.get(reason, 0) + int(count)

    def put_all_aside(self, counts: Mapping[str, int]) -> None:
        for reason, count in counts.items():
            self.put_aside(reason, count)

    def add(self, other: "Tally") -> None:
        self.packets += other.packets
        self.readings += other.readings
        self.put_all_aside(other.set_aside)
