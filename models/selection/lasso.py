"""Stage 2: sparse group lasso with a logistic loss (equation 3), by accelerated proximal gradient.

skglm's solver takes only two classes. With more, a feature's weights for all classes (and all its
codes) are shrunk as one, which for two classes is the paper's penalty.
"""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

TOP_PER_GROUP = 5
_FEATURE_PENALTY = 0.005  # λ1, as a share of the least that would keep nothing
_GROUP_PENALTY = 0.1  # λ2, as a share of λ1
_MOST_STEPS = 300
_TOLERANCE = 1e-4


def lasso_strengths(
    design: np.ndarray, owners: np.ndarray, groups: Sequence[str], labels: np.ndarray
) -> np.ndarray:
    """The norm of each feature's weights. `owners` gives each column's feature."""
    x, y = torch.from_numpy(design), functional.one_hot(torch.from_numpy(labels)).float()
    features = torch.from_numpy(owners)
    blocks = torch.from_numpy(np.unique(groups, return_inverse=True)[1])[features]
    shares = y.mean(0)
    largest = _norms(x.T @ (y - shares) / len(x), features).max().item()
    # With few rows, chance alone gives a column a gradient of about this size.
    by_chance = math.sqrt((1 - shares @ shares) / len(x))
    penalty = max(_FEATURE_PENALTY * largest, by_chance / 2)
    step = 2 / max(torch.linalg.eigvalsh(x.T @ x / len(x))[-1].item(), 1)
    weights = ahead = torch.zeros(x.shape[1], y.shape[1])
    bias = bias_ahead = shares.clamp(min=1e-9).log()
    for done in range(_MOST_STEPS):
        errors = (torch.addmm(bias_ahead, x, ahead).softmax(1) - y) / len(x)
        moved = _shrink(ahead - step * (x.T @ errors), features, step * penalty)
        moved = _shrink(moved, blocks, step * penalty * _GROUP_PENALTY)
        moved_bias, momentum = bias_ahead - step * errors.sum(0), done / (done + 3)
        change = moved - weights
        ahead, bias_ahead = moved + momentum * change, moved_bias + momentum * (moved_bias - bias)
        weights, bias = moved, moved_bias
        if change.abs().max() < _TOLERANCE:
            break
    return _norms(weights, features).numpy()


def top_per_group(strengths: np.ndarray, groups: Sequence[str]) -> list[int]:
    """The features that survive, strongest first."""
    taken, kept = Counter[str](), []
    for feature in map(int, np.argsort(-strengths, kind="stable")):
        taken[groups[feature]] += 1
        if strengths[feature] > 0 and taken[groups[feature]] <= TOP_PER_GROUP:
            kept.append(feature)
    return kept


def _norms(weights: Tensor, owners: Tensor) -> Tensor:
    return torch.bincount(owners, weights.square().sum(1)).sqrt()


def _shrink(weights: Tensor, owners: Tensor, by: float) -> Tensor:
    return weights * (1 - by / _norms(weights, owners)).clamp(min=0)[owners, None]
