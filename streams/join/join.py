"""The join of one run at one site: a state machine with no I/O and no clock of its own.

Each feed turns its own input into a sequence of sealed windows, whatever the other does. The
join merges those two sequences, so its output cannot depend on how the inputs interleave.
"""

from msgspec import Struct, field

from ...schema import wire
from ...schema.limits import WINDOW_NS
from ...schema.messages import (
    Begin,
    Drained,
    End,
    FeedDown,
    JoinOutput,
    PacketBatch,
    PacketInput,
    ReadingBatch,
    ReadingInput,
)
from ...schema.tally import Reason, Tally
from ...schema.windows import RunEnd
from .clock import NEVER
from .directory import listed_host
from .packet_feed import PacketFeed
from .reading_feed import PACE, ReadingFeed
from .rows import RowBuilder

MAX_LEAD = 16  # windows that one input may be ahead of the other before a driver holds it back
_OPEN_WINDOWS = 4


class Join(Struct):
    listing: bool = False
    """Whether windows carry the members of the list columns, which only a table needs."""

    begin: Begin = field(default_factory=lambda: Begin("filebeat"))
    packets: PacketFeed = field(default_factory=PacketFeed)
    readings: ReadingFeed = field(default_factory=ReadingFeed)
    rows: RowBuilder = field(default_factory=RowBuilder)
    last_index: int = NEVER
    finishing: int = 0  # windows of one feed since the other rewound
    finished: bool = False

    def on_packets(self, body: PacketInput) -> list[JoinOutput]:
        if self.packets.ended:
            return []
        match body:
            case Begin():
                self._configure(body)
            case PacketBatch():
                self.packets.add(body)
            case FeedDown():
                self.packets.mark_down(body)
            case End():
                self.packets.end()
        return self._merge()

    def on_readings(self, body: ReadingInput) -> list[JoinOutput]:
        if not self.waits_for_readings:
            if isinstance(body, ReadingBatch) and self.begin.readings_from == "packets":
                self.readings.tally.put_aside(Reason.UNRELATED, body.readings.messages)
            return []
        match body:
            case ReadingBatch():
                self.readings.add(body)
            case Drained():
                self.readings.mark_drained(body.sources)
            case FeedDown():
                self.readings.mark_down(body.clock_ns)
            case End():
                self.readings.end(body.source, body.sources)
        return self._merge()

    @property
    def waits_for_readings(self) -> bool:
        return self.begin.readings_from == "filebeat" and not self.readings.ended

    @property
    def lead(self) -> int:
        """Sealed windows that wait for the other input: positive if packets are ahead."""
        return len(self.packets.sealed) - len(self.readings.sealed)

    @property
    def packet_clock_ns(self) -> int | None:
        return None if self.packets.clock.now_ns == NEVER else self.packets.clock.now_ns

    @property
    def reading_clock_ns(self) -> int | None:
        return None if self.readings.now_ns == NEVER else self.readings.now_ns

    @property
    def reading_tick_ns(self) -> int | None:
        """For silent readings: the packets' clock, or later where they would wait for ever.

        That clock goes back for a backlog, and stands still while its input is held back.
        """
        if (tick_ns := self.packet_clock_ns) is None:
            return None
        needed = self.packets.belated_before
        if self.lead > MAX_LEAD:
            needed = max(self.packets.sealed[0].index, self.readings.floor) + 1
        return max(tick_ns, needed * WINDOW_NS + PACE.grace_ns)

    def snapshot(self) -> bytes:
        return wire.encode(self)

    @staticmethod
    def restore(snapshot: bytes) -> "Join":
        return wire.decode(snapshot, Join)

    def _configure(self, begin: Begin) -> None:
        if begin.inventory != self.begin.inventory and not self.packets.directory.hosts:
            self.rows.devices = [listed_host(entry).device for entry in begin.inventory]
        self.begin = begin
        self.packets.inventory = begin.inventory
        self.packets.counts_readings = begin.readings_from == "packets"
        self.packets.listing = self.rows.listing = self.listing
        if self.packets.counts_readings:
            self.readings = ReadingFeed(tally=self.readings.tally)

    def _merge(self) -> list[JoinOutput]:
        packets, readings = self.packets.sealed, self.readings.sealed
        output: list[JoinOutput] = []
        while packets or self.packets.ended:
            if packets and packets[0].belated:  # its readings went out the first time
                output.append(self.rows.build(self.begin, packets.pop(0), None, self._take_tally()))
                continue
            if self.waits_for_readings and not readings:
                break
            if not packets and not readings:
                self.finished = True
                return [*output, RunEnd(self.rows.sequence, self._take_tally())]
            index = self._next_index([sealed[0].index for sealed in (packets, readings) if sealed])
            seen = packets.pop(0) if packets and packets[0].index == index else None
            logged = readings.pop(0) if readings and readings[0].index == index else None
            if all(window.state == "absent" for window in (seen, logged) if window):
                continue
            # Only the packets' clock may take the site back in time.
            if not seen and logged and index <= self.last_index:
                self.readings.tally.put_aside(Reason.LATE, logged.readings.messages)
                continue
            self.last_index = index
            output.append(self.rows.build(self.begin, seen, logged, self._take_tally()))
        return output

    def _next_index(self, heads: list[int]) -> int:
        """The earlier. But if one feed rewinds, the other may be about to, so it first ends."""
        earlier, later = min(heads), max(heads)
        if earlier > self.last_index:
            self.finishing = 0
        elif later > self.last_index and self.finishing < _OPEN_WINDOWS:
            self.finishing += 1
            return later
        return earlier

    def _take_tally(self) -> Tally:
        tally = self.packets.tally
        tally.add(self.readings.tally)
        self.packets.tally, self.readings.tally = Tally(), Tally()
        return tally
