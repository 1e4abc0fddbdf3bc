"""What an operator would have lived through: the diagnoser's documents, set against the truth.

Only `attack` and `anomaly` incidents count here. A new device or a dead feed is simply news.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import count
from statistics import median

from msgspec import Struct, json

from ..schema.classes import ATTACKS, BENIGN, family_of
from ..schema.detection_settings import DetectionSettings
from ..schema.documents import DIAGNOSES, INCIDENTS, Diagnosis, Document, Incident
from ..schema.limits import WINDOW_S
from ..schema.messages import DEFAULT_SITE
from ..schema.windows import Window
from .diagnosis import Diagnoser, scan_documents
from .diagnosis.histories import Scorer

AFTERMATH_WINDOWS = 3
"""An incident about an attack's parties this soon after it is not a false one."""
_ALARMS = ("attack", "anomaly")
_DIAGNOSIS, _INCIDENT = json.Decoder(Diagnosis), json.Decoder(Incident)


class OperatorFigures(Struct):
    """Windows are medians over the attacks caught, and None if there are none."""

    attacks: int
    caught: float | None  # the share that raised an incident which names a target
    named: float | None  # the share whose incident also gave the right family
    caught_by_family: dict[str, float]
    windows_to_detect: float | None  # until that incident; 1 is the attack's first window
    windows_to_clear: float | None  # until no target is flagged; 1 is the first window after it
    windows_to_close: float | None  # until its incident closes
    device_days: float  # of benign windows
    false_incidents: int
    false_incidents_per_device_day: float | None


@dataclass
class _Attack:
    family: str
    first: int
    last: int = 0
    targets: set[str] = field(default_factory=set)


@dataclass
class _Outcome:
    family: str
    named: bool = False
    to_detect: int | None = None
    to_clear: int | None = None
    to_close: int | None = None


@dataclass
class _Record:
    """One recording's truth and documents, by window."""

    attacks: dict[tuple[str, str], _Attack] = field(default_factory=dict)
    parties: dict[int, set[str]] = field(default_factory=lambda: defaultdict(set))
    benign_rows: dict[int, int] = field(default_factory=dict)
    flagged: dict[int, set[str]] = field(default_factory=lambda: defaultdict(set))
    incidents: dict[int, list[Incident]] = field(default_factory=lambda: defaultdict(list))

    def note_truth(self, window: Window) -> Window:
        truth = {name: x for name, x in (window.truth or {}).items() if x.class_name != BENIGN}
        self.benign_rows[window.index] = len(window.devices) - len(truth)
        self.parties[window.index].update(truth)
        for name, label in truth.items():
            if label.part == "target":
                begun = _Attack(family_of(label.class_name), window.index)
                attack = self.attacks.setdefault((label.capture, label.class_name), begun)
                attack.last = window.index
                attack.targets.add(name)
        return window

    def note_documents(self, documents: Iterable[Document]) -> None:
        now = 0  # a window's incidents follow its diagnoses
        for document in documents:
            if document.index.startswith(DIAGNOSES):
                diagnosis = _DIAGNOSIS.decode(document.source)
                now = int(datetime.fromisoformat(diagnosis.timestamp).timestamp()) // WINDOW_S
                if diagnosis.cpsnet.verdict in _ALARMS:
                    self.flagged[now].add(diagnosis.host.name)
            elif document.index.startswith(INCIDENTS):
                incident = _INCIDENT.decode(document.source)
                if incident.cpsnet.kind in _ALARMS:
                    self.incidents[now].append(incident)

    def outcome(self, attack: _Attack) -> _Outcome:
        raised = [
            (window, incident)
            for window in range(attack.first, attack.last + 2)
            for incident in self.incidents.get(window, ())
            if incident.cpsnet.status == "open"
            and attack.targets & self.flagged[window] & set(incident.related.hosts)
        ]
        if not raised:
            return _Outcome(attack.family)
        latest = raised[-1][1]
        clear = next(w for w in count(attack.last + 1) if not attack.targets & self.flagged[w])
        closings = (
            window - attack.last
            for window, incidents in self.incidents.items()
            for incident in incidents
            if window > attack.last
            and (incident.event.id, incident.cpsnet.status) == (latest.event.id, "closed")
        )
        return _Outcome(
            attack.family,
            named=latest.cpsnet.family == attack.family,
            to_detect=raised[0][0] - attack.first + 1,
            to_clear=clear - attack.last if clear in self.benign_rows else None,
            to_close=next(closings, None),
        )

    def false_incidents(self, counted: Container[int]) -> int:
        opened: dict[str | None, tuple[int, Incident]] = {}
        for window, incidents in self.incidents.items():
            for incident in incidents:
                opened.setdefault(incident.event.id, (window, incident))
        return sum(
            window in counted
            and all(
                self.parties[window - ago].isdisjoint(incident.related.hosts)
                for ago in range(AFTERMATH_WINDOWS + 1)
            )
            for window, incident in opened.values()
        )


class Operations:
    """Gathers one model's record over any number of recordings, with default settings."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._outcomes: list[_Outcome] = []
        self._benign_rows = self._false = 0

    def watch(self, windows: Iterable[Window], counted: Container[int]) -> None:
        """All windows are diagnosed. What begins in a `counted` one goes into the figures."""
        record = _Record()
        diagnoser = Diagnoser(DEFAULT_SITE, "evaluation", self._scorer, DetectionSettings())
        record.note_documents(scan_documents(map(record.note_truth, windows), diagnoser))
        attacks = (attack for attack in record.attacks.values() if attack.first in counted)
        self._outcomes += map(record.outcome, attacks)
        self._benign_rows += sum(n for window, n in record.benign_rows.items() if window in counted)
        self._false += record.false_incidents(counted)

    def figures(self) -> OperatorFigures:
        outcomes, days = self._outcomes, self._benign_rows * WINDOW_S / 86_400
        by_family = {
            family: _share([x.to_detect is not None for x in outcomes if x.family == family])
            for family in ATTACKS
        }
        return OperatorFigures(
            attacks=len(outcomes),
            caught=_share([outcome.to_detect is not None for outcome in outcomes]),
            named=_share([outcome.named for outcome in outcomes]),
            caught_by_family={name: x for name, x in by_family.items() if x is not None},
            windows_to_detect=_median(outcome.to_detect for outcome in outcomes),
            windows_to_clear=_median(outcome.to_clear for outcome in outcomes),
            windows_to_close=_median(outcome.to_close for outcome in outcomes),
            device_days=days,
            false_incidents=self._false,
            false_incidents_per_device_day=self._false / days if days else None,
        )


def _share(flags: Sequence[bool]) -> float | None:
    return sum(flags) / len(flags) if flags else None


def _median(values: Iterable[int | None]) -> float | None:
    known = [value for value in values if value is not None]
    return median(known) if known else None
