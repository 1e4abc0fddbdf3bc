"""Training on histories of windows, calibrated on held-out runs."""

import hashlib
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from msgspec import json, structs, to_builtins
from torch import Tensor, nn

from ..schema.errors import InputError
from .bundle import Bundle, Calibration, Card
from .checkpoint import Checkpoint
from .encoding import fit_columns
from .history import LENGTHS
from .labels import LABEL_SETS
from .loop import Epoch, Loop
from .network import Output
from .predictor import Predictor
from .recipe import Recipe
from .sampling import Sampler, StreamSampler
from .splits import Split

AUXILIARY_WEIGHT = 0.3
ATTACK_ODDS = 1 / 19
_SCALING_ROWS = 200_000
_VALIDATION_BATCH = 256


def diagnosis_loss(output: Output, labels: Tensor, accessory: Tensor) -> Tensor:
    """Equation 27: the fused head's cross-entropy, and each modality's at 0.3."""
    task, *auxiliary = (
        _cross_entropy(logits, labels, accessory).mean()
        for logits in (output.logits, *output.auxiliary)
    )
    return task + AUXILIARY_WEIGHT * sum(auxiliary) + output.penalty


def _cross_entropy(logits: Tensor, labels: Tensor, accessory: Tensor) -> Tensor:
    """An attacker or a relay may be called benign or by its attack, but by no other."""
    log_p = logits.log_softmax(1)
    named = log_p.gather(1, labels[:, None])[:, 0]
    return -torch.where(accessory, named.logaddexp(log_p[:, 0]), named)


def fit_calibration(
    logits: Tensor, labels: Tensor, weights: Tensor, attack_odds: float = ATTACK_ODDS
) -> Calibration:
    """The temperature and benign bias of least weighted cross-entropy.

    Datasets are crowded with attacks as no plant is, so these get at most `attack_odds` of the
    benign examples' weight.
    """
    if len(labels[weights > 0].clamp(max=1).unique()) < 2:
        return Calibration()  # with only benign rows, or only attacks, no bias would be too large
    attack = labels > 0
    odds = weights[attack].sum() / weights[~attack].sum()
    weights = torch.where(attack, weights * (attack_odds / odds).clamp(max=1), weights)
    free = torch.zeros(2, dtype=torch.float64, requires_grad=True)
    benign = torch.arange(logits.shape[1]) == 0
    optimiser = torch.optim.LBFGS([free], max_iter=50, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        calibrated = logits.double() / free[0].exp() + free[1] * benign
        each = nn.functional.cross_entropy(calibrated, labels, reduction="none")
        # The penalty keeps both finite where a few held-out examples are all right.
        total = (each @ weights.double() / weights.sum()) + 0.01 * free @ free / len(labels)
        total.backward()
        return total

    optimiser.step(loss)
    return Calibration(math.exp(free[0].item()), free[1].item())


def _thinned(places: np.ndarray) -> np.ndarray:
    return np.random.default_rng(0).permutation(places)[:_SCALING_ROWS]


class Trainer(Loop):
    def __init__(self, split: Split, recipe: Recipe) -> None:
        self.recipe, self._split, facts = recipe, split, split.examples.facts
        split.require_both_kinds()
        if not len(split.validation):
            raise InputError("too little is left to validate on; add more runs, or longer ones")
        columns = fit_columns(split.examples.rows[_thinned(split.train)], recipe.features)
        if not columns:
            raise InputError("the training runs hold none of the chosen features")
        self._card = Card(shape=recipe.shape, columns=columns, classes=LABEL_SETS[recipe.classes])
        self._labels = torch.from_numpy(split.examples.labels(recipe.classes))
        self._accessory = torch.from_numpy(facts["accessory"].copy())
        histories = split.examples.histories(columns)
        self._train, self._validation = (
            StreamSampler(histories, places, facts, columns)
            if recipe.protocol == "stream"
            else Sampler(histories, places)
            for places in (split.train, split.validation)
        )
        super().__init__(
            recipe, len(split.train), lambda: recipe.shape.build(columns, recipe.classes)
        )

    @property
    def unseen_classes(self) -> list[str]:
        seen = set(self._labels[self._split.train].unique().tolist())
        return [name for place, name in enumerate(self._card.classes) if place not in seen]

    def run(
        self,
        checkpoint_path: Path | None = None,
        on_step: Callable[[int], None] = lambda step: None,
        on_epoch: Callable[[Epoch], None] = lambda epoch: None,
    ) -> Bundle:
        """Saves to `checkpoint_path` after each epoch, and goes on from it if it is there."""
        checkpoint = self._fit(self._fingerprint(), checkpoint_path, on_step, on_epoch)
        card = structs.replace(
            self._card, calibration=self._calibrate(), provenance=self._provenance(checkpoint)
        )
        return Bundle(card, self._network.cpu().eval())

    def _batch_loss(self, rng: np.random.Generator) -> Tensor:
        recipe = self.recipe
        span = int(rng.choice(LENGTHS, p=recipe.span_shares))
        if recipe.head_share and rng.random() < recipe.head_share:
            span = 0
        batch = self._train.draw(recipe.batch_at(span), rng)
        histories, labels, accessory = (
            tensor.to(self._device)
            for tensor in (
                torch.from_numpy(batch.histories),
                self._labels[batch.places],
                self._accessory[batch.places],
            )
        )
        return diagnosis_loss(self._network(histories, span), labels, accessory)

    def _held_out_loss(self) -> Tensor:
        logits, places = self._validate(self.recipe.validation_size // 8)
        return _cross_entropy(logits, self._labels[places], self._accessory[places]).mean()

    def _validate(self, count: int) -> tuple[Tensor, np.ndarray]:
        """Logits for the same draw of held-out examples every time, scored as a stream's are."""
        predictor = Predictor(Bundle(self._card, self._network), self._device)
        rng, logits, places = np.random.default_rng([self.recipe.seed, 2]), [], []
        for _ in range(math.ceil(min(count, len(self._validation.places)) / _VALIDATION_BATCH)):
            batch = self._validation.draw(_VALIDATION_BATCH, rng)
            logits.append(predictor.outputs(batch.histories, batch.used).logits)
            places.append(batch.places)
        return torch.cat(logits), np.concatenate(places)

    def _calibrate(self) -> Calibration:
        logits, places = self._validate(self.recipe.validation_size)
        # These weights restore the held-out runs' own mix of classes.
        weights = torch.from_numpy(1 / self._validation.chance(places)) * ~self._accessory[places]
        odds = ATTACK_ODDS if self.recipe.protocol == "stream" else math.inf
        return fit_calibration(logits, self._labels[places], weights, odds)

    def _fingerprint(self) -> str:
        digest = hashlib.sha256(json.encode((self.recipe, self._card)))
        digest.update(self._split.examples.facts.tobytes())
        return digest.hexdigest()

    def _provenance(self, checkpoint: Checkpoint) -> dict[str, Any]:
        examples, train = self._split.examples, self._split.train
        return {
            "recipe": to_builtins(self.recipe),
            "runs": [examples.runs[run] for run in np.unique(examples.facts["run"][train])],
            "windows": len(train),
            "validation_losses": [round(loss, 4) for loss in checkpoint.losses],
            "torch": str(torch.__version__),
        }
