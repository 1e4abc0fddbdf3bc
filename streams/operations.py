"""What an operator would have lived through: the diagnoser's documents, set against the truth.

Only `attack` and `anomaly` incidents count here. A new device or a dead feed is simply news.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from itertools import count
from statistics import fmean, median
from typing import NamedTuple

from msgspec import Struct, json

from ..schema.classes import ATTACKS, BENIGN, Label, family_of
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
    right_source: float | None  # of those caught, the share whose main source is an attacker
    wrongly_accused: float | None  # for which any incident ever gave an innocent as a source
    right_target: float | None  # whose main target is one
    incidents_per_attack: float | None  # its own, and those that it set off besides
    windows_to_detect: float | None  # until that incident; 1 is the attack's first window
    windows_to_clear: float | None  # until no target is flagged; 1 is the first window after it
    windows_to_close: float | None  # until its incident closes
    device_days: float  # of benign windows
    false_incidents: int
    false_incidents_per_device_day: float | None


@dataclass(eq=False)
class _Attack:
    family: str
    first: int = 0  # the windows in which it had a target
    last: int = 0
    targets: set[str] = field(default_factory=set)
    attackers: set[str] = field(default_factory=set)

    @property
    def culprits(self) -> set[str]:
        """Malware's bots are labelled as its targets, and they attack as well."""
        return self.attackers | self.targets if self.family == "malware" else self.attackers


class _Blame(NamedTuple):
    right_source: bool | None  # None where the truth names no attacker
    wrongly_accused: bool | None
    right_target: bool
    incidents: int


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
    parties: dict[int, dict[str, _Attack]] = field(default_factory=lambda: defaultdict(dict))
    benign_rows: dict[int, int] = field(default_factory=dict)
    flagged: dict[int, set[str]] = field(default_factory=lambda: defaultdict(set))
    incidents: dict[int, list[Incident]] = field(default_factory=lambda: defaultdict(list))

    def note_truth(self, window: Window) -> Window:
        truth = {name: x for name, x in (window.truth or {}).items() if x.class_name != BENIGN}
        self.benign_rows[window.index] = len(window.devices) - len(truth)
        for name, label in truth.items():
            attack = self.parties[window.index][name] = self.note_label(name, label)
            if label.part == "target":
                attack.first = attack.first if attack.targets else window.index
                attack.last = window.index
                attack.targets.add(name)
        return window

    def note_label(self, name: str, label: Label) -> _Attack:
        unmet = _Attack(family_of(label.class_name))
        attack = self.attacks.setdefault((label.capture, label.class_name), unmet)
        if label.part == "attacker":
            attack.attackers.add(name)
        return attack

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
        if not (raised := self._raised(attack)):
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

    def blames(self) -> dict[_Attack, _Blame]:
        """For the attacks caught. Incidents that are no attack's own count against their cause."""
        own = {attack: self._own(attack) for attack in self.attacks.values()}
        own = {attack: incident for attack, incident in own.items() if incident}
        ids = {attack: {incident.event.id} for attack, incident in own.items()}
        claimed = set().union(*ids.values())
        for key, (_, cause) in self.openings().items():
            if cause in ids and key not in claimed:
                ids[cause].add(key)
        return {attack: self._blame(attack, own[attack], ids[attack]) for attack in own}

    def openings(self) -> dict[str | None, tuple[int, _Attack | None]]:
        """Each incident's first window, and the attack whose party it names. With none: false."""
        opened: dict[str | None, tuple[int, _Attack | None]] = {}
        for window, incidents in self.incidents.items():
            recent = [self.parties[window - ago] for ago in range(AFTERMATH_WINDOWS + 1)]
            for incident in incidents:
                hosts = incident.related.hosts
                causes = (parties[name] for parties in recent for name in hosts if name in parties)
                opened.setdefault(incident.event.id, (window, next(causes, None)))
        return opened

    def _open_during(self, attack: _Attack) -> list[tuple[int, Incident]]:
        return [
            (window, incident)
            for window in range(attack.first, attack.last + 2)
            for incident in self.incidents.get(window, ())
            if incident.cpsnet.status == "open"
        ]

    def _raised(self, attack: _Attack) -> list[tuple[int, Incident]]:
        return [
            (window, incident)
            for window, incident in self._open_during(attack)
            if attack.targets & self.flagged[window] & set(incident.related.hosts)
        ]

    def _own(self, attack: _Attack) -> Incident | None:
        """The incident that had its targets for longest, as that stood at the attack's end."""
        raised = [incident for _, incident in self._raised(attack)]
        aimed = Counter(x.event.id for x in raised if attack.targets & set(x.cpsnet.targets))
        return max(reversed(raised), key=lambda each: aimed[each.event.id], default=None)

    def _blame(self, attack: _Attack, own: Incident, ids: Collection[str | None]) -> _Blame:
        right_target = not attack.targets.isdisjoint(own.cpsnet.targets[:1])
        if not attack.attackers:
            return _Blame(None, None, right_target, len(ids))
        # Where two attacks share an incident, the other's attacker is not innocent.
        windows = range(attack.first - AFTERMATH_WINDOWS, attack.last + 2)
        concurrent = {other for window in windows for other in self.parties[window].values()}
        guilty = set().union(*(other.culprits for other in concurrent))
        written = (each for _, each in self._open_during(attack) if each.event.id in ids)
        accused = {name for incident in written for name in incident.cpsnet.sources}
        right_source = not attack.culprits.isdisjoint(own.cpsnet.sources[:1])
        return _Blame(right_source, not accused <= guilty, right_target, len(ids))


class Operations:
    """Gathers one model's record over any number of recordings, with default settings."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._outcomes: list[_Outcome] = []
        self._blames: list[_Blame] = []
        self._benign_rows = self._false = 0

    def watch(
        self, windows: Iterable[Window], counted: Container[int], labels: Iterable[Label] = ()
    ) -> None:
        """All windows are diagnosed. What begins in a `counted` one goes into the figures.

        A window's truth covers its devices. The recording's `labels` add attackers from outside.
        """
        record = _Record()
        for label in labels:
            record.note_label(label.device, label)
        diagnoser = Diagnoser(DEFAULT_SITE, "evaluation", self._scorer, DetectionSettings())
        record.note_documents(scan_documents(map(record.note_truth, windows), diagnoser))
        attacks = [
            each for each in record.attacks.values() if each.targets and each.first in counted
        ]
        self._outcomes += map(record.outcome, attacks)
        self._blames += (blame for attack, blame in record.blames().items() if attack in attacks)
        self._benign_rows += sum(n for window, n in record.benign_rows.items() if window in counted)
        self._false += sum(at in counted and not cause for at, cause in record.openings().values())

    def figures(self) -> OperatorFigures:
        outcomes, blames = self._outcomes, self._blames
        days = self._benign_rows * WINDOW_S / 86_400
        by_family = {
            family: _mean(x.to_detect is not None for x in outcomes if x.family == family)
            for family in ATTACKS
        }
        return OperatorFigures(
            attacks=len(outcomes),
            caught=_mean(outcome.to_detect is not None for outcome in outcomes),
            named=_mean(outcome.named for outcome in outcomes),
            caught_by_family={name: x for name, x in by_family.items() if x is not None},
            right_source=_mean(blame.right_source for blame in blames),
            wrongly_accused=_mean(blame.wrongly_accused for blame in blames),
            right_target=_mean(blame.right_target for blame in blames),
            incidents_per_attack=_mean(blame.incidents for blame in blames),
            windows_to_detect=_median(outcome.to_detect for outcome in outcomes),
            windows_to_clear=_median(outcome.to_clear for outcome in outcomes),
            windows_to_close=_median(outcome.to_close for outcome in outcomes),
            device_days=days,
            false_incidents=self._false,
            false_incidents_per_device_day=self._false / days if days else None,
        )


def _mean(values: Iterable[int | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _median(values: Iterable[int | None]) -> float | None:
    known = [value for value in values if value is not None]
    return median(known) if known else None
