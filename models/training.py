"""One training loop for every network: seeded, resumable, and calibrated on held-out runs."""

import hashlib
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from msgspec import json, structs, to_builtins
from torch import Tensor, nn

from ..schema.errors import InputError
from .bundle import Bundle, Calibration, Card
from .checkpoint import Checkpoint
from .encoding import encode_rows, fit_columns
from .examples import Histories
from .history import LENGTHS
from .labels import LABEL_SETS
from .network import Output
from .predictor import Predictor, best_device
from .recipe import Recipe
from .sampling import Sampler, StreamSampler
from .splits import Split

AUXILIARY_WEIGHT = 0.3
_VALIDATION_BATCH = 256


class Epoch(NamedTuple):
    number: int
    loss: float
    validation_loss: float


def diagnosis_loss(output: Output, labels: Tensor, accessory: Tensor) -> Tensor:
    """Equation 27: the fused head's cross-entropy, and each modality's at 0.3."""
    task, *auxiliary = (
        _cross_entropy(logits, labels, accessory).mean()
        for logits in (output.logits, *output.auxiliary)
    )
    return task + AUXILIARY_WEIGHT * sum(auxiliary)


def _cross_entropy(logits: Tensor, labels: Tensor, accessory: Tensor) -> Tensor:
    """An attacker or a relay may be called benign or by its attack, but by no other."""
    log_p = logits.log_softmax(1)
    named = log_p.gather(1, labels[:, None])[:, 0]
    return -torch.where(accessory, named.logaddexp(log_p[:, 0]), named)


def fit_calibration(logits: Tensor, labels: Tensor, weights: Tensor) -> Calibration:
    """The temperature and benign bias of least weighted cross-entropy."""
    if len(labels[weights > 0].clamp(max=1).unique()) < 2:
        return Calibration()  # with only benign rows, or only attacks, no bias would be too large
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


class Trainer:
    def __init__(self, split: Split, recipe: Recipe) -> None:
        self.recipe, self._split, facts = recipe, split, split.examples.facts
        seen = facts["label"][split.train]
        if seen.all() or not seen.any():
            lacking = "benign" if seen.any() else "attack"
            raise InputError(f"the training runs hold no {lacking} windows; add some that do")
        if not len(split.validation):
            raise InputError("too little is left to validate on; add more runs, or longer ones")
        columns = fit_columns(split.examples.rows[split.train], recipe.features)
        if not columns:
            raise InputError("the training runs hold none of the chosen features")
        self._card = Card(shape=recipe.shape, columns=columns, classes=LABEL_SETS[recipe.classes])
        self._labels = torch.from_numpy(split.examples.labels(recipe.classes))
        self._accessory = torch.from_numpy(facts["accessory"].copy())
        histories = Histories(encode_rows(columns, split.examples.rows), facts["previous"])
        self._train, self._validation = (
            StreamSampler(histories, places, facts, columns)
            if recipe.protocol == "stream"
            else Sampler(histories, places)
            for places in (split.train, split.validation)
        )
        self.epoch_steps = recipe.epoch_steps or math.ceil(len(split.train) / recipe.batch)
        self.steps = self.epoch_steps * recipe.epochs
        self._device = best_device()
        torch.manual_seed(recipe.seed)
        self._network = recipe.shape.build(columns, recipe.classes).to(self._device)
        self._optimiser = self._make_optimiser()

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
        recipe = self.recipe
        checkpoint = Checkpoint(self._network, self._optimiser, self._fingerprint())
        if checkpoint_path and checkpoint_path.exists():
            checkpoint.load(checkpoint_path)
        while len(checkpoint.losses) < recipe.epochs and not checkpoint.stalled(recipe.patience):
            number = len(checkpoint.losses)
            loss = self._train_epoch(number, on_step)
            logits, places = self._validate(recipe.validation_size // 8)
            held = _cross_entropy(logits, self._labels[places], self._accessory[places]).mean()
            if not held.isfinite():
                raise InputError(f"training diverged in epoch {number + 1}; try another --seed")
            checkpoint.record(held.item())
            if checkpoint_path:
                checkpoint.save(checkpoint_path)
            on_epoch(Epoch(number + 1, loss, held.item()))
        if recipe.patience:
            self._network.load_state_dict(checkpoint.best)
        card = structs.replace(
            self._card, calibration=self._calibrate(), provenance=self._provenance(checkpoint)
        )
        return Bundle(card, self._network.cpu().eval())

    def _train_epoch(self, number: int, on_step: Callable[[int], None]) -> float:
        # Each epoch has its own seed, so resuming needs no generator's state.
        recipe, rng = self.recipe, np.random.default_rng([self.recipe.seed, 1, number])
        torch.manual_seed(rng.integers(2**63))
        total = 0.0
        for step in range(number * self.epoch_steps, (number + 1) * self.epoch_steps):
            self._set_mode(step)
            span = int(rng.choice(LENGTHS, p=recipe.span_shares))
            batch = self._train.draw(recipe.batch_at(span), rng)
            histories, labels, accessory = (
                tensor.to(self._device)
                for tensor in (
                    torch.from_numpy(batch.histories),
                    self._labels[batch.places],
                    self._accessory[batch.places],
                )
            )
            loss = diagnosis_loss(self._network(histories, span), labels, accessory)
            self._optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(self._network.parameters(), 1.0, foreach=True)
            self._optimiser.step()
            total += loss.item()
            on_step(step + 1)
        return total / self.epoch_steps

    def _set_mode(self, step: int) -> None:
        """A linear warm-up, then cosine decay."""
        recipe, done = self.recipe, (step + 0.5) / self.steps
        decayed = (done - recipe.warm_up) / (1 - recipe.warm_up)
        factor = done / recipe.warm_up if decayed < 0 else (1 + math.cos(math.pi * decayed)) / 2
        for group in self._optimiser.param_groups:
            group["lr"] = recipe.learning_rate * factor
        self._network.train()
        if decayed > 0 and recipe.protocol == "stream":
            # A batch has one span, so its statistics would differ from those used in scoring.
            for module in self._network.modules():
                if isinstance(module, nn.BatchNorm1d):
                    module.eval()

    def _make_optimiser(self) -> torch.optim.Optimizer:
        decayed, free = [], []
        for name, parameter in self._network.named_parameters():
            (decayed if parameter.ndim > 1 and name.endswith("weight") else free).append(parameter)
        groups = [{"params": decayed}, {"params": free, "weight_decay": 0.0}]
        return torch.optim.AdamW(groups, weight_decay=self.recipe.weight_decay, fused=True)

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
        return fit_calibration(logits, self._labels[places], weights)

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
