"""All that decides a training run, besides its data. A bundle keeps it as provenance."""

from typing import Literal

from msgspec import Struct, ValidationError, convert, structs

from ..schema.errors import InputError
from .bundle import Card, Shape
from .cpsnet import PRESETS
from .encoding import MODEL_FEATURES
from .examples import Examples
from .history import LENGTHS
from .splits import Split, split_as_paper, split_by_run

TEST_SHARE = 0.2


class Recipe(Struct, frozen=True, kw_only=True):
    protocol: Literal["stream", "paper"] = "stream"
    shape: Shape = PRESETS["small"]
    classes: int = 50
    features: tuple[str, ...] = MODEL_FEATURES
    seed: int = 0
    validation_share: float = 0.1
    test_share: float = TEST_SHARE
    validation_size: int = 8192  # examples to calibrate on; each epoch scores an eighth
    epochs: int = 10
    epoch_steps: int | None = 400  # None: as many examples as the training side has
    patience: int | None = None  # epochs; with it, the best epoch is kept instead of the last
    batch: int = 256
    span_shares: tuple[float, ...] = (0.85, 0.1, 0.05)  # of steps, for each of LENGTHS
    head_share: float = 0.0  # of steps that skip the trunk, and cost a quarter as much
    learning_rate: float = 3e-3
    weight_decay: float = 0.05
    warm_up: float = 0.05  # as a share of all steps

    def batch_at(self, span: int) -> int:
        """Fewer of the longer sequences, which cost more and teach little else."""
        if self.protocol == "paper" or not span:
            return self.batch
        return max(self.batch >> LENGTHS.index(span), 2)

    def split(self, examples: Examples) -> Split:
        if self.protocol == "paper":
            return split_as_paper(examples, self.seed, self.test_share)
        return split_by_run(examples, self.seed, self.validation_share, self.test_share)


STREAM = Recipe(epoch_steps=1000, head_share=0.7, weight_decay=0.15)
"""What `cpsnet train` follows by default."""

PAPER = Recipe(
    protocol="paper",
    shape=structs.replace(PRESETS["paper"], readout="average"),
    validation_size=65_536,
    epochs=100,
    epoch_steps=None,
    patience=15,
    batch=64,
    span_shares=(0, 0, 1),
    learning_rate=1e-3,
    warm_up=0.1,
)
"""Section 5.2 of the CPSNet paper."""


def recipe_of(card: Card) -> Recipe:
    try:
        return convert(card.provenance.get("recipe", {}), Recipe)
    except ValidationError as error:
        raise InputError(f"the model's recipe is damaged ({error}); train it again") from error
