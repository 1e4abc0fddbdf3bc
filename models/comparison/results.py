"""Trials as a table, with a row for each model, and as a plot."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import wilcoxon

from .trial import Trial

Row = dict[str, Any]
_SPREAD = ("accuracy", "macro_f1")
_PANELS = {
    "accuracy": "accuracy",
    "macro_f1": "macro-F1",
    "train_cpu_s": "training, CPU seconds",
    "score_cpu_us": "scoring, CPU µs a row",
}


class Entry(NamedTuple):
    model: str
    classes: int
    features: str


def summarise_trials(trials: Mapping[Entry, Sequence[Trial]]) -> list[Row]:
    """Means over seeds. Each entry is tested against the most accurate one with as many classes."""
    rows = []
    for entry, own in trials.items():
        peers = (other for other in trials if other.classes == entry.classes)
        best = max(peers, key=lambda other: _over_seeds(trials[other], "accuracy").mean())
        row: Row = entry._asdict() | {"seeds": len(own)}
        for name, first in own[0].figures.items():
            values = _over_seeds(own, name)
            mean = None if first is None else float(values.mean())
            row[name] = round(mean or 0) if isinstance(first, int) else mean
            if name in _SPREAD:
                row[f"{name}_std"] = float(values.std(ddof=1)) if len(own) > 1 else None
        pair = own, trials[best]
        by_seed = (_over_seeds(each, "accuracy") for each in pair)
        by_block = (np.mean([trial.accuracy_by_block for trial in each], 0) for each in pair)
        for name, accuracies in (("wilcoxon_p", by_block), ("wilcoxon_p_seeds", by_seed)):
            row[name] = None if entry == best else signed_rank_p(*accuracies)
        rows.append(row)
    return rows


def signed_rank_p(first: np.ndarray, second: np.ndarray) -> float | None:
    """Two-sided. None with a single pair."""
    if len(first) < 2:
        return None
    test: Any = wilcoxon(first, second) if (first != second).any() else None
    return float(test.pvalue) if test else 1.0


def _over_seeds(trials: Sequence[Trial], name: str) -> np.ndarray:
    return np.array([trial.figures[name] for trial in trials], float)


def comparison_plot(rows: Sequence[Row]) -> Figure:
    """A band of panels for each set of labels, with a colour for each set of features."""
    label_sets, feature_sets, models = (
        list(dict.fromkeys(row[key] for row in rows)) for key in ("classes", "features", "model")
    )
    figure = Figure((13, len(label_sets) * (1.6 + 0.22 * len(models))), layout="constrained")
    bands = figure.subplots(len(label_sets), len(_PANELS), sharey="row", squeeze=False)
    for classes, band in zip(label_sets, bands, strict=True):
        own = sorted(
            (row for row in rows if row["classes"] == classes), key=lambda r: r["macro_f1"]
        )
        order = list(dict.fromkeys(row["model"] for row in reversed(own)))[::-1]
        for axes, (name, title) in zip(band, _PANELS.items(), strict=True):
            for features in feature_sets:
                shown = [row for row in own if row["features"] == features]
                axes.errorbar(
                    [row[name] for row in shown],
                    [order.index(row["model"]) for row in shown],
                    xerr=[row.get(f"{name}_std") or 0 for row in shown],
                    fmt="o",
                    label=features.replace("$", r"\$"),
                )
            axes.set(xlabel=title)
            # Over a narrow range, a log scale labels its minor ticks, which then overlap.
            if name not in _SPREAD and axes.dataLim.xmax > 50 * axes.dataLim.xmin:
                axes.set_xscale("log")
                axes.tick_params("x", which="minor", labelbottom=False)
            axes.grid(alpha=0.3)
        band[0].set_yticks(range(len(order)), order)
        band[0].set(title=f"{classes} classes", ylim=(-0.7, len(order) - 0.3))
    if len(feature_sets) > 1:
        figure.legend(*bands[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure
