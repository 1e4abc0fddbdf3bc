"""Does an attack raise an incident when the model has never met its family?

    python -m benchmarks.unseen_families

For each family, a small model is trained without it, and the diagnoser watches new plants that
suffer only that family. All data is simulated.
"""

from collections.abc import Collection, Iterator
from pathlib import Path
from shutil import rmtree
from tempfile import TemporaryDirectory

import numpy as np
from msgspec import structs

from cpsnet.cli.labelled import read_labelled
from cpsnet.connectors.inputs import open_recording
from cpsnet.models.cpsnet import CpsnetShape
from cpsnet.models.examples import NO_ROW
from cpsnet.models.predictor import Predictor
from cpsnet.models.recipe import STREAM
from cpsnet.models.splits import Split
from cpsnet.models.training import Trainer
from cpsnet.replay.testbed import simulate_corpus
from cpsnet.schema.classes import ATTACKS, FAMILIES
from cpsnet.schema.windows import Window
from cpsnet.streams.examples import watched_windows
from cpsnet.streams.operations import Operations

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


def plants(seed: int, count: int, families: Collection[str]) -> Iterator[list[Window]]:
    with TemporaryDirectory(prefix="cpsnet-bench-") as scratch:
        for plant in simulate_corpus(Path(scratch), seed, plants=count, families=families):
            yield list(watched_windows(open_recording([plant.folder]), lambda share: None))
            rmtree(plant.folder)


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
        operations = Operations(Predictor(Trainer(without(split, family), RECIPE).run()))
        for windows in plants(seed, TEST_PLANTS, [family]):
            operations.watch(windows, {window.index for window in windows})
        figures = operations.figures()
        print(f"| {family} | {figures.attacks} | {figures.caught:.0%} |", flush=True)


if __name__ == "__main__":
    main()
