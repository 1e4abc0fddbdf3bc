"""The encoders on single records, prepared and trained as in the Bi-GRU paper (its Table 3)."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..loop import Loop
from ..recipe import Recipe
from ..splits import Side
from .encoders import ENCODERS, penalty_of

BIGRU_PAPER = Recipe(
    protocol="paper",
    epochs=80,
    epoch_steps=None,
    patience=4,
    batch=64,
    learning_rate=1e-3,
    weight_decay=0,  # which makes AdamW plain Adam
)
DROPOUT = 0.3
# The paper gives no layer sizes, and does not say how a record becomes a sequence.
STEPS, WIDTH = 2, 128
_CHUNK = 4096


def one_hot(values: np.ndarray, categories: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Each code as columns of its own, and for each column the feature that it came from."""
    blocks = [
        column[:, None] == np.arange(count) if count else column[:, None]
        for column, count in zip(values.T, categories, strict=True)
    ]
    owners = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    return np.hstack(blocks, dtype=np.float32), owners


def min_max(values: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Equation 1, by the training rows' range. A blank is 0."""
    low, high = np.fmin.reduce(values[train]), np.fmax.reduce(values[train])
    return np.nan_to_num((values - low) / np.where(high > low, high - low, np.inf))


class RecordNetwork(nn.Module):
    """A record's values are cut into a few steps, in column order."""

    def __init__(self, encoder: str, inputs: int, classes: int) -> None:
        super().__init__()
        self.padding = -inputs % STEPS
        self.encoder = ENCODERS[encoder]((inputs + self.padding) // STEPS, WIDTH)
        with torch.no_grad():
            outputs = self.encoder.eval()(self._steps(torch.zeros(1, inputs))).numel()
        self.head = nn.Sequential(
            nn.Flatten(),
            nn.Linear(outputs, WIDTH),
            nn.ReLU(),
            nn.Dropout(DROPOUT),
            nn.Linear(WIDTH, classes),
        )

    def forward(self, records: Tensor) -> tuple[Tensor, Tensor | float]:
        """The logits, and the encoder's own loss."""
        steps = self._steps(records)
        encoded = self.encoder(steps)
        return self.head(encoded), penalty_of(self.encoder, steps, encoded)

    def logits(self, records: Tensor) -> Tensor:
        device = next(self.eval().parameters()).device
        with torch.no_grad():
            return torch.cat([self(chunk.to(device))[0].cpu() for chunk in records.split(_CHUNK)])

    def _steps(self, records: Tensor) -> Tensor:
        return functional.pad(records, (0, self.padding)).unflatten(1, (STEPS, -1))


class RecordTrainer(Loop):
    def __init__(
        self,
        encoder: str,
        recipe: Recipe,
        values: np.ndarray,
        labels: np.ndarray,
        sides: np.ndarray,
    ) -> None:
        self._train, self._validation = (
            (torch.from_numpy(values[sides == side]), torch.from_numpy(labels[sides == side]))
            for side in (Side.TRAIN, Side.VALIDATION)
        )
        super().__init__(
            recipe,
            len(self._train[1]),
            lambda: RecordNetwork(encoder, values.shape[1], recipe.classes),
        )
        for group in self._optimiser.param_groups:
            group["lr"] = recipe.learning_rate

    def run(self, on_step: Callable[[int], None]) -> RecordNetwork:
        self._fit("", None, on_step, lambda epoch: None)
        return self._network

    def _schedule(self, step: int, norms: list[nn.BatchNorm1d]) -> None:
        """The paper's learning rate is constant."""

    def _batch_loss(self, rng: np.random.Generator) -> Tensor:
        rows = torch.from_numpy(rng.integers(len(self._train[1]), size=self.recipe.batch))
        values, labels = (tensor[rows].to(self._device) for tensor in self._train)
        logits, penalty = self._network(values)
        return functional.cross_entropy(logits, labels) + penalty

    def _held_out_loss(self) -> Tensor:
        values, labels = self._validation
        return functional.cross_entropy(self._network.logits(values), labels)
