"""Weighs the model's answer for each device against that device's own baseline.

The model learned from simulated attacks, and on a real plant it is sometimes sure and wrong.
So it may name an attack only where something has changed: a count is past the device's
ceiling, or there is a new conversation. The baseline alone gives `anomaly`.
"""

from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import compress
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from ...models.baseline import (
    ConductBaseline,
    SensorBaseline,
    Slots,
    TalkerBaseline,
    TrafficBaseline,
)
from ...models.baseline.conduct import SIGNS
from ...models.baseline.traffic import FEATURES, PACKETS, TrafficReading
from ...schema.addresses import ip_words
from ...schema.detection_settings import DetectionSettings
from ...schema.documents import Evidence
from ...schema.limits import MAX_DEVICES, WINDOW_S
from ...schema.windows import NO_DEVICE, Window
from .attribution import FRESH_WINDOWS, Scene, is_errand
from .findings import Clue, Finding
from .senders import listed_senders, name_peers
from .sensing import controllers_heard, readings_heard, sensor_findings
from .testimony import reconcile
from .weights import GROSS, Signs, anomaly_finding, attack_finding

BENIGN, ATTACK, ANOMALY, NO_DATA = range(4)

_UNHEARD_OF, _BLATANT = 10, 50  # times a threshold: with no window learned, and with a few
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


class _Changes(NamedTuple):
    """What the baselines say of a window's packets. Arrays are by row, unless they say not."""

    reading: TrafficReading
    fresh: np.ndarray  # by conversation
    strange: np.ndarray  # by conversation
    visited: np.ndarray  # by a new client
    intruded: np.ndarray  # by a new client of a control protocol
    misconduct: np.ndarray  # by row and sign
    misuse: np.ndarray  # as a multiple of a threshold
    learning: np.ndarray


class Judge(Struct, eq=False):
    devices: Slots = field(default_factory=lambda: Slots(2 * MAX_DEVICES))
    traffic: TrafficBaseline = field(default_factory=TrafficBaseline)
    talkers: TalkerBaseline = field(default_factory=TalkerBaseline)
    conduct: ConductBaseline = field(default_factory=ConductBaseline)
    sensors: SensorBaseline = field(default_factory=SensorBaseline)
    controllers: SensorBaseline = field(default_factory=SensorBaseline)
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
        slots, newcomers = self._lend_slots(window)
        changes = self._compare(window, slots, settings)
        findings = self._traffic_findings(window, slots, changes, probabilities, classes, settings)
        trust, holding = settings.sensor_trust_s // WINDOW_S, self._mask(held)
        for baseline, listen, audible in (
            (self.sensors, readings_heard, hearing),
            (self.controllers, controllers_heard, len(window.conversations) > 0),
        ):
            if not audible:
                if not window.belated:
                    baseline.pause()
                continue
            odd = sensor_findings(baseline, listen(window), window, slots, holding, trust)
            for row, finding in odd:
                if findings.setdefault(row, finding) is not finding:
                    findings[row].clues += finding.clues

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
            changes.learning,
            findings,
            changes.reading.seen,
            changes.strange,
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
        self.controllers.accept(np.flatnonzero(accepted))
        talks = window.conversations[judgement.strange]
        self.talkers.accept(talks[accepted[judgement.slots[talks["device"]]]], judgement.slots)

    def _lend_slots(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        slots, newcomers = self.devices.assign([each.name for each in window.devices], self.windows)
        if newcomers.any():
            for baseline in (self.traffic, self.talkers, self.conduct):
                baseline.reset(slots[newcomers])
            for baseline in (self.sensors, self.controllers):
                baseline.forget(slots[newcomers])
        return slots, newcomers

    def _compare(self, window: Window, slots: np.ndarray, settings: DetectionSettings) -> _Changes:
        talks, cyber = window.conversations, window.cyber

        def any_of(which: np.ndarray) -> np.ndarray:
            return np.bincount(talks["device"][which], minlength=len(slots)) > 0

        warm_up, patience = settings.warm_up_s // WINDOW_S, settings.new_normal_after_s // WINDOW_S
        strange = self.talkers.strangers(talks, slots, cyber, warm_up, patience)
        fresh = talks["age_windows"] < min(FRESH_WINDOWS, self.talkers.windows - _COLD_WINDOWS)
        visits, callers = fresh & talks["serving"], talks["peer_device"]
        visited = any_of(visits & ~is_errand(talks))
        reading = self.traffic.compare(slots, cyber, window.physical, visited, warm_up)
        misconduct = self.conduct.observe(slots, cyber, visited)
        swept = any_of(visits & (callers != NO_DEVICE) & reading.sweeping[callers])
        misuse = np.where(misconduct.any(1), GROSS, swept)
        learning = self.traffic.learning(slots, warm_up)
        return _Changes(
            reading, fresh, strange, visited, any_of(strange), misconduct, misuse, learning
        )

    def _traffic_findings(
        self,
        window: Window,
        slots: np.ndarray,
        changes: _Changes,
        probabilities: np.ndarray,
        classes: Sequence[str],
        settings: DetectionSettings,
    ) -> dict[int, Finding]:
        reading, intruded = changes.reading, changes.intruded
        moved, alarming = reading.moved.max(1), np.maximum(reading.alarming.max(1), changes.misuse)
        suspected = 1 - probabilities[:, 0] >= settings.attack_probability
        # No class is a forged command, so a few control packets from a stranger get no other name.
        suspected &= np.where(intruded, moved >= GROSS, (moved >= 1) | changes.visited)
        findings: dict[int, Finding] = {}
        if not len(flagged := np.flatnonzero(suspected | intruded | (alarming >= 1))):
            return findings
        scene = Scene(window, changes.fresh, changes.strange, self.talkers.gateways(slots))
        for row in flagged.tolist():
            usual, _, _ = self.traffic.usual(slots[row], PACKETS)
            too_far = moved[row] >= (_UNHEARD_OF if usual is None else _BLATANT)
            blatant = changes.learning[row] and too_far
            strengths = float(moved[row]), float(alarming[row])
            signs = Signs(*strengths, intruded[row], blatant, reading.is_pinging(row))
            if suspected[row]:
                finding = attack_finding(probabilities[row], tuple(classes), signs)
            else:
                finding = anomaly_finding(signs)
            finding.device = window.devices[row]
            finding.clues = self._clues(finding.device.name, slots[row], reading, row)
            finding.clues += _conduct_clues(window, row, changes.misconduct[row])
            finding.role = scene.role(row, reading, usual, changes.misuse[row] > 0)
            if signs.intruded:
                finding.clues.append(scene.intrusion(row))
            findings[row] = finding
        if not len(window.conversations):
            learned = self.traffic.learned[slots, PACKETS] >= settings.warm_up_s // WINDOW_S
            name_peers(window, findings, slots, self.talkers, learned)
        reconcile(findings.values())
        return findings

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


def _conduct_clues(window: Window, row: int, alarms: np.ndarray) -> list[Clue]:
    clues = []
    for sign in compress(SIGNS, alarms):
        feature, seen = sign.feature, sign.seen(window.cyber[row])
        what = feature.name, feature.meaning, feature.unit
        clues.append(Clue(GROSS, Evidence(window.devices[row].name, *what, seen, 0.0, 0.0, 0.0)))
    return clues


@lru_cache(maxsize=1 << 16)
def _low_word(ip: str) -> int:
    return ip_words(ip)[1]
