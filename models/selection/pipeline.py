"""The four stages in order, on training rows alone.

The lasso and the regression that scores subsets are linear, and blind to features that matter only
together. So pairs of marked synergy pass the lasso, and bring the regression a term of their own.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from ...schema.errors import InputError
from ..comparison.task import Sample
from ..rivals.records import one_hot
from ..splits import Side, stratified_sides
from .fitness import Fitness
from .groups import context_group
from .information import discretise, joint_term, rrs_tables
from .lasso import lasso_strengths, top_per_group
from .search import Search, Subset

MOST_CANDIDATES = 60
_LIMIT = 8.0  # deviations


class Selection(NamedTuple):
    candidates: tuple[str, ...]  # what a subset's mask is over
    chosen: Subset
    front: list[Subset]
    full_mcc: float  # with every feature
    features: dict[str, list[object]]  # a table of what each stage made of each feature

    def names(self, subset: Subset) -> list[str]:
        return [name for name, kept in zip(self.candidates, subset.mask, strict=True) if kept]


def select_features(
    sample: Sample,
    most: int = 25,
    tolerance: float = 0.01,
    seed: int = 0,
    on_progress: Callable[[float], None] = lambda share: None,
) -> Selection:
    labels = np.unique(sample.labels, return_inverse=True)[1]
    groups = [context_group(name) for name in sample.names]
    fitted = stratified_sides(labels, seed, 0, 0.5) == Side.TRAIN
    design, owners = one_hot(sample.values, sample.categories)
    design = _standardise(design, np.array(sample.categories)[owners] > 0)
    strengths = lasso_strengths(design, owners, groups, labels)
    bins = discretise(sample.values, sample.categories, labels.max() + 1)
    tables, pairs = rrs_tables(bins, labels)
    kept = [*(feature for pair in pairs for feature in pair), *top_per_group(strengths, groups)]
    kept = sorted(list(dict.fromkeys(kept))[:MOST_CANDIDATES])  # a group stays side by side
    if not kept:
        raise InputError("no feature tells the classes apart; check the labels, or add rows")

    terms = [joint_term(bins[i], bins[j], labels, fitted) for i, j in pairs]
    design = np.column_stack([design, *(_standardise(term, False) for term in terms)])
    needs = np.array([*zip(owners, owners, strict=True), *pairs])  # the features of each column
    used = np.isin(needs, kept).all(1)
    whole = Fitness(design, labels, sample.weights, fitted)
    full_mcc = whole(np.ones((1, len(needs)), bool)).item()
    fitness = Fitness(design[:, used], labels, sample.weights, fitted)
    places = np.searchsorted(kept, needs[used])
    search = Search(tables.among(kept), lambda masks: fitness(np.asarray(masks[:, places].all(2))))
    search.evolve(seed, on_progress)

    def slack(mcc: float) -> float:
        """No less than the figure's standard error, or luck would earn noise a place."""
        return max(tolerance * mcc, math.sqrt(max(1 - mcc**2, 0) / np.count_nonzero(~fitted)))

    chosen = search.best(most, slack, full_mcc)
    everything = np.arange(len(groups))
    features = {
        "feature": list(sample.names),
        "group": groups,
        "lasso": strengths.tolist(),
        "relevance": tables.relevance.tolist(),
        "mean_redundancy": (tables.redundancy.sum(0) / max(len(groups) - 1, 1)).tolist(),
        "best_synergy": tables.synergy.max(0).tolist(),
        "candidate": np.isin(everything, kept).tolist(),
        "selected": np.isin(everything, np.compress(chosen.mask, kept)).tolist(),
    }
    candidates = tuple(sample.names[feature] for feature in kept)
    return Selection(candidates, chosen, search.front(), full_mcc, features)


def front_plot(selection: Selection) -> Figure:
    _, mcc, rrs, size = zip(*selection.front, strict=True)
    figure, chosen = Figure((8, 5), layout="constrained"), selection.chosen
    axes = figure.subplots()
    figure.colorbar(axes.scatter(size, mcc, c=rrs, s=16), label="RRS")
    axes.axhline(selection.full_mcc, color="grey", linestyle="--", label="all features")
    axes.plot(chosen.size, chosen.mcc, "r*", markersize=15, label=f"chosen: {chosen.size}")
    axes.set(title="Pareto front", xlabel="features", ylabel="MCC")
    axes.legend(loc="lower right")
    return figure


def _standardise(values: np.ndarray, is_code: np.ndarray | bool) -> np.ndarray:
    """An absent value becomes the mean. Codes are only centred, lest a rare one be magnified."""
    present = np.maximum(np.isfinite(values).sum(0), 1)
    centred = np.nan_to_num(values - np.nansum(values, 0, np.float64) / present)
    deviation = centred.std(0)
    scale = np.where(is_code, 0.5, np.where(deviation > 1e-9, deviation, np.inf))
    scaled = (centred / scale).clip(-_LIMIT, _LIMIT)
    return (scaled - scaled.mean(0)).astype(np.float32)
