"""The yardstick: a random forest on the newest row and summaries of its history.

It is given the very summaries that CPSNet's head reads, and is calibrated in the same way.
It needs the `research` extra.
"""

from typing import Self

import numpy as np
import torch
from sklearn.ensemble import RandomForestClassifier

from .bundle import Calibration, Card
from .encoding import encode_rows, raw_rows
from .history import LENGTHS, contrasts, pad, usual_of
from .sampling import StreamSampler
from .splits import Split
from .training import fit_calibration

TREES = 100
MOST_EXAMPLES = 100_000


class Forest:
    """It serves as its own bundle, so that it can stand wherever a `Predictor` does."""

    version = "random-forest"

    def __init__(self, split: Split, card: Card, seed: int = 0) -> None:
        split.require_both_kinds()
        self.classes, self._columns = card.classes, card.columns
        examples, rng = split.examples, np.random.default_rng(seed)
        labels = examples.labels(len(card.classes))
        histories = examples.histories(card.columns)

        def sample(places: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            places = places[~examples.facts["accessory"][places]]
            sampler = StreamSampler(histories, places, examples.facts, card.columns)
            places, weights = sampler.subset(most, rng)
            return histories.through(summarise, places), labels[places], weights

        self._forest = RandomForestClassifier(
            TREES, min_samples_leaf=2, n_jobs=torch.get_num_threads(), random_state=seed
        )
        self._forest.fit(*sample(split.train, MOST_EXAMPLES)[:2])
        self._calibration = Calibration()
        if len(split.validation):
            summaries, truth, weights = sample(split.validation, MOST_EXAMPLES // 4)
            self._calibration = fit_calibration(
                self._logits(summaries), torch.from_numpy(truth), torch.from_numpy(weights)
            )

    @property
    def bundle(self) -> Self:
        return self

    def encode(self, cyber: np.ndarray, physical: np.ndarray) -> np.ndarray:
        return encode_rows(self._columns, raw_rows(cyber, physical))

    def predict(self, histories: np.ndarray, used: np.ndarray) -> np.ndarray:
        return self._calibration.apply(self._logits(summarise(histories, used))).numpy()

    def _logits(self, summaries: np.ndarray) -> torch.Tensor:
        votes = np.zeros((len(summaries), len(self.classes)), np.float32)
        votes[:, self._forest.classes_] = self._forest.predict_proba(summaries)
        return torch.from_numpy(np.log(votes + 0.01 / TREES))


def summarise(histories: np.ndarray, used: np.ndarray) -> np.ndarray:
    padded = torch.from_numpy(pad(histories, used, np.arange(len(used)), LENGTHS[-1]))
    return contrasts(padded, usual_of(padded)).numpy()
