"""The three sets of labels that a model can be trained for. Benign is always the first."""

import numpy as np

from ..schema.classes import BENIGN, CLASSES, FAMILIES, family_of

ATTACK = "attack"
LABEL_SETS = {2: (BENIGN, ATTACK), 8: FAMILIES, 50: CLASSES}


def coarser(classes: int, into: int) -> np.ndarray:
    """For each label of one set, its place in a set that is no finer."""
    if into == classes:
        return np.arange(classes)
    families = np.array([FAMILIES.index(family_of(name)) for name in LABEL_SETS[classes]])
    return families.clip(max=into - 1)
