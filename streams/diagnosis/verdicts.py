"""Weighs the model's answer for each device against that device's own baseline.

The model learned from simulated attacks, and on a real plant it is sometimes sure and wrong.
So it may name an attack only where something has changed: a count is past the device's
ceiling, or there is a new conversation. The baseline alone gives `anomaly`. Either way the
finding's weight says how many such windows, or devices, it takes to open an incident.
"""

from collections.abc import Collection, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from ...models.baseline import SensorBaseline, Slots, TalkerBaseline, TrafficBaseline
from ...models.baseline.traffic import FEATURES, PACKETS, TrafficReading
from ...schema.addresses import ip_words
from ...schema.classes import CLASSES, FAMILIES, UNKNOWN, family_of
from ...schema.detection_settings import DetectionSettings
from ...schema.documents import Evidence
from ...schema.limits import MAX_DEVICES, WINDOW_S
from ...schema.windows import Window
from .attribution import FRESH_WINDOWS, Scene, is_errand
from .findings import Cause, Clue, Finding
from .senders import listed_senders, name_peers
from .sensing import sensor_findings
from .testimony import reconcile

BENIGN, ATTACK, ANOMALY, NO_DATA = range(4)

_BELIEFS = ((0.99, (1, 0.5, 0.34)), (0.9, (0.5, 0.34, 0.2)))
"""From each probability up: the weight where a count moved grossly, moved, or did not."""
_GROSS, _BLATANT = 3, 50  # times its threshold
_MOST_CLUES = 5
_COLD_WINDOWS = 3  # all conversations are new in a site's first windows


class Judgement(NamedTuple):
    """Arrays are by the window's rows."""

    slots: np.ndarray
    newcomers: np.ndarray
    verdicts: np.ndarray
    confidences: np.ndarray
    learning: np.ndarray
    findings: dict[int, Finding]  # for the rows whose verdict is an attack or an anomaly
    seen: np.ndarray
    strange: np.ndarray  # by conversation


class _Signs(NamedTuple):
    """What the baselines say of one device."""

    moved: float
    alarming: float
    intruded: bool  # by a new client of a control protocol
    blatant: bool  # the baseline is too young to alarm, yet it moved too far to be ordinary

    @property
    def weight(self) -> float:
        return 1 if self.intruded or self.alarming >= _GROSS else 0.5 * (self.alarming >= 1)


class Judge(Struct, eq=False):
    devices: Slots = field(default_factory=lambda: Slots(2 * MAX_DEVICES))
    traffic: TrafficBaseline = field(default_factory=TrafficBaseline)
    talkers: TalkerBaseline = field(default_factory=TalkerBaseline)
    sensors: SensorBaseline = field(default_factory=SensorBaseline)
    windows: int = 0

    def judge(
        self,
        window: Window,
        probabilities: np.ndarray,
        classes: Sequence[str],
        settings: DetectionSettings,
        held: Collection[str],
        hearing: bool,
    ) -> Judgement:
        """`held` names the devices in open incidents; `hearing` is whether silence means much."""
        self.windows += 1
        warm_up = settings.warm_up_s // WINDOW_S
        slots, newcomers = self.devices.assign([each.name for each in window.devices], self.windows)
        if newcomers.any():
            self.traffic.reset(slots[newcomers])
            self.talkers.reset(slots[newcomers])
            self.sensors.forget(slots[newcomers])
        talks, rows = window.conversations, len(slots)
        patience = settings.new_normal_after_s // WINDOW_S
        strange = self.talkers.strangers(talks, slots, window.cyber, warm_up, patience)
        fresh = talks["age_windows"] < min(FRESH_WINDOWS, self.talkers.windows - _COLD_WINDOWS)
        intruded = np.bincount(talks["device"][strange], minlength=rows) > 0
        novel = fresh & ~is_errand(talks) & talks["serving"]
        visited = np.bincount(talks["device"][novel], minlength=rows) > 0
        reading = self.traffic.compare(slots, window.cyber, window.physical, visited, warm_up)
        moved, alarming = reading.moved.max(1), reading.alarming.max(1)
        learning = self.traffic.learning(slots, warm_up)

        findings: dict[int, Finding] = {}
        suspected = 1 - probabilities[:, 0] >= settings.attack_probability
        # No class is a forged command, so a few control packets from a stranger get no other name.
        suspected &= np.where(intruded, moved >= _GROSS, (moved >= 1) | visited)
        if len(flagged := np.flatnonzero(suspected | intruded | (alarming >= 1))):
            scene = Scene(window, fresh, strange, self.talkers.gateways(slots))
            for row in flagged.tolist():
                usual, _, _ = self.traffic.usual(slots[row], PACKETS)
                blatant = learning[row] and moved[row] >= (_GROSS if usual is None else _BLATANT)
                signs = _Signs(float(moved[row]), float(alarming[row]), intruded[row], blatant)
                if suspected[row]:
                    finding = _attack(probabilities[row], tuple(classes), signs)
                else:
                    finding = _anomaly(signs)
                finding.device = window.devices[row]
                finding.clues = self._clues(finding.device.name, slots[row], reading, row)
                finding.role = scene.role(row, reading, usual)
                if signs.intruded:
                    finding.clues.append(scene.intrusion(row))
                findings[row] = finding
            if not len(talks):
                learned = self.traffic.learned[slots, PACKETS] >= warm_up
                name_peers(window, findings, slots, self.talkers, learned)
            reconcile(findings.values())

        if hearing:
            trust = settings.sensor_trust_s // WINDOW_S
            for row, odd in sensor_findings(self.sensors, window, slots, self._mask(held), trust):
                if findings.setdefault(row, odd) is not odd:
                    findings[row].clues += odd.clues
        else:
            self.sensors.pause()

        verdicts = np.where(self._unobserved(window, slots), NO_DATA, BENIGN)
        confidences = np.where(verdicts == NO_DATA, np.nan, probabilities[:, 0].astype(float))
        for row, finding in findings.items():
            verdicts[row] = ATTACK if finding.kind == "attack" else ANOMALY
            confidences[row] = finding.confidence
        return Judgement(
            slots,
            newcomers,
            verdicts,
            confidences,
            learning,
            findings,
            reading.seen,
            strange,
        )

    def learn(self, window: Window, judgement: Judgement, held: Collection[str]) -> None:
        slots, attacked = judgement.slots, judgement.verdicts == ATTACK
        holding = self._mask(held)[slots]
        self.traffic.learn(slots, judgement.seen, attacked, holding)
        calm = ~holding & (judgement.verdicts == BENIGN)
        if len(talks := window.conversations):
            own_ips = np.array([_low_word(device.ip) for device in window.devices], np.int64)
            self.talkers.learn(talks, slots, own_ips, calm)
        elif window.listed is not None:
            senders = listed_senders(window)
            self.talkers.hear(senders[calm[senders["device"]]], slots)

    def accept(self, window: Window, judgement: Judgement, names: Collection[str]) -> None:
        """What these devices have been doing is their new normal."""
        accepted = self._mask(names)
        self.traffic.accept(np.flatnonzero(accepted))
        self.sensors.accept(np.flatnonzero(accepted))
        talks = window.conversations[judgement.strange]
        self.talkers.accept(talks[accepted[judgement.slots[talks["device"]]]], judgement.slots)

    def _mask(self, names: Collection[str]) -> np.ndarray:
        mask, places = np.zeros(len(self.devices), bool), self.devices.places
        mask[[places[name] for name in names if name in places]] = True
        return mask

    def _unobserved(self, window: Window, slots: np.ndarray) -> np.ndarray:
        """Rows about which neither feed says anything. A camera has no readings to go by."""
        unseen = np.asarray(np.isnan(window.cyber).all(1))
        if not unseen.any() or window.reading_feed != "up":
            return unseen
        return unseen & ~(window.physical[:, 0] > 0) & ~self.sensors.has_any(slots)

    def _clues(self, name: str, slot: int, reading: TrafficReading, row: int) -> list[Clue]:
        strengths = np.maximum(reading.moved[row], reading.alarming[row])
        clues = []
        for place in np.argsort(-strengths, kind="stable")[:_MOST_CLUES].tolist():
            if strengths[place] >= 1:
                feature, seen = FEATURES[place], float(reading.seen[row, place])
                usual = self.traffic.usual(slot, place)
                evidence = Evidence(name, feature.name, feature.meaning, feature.unit, seen, *usual)
                clues.append(Clue(float(strengths[place]), evidence))
        return clues


def _anomaly(signs: _Signs) -> Finding:
    cause = Cause.CONTROL_CLIENT if signs.intruded else Cause.TRAFFIC
    return Finding("anomaly", cause, signs.weight, confidence=signs.weight)


def _attack(probabilities: np.ndarray, classes: tuple[str, ...], signs: _Signs) -> Finding:
    """The likeliest family, then its likeliest class: a family may be sure where no class is."""
    families, members = _families(classes)
    totals = np.bincount(members, probabilities)
    family = 1 + int(totals[1:].argmax())
    label = classes[int(np.where(members == family, probabilities, -1).argmax())]
    return Finding(
        "attack",
        families[family],
        max(
            signs.weight,
            0.5 * bool(signs.blatant),
            _weight_of_belief(1 - float(totals[0]), signs.moved),
        ),
        label=label if label in CLASSES else None,
        confidence=min(float(totals[family]), 1.0),
    )


def _weight_of_belief(threat: float, moved: float) -> float:
    """A model's mistakes last as long as their cause, so doubtful verdicts never add up."""
    weights = next((each for least, each in _BELIEFS if threat >= least), (0, 0, 0))
    return weights[0 if moved >= _GROSS else 1 if moved >= 1 else 2]


@cache
def _families(classes: tuple[str, ...]) -> tuple[list[str], np.ndarray]:
    named = [family_of(name) if family_of(name) in FAMILIES else UNKNOWN for name in classes]
    families = list(dict.fromkeys(named))
    return families, np.array([families.index(name) for name in named])


@lru_cache(maxsize=1 << 16)
def _low_word(ip: str) -> int:
    return ip_words(ip)[1]
