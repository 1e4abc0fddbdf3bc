"""How a device's new client behaves. People and pollers do none of these things for long.

Each sign gives a share in each window. Shares add up while the sign lasts, and alarm at one.
They need nothing learned but who is new, so they work from a site's fourth window.
"""

from collections.abc import Callable
from math import inf
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from ...schema.arrays import grown
from ...schema.features import CYBER, CYBER_INDEX, YOUNG_MISSED_WINDOWS, Feature
from ...schema.protocols import PortClass

Columns = Callable[[str], np.ndarray]
"""A cyber column by its stem."""

_PAGE_BYTES = 3_000


def _probing(of: Columns) -> np.ndarray:
    """It tries several ports, and says nothing on any; or it tries a great many."""
    callers = np.maximum(of("young-callers_count"), 1)
    ports = of("young-served_count") / callers
    knocks = np.minimum(ports, of("young-opens_count") / callers)
    return np.maximum(0.5 * ((knocks >= 4) & (of("young-requests_count") == 0)), ports >= 12)


def _straying(of: Columns) -> np.ndarray:
    """It sends TCP segments that belong to no connection, and are reset."""
    said = of("lead-opens_count") + of("lead-requests_count") + of("lead-replies_count")
    others = of("young-arp_count") + of("young-icmp_count") + of("young-udp_count")
    segments = of("young-served-packets_count") - others
    known = _leads(of) & ~np.isin(of("lead-port-class"), (PortClass.NONE, PortClass.OTHER))
    return 0.5 * (known & (said == 0) & (segments >= 2) & (of("resets_src_count") > 0))


def _guessing(of: Columns) -> np.ndarray:
    """A person who logs in opens one connection. A program that guesses keeps opening them."""
    opens = of("lead-opens_count")
    logs_in = (of("lead-port-class") == PortClass.SHELL) & (of("lead-requests_count") >= 2 * opens)
    return np.where(_leads(of) & logs_in, opens / 3, 0)


def _fuzzing(of: Columns) -> np.ndarray:
    """A poller asks the same each time, and a browser is sent whole pages and then pauses."""
    requests, answers = of("lead-requests_count"), of("lead-replies_count")
    brief = (answers > 0) & (answers * of("lead-reply-length_avg") < _PAGE_BYTES * requests)
    varied = of("lead-request-length_std_deviation") > 0
    answered = requests * (answers >= 0.4 * requests)  # an upload's many segments are not
    share = np.maximum(answered / 90, 0.25)
    web = _leads(of) & (of("lead-port-class") == PortClass.WEB)
    return np.where(web & (requests >= 8) & brief & varied, share, 0)


def _leads(of: Columns) -> np.ndarray:
    """Whether the lead conversation is a young one."""
    return of("lead-missed") >= YOUNG_MISSED_WINDOWS


class Sign(NamedTuple):
    share: Callable[[Columns], np.ndarray]
    shown_by: str  # a column's stem
    meaning: str
    latest_start: float = inf  # the lead conversation's age

    @property
    def feature(self) -> Feature:
        return CYBER[_place(self.shown_by)]._replace(meaning=self.meaning)

    def seen(self, row: np.ndarray) -> float:
        return float(row[_place(self.shown_by)])


SIGNS = (
    Sign(_probing, "young-served_count", "ports tried by a new client"),
    # Later, they may be the end of a real connection.
    Sign(_straying, "lead-packets_count", "stray TCP segments and resets with a new client", 0),
    Sign(_guessing, "lead-opens_count", "logins begun by a new client"),
    Sign(_fuzzing, "lead-requests_count", "differing web requests from a new client"),
)
_LATEST_STARTS = np.array([sign.latest_start for sign in SIGNS])


class ConductBaseline(Struct, eq=False):
    """Arrays are by slot and sign."""

    totals: np.ndarray = field(default_factory=lambda: np.zeros((0, len(SIGNS)), np.float32))
    suffered: np.ndarray = field(default_factory=lambda: np.zeros((0, len(SIGNS)), bool))

    def reset(self, slots: np.ndarray) -> None:
        rows = int(slots.max()) + 1
        self.totals, self.suffered = grown(self.totals, rows), grown(self.suffered, rows)
        self.totals[slots] = self.suffered[slots] = 0

    def observe(self, slots: np.ndarray, cyber: np.ndarray, visited: np.ndarray) -> np.ndarray:
        """(devices, SIGNS): which alarm.

        A sign can begin at a `visited` device, and where it has alarmed before: an attacker that
        comes back is no longer a new client.
        """
        totals, exposed = self.totals[slots], visited[:, None] | self.suffered[slots]
        if len(rows := np.flatnonzero((exposed | (totals > 0)).any(1))):
            own = cyber[rows]
            shares = np.stack([sign.share(lambda stem: own[:, _place(stem)]) for sign in SIGNS], 1)
            may_start = exposed[rows] & (own[:, _place("lead-age"), None] <= _LATEST_STARTS)
            going = (shares > 0) & (may_start | (totals[rows] > 0))
            totals[rows] = np.where(going, np.minimum(totals[rows] + shares, 1), 0)
            self.totals[slots] = totals
            self.suffered[slots] |= totals >= 1
        return totals >= 1


def _place(stem: str) -> int:
    return CYBER_INDEX[f"network_{stem}"]
