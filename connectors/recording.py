"""What one site's files hold, as the messages that the join takes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import cached_property
from itertools import groupby
from typing import Generic, NamedTuple, TypeVar

from msgspec import Struct

from ..schema.batches import batched
from ..schema.classes import Label
from ..schema.errors import InputError
from ..schema.inventory import Inventory
from ..schema.limits import WINDOW_NS
from ..schema.messages import Begin, JoinOutput, PacketBatch, ReadingBatch
from ..schema.tally import Tally
from .capture import read_captures
from .datasense import Selection, Span
from .events import Event, readings_of
from .files import DamageError, Source
from .logs import read_log
from .sorting import Sorted
from .table_windows import windows_of
from .tables import TableRow, read_table
from .times import range_text

_EVENTS_PER_BATCH = 4096

Record = TypeVar("Record", bound=Struct)


class _Contents(NamedTuple, Generic[Record]):
    records: Sorted[Record]
    tally: Tally  # what reading them set aside
    damage: list[DamageError]  # raised once all the sound records have been handed out


@dataclass
class Recording:
    """Captures and logs, or else feature tables. Nothing is read until it is asked for."""

    name: str
    captures: Sequence[Source] = ()
    logs: Sequence[Source] = ()
    tables: Sequence[Source] = ()
    inventory: Inventory = ()
    outline: tuple[Label, ...] | None = None
    """The truth as far as it is known without reading the files: times may be zero."""
    find_truth: Callable[[], tuple[Label, ...] | None] | None = None
    zone: tzinfo | None = None
    notes: list[str] = field(default_factory=list)
    """What the user should know about how the files were taken."""
    selection: Selection = field(default_factory=Selection)  # of a table's rows
    _listing: bool = False
    _sorted_share: float = 0  # of the events or rows, handed out so far

    @cached_property
    def begin(self) -> Begin:
        truth = self.find_truth() if self.find_truth else None
        return Begin("filebeat" if self.logs else "packets", self.inventory, truth)

    @property
    def is_table(self) -> bool:
        return bool(self.tables)

    def packet_batches(self) -> Iterator[PacketBatch]:
        if self.captures:
            self._require_overlap()
            yield from read_captures(self.captures)

    def events(self) -> tuple[Iterator[Event], Tally]:
        """The logs' fresh messages in time order, and the count of their other records."""
        self._require_overlap()
        return self._hand_out(self._log), self._log.tally

    def reading_batches(self) -> Iterator[ReadingBatch]:
        if self.logs:
            events, tally = self.events()
            yield ReadingBatch(tally=tally)
            for batch in batched(events, _EVENTS_PER_BATCH):
                yield ReadingBatch(readings_of(batch))

    def table_rows(self) -> Iterator[TableRow]:
        """The labelled rows in time order: overlapping ones too, but only one of any copies."""
        rows = (row for row in self._hand_out(self._table) if row.class_name)
        return (
            next(same) for _, same in groupby(rows, lambda r: (r.start_ns, r.device, r.capture))
        )

    def table_windows(self, listing: bool = False) -> Iterator[JoinOutput]:
        """With `listing`, they keep all of the list columns, to be written out again."""
        self._listing = listing
        return windows_of(self._hand_out(self._table), self.inventory, self._table.tally)

    def table_starts(self) -> Iterator[int]:
        return (row.start_ns for row in self._table.records)

    def span(self) -> Span | None:
        """Of the captures and logs together. It reads them through."""
        spans = [span for span in (_capture_span(self.captures), self._log_span) if span]
        return (min(first for first, _ in spans), max(last for _, last in spans)) if spans else None

    @cached_property
    def size(self) -> int:
        """In stored bytes."""
        return sum(source.meter.size for source in (*self.captures, *self.logs, *self.tables))

    def progress(self) -> float:
        meters = [source.meter for source in self.captures]
        sorted_bytes = self.size - sum(meter.size for meter in meters)
        done = sum(min(m.position, m.size) for m in meters) + self._sorted_share * sorted_bytes
        return done / max(1, self.size)

    def release(self) -> None:
        """Frees the sorted records, which are read again if they are needed again."""
        self.__dict__.pop("_log", None)
        self.__dict__.pop("_table", None)

    @cached_property
    def _log(self) -> _Contents[Event]:
        return _sorted(self.logs, lambda log, tally: read_log(log, self.zone, tally), Event)

    @cached_property
    def _log_span(self) -> Span | None:
        ends = self._log.records.ends
        return (ends[0].time_ns, ends[1].time_ns) if ends else None

    @cached_property
    def _table(self) -> _Contents[TableRow]:
        def chosen(table: Source, tally: Tally) -> Iterator[TableRow]:
            rows = read_table(table, self.zone, tally, self._listing)
            return (r for r in rows if self.selection.allows(r.class_name, r.capture, r.device))

        contents = _sorted(self.tables, chosen, TableRow)
        if not len(contents.records) and not contents.damage:
            fault = "no row matches the choice" if any(self.selection) else "the table has no rows"
            raise InputError(f"{self.name}: {fault}")
        return contents

    def _hand_out(self, contents: _Contents[Record]) -> Iterator[Record]:
        count = len(contents.records)
        for number, record in enumerate(contents.records, 1):
            self._sorted_share = number / count
            yield record
        self.release()
        if contents.damage:
            raise contents.damage[0]

    def _require_overlap(self) -> None:
        if self._apart:
            captured, logged = (range_text(*span) for span in self._apart)
            raise InputError(
                f"{self.name}: the captures cover {captured} but the logs cover {logged}, so "
                "nothing can be joined; check the files and --timezone, or read them one at a time"
            )

    @cached_property
    def _apart(self) -> tuple[Span, Span] | None:
        """Both spans, if they do not meet. Where they do, the first packets usually show it."""
        logged = self._log_span if self.captures else None
        if logged is None:
            return None

        def meets(span: Span) -> bool:
            return span[0] - WINDOW_NS <= logged[1] and logged[0] <= span[1] + WINDOW_NS

        captured = _capture_span(self.captures, until=meets)
        return (captured, logged) if captured and not meets(captured) else None


def _sorted(
    sources: Sequence[Source], read: Callable[[Source, Tally], Iterator[Record]], kind: type[Record]
) -> _Contents[Record]:
    tally, damage = Tally(), []

    def records() -> Iterator[Record]:
        for source in sources:
            try:
                yield from read(source, tally)
            except DamageError as error:
                damage.append(error)

    return _Contents(Sorted(records(), kind), tally, damage)


def _capture_span(
    captures: Sequence[Source], until: Callable[[Span], bool] = lambda span: False
) -> Span | None:
    span = None
    for batch in read_captures(captures) if captures else ():
        if len(times := batch.packets["time_ns"]):
            first, last = int(times.min()), int(times.max())
            span = (min(span[0], first), max(span[1], last)) if span else (first, last)
            if until(span):
                break
    for capture in captures:
        capture.meter.position = 0
    return span
