"""Training batches: the examples that teach most."""

from typing import NamedTuple

import numpy as np

from ..schema.limits import HISTORY_WINDOWS
from .augmentation import Augmenter
from .encoding import Columns
from .examples import NO_ROW, Histories

BENIGN_SHARE, ACCESSORY_SHARE = 0.5, 0.04

_LOOK_BACK = (1, 3, 11)
_VISITORS_PACKETS = "network_young-served-packets_count"


class Batch(NamedTuple):
    places: np.ndarray
    histories: np.ndarray
    used: np.ndarray


class Sampler:
    """Draws evenly from `places`, and shows histories as they are."""

    def __init__(self, histories: Histories, places: np.ndarray) -> None:
        self.histories, self.places = histories, places
        self._weigh(np.ones(len(places)))

    def draw(self, count: int, rng: np.random.Generator) -> Batch:
        places = self._pick(count, rng)
        return Batch(places, *self.histories.gather(places))

    def chance(self, places: np.ndarray) -> np.ndarray:
        return self._chances[np.searchsorted(self.places, places)]

    def subset(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """About so many distinct places, and how many of all the places each stands for."""
        kept = np.ones(len(self.places))
        if count < len(kept):
            kept = self._chances * count
            for _ in range(20):  # what the certain ones cannot use goes to the others
                kept = (kept * count / kept.sum()).clip(max=1)
        chosen = rng.random(len(kept)) < kept
        return self.places[chosen], 1 / kept[chosen]

    def _weigh(self, weights: np.ndarray) -> None:
        self._chances = weights / weights.sum()
        self._bounds = self._chances.cumsum()[:-1]

    def _pick(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.places[np.searchsorted(self._bounds, rng.random(count))]


class StreamSampler(Sampler):
    """Favours rare classes, the first windows of attacks, and benign rows with news in them."""

    def __init__(
        self, histories: Histories, places: np.ndarray, facts: np.ndarray, columns: Columns
    ) -> None:
        super().__init__(histories, places)
        self._augmenter = Augmenter(columns)
        labels, accessory = facts["label"][places], facts["accessory"][places]
        benign, target = labels == 0, (labels > 0) & ~accessory
        self._ages = np.zeros(len(facts), np.int64)
        self._ages[places[target]] = _ages(facts, places[target])
        weights = np.ones(len(places))
        weights[benign] = sum(
            kind[benign] / (kind[benign].sum() or 1)
            for kind in (self._eventfulness(columns), self._visits(columns))
        )
        weights[target] = self._ages[places[target]] ** -0.5  # or one long run is all of its class
        weights[target] *= np.bincount(labels[target], weights[target])[labels[target]] ** -0.75
        for group, share in (
            (benign, BENIGN_SHARE),
            (accessory, ACCESSORY_SHARE),
            (target, 1 - BENIGN_SHARE - ACCESSORY_SHARE),
        ):
            weights[group] *= share / (weights[group].sum() or 1)
        self._weigh(weights)

    def draw(self, count: int, rng: np.random.Generator) -> Batch:
        places = self._pick(count, rng)
        histories, used = self.histories.gather(places)
        return Batch(places, *self._augmenter.vary(histories, used, self._ages[places], rng))

    def _visits(self, columns: Columns) -> np.ndarray:
        """A few benign rows in a hundred have a new caller, and nearly all false alarms do."""
        for place, column in enumerate(columns):
            if column.name == _VISITORS_PACKETS:
                logarithms = self.histories.rows[self.places, place] * column.scale + column.centre
                return np.where(logarithms > 0.1, logarithms, 0).astype(np.float64)
        return np.zeros(len(self.places))

    def _eventfulness(self, columns: Columns) -> np.ndarray:
        """Most benign rows repeat the ones before them, and teach nothing after the first few."""
        rows, previous = self.histories.rows, self.histories.previous
        quantities = np.array([not column.categories for column in columns], np.float32)
        distances = []
        for places in np.array_split(self.places, len(self.places) // 4096 + 1):
            earlier, distance = places, 0
            for lag in range(1, max(_LOOK_BACK) + 1):
                earlier = previous[earlier]
                if lag in _LOOK_BACK:
                    distance += np.nan_to_num(np.abs(rows[places] - rows[earlier])) @ quantities
            distances.append(distance)
        distance = np.concatenate(distances).astype(np.float64)
        return distance + (distance.mean() / 3 or 1)


def _ages(facts: np.ndarray, places: np.ndarray) -> np.ndarray:
    """How many windows in a row, up to a history's length, have had each row's label."""
    ages, going, earlier = np.zeros(len(places), np.int64), np.arange(len(places)), places
    for _ in range(HISTORY_WINDOWS):
        ages[going] += 1
        earlier = facts["previous"][earlier]
        same = (earlier != NO_ROW) & (facts["label"][earlier] == facts["label"][places[going]])
        going, earlier = going[same], earlier[same]
    return ages
