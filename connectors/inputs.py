"""From the paths that a user gives to recordings. A file's kind is read from its content."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import cache, partial
from itertools import groupby
from pathlib import Path

from ..schema.classes import BENIGN, Label
from ..schema.errors import InputError
from ..schema.inventory import Inventory
from ..schema.limits import WINDOW_S
from ..schema.phrases import some_of
from .capture import is_capture
from .datasense import (
    Companions,
    Selection,
    Span,
    is_datasense,
    is_timeline,
    labels_of,
    read_timeline,
)
from .files import Source, containing, rereadable
from .folders import find_sources
from .inventory import inventory_of, is_address, is_inventory, read_inventory
from .logs import is_log
from .recording import Recording
from .sheets import require_text
from .tables import first_length, is_table, length_fault, length_in_name
from .times import find_zone

_MOST_NAMED = 3  # files in one note


def open_recording(
    paths: Sequence[Path], *, devices: Path | None = None, timezone: str | None = None
) -> Recording:
    """All the files as one site, merged by time."""
    found = _Found(paths, devices, find_zone(timezone))
    return found.recording(found.name, found.data, found.notes)


def open_recordings(
    paths: Sequence[Path],
    *,
    devices: Path | None = None,
    timezone: str | None = None,
    selection: Selection | None = None,
) -> list[Recording]:
    """One for each DataSense pair or simulated recording, and one for all other files."""
    found = _Found(paths, devices, find_zone(timezone))

    def pair(item: _Data) -> tuple[str, str]:
        is_paired = item.kind != "table" and is_datasense(item.source)
        return (item.source.stem, found.root_of(item.source)) if is_paired else ("", "")

    groups = [(key[0], list(items)) for key, items in groupby(sorted(found.data, key=pair), pair)]
    recordings = [found.recording(stem or found.name, items, []) for stem, items in groups]
    if selection and any(selection):
        recordings = _chosen(recordings, selection, found.name)
    recordings[0].notes[:0] = found.notes
    return recordings


def _chosen(recordings: list[Recording], selection: Selection, name: str) -> list[Recording]:
    def allows(recording: Recording) -> bool:
        labels = recording.outline
        if labels is not None and not labels:
            return selection.allows(BENIGN, "", None)
        targets = (label for label in labels or () if label.part == "target")
        return any(selection.allows(x.class_name, x.capture, x.device) for x in targets)

    chosen = [replace(r, selection=selection) for r in recordings if r.is_table or allows(r)]
    if not chosen:
        raise InputError(
            f"{name}: none of its {len(recordings):,} captures has that family, attack and target; "
            "spell them as in the files' names, attack_<family>_<attack>_<target>"
        )
    return chosen


@dataclass(frozen=True)
class _Data:
    kind: str  # capture, log or table
    source: Source


class _Found:
    """The files under some paths, sorted into kinds."""

    def __init__(self, paths: Sequence[Path], devices: Path | None, zone: tzinfo | None) -> None:
        self.paths, self.zone = paths, zone
        self.name = some_of([str(path) for path in paths], _MOST_NAMED)
        self.data: list[_Data] = []
        self.inventories, self.timelines = Companions("devices"), Companions("attacks")
        self.passed_over: dict[str, list[str]] = {}  # names, by reason
        self._given = read_inventory(devices) if devices else None
        self._inventory_of, self._timeline_of = cache(inventory_of), cache(read_timeline)
        self._other_lengths: set[float] = set()
        for source in self._without_copies(find_sources(self.paths, self._wanted)):
            self._sort(source)
        self._prefer_raw()
        if not self.data and self._other_lengths:
            raise InputError(f"{self.name}: {length_fault(self._other_lengths)}")
        if not self.data:
            why = "it is empty" if "empty" in self.passed_over and len(self.paths) == 1 else ""
            raise InputError(f"{self.name}: {why or 'no capture, MQTT log or feature table there'}")

    @property
    def notes(self) -> list[str]:
        passed = self.passed_over.items()
        return [f"passed over {some_of(names, _MOST_NAMED)}: {why}" for why, names in passed]

    def root_of(self, source: Source) -> str:
        inventory = self.inventories.of(source)
        return inventory.name if inventory else ""

    def recording(self, name: str, data: Sequence[_Data], notes: list[str]) -> Recording:
        captures, logs, tables = (
            [item.source for item in data if item.kind == kind]
            for kind in ("capture", "log", "table")
        )
        inventory = self._inventory([item.source for item in data], name, notes)
        labels = partial(self._labels, captures or logs, inventory)
        outline, truth = labels(lambda source: (0, 0)), partial(labels, self._span)
        if outline and not inventory and not any(is_address(label.device) for label in outline):
            notes.append(
                "no devices.csv ties the attacks to devices, so there is no ground truth; "
                "give DataSense's with --devices"
            )
            truth = None
        return Recording(name, captures, logs, tables, inventory, outline, truth, self.zone, notes)

    def _wanted(self, name: str) -> bool:
        return self._fits(name, length_in_name(name) or WINDOW_S)

    def _fits(self, name: str, window_s: float) -> bool:
        if window_s != WINDOW_S:
            self._other_lengths.add(window_s)
            self._pass_over(name, f"windows of another length than {WINDOW_S} s")
        return window_s == WINDOW_S

    def _without_copies(self, sources: Iterable[Source]) -> list[Source]:
        """A download is often kept both packed and unpacked, and a growing log is copied twice."""
        kept: list[Source] = []
        places: dict[tuple[str, int], int] = {}
        for source in sources:
            place = places.setdefault((source.stem, hash(source.head)), len(kept))
            is_data = source.head and source.stem not in ("devices", "attacks")
            whole = place < len(kept) and is_data and containing(kept[place], source)
            if whole:
                part = kept[place] if whole is source else source
                self._pass_over(part.name, "a copy of another input, or of its start")
                kept[place] = whole
            else:
                kept.append(source)
        return kept

    def _sort(self, source: Source) -> None:
        if is_capture(source.head):
            # Beside other inputs it must be read twice; alone it is read as it arrives.
            source = source if len(self.paths) == 1 else rereadable(source)
            source.meter.position = 0
            self.data.append(_Data("capture", replace(source, head=b"")))
            return
        source = rereadable(source)
        if not source.head.strip():
            self._pass_over(source.name, "empty")
        elif is_table(source):
            if source.named or self._fits(source.name, first_length(source, self.zone)):
                self.data.append(_Data("table", source))
        elif is_log(source):
            self.data.append(_Data("log", source))
        elif (source.named or source.stem.lower() == "attacks") and is_timeline(source):
            self.timelines.add(source)
        elif source.stem.lower() == "devices" or (source.named and is_inventory(source)):
            self.inventories.add(source)
        elif source.named:
            require_text(source)
            raise InputError(
                f"{source.name}: not a pcap or pcapng capture, a log of MQTT messages "
                "(JSON, or CSV with @timestamp, topic and message columns) or a feature table"
            )
        else:
            self._pass_over(source.name, "no capture, MQTT log or feature table")

    def _pass_over(self, name: str, why: str) -> None:
        self.passed_over.setdefault(why, []).append(name)

    def _prefer_raw(self) -> None:
        tables = [item.source for item in self.data if item.kind == "table"]
        if len(tables) == len(self.data):
            return
        for table in tables:
            if table.named:
                raise InputError(
                    f"{table.name}: a feature table cannot be joined with captures or logs; "
                    "read it on its own"
                )
            self._pass_over(table.name, "a feature table among raw files; name it alone to use it")
        self.data = [item for item in self.data if item.kind != "table"]

    def _inventory(self, sources: Iterable[Source], name: str, notes: list[str]) -> Inventory:
        if self._given is not None:
            return self._given
        nearby = ((self.inventories.of(s), s) for s in sources)
        found = {self._inventory_of(file): (file, source) for file, source in nearby if file}
        if len(found) > 1:
            raise InputError(
                f"{name}: these are {len(found)} sites, each with its own devices.csv; "
                "read one at a time"
            )
        for inventory, (file, source) in found.items():
            if not is_datasense(source):
                notes.append(f"took the devices from {file.name}")
            return inventory
        return ()

    def _labels(
        self, sources: Sequence[Source], inventory: Inventory, span: Callable[[Source], Span | None]
    ) -> tuple[Label, ...] | None:
        """None unless every capture is labelled, since what has no label counts as benign."""
        labels: dict[Label, None] = {}
        for source in sources:
            file = self.timelines.of(source)
            timeline = self._timeline_of(file, self.zone) if file else None
            own = labels_of(source.stem, timeline, inventory, partial(span, source))
            if own is None:
                return None
            labels |= dict.fromkeys(own)
        return tuple(labels) if sources else None

    def _span(self, source: Source) -> Span | None:
        if _Data("log", source) in self.data:
            return Recording(source.name, logs=[source], zone=self.zone).span()
        return Recording(source.name, captures=[source]).span()
