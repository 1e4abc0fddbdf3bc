"""Training batches: the examples that teach most, seen as any kind of site would show them."""

from typing import NamedTuple

import numpy as np

from ..schema.limits import HISTORY_WINDOWS
from .encoding import CATALOGUE, Columns
from .examples import NO_ROW, Histories

BENIGN_SHARE, ACCESSORY_SHARE = 0.5, 0.04
SHORTENED_SHARE = 0.3

_IMPLIED = ("network_present", "log_present", "log_top-type")  # by a table's other columns
_ONSET_WEIGHT = 2.0
_LOOK_BACK = (1, 3, 11)


class Batch(NamedTuple):
    places: np.ndarray
    histories: np.ndarray
    used: np.ndarray


class View(NamedTuple):
    """A way in which a site lacks some features."""

    share: float  # of training histories
    absent: np.ndarray  # (columns,), bool
    lasting: bool = True  # False: it may begin or end within a history


def views_of(columns: Columns) -> dict[str, View]:
    cyber = np.array([column.modality == "cyber" for column in columns])
    added = np.array([not (CATALOGUE[c.place].released or c.name in _IMPLIED) for c in columns])
    macs = np.array([column.name.startswith("network_macs_") for column in columns])
    return {
        "table": View(0.25, added),
        "no MACs": View(0.05, macs),
        "no readings": View(0.12, ~cyber, lasting=False),
        "no packets": View(0.02, cyber, lasting=False),
    }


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
    """Favours rare classes, onsets and eventful benign rows; shortens histories, hides features."""

    def __init__(
        self, histories: Histories, places: np.ndarray, facts: np.ndarray, columns: Columns
    ) -> None:
        super().__init__(histories, places)
        self._views = views_of(columns).values()
        labels, accessory = facts["label"][places], facts["accessory"][places]
        benign, target = labels == 0, (labels > 0) & ~accessory
        before = facts["previous"][places]
        onset = (before == NO_ROW) | (facts["label"][before] != labels)
        rarity = np.bincount(labels[target], minlength=labels.max() + 1).clip(1)[labels] ** -0.75
        weights = np.where(benign, self._eventfulness(columns), 1.0)
        weights[target] = (rarity * np.where(onset, _ONSET_WEIGHT, 1))[target]
        for group, share in (
            (benign, BENIGN_SHARE),
            (accessory, ACCESSORY_SHARE),
            (target, 1 - BENIGN_SHARE - ACCESSORY_SHARE),
        ):
            weights[group] *= share / (weights[group].sum() or 1)
        self._weigh(weights)

    def draw(self, count: int, rng: np.random.Generator) -> Batch:
        places = self._pick(count, rng)
        shortened = (HISTORY_WINDOWS ** rng.random(count)).astype(int)
        longest = np.where(rng.random(count) < SHORTENED_SHARE, shortened, HISTORY_WINDOWS)
        histories, used = self.histories.gather(places, longest)
        for view in self._views:
            for member in np.flatnonzero(rng.random(count) < view.share):
                change = -int(HISTORY_WINDOWS ** rng.random())
                spans = (slice(None), slice(change, None), slice(change))
                histories[member, spans[0 if view.lasting else rng.integers(3)], view.absent] = (
                    np.nan
                )
        return Batch(places, histories, used)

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
