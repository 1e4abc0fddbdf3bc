"""A joined window: one row for each device of a site, with a little evidence."""

from typing import Literal

import numpy as np
from msgspec import Struct, field

from .arrays import require_records
from .classes import Label
from .features import CYBER, PHYSICAL
from .limits import WINDOW_NS
from .tally import Tally

FeedState = Literal["up", "down", "absent"]
"""`down` follows a feed-down marker. `absent` is before a feed's first record or after its end."""

Origin = Literal["inventory", "mac", "ip", "topic", "overflow"]
"""How a device is known."""

OVERFLOW_DEVICE = "overflow"

CONVERSATION = np.dtype(
    [
        ("peer_ip_high", "<i8"),
        ("peer_ip_low", "<i8"),
        ("packets", "<i8"),  # in both directions
        ("requests", "<i8"),  # the client's packets with a payload; zero unless `serving`
        ("age_windows", "<i8"),  # since the site first saw it; zero if it is new
        ("device", "<i4"),  # a row of the window
        ("peer_device", "<i4"),  # the row whose MAC or IP address the peer used, or NO_DEVICE
        ("port", "<u2"),  # the server's; zero for ARP, ICMP and the like
        ("ip_protocol", "u1"),  # zero for ARP
        ("serving", "?"),  # whether the peer is the client, or the one that asks
    ],
    align=True,
)
NO_DEVICE = -1

SENSOR = np.dtype(
    [
        ("mean", "<f8"),  # NaN, like min and max, where no message held a number
        ("min", "<f8"),
        ("max", "<f8"),
        ("messages", "<i8"),
        ("device", "<i8"),  # a row of the window
    ],
    align=True,
)

LISTED = np.dtype(
    [
        ("high", "<i8"),  # of an IP address
        ("low", "<i8"),  # or a MAC address, a port, a protocol's code or a value type
        ("device", "<i4"),  # a row of the window
        ("column", "<i4"),  # a place in LIST_COLUMNS; each `_all` list follows from its two sides
    ],
    align=True,
)


class Device(Struct, frozen=True, array_like=True):
    name: str  # unique in its site, and stable when its IP address changes
    origin: Origin
    mac: str = ""
    ip: str = ""


class Suspect(Struct, frozen=True, array_like=True):
    """`source` used an IP address or a topic that belongs to `device`. Both are rows."""

    device: int
    source: int


class Window(Struct, tag="window", kw_only=True, eq=False):
    sequence: int  # counts a run's windows from zero: a repeat has a number already seen
    index: int  # on the epoch grid; it jumps, either way, where the input's clock did
    packet_feed: FeedState
    reading_feed: FeedState
    belated: bool = False
    """From a tap's backlog: packets alone, for a time that was already sent without them."""
    devices: list[Device]  # quiet ones too
    cyber: np.ndarray  # (devices, CYBER), float64
    physical: np.ndarray  # (devices, PHYSICAL), float64
    conversations: np.ndarray = field(default_factory=lambda: np.empty(0, CONVERSATION))
    """By device: its busiest few, then a few more that are new, control protocols first."""
    sensors: np.ndarray = field(default_factory=lambda: np.empty(0, SENSOR))
    sensor_names: list[tuple[str, str]] = []  # the topic and field of each of `sensors`
    suspects: list[Suspect] = []
    listed: np.ndarray | None = None  # the members of the list columns, only for a table
    truth: dict[str, Label] | None = None  # by device name; the others are benign
    tally: Tally = field(default_factory=Tally)  # what was read since the window before

    def __post_init__(self) -> None:
        rows = len(self.devices)
        for vectors, features in ((self.cyber, CYBER), (self.physical, PHYSICAL)):
            if vectors.shape != (rows, len(features)) or vectors.dtype != np.float64:
                raise ValueError(f"expected {rows} rows of {len(features)} features")
        require_records(self.conversations, CONVERSATION)
        require_records(self.sensors, SENSOR)
        if len(self.sensors) != len(self.sensor_names):
            raise ValueError("expected a name for each sensor")
        for named, lowest in (
            (self.conversations["device"], 0),
            (self.conversations["peer_device"], NO_DEVICE),
            (self.sensors["device"], 0),
            (np.array([(suspect.device, suspect.source) for suspect in self.suspects]), 0),
        ):
            if named.size and not lowest <= named.min() <= named.max() < rows:
                raise ValueError("evidence names a row that the window lacks")

    @property
    def start_ns(self) -> int:
        return self.index * WINDOW_NS


class RunEnd(Struct, tag="run_end"):
    """Follows a run's last window."""

    sequence: int
    tally: Tally  # what was read since that window
