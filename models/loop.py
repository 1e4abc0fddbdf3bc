"""One training loop for every network and every kind of example: seeded and resumable."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ..schema.errors import InputError
from .checkpoint import Checkpoint
from .predictor import best_device
from .recipe import Recipe


class Epoch(NamedTuple):
    number: int
    loss: float
    validation_loss: float


class Loop(ABC):
    def __init__(self, recipe: Recipe, examples: int, build: Callable[[], Any]) -> None:
        self.recipe, self._device = recipe, best_device()
        self.epoch_steps = recipe.epoch_steps or math.ceil(examples / recipe.batch)
        self.steps = self.epoch_steps * recipe.epochs
        torch.manual_seed(recipe.seed)
        self._network = build().to(self._device)
        self._optimiser = self._make_optimiser()

    @abstractmethod
    def _batch_loss(self, rng: np.random.Generator) -> Tensor: ...

    @abstractmethod
    def _held_out_loss(self) -> Tensor: ...

    def _fit(
        self,
        fingerprint: str,
        checkpoint_path: Path | None,
        on_step: Callable[[int], None],
        on_epoch: Callable[[Epoch], None],
    ) -> Checkpoint:
        recipe = self.recipe
        checkpoint = Checkpoint(self._network, self._optimiser, fingerprint)
        if checkpoint_path and checkpoint_path.exists():
            checkpoint.load(checkpoint_path)
        while len(checkpoint.losses) < recipe.epochs and not checkpoint.stalled(recipe.patience):
            number = len(checkpoint.losses)
            loss = self._train_epoch(number, on_step)
            held = self._held_out_loss()
            if not held.isfinite():
                raise InputError(f"training diverged in epoch {number + 1}; try another --seed")
            checkpoint.record(held.item())
            if checkpoint_path:
                checkpoint.save(checkpoint_path)
            on_epoch(Epoch(number + 1, loss, held.item()))
        if recipe.patience:
            self._network.load_state_dict(checkpoint.best)
        return checkpoint

    def _train_epoch(self, number: int, on_step: Callable[[int], None]) -> float:
        # Each epoch has its own seed, so resuming needs no generator's state.
        rng = np.random.default_rng([self.recipe.seed, 1, number])
        torch.manual_seed(rng.integers(2**63))
        total, parameters = 0.0, list(self._network.parameters())
        norms = [each for each in self._network.modules() if isinstance(each, nn.BatchNorm1d)]
        self._network.train()
        for step in range(number * self.epoch_steps, (number + 1) * self.epoch_steps):
            self._schedule(step, norms)
            loss = self._batch_loss(rng)
            self._optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
            self._optimiser.step()
            total += loss.item()
            on_step(step + 1)
        return total / self.epoch_steps

    def _schedule(self, step: int, norms: list[nn.BatchNorm1d]) -> None:
        """A linear warm-up, then cosine decay."""
        recipe, done = self.recipe, (step + 0.5) / self.steps
        decayed = (done - recipe.warm_up) / (1 - recipe.warm_up)
        factor = done / recipe.warm_up if decayed < 0 else (1 + math.cos(math.pi * decayed)) / 2
        for group in self._optimiser.param_groups:
            group["lr"] = recipe.learning_rate * factor
        if decayed > 0 and recipe.protocol == "stream":
            # A batch has one span, so its statistics would differ from those used in scoring.
            for norm in norms:
                norm.eval()

    def _make_optimiser(self) -> torch.optim.Optimizer:
        decayed, free = [], []
        for name, parameter in self._network.named_parameters():
            (decayed if parameter.ndim > 1 and name.endswith("weight") else free).append(parameter)
        groups = [{"params": decayed}, {"params": free, "weight_decay": 0.0}]
        return torch.optim.AdamW(groups, weight_decay=self.recipe.weight_decay, fused=True)
