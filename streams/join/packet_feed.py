"""The packet side of the join. It seals windows by the packets' own clock alone.

A window's packets are held, then surveyed for devices and counted, in stretches of a fixed
length. So memory is bounded in a flood, and batching cannot change what is discovered when.

A tap that was cut off from Kafka sends its backlog after ticks have sealed that time as down.
The clock then goes back for it, and those windows are sealed again, as belated ones.
"""

from collections.abc import Iterable

import numpy as np
from msgspec import Struct, field

from ...schema.arrays import join_records
from ...schema.compiled import kernel
from ...schema.inventory import Inventory
from ...schema.limits import HISTORY_WINDOWS, SECOND_NS, WINDOW_NS
from ...schema.messages import FeedDown, PacketBatch
from ...schema.packets import PACKET
from ...schema.readings import Readings
from ...schema.tally import Reason, Tally
from ...schema.windows import Device, FeedState, Suspect
from .clock import FOREVER, NEVER, Clock, Pace
from .conversations import KnownConversations
from .cyber import Piece, Traffic
from .directory import Directory
from .held_readings import HeldReadings
from .timeline import Timeline

STRETCH_PACKETS = 1 << 17
PACE = Pace(grace_ns=5 * SECOND_NS, leap_ns=15 * SECOND_NS, burst=STRETCH_PACKETS)


class PacketWindow(Struct):
    index: int
    state: FeedState
    belated: bool
    devices: list[Device]
    cyber: np.ndarray
    conversations: np.ndarray
    suspects: list[Suspect]
    listed: np.ndarray | None
    publishes: Readings


class PacketFeed(Struct):
    listing: bool = False
    inventory: Inventory = ()
    counts_readings: bool = False  # whether its publishes are the site's readings

    clock: Clock = field(default_factory=Clock)
    timeline: Timeline = field(default_factory=Timeline)
    undecided: PacketBatch | None = None  # after a leap in time
    previous_ns: int = NEVER
    cut_at: int | None = None  # while the tap is away: the oldest open window at the first tick
    belated_before: int = NEVER  # a window
    held: dict[int, list[Piece]] = {}
    publishes: HeldReadings = field(default_factory=HeldReadings)
    traffic: Traffic | None = None  # of the oldest open window, once part of it is counted
    directory: Directory = field(default_factory=Directory)
    conversations: KnownConversations = field(default_factory=KnownConversations)

    sealed: list[PacketWindow] = []
    tally: Tally = field(default_factory=Tally)
    ended: bool = False

    def add(self, batch: PacketBatch) -> None:
        self.tally.add(batch.tally)
        self.tally.packets += len(batch.packets)
        self.tally.readings += batch.publishes.messages * self.counts_readings
        first_ns = int(batch.packets["time_ns"][0]) if len(batch.packets) else batch.clock_ns
        if first_ns is not None:
            self._resume(first_ns)
        if batch.clock_ns is None:
            self._judge(batch, NEVER)
        else:
            self._advance(batch, batch.clock_ns, alive=True)

    def mark_down(self, marker: FeedDown) -> None:
        if marker.by_tap:
            self._resume(marker.clock_ns)
        elif self.cut_at is None and self.clock.floor != NEVER:
            self.cut_at = self.clock.floor
        self._advance(PacketBatch(), marker.clock_ns, alive=False)

    def end(self) -> None:
        self._judge(PacketBatch(), FOREVER)
        self._seal(self.timeline.remaining(self.held))
        self.ended = True

    def _resume(self, first_ns: int) -> None:
        cut_at, floor, self.cut_at = self.cut_at, self.clock.floor, None
        if cut_at is not None and cut_at <= first_ns // WINDOW_NS < floor:
            self._rewind(first_ns)
            self.belated_before = floor

    def _advance(self, batch: PacketBatch, clock_ns: int, alive: bool) -> None:
        self._judge(batch, clock_ns)
        if self.clock.is_far_past(clock_ns):
            self._rewind(clock_ns)
        self.clock.advance(clock_ns, PACE)
        if alive:
            self.timeline.heard(max(clock_ns // WINDOW_NS, self.clock.floor))
        else:
            self.timeline.went_down()
        self._seal(self.timeline.due(self.clock.floor, self.held))

    def _judge(self, batch: PacketBatch, vouched_ns: int) -> None:
        packets, publishes = batch.packets, batch.publishes
        if self.undecided:
            packets = join_records([self.undecided.packets, packets], PACKET)
            publishes = Readings.concatenate([self.undecided.publishes, publishes])
        while True:
            times_ns = np.ascontiguousarray(packets["time_ns"])
            judgement = self.clock.judge(times_ns, PACE, vouched_ns)
            judged = len(judgement.windows)
            accepted = judgement.accepted(self.tally)
            self._hold(packets[:judged], times_ns[:judged], judgement.windows, accepted)
            publishes = self._hold_publishes(publishes, times_ns, accepted)
            self._seal(self.timeline.due(self.clock.floor, self.held))
            self._count_full_stretches()
            packets = packets[judged:]
            if not judgement.rewound:
                break
            self._rewind(int(times_ns[judged]))
        self.undecided = PacketBatch(packets, publishes) if len(packets) else None

    def _rewind(self, now_ns: int) -> None:
        self._seal(self.timeline.remaining(self.held))
        self.clock, self.belated_before = Clock(now_ns), NEVER

    def _hold(
        self, packets: np.ndarray, times_ns: np.ndarray, windows: np.ndarray, accepted: np.ndarray
    ) -> None:
        if not accepted.all():
            kept = np.flatnonzero(accepted)
            packets, times_ns, windows = packets.take(kept), times_ns[kept], windows[kept]
        if not len(packets):
            return
        gaps_ns = np.empty_like(times_ns)
        _measure_gaps(times_ns, self.previous_ns, gaps_ns)
        self.previous_ns = int(times_ns[-1])
        if (windows[1:] < windows[:-1]).any():
            order = np.argsort(windows, kind="stable")
            packets, gaps_ns, windows = packets.take(order), gaps_ns[order], windows[order]
        start = 0
        while start < len(packets):
            window = int(windows[start])
            stop = int(np.searchsorted(windows, window, "right"))
            self.timeline.heard(window)
            self.held.setdefault(window, []).append(Piece(packets[start:stop], gaps_ns[start:stop]))
            start = stop

    def _hold_publishes(
        self, publishes: Readings, times_ns: np.ndarray, accepted: np.ndarray
    ) -> Readings:
        """A publish shares its frame's fate. Returns those whose frames are not yet judged."""
        if not len(publishes.rows):
            return publishes
        judged, stamps_ns = len(accepted), publishes.rows["time_ns"]
        waiting = np.isin(stamps_ns, times_ns[judged:])
        windows = stamps_ns // WINDOW_NS
        usable = np.isin(windows, list(self.held))
        usable &= ~np.isin(stamps_ns, times_ns[:judged][~accepted]) & ~waiting
        aside = self.tally if self.counts_readings else Tally()
        aside.put_aside(
            Reason.LATE, int((~usable & ~waiting)[publishes.rows["position"] == 0].sum())
        )
        self.publishes.hold(publishes, windows, usable, aside)
        return publishes.take(waiting)

    def _count_full_stretches(self) -> None:
        pieces = self.held.get(self.clock.floor, [])
        while sum(len(piece.packets) for piece in pieces) >= STRETCH_PACKETS:
            self._count_stretch(self.clock.floor, pieces)

    def _count_stretch(self, window: int, pieces: list[Piece]) -> Traffic:
        """Takes the next stretch off `pieces`."""
        if self.traffic is None:
            self.traffic = Traffic()
            self.directory.open_window(window, self.inventory)
        stretch, wanted = [], STRETCH_PACKETS
        while pieces and wanted:
            piece = pieces.pop(0)
            if len(piece.packets) > wanted:
                pieces.insert(0, Piece(piece.packets[wanted:], piece.gaps_ns[wanted:]))
            stretch.append(Piece(piece.packets[:wanted], piece.gaps_ns[:wanted]))
            wanted -= len(stretch[-1].packets)
        owners = self.directory.discover([piece.packets for piece in stretch]) if stretch else []
        self.traffic.make_rows(len(self.directory.hosts))
        unclaimed = self.traffic.add(stretch, owners, self.directory.lookup)
        self.tally.put_aside(Reason.UNKNOWN_DEVICE, unclaimed)
        return self.traffic

    def _seal(self, due: Iterable[tuple[int, FeedState]]) -> None:
        for window, state in due:
            belated = window < self.belated_before
            if belated and window not in self.held:
                continue  # it may be a hole in the backlog, so it stays unknown
            pieces = self.held.pop(window, [])
            traffic = self._count_stretch(window, pieces)
            while pieces:
                self._count_stretch(window, pieces)
            self.traffic = None
            devices, cyber = self.directory.devices, traffic.vectors()
            self.sealed.append(
                PacketWindow(
                    window,
                    state,
                    belated,
                    devices,
                    cyber,
                    self.conversations.review(traffic.sets, devices, window, cyber),
                    traffic.suspects(),
                    traffic.listed() if self.listing else None,
                    self.publishes.release(window),
                )
            )
            traffic.recycle()


@kernel
def _measure_gaps(times_ns: np.ndarray, previous_ns: int, gaps_ns: np.ndarray) -> None:
    """A frame after a jumped gap starts afresh, like a capture's first."""
    for at in range(len(times_ns)):
        gap_ns, previous_ns = times_ns[at] - previous_ns, times_ns[at]
        gaps_ns[at] = gap_ns if abs(gap_ns) <= HISTORY_WINDOWS * WINDOW_NS else 0
