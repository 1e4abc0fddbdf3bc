"""Figures for any model's probabilities. It needs the `research` extra.

`weights` says how many windows each example stands for, so a sample gives the whole's figures.
Macro averages are over the classes that the truth holds.
"""

from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from sklearn import metrics

from .labels import LABEL_SETS, coarser

_CONFIDENCE_BINS = 10


class Scores(Struct):
    accuracy: float
    precision: float
    recall: float
    f1: float
    auc: float | None  # one against the rest; None with a single class
    recall_by_class: dict[str, float]


class Bin(Struct):
    confidence: float
    accuracy: float
    share: float  # of all windows


class Reliability(Struct):
    error: float  # expected calibration error
    attack_error: float | None  # the same over attack verdicts, which benign windows would swamp
    bins: list[Bin]


class Judged(NamedTuple):
    truth: np.ndarray
    probabilities: np.ndarray
    weights: np.ndarray
    classes: tuple[str, ...] = ()  # where they are not one of LABEL_SETS

    @property
    def names(self) -> tuple[str, ...]:
        return self.classes or LABEL_SETS[self.probabilities.shape[1]]

    @property
    def predicted(self) -> np.ndarray:
        return self.probabilities.argmax(1)

    def merged(self, classes: int) -> "Judged":
        """Under a coarser set of labels, whose probabilities are sums."""
        places = coarser(len(self.names), classes)
        return Judged(
            places[self.truth], self.probabilities @ np.eye(classes)[places], self.weights
        )

    def confusion(self) -> np.ndarray:
        """Windows by true class (rows) and predicted class (columns)."""
        return metrics.confusion_matrix(
            self.truth, self.predicted, labels=range(len(self.names)), sample_weight=self.weights
        )

    def scores(self) -> Scores:
        present, predicted = np.unique(self.truth), self.predicted
        by_class: Any = metrics.precision_recall_fscore_support
        precision, recall, f1, _ = by_class(
            self.truth, predicted, labels=present, sample_weight=self.weights, zero_division=0
        )
        areas = [
            metrics.roc_auc_score(
                self.truth == k, self.probabilities[:, k], sample_weight=self.weights
            )
            for k in (present if len(present) > 1 else ())
        ]
        return Scores(
            accuracy=float(np.average(predicted == self.truth, weights=self.weights)),
            precision=float(precision.mean()),
            recall=float(recall.mean()),
            f1=float(f1.mean()),
            auc=float(np.mean(areas)) if areas else None,
            recall_by_class={self.names[k]: float(x) for k, x in zip(present, recall, strict=True)},
        )

    def reliability(self) -> Reliability:
        def error(bins: list[Bin]) -> float:
            return sum(each.share * abs(each.confidence - each.accuracy) for each in bins)

        bins, attacks = self._bins(self.weights), self._bins(self.weights * (self.predicted > 0))
        return Reliability(error(bins), error(attacks) if attacks else None, bins)

    def _bins(self, weights: np.ndarray) -> list[Bin]:
        confidence = self.probabilities.max(1)
        places = (confidence * _CONFIDENCE_BINS).astype(int).clip(max=_CONFIDENCE_BINS - 1)
        held, sure, right = (
            np.bincount(places, weights * values).tolist()
            for values in (1, confidence, self.predicted == self.truth)
        )
        return [
            Bin(sure[k] / held[k], right[k] / held[k], held[k] / sum(held))
            for k in np.flatnonzero(held)
        ]
