"""DataSense's layout, which the simulator shares: stems, the `docs` folder and ground truth."""

import re
from collections.abc import Callable, Collection, Iterable
from datetime import tzinfo
from pathlib import Path
from typing import NamedTuple, get_args

from ..schema.classes import BENIGN, FAMILIES, Label, Part, class_of
from ..schema.errors import InputError
from ..schema.inventory import Inventory
from .files import Source
from .folders import find_sources
from .sheets import Sheet

_PARTS: dict[str, Part] = {part: part for part in get_args(Part)}
WHOLE_NETWORK = "whole-network"
_STEM = re.compile(r"attack_(?P<family>[a-z]+)_(?P<attack>[^_]+)_(?P<targets>.+)|benign_.+")
_SIMULATED = "attack_mixed_"  # many attacks, which only attacks.csv tells apart
_LEVELS_ABOVE = 6  # from dataset/raw_files/benign_data/benign.tar.xz/benign/ up to the root
_NEEDED = {"filename", "category", "attack_name", "attack_target"}
_COLUMNS = {
    **{name: name for name in (*_NEEDED, "part", "run")},
    **{heading: edge for edge in ("start", "end") for heading in (edge, f"{edge}_timestamp")},
}

Span = tuple[int, int]  # the first and the last time, in ns
Timeline = dict[str, list[Label]]  # by the stem of a capture


class Selection(NamedTuple):
    """Alternatives within each field; an empty field allows anything."""

    families: Collection[str] = ()
    attacks: Collection[str] = ()
    targets: Collection[str] = ()

    @staticmethod
    def of(*fields: Iterable[str]) -> "Selection":
        """From what the user typed: any case, and several to a word with commas between."""
        words = ({w.strip().lower() for text in field for w in text.split(",")} for field in fields)
        selection = Selection(*(each - {""} for each in words))
        if unknown := set(selection.families) - set(FAMILIES):
            raise InputError(
                f"no family is called {min(unknown)!r}; choose from {', '.join(FAMILIES)}"
            )
        return selection

    def allows(self, class_name: str, capture: str, target: str | None) -> bool:
        """Benign traffic has no attack and may have no target, so its family alone chooses it."""
        family, _, attack = class_name.partition("_")
        if target is not None and self.targets and target.lower() not in self.targets:
            return False
        if family == BENIGN:
            return BENIGN in self.families or not any(self)
        stem = _STEM.fullmatch(capture)
        names = {class_name, attack, stem["attack"] if stem else attack}  # the last has the port
        return (not self.families or family in self.families) and (
            not self.attacks or not names.isdisjoint(self.attacks)
        )


def is_datasense(source: Source) -> bool:
    stem = source.stem
    return bool(_STEM.fullmatch(stem)) or stem.startswith(_SIMULATED) or "_samples_" in stem


def is_timeline(source: Source) -> bool:
    return _timeline_sheet(source) is not None


class Companions:
    """The files called devices.csv, or attacks.csv, and which data each belongs to."""

    def __init__(self, stem: str) -> None:
        self._stem = stem
        self._by_folder: dict[Path, Source] = {}
        self._named: Source | None = None

    def add(self, source: Source) -> None:
        if not source.named:
            self._by_folder.setdefault(Path(source.name).absolute().parent, source)
        elif self._named:
            raise InputError(
                f"{self._named.name} and {source.name} both list {self._stem}; give one"
            )
        else:
            self._named = source

    def of(self, data: Source) -> Source | None:
        """One that the user named, or else the closest above `data`.

        Only for files named as in DataSense does the search leave the paths that the user gave.
        """
        if self._named:
            return self._named
        roams = is_datasense(data)
        for level, above in enumerate(Path(data.name).absolute().parents):
            for folder in (above, above / "docs", above / "docs/site"):
                file = folder / f"{self._stem}.csv"
                if (
                    folder not in self._by_folder
                    and roams
                    and level < _LEVELS_ABOVE
                    and file.is_file()
                ):
                    self._by_folder[folder] = next(find_sources([file]))
                if folder in self._by_folder:
                    return self._by_folder[folder]
        return next(iter(self._by_folder.values())) if roams and len(self._by_folder) == 1 else None


def read_timeline(source: Source, zone: tzinfo | None) -> Timeline:
    sheet = _timeline_sheet(source)
    if sheet is None:
        raise InputError(
            f"{source.name}: a list of attacks needs the headings "
            "filename, category, attack_name, attack_target, start and end"
        )
    timeline: Timeline = {}
    for row in sheet.rows():
        stem, part = row.get("filename", ""), row.get("part", "").lower() or "target"
        labels = timeline.setdefault(re.sub(r"\.(pcap|pcapng|json)$", "", stem), [])
        family = row.get("category", "").lower()
        if family in ("", BENIGN):
            continue
        start_ns, end_ns = (sheet.time(row.get(edge, ""), zone) for edge in ("start", "end"))
        if start_ns is None or end_ns is None or end_ns < start_ns:
            raise sheet.error("start and end must be times in order, as 2025-01-31T12:00:00Z")
        if part not in _PARTS:
            raise sheet.error(f"the part {part[:40]!r} is none of {', '.join(_PARTS)}")
        class_name = class_of(family, row.get("attack_name", "").lower())
        device, run = row.get("attack_target", ""), row.get("run") or stem
        labels.append(Label(device, class_name, start_ns, end_ns, _PARTS[part], run))
    return timeline


def labels_of(
    stem: str, timeline: Timeline | None, inventory: Inventory, span: Callable[[], Span | None]
) -> list[Label] | None:
    """One capture's truth, from attacks.csv or else from its stem. None where neither tells."""
    parts = _STEM.fullmatch(stem)
    if timeline is not None and stem in timeline:
        labels = timeline[stem]
    elif not parts or parts["family"] not in (None, *FAMILIES):
        return None
    elif not parts["family"]:
        return []
    else:
        class_name, times = class_of(parts["family"], parts["attack"]), span()
        targets = re.split("--|,", parts["targets"])
        labels = [Label(name, class_name, *times, capture=stem) for name in targets if times]
    return _with_attackers(_spread(labels, inventory), inventory)


def _timeline_sheet(source: Source) -> Sheet | None:
    return Sheet.find(source, _COLUMNS, lambda columns: {*_NEEDED, "start", "end"} <= set(columns))


def _spread(labels: list[Label], inventory: Inventory) -> list[Label]:
    everyone = [entry.name for entry in inventory if entry.role not in ("attacker", "cloud")]
    return [
        Label(name, label.class_name, label.start_ns, label.end_ns, label.part, label.capture)
        for label in labels
        for name in (
            everyone or [label.device] if label.device == WHOLE_NETWORK else [label.device]
        )
    ]


def _with_attackers(labels: list[Label], inventory: Inventory) -> list[Label]:
    """The release lists only targets, and its attackers must not pass for benign meanwhile."""
    if len({label.capture for label in labels}) != 1 or any(x.part != "target" for x in labels):
        return labels
    start_ns, end_ns = min(x.start_ns for x in labels), max(x.end_ns for x in labels)
    return labels + [
        Label(entry.name, labels[0].class_name, start_ns, end_ns, "attacker", labels[0].capture)
        for entry in inventory
        if entry.role == "attacker"
    ]
