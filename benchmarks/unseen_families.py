"""Does an attack raise an incident when the model has never met its family?

    python -m benchmarks.unseen_families [FAMILY...]

For each family, a small model is trained without it, and the diagnoser watches new plants that
suffer only that family. All data is simulated.
"""

import sys

import numpy as np
from msgspec import structs

from cpsnet.cli.labelled import read_labelled
from cpsnet.models.cpsnet import CpsnetShape
from cpsnet.models.examples import NO_ROW
from cpsnet.models.recipe import STREAM
from cpsnet.models.splits import Split
from cpsnet.models.training import Trainer
from cpsnet.schema.classes import ATTACKS, FAMILIES

from .plants import watch

TRAINING_PLANTS, TEST_PLANTS = 150, 12
RECIPE = structs.replace(
    STREAM,
    shape=CpsnetShape(width=8, states=2, expansion=1, head_width=192),
    test_share=0,
    epochs=1,
    epoch_steps=1500,
    head_share=0.95,
    validation_size=4096,
)


def without(split: Split, family: str) -> Split:
    """No row of the family is an example, or any part of a history."""
    examples = split.examples
    barred, previous = examples.labels(8) == FAMILIES.index(family), examples.facts["previous"]
    relinked = examples.relinked(np.where(barred[previous], NO_ROW, previous))
    return Split(relinked, *(side[~barred[side]] for side in split[1:]))


def main() -> None:
    split = RECIPE.split(read_labelled([], TRAINING_PLANTS, seed=10))
    print("| Family left out | Runs | Raised an incident |\n|---|---|---|")
    for seed, family in enumerate(ATTACKS, 11):
        if sys.argv[1:] and family not in sys.argv:
            continue
        bundle = Trainer(without(split, family), RECIPE).run()
        figures = watch(bundle, seed, plants=TEST_PLANTS, families=[family])
        print(f"| {family} | {figures.attacks} | {figures.caught:.0%} |", flush=True)


if __name__ == "__main__":
    main()
