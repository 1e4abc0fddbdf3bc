"""What a comparison or a selection asks of its data, whether windows or plain records."""

import pickle
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np
from sklearn.decomposition import PCA
from torch import nn

from ..rivals.classical import COSTLY, Classical, parameters_of
from ..splits import Side

PCA_VARIANCE = 0.95
BLOCKS = 20
"""Where rows were split at random, models are paired on so many shares of the test side."""

OnProgress = Callable[[float], None]


class Budget(NamedTuple):
    rows: int = 100_000  # the most that a classical model trains on
    test_rows: int = 50_000  # of windows; past this a weighted sample is scored
    epochs: int | None = None
    epoch_steps: int | None = None

    def rows_for(self, model: str) -> int:
        return self.rows // 4 if model in COSTLY else self.rows


class Sample(NamedTuple):
    """Single rows, with a column for each feature."""

    names: tuple[str, ...]
    categories: tuple[int, ...]
    values: np.ndarray  # quantities on a signed log scale, codes as they are, NaN where absent
    labels: np.ndarray
    weights: np.ndarray  # how many rows each stands for


class Answers(NamedTuple):
    truth: np.ndarray
    weights: np.ndarray
    blocks: np.ndarray  # the run, or the share of the test side, that each row is in


class Fitted(NamedTuple):
    model: nn.Module | Classical
    inputs: int  # the features, or components, that it reads
    prepare: Callable[[], Callable[[], np.ndarray]]
    """Readies the test side, and gives what computes its probabilities. Only that is timed."""

    def size(self) -> tuple[int, int]:
        """Parameters, and bytes."""
        if isinstance(self.model, Classical):
            return parameters_of(self.model.estimator), len(pickle.dumps(self.model.estimator))
        parameters = list(self.model.parameters())
        return sum(each.numel() for each in parameters), sum(each.nbytes for each in parameters)


class Task(Protocol):
    """Data with one split and one set of labels."""

    @property
    def classes(self) -> tuple[str, ...]: ...

    @property
    def features(self) -> tuple[str, ...]: ...

    @property
    def answers(self) -> Answers: ...

    @property
    def sizes(self) -> list[int]:
        """Rows on each side."""
        ...

    def notes(self) -> list[str]:
        """What the split could not do."""
        ...

    def sample(self, side: Side, most: int, seed: int) -> Sample: ...

    def with_features(self, names: Sequence[str]) -> Self: ...

    def with_components(self) -> Self: ...

    def check(self, model: str) -> None:
        """Refuses a model that cannot run, and loads what it needs so that this is not timed."""

    def fit(self, model: str, seed: int, on_progress: OnProgress) -> Fitted: ...


def components_of(values: np.ndarray, train: np.ndarray) -> np.ndarray:
    """The principal components that hold most of the training rows' variance, whitened."""
    if not np.ptp(values[train], axis=0).any():
        return values[:, :0]
    pca = PCA(PCA_VARIANCE, whiten=True, svd_solver="covariance_eigh")
    return pca.fit(values[train]).transform(values)
