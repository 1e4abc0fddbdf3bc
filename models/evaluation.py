"""How well a model names single windows, under each set of labels and with less to go on."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from msgspec import Struct

from ..schema.errors import InputError
from ..schema.limits import HISTORY_WINDOWS
from .augmentation import views_of
from .bundle import Card
from .examples import Examples
from .labels import LABEL_SETS
from .metrics import Judged, Reliability, Scores
from .sampling import StreamSampler

HISTORY_LENGTHS = (1, 2, 4, 8, 32, HISTORY_WINDOWS)
_PROBES_SHARE = 20  # each length and each view is tried on a sample this much smaller
_LEAST_PROBES = 200


class Model(Protocol):
    def predict(self, histories: np.ndarray, used: np.ndarray) -> np.ndarray: ...


class Accuracy(Struct):
    """Apart, since benign windows far outnumber the others. None where there are none."""

    attack: float | None
    benign: float | None


class WindowFigures(Struct):
    by_classes: dict[int, Scores]
    calibration: Reliability
    by_history: dict[int, Accuracy]  # with at most so many windows
    by_view: dict[str, Accuracy]  # with some features hidden


class Exam:
    """The same held-out windows for every model. Attackers' and relays' rows are not marked."""

    def __init__(self, examples: Examples, places: np.ndarray, card: Card, most: int) -> None:
        places = places[~examples.facts["accessory"][places]]
        if not len(places):
            raise InputError("nothing is left to test on; give more runs, or use --trained-on")
        self.windows, self._views = len(places), views_of(card.columns)
        self._labels = examples.labels(len(card.classes))
        self._histories = examples.histories(card.columns)
        sampler = StreamSampler(self._histories, places, examples.facts, card.columns)
        rng = np.random.default_rng(0)
        self.sample = sampler.subset(most, rng)
        self.probes = sampler.subset(max(len(self.sample[0]) // _PROBES_SHARE, _LEAST_PROBES), rng)
        trials = len(HISTORY_LENGTHS) + len(self._views)
        self.size = len(self.sample[0]) + trials * len(self.probes[0])

    def sit(self, model: Model, on_scored: Callable[[int], None]) -> tuple[WindowFigures, Judged]:
        def judge(
            sample: tuple[np.ndarray, np.ndarray],
            longest: int = HISTORY_WINDOWS,
            hidden: np.ndarray | None = None,
        ) -> Judged:
            def predict(histories: np.ndarray, used: np.ndarray) -> np.ndarray:
                if hidden is not None:
                    histories[..., hidden] = np.nan
                on_scored(len(used))
                return model.predict(histories, used)

            places, weights = sample
            probabilities = self._histories.through(predict, places, longest)
            return Judged(self._labels[places], probabilities, weights)

        judged = judge(self.sample)
        figures = WindowFigures(
            {k: judged.merged(k).scores() for k in LABEL_SETS if k <= len(judged.names)},
            judged.reliability(),
            {length: _accuracy(judge(self.probes, length)) for length in HISTORY_LENGTHS},
            {
                name: _accuracy(judge(self.probes, hidden=view.absent))
                for name, view in self._views.items()
            },
        )
        return figures, judged

    def balanced(self, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Histories, lengths and labels of up to so many of the probes."""
        places = np.random.default_rng(0).permutation(self.probes[0])[:count]
        return *self._histories.gather(places), self._labels[places]


def _accuracy(judged: Judged) -> Accuracy:
    right = judged.predicted == judged.truth
    return Accuracy(
        *(
            float(np.average(right[group], weights=judged.weights[group])) if group.any() else None
            for group in (judged.truth > 0, judged.truth == 0)
        )
    )
