"""The MCC of a logistic regression on each of many subsets of columns.

A search tries thousands, too many to fit one by one. Here a generation is fitted as one wide
model, on the same few batches, each subset in coordinates in which its columns are uncorrelated.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_STEPS, _BATCH = 200, 256
_RATE, _MOMENTUM = 0.6, 0.8
_RIDGE = 0.01
_CHUNK_CELLS = 1 << 18  # logits at once: what stays in a core's cache


def matthews(counts: np.ndarray) -> np.ndarray:
    """Of confusion matrices (..., true, predicted). 0 where all of either are one class."""
    true, called, total = counts.sum(-1), counts.sum(-2), counts.sum((-2, -1))
    agreement = np.trace(counts, axis1=-2, axis2=-1) * total - (true * called).sum(-1)
    spread = (total**2 - (true**2).sum(-1)) * (total**2 - (called**2).sum(-1))
    return agreement / np.sqrt(np.where(spread > 1e-12 * total**4, spread, np.inf))


class Fitness:
    def __init__(
        self, design: np.ndarray, labels: np.ndarray, weights: np.ndarray, fitted: np.ndarray
    ) -> None:
        """Fits on the `fitted` rows of standardised columns, and scores the others."""
        x = torch.from_numpy(design)
        x = functional.pad(x, (0, 1), value=1.0)  # the intercept
        self._classes = int(labels.max()) + 1
        self._held = x[~fitted].T.contiguous(), labels[~fitted], weights[~fitted]
        x, y, w = x[fitted], torch.from_numpy(labels[fitted]), torch.from_numpy(weights[fitted])
        self._moments = (x.T @ x / len(x)).double() + _RIDGE * torch.eye(x.shape[1])
        targets = functional.one_hot(y, self._classes).float()
        # Rare classes were oversampled. Their true shares are restored after fitting.
        self._offset = ((w.float() @ targets + 1) / (targets.sum(0) + 1)).log()
        self._priors = (targets.mean(0) + 1e-6).log()
        rng = np.random.default_rng(0)
        order = np.resize(rng.permutation(len(x)), (_STEPS, min(_BATCH, len(x))))
        self._batches = [(x[rows], targets[rows].T.contiguous()) for rows in order]

    def __call__(self, masks: np.ndarray) -> np.ndarray:
        """For each row of (subsets, columns). A subset's figure does not depend on the others."""
        masks = np.pad(masks, ((0, 0), (0, 1)), constant_values=True)
        parts = np.array_split(masks, -(-len(masks) * self._classes * _BATCH // _CHUNK_CELLS))
        fitted = (self._fit(torch.from_numpy(part)) for part in parts if len(part))
        return np.concatenate([self._score(weights) for weights in fitted])

    def _fit(self, masks: Tensor) -> Tensor:
        """Weights (subsets, classes, columns), by gradient descent with a falling rate."""
        both = masks[:, :, None] & masks[:, None]
        padded = torch.where(both, self._moments, torch.eye(masks.shape[1]))
        inverse = (torch.cholesky_inverse(torch.linalg.cholesky(padded)) * both).float()
        weights = torch.zeros(len(masks), self._classes, masks.shape[1])
        weights[..., -1] = self._priors
        velocity = torch.zeros_like(weights)
        for step, (x, targets) in enumerate(self._batches):
            errors = (weights @ x.T).softmax(1).sub_(targets)
            velocity.baddbmm_(errors @ x, inverse, beta=_MOMENTUM, alpha=1 / len(x))
            weights.sub_(velocity, alpha=_RATE * self._classes**0.5 * (1 - step / _STEPS))
        weights[..., -1] += self._offset
        return weights

    def _score(self, weights: Tensor) -> np.ndarray:
        (x, truth, shares), classes = self._held, self._classes
        by_class = weights.transpose(0, 1).contiguous()
        called = torch.cat([_first_best(by_class @ part) for part in x.split(_BATCH, 1)], 1)
        counts = [np.bincount(truth * classes + own, shares, classes**2) for own in called.numpy()]
        return matthews(np.reshape(counts, (-1, classes, classes)))


def _first_best(logits: Tensor) -> Tensor:
    """`argmax(0)`, in operations that are vectorised."""
    places = torch.arange(len(logits), dtype=logits.dtype)[:, None, None]
    return (logits.amax(0) - logits).sign_().mul_(len(logits)).add_(places).amin(0).long()
