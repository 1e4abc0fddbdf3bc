"""Histories in, calibrated probabilities out, on the best device at hand."""

from itertools import chain

import numpy as np
import torch

from .bundle import Bundle
from .fast.choice import choose_runner
from .history import padded_length
from .network import Output


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Predictor:
    def __init__(self, bundle: Bundle, device: torch.device | None = None) -> None:
        self.bundle, self._runner = bundle, choose_runner(bundle, device or best_device())
        self.backend = self._runner.name
        self.arrays = self._runner.arrays
        """numpy, or a stand-in whose arrays are on the GPU, where `predict` reads them in place."""

    def predict(self, histories: np.ndarray, used: np.ndarray) -> np.ndarray:
        """Float32 (batch, classes), about the last row of each history (batch, length, width).

        Only the last `used` rows of each are read. A history's result depends on nothing else.
        """
        return self.bundle.card.calibration.apply(self.outputs(histories, used).logits).numpy()

    def outputs(self, histories: np.ndarray, used: np.ndarray) -> Output:
        """The logits before calibration, and the embeddings."""
        used = np.asarray(used)
        if histories.shape[::2] != (len(used), self.bundle.width):
            raise ValueError(f"expected {len(used)} histories of width {self.bundle.width}")
        if not len(used):
            return Output(torch.empty(0, len(self.bundle.classes)), torch.empty(0, 0))
        if not 1 <= used.min() <= used.max() <= histories.shape[1]:
            raise ValueError(f"a history uses 1 to {histories.shape[1]} rows")
        lengths = padded_length(used)
        groups = {n: np.flatnonzero(lengths == n) for n in sorted(set(lengths.tolist()))}
        # All groups are started before any is awaited.
        started = [self._runner.run(histories, used, group, n) for n, group in groups.items()]
        order = torch.from_numpy(np.concatenate(list(groups.values())).argsort())
        logits, embedding = (
            torch.cat(parts)[order] for parts in zip(*chain(*started), strict=True)
        )
        return Output(logits, embedding)
