"""How much a verdict weighs: how many such windows, or devices, it takes to open an incident."""

from functools import cache
from typing import NamedTuple

import numpy as np

from ...schema.classes import CLASSES, FAMILIES, UNKNOWN, family_of
from .findings import Cause, Finding

GROSS = 3  # times its threshold
_BELIEFS = ((0.99, (1, 0.5, 0.34)), (0.9, (0.5, 0.34, 0.2)))
"""From each probability up: the weight where a count moved grossly, moved, or did not."""


class Signs(NamedTuple):
    """What the baselines say of one device."""

    moved: float
    alarming: float
    intruded: bool  # by a new client of a control protocol
    blatant: bool  # the baseline is too young to alarm, yet it moved too far to be ordinary
    pinging: bool  # its ICMP is modest, and as much goes out as comes in

    @property
    def weight(self) -> float:
        return 1 if self.intruded or self.alarming >= GROSS else 0.5 * (self.alarming >= 1)


def anomaly_finding(signs: Signs) -> Finding:
    cause = Cause.CONTROL_CLIENT if signs.intruded else Cause.TRAFFIC
    return Finding("anomaly", cause, signs.weight, confidence=signs.weight)


def attack_finding(probabilities: np.ndarray, classes: tuple[str, ...], signs: Signs) -> Finding:
    """The likeliest family, then its likeliest class: a family may be sure where no class is."""
    families, members = _families(classes)
    totals = np.bincount(members, probabilities)
    family = 1 + int(totals[1:].argmax())
    label = classes[int(np.where(members == family, probabilities, -1).argmax())]
    belief = _weight_of_belief(1 - float(totals[0]), signs.moved)
    if signs.pinging and label.endswith("icmp-frag-flood"):
        belief = 0  # fragments do not show who asked, so a monitor's large pings look the same
    return Finding(
        "attack",
        families[family],
        max(signs.weight, 0.5 * bool(signs.blatant), belief),
        label=label if label in CLASSES else None,
        confidence=min(float(totals[family]), 1.0),
    )


def _weight_of_belief(threat: float, moved: float) -> float:
    """A model's mistakes last as long as their cause, so doubtful verdicts never add up."""
    weights = next((each for least, each in _BELIEFS if threat >= least), (0, 0, 0))
    return weights[0 if moved >= GROSS else 1 if moved >= 1 else 2]


@cache
def _families(classes: tuple[str, ...]) -> tuple[list[str], np.ndarray]:
    named = [family_of(name) if family_of(name) in FAMILIES else UNKNOWN for name in classes]
    families = list(dict.fromkeys(named))
    return families, np.array([families.index(name) for name in named])
