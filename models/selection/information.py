"""Stage 3: relevance, redundancy and synergy (RRS), in nats, from histograms."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import entr

REDUNDANCY_WEIGHT = 0.5  # those of relevance and synergy are 1
_MOST_BINS = 8
_MOST_CODES = 16
_ROWS_PER_CELL = 10
_SIGNIFICANT = 5.0  # deviations
_MOST_PAIRS = 10


class Tables(NamedTuple):
    relevance: np.ndarray  # (features,)
    redundancy: np.ndarray  # (features, features), symmetric, with a zero diagonal
    synergy: np.ndarray  # the same

    def among(self, features: Sequence[int]) -> "Tables":
        both = np.ix_(features, features)
        return Tables(self.relevance[features], self.redundancy[both], self.synergy[both])

    def utility(self) -> np.ndarray:
        """Section 4.2's guide for seeding and mutation."""
        return self.relevance - REDUNDANCY_WEIGHT * self.redundancy.sum(0) + self.synergy.sum(0)

    def score(self, masks: np.ndarray) -> np.ndarray:
        """Equations 4 to 7, for each row of (subsets, features)."""
        size = masks.sum(1)
        redundancy, synergy = (((masks @ table) * masks).sum(1) / 2 for table in self[1:])
        redundancy /= np.maximum(size * (size - 1), 1)
        return masks @ self.relevance - REDUNDANCY_WEIGHT * redundancy + synergy / 2


def discretise(values: np.ndarray, categories: Sequence[int], classes: int) -> np.ndarray:
    """Bins (features, rows), as many as the rows can fill. Absence is a bin of its own."""
    affordable = np.sqrt(len(values) / classes / _ROWS_PER_CELL)
    bins = int(np.clip(affordable // 2 * 2, 2, _MOST_BINS))
    return np.array(
        [
            _rank_codes(column) if count else _quantile_bins(column, bins)
            for column, count in zip(values.T, categories, strict=True)
        ]
    )


def rrs_tables(bins: np.ndarray, labels: np.ndarray) -> tuple[Tables, list[tuple[int, int]]]:
    """The tables, and the pairs that tell more together than both do apart, twice over.

    A histogram overstates information, so what it finds in shuffled labels is taken off.
    """
    shuffled, classes = np.random.default_rng(0).permutation(labels), labels.max() + 1

    def entropy(cells: np.ndarray) -> float:
        return entr(np.bincount(cells) / len(cells)).sum()

    def information(cells: np.ndarray) -> float:
        cells = cells * classes
        return entropy(cells + shuffled) - entropy(cells + labels)

    relevance = np.array([information(own) for own in bins]).clip(0)
    entropies, levels = [entropy(own) for own in bins], bins.max(1) + 1
    redundancy, synergy = np.zeros((2, len(bins), len(bins)))
    for i, j in combinations(range(len(bins)), 2):
        cells = bins[i] * levels[j] + bins[j]
        redundancy[i, j] = entropies[i] + entropies[j] - entropy(cells)
        synergy[i, j] = max(information(cells) - relevance[i] - relevance[j], 0)
    noise = np.sqrt(np.outer(levels, levels) * (classes - 1)) / len(labels)  # of two chi-squares
    joint = synergy > np.maximum(_SIGNIFICANT * noise, np.add.outer(relevance, relevance))
    pairs = sorted(((int(i), int(j)) for i, j in np.argwhere(joint)), key=lambda p: -synergy[p])
    return Tables(relevance, redundancy + redundancy.T, synergy + synergy.T), pairs[:_MOST_PAIRS]


def joint_term(
    first: np.ndarray, second: np.ndarray, labels: np.ndarray, known: np.ndarray
) -> np.ndarray:
    """One column that shows a linear model what a pair of binned features says only together:
    the main direction in which the mix of classes, in the `known` rows, varies between cells."""
    cells = first * (second.max() + 1) + second
    counts = np.zeros((cells.max() + 1, labels.max() + 1))
    np.add.at(counts, (cells[known], labels[known]), 1)
    held = counts.sum(1, keepdims=True)
    excess = (counts - held * counts.sum(0) / counts.sum()) / (held + _ROWS_PER_CELL)
    direction = np.linalg.svd(excess * np.sqrt(held), full_matrices=False).Vh[0]
    return (excess @ direction)[cells]


def _quantile_bins(column: np.ndarray, bins: int) -> np.ndarray:
    present = column[~np.isnan(column)]
    distinct, counts = np.unique(present, return_counts=True)
    edges = distinct
    if len(distinct) > bins:
        # Most counts are nearly always zero, and every quantile would fall on that one value.
        common = distinct[counts > len(present) / bins]
        rest = np.quantile(present[~np.isin(present, common)], np.arange(1, bins) / bins)
        edges = np.sort(np.concatenate([rest, common, np.nextafter(common, -np.inf)]))
    places = np.where(np.isnan(column), -1, np.searchsorted(edges, column))
    return np.unique(places, return_inverse=True)[1]


def _rank_codes(column: np.ndarray) -> np.ndarray:
    """The rarest codes share a bin."""
    _, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
    return np.argsort(np.argsort(-counts, kind="stable")).clip(max=_MOST_CODES - 1)[codes]
