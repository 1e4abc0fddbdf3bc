"""What travels on our topics. The state machines act on these and on nothing else."""

from typing import Literal

import numpy as np
from msgspec import Struct, field

from .arrays import require_records
from .classes import Label
from .inventory import Inventory
from .packets import PACKET
from .readings import Readings
from .tally import Tally
from .windows import RunEnd, Window

DEFAULT_SITE = "default"
LIVE = ""
"""The run id of traffic that is not a replay."""

ReadingsFrom = Literal["filebeat", "packets"]


class Begin(Struct, tag="begin"):
    """Opens a run, on the packet topic. A live site takes the same facts from the settings."""

    readings_from: ReadingsFrom
    inventory: Inventory = ()
    truth: tuple[Label, ...] | None = None


class PacketBatch(Struct, tag="packets", eq=False):
    """Frames in capture order. An empty batch is a heartbeat."""

    packets: np.ndarray = field(default_factory=lambda: np.empty(0, PACKET))
    publishes: Readings = field(default_factory=Readings)
    """Publishes to a broker, each stamped with the time of the frame that completed it."""
    tally: Tally = field(default_factory=Tally)
    """Only what the reader itself set aside; the join counts what reaches it."""
    clock_ns: int | None = None
    """A live tap's word that all frames before this time have been sent."""

    def __post_init__(self) -> None:
        require_records(self.packets, PACKET)


class ReadingBatch(Struct, tag="readings", eq=False):
    """Readings of one source, in its order. A source is a Filebeat partition, or a set of files."""

    readings: Readings = field(default_factory=Readings)
    tally: Tally = field(default_factory=Tally)
    """Only what the reader itself set aside; the join counts what reaches it."""
    source: str = ""
    sources: tuple[str, ...] = ("",)  # all that the join must wait for
    offsets: tuple[int, int] | None = None
    """The first and one past the last offset covered, by which a router's repeats are dropped."""
    aside: list[tuple[int, str, bool]] = []
    """Each record in `tally`, for a partial repeat: its offset, its reason, if it was a reading."""


class Drained(Struct, tag="drained"):
    """The router has routed all that these sources held after its previous `Drained` landed.

    So they have nothing older than what other sources had brought by then, and need not be
    waited for. It applies to every run on its partition.
    """

    sources: tuple[str, ...]


class FeedDown(Struct, tag="feed_down"):
    """Word that this input is blind up to `clock_ns`. Repeats serve as ticks."""

    clock_ns: int
    by_tap: bool = False
    """The tap's own, by its clock and in order with its packets; else a service's."""


class End(Struct, tag="end"):
    """Ends a run's packets, or one source of its readings; with no `source`, all of them."""

    source: str | None = None
    sources: tuple[str, ...] = ()


PacketInput = Begin | PacketBatch | FeedDown | End
ReadingInput = ReadingBatch | Drained | FeedDown | End
JoinOutput = Window | RunEnd


class Message(Struct):
    site: str
    run: str
    body: Begin | PacketBatch | ReadingBatch | Drained | FeedDown | End | Window | RunEnd
