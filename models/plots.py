"""The paper's Fig. 7, and a reliability diagram. It needs the `research` extra."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from ..schema.classes import BENIGN, family_of
from .metrics import Judged, Reliability

_MOST_LABELLED_CELLS = 8


def confusion_plot(judged: Mapping[str, Judged]) -> Figure:
    """One panel for each model, coloured by share of the true class."""
    names = next(iter(judged.values())).names
    side = 5 + len(names) / 8
    figure = Figure((side * len(judged), side), layout="constrained")
    for axes, (model, own) in zip(figure.subplots(1, len(judged)), judged.items(), strict=True):
        counts = own.confusion()
        shares = counts / counts.sum(1, keepdims=True).clip(1)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        axes.set(title=model, xlabel="predicted", ylabel="true")
        size = 10 if len(names) <= _MOST_LABELLED_CELLS else 7
        axes.set_xticks(range(len(names)), names, rotation=90, fontsize=size)
        axes.set_yticks(range(len(names)), names, fontsize=size)
        for row, column in np.argwhere(counts) if len(names) <= _MOST_LABELLED_CELLS else ():
            colour = "white" if shares[row, column] > 0.5 else "black"
            text = f"{counts[row, column]:,.0f}"
            axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=8)
    return figure


def embedding_plot(embedding: np.ndarray, labels: Sequence[str]) -> Figure:
    points = embedding[:, :2]
    if len(embedding) > 3:
        perplexity = min(30, len(embedding) // 3)
        points = TSNE(perplexity=perplexity, random_state=0).fit_transform(embedding)
    families = np.array([family_of(label) for label in labels])
    figure = Figure((8, 6.5), layout="constrained")
    axes = figure.subplots()
    for family in np.unique(families):
        colour = "silver" if family == BENIGN else None
        axes.scatter(*points[families == family].T, s=8, color=colour, label=family)
    axes.set(title="What CPSNet's last layer reads (t-SNE)", xticks=[], yticks=[])
    figure.legend(loc="outside right upper", markerscale=2)
    return figure


def calibration_plot(reliabilities: Mapping[str, Reliability]) -> Figure:
    figure = Figure((5.5, 5), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="silver", linestyle="--")
    for model, reliability in reliabilities.items():
        confidence, accuracy = np.array([(b.confidence, b.accuracy) for b in reliability.bins]).T
        axes.plot(confidence, accuracy, marker="o", label=model)
    axes.set(title="Calibration", xlabel="confidence", ylabel="share that was right")
    axes.legend()
    return figure
