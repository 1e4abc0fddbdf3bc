"""Small inputs for the models' tests."""

import numpy as np

from cpsnet.models.cpsnet import PRESETS
from cpsnet.models.encoding import CATALOGUE
from cpsnet.models.examples import FACTS, NO_ROW, Examples
from cpsnet.models.recipe import Recipe

QUICK = Recipe(shape=PRESETS["tiny"], epochs=2, epoch_steps=3, batch=16, validation_size=256)


def random_histories(columns, batch, length, seed=0):
    """Encoded rows, a fifth of their values absent."""
    rng = np.random.default_rng(seed)
    histories = rng.normal(size=(batch, length, len(columns))).astype(np.float32)
    for place, column in enumerate(columns):
        if column.categories:
            histories[..., place] = rng.integers(column.categories, size=(batch, length))
    histories[rng.random(histories.shape) < 0.2] = np.nan
    return histories


def examples_of(runs, seed=0):
    """Each run is a list of one device's labels. Label k multiplies the k-th feature by 50."""
    rng, facts = np.random.default_rng(seed), []
    for run, labels in enumerate(runs):
        for window, label in enumerate(labels):
            facts.append((window, len(facts) - 1 if window else NO_ROW, run, 0, label, False))
    facts = np.array(facts, FACTS)
    rows = rng.uniform(2, 4, (len(facts), len(CATALOGUE))).astype(np.float32)
    attacked = np.flatnonzero(facts["label"])
    rows[attacked, facts["label"][attacked]] *= 50
    return Examples(rows, facts, [f"run-{run}" for run in range(len(runs))], ["pump"])
