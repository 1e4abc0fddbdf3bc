"""Runs a comparison, and shows it. The files are rewritten after each model."""

from collections.abc import Mapping
from pathlib import Path

import polars as pl
from rich.box import SIMPLE_HEAD
from rich.table import Column, Table

from ..connectors.dataframes import write_figures
from ..models.comparison.results import Entry, Row, comparison_plot, summarise_trials
from ..models.comparison.task import Task
from ..models.comparison.trial import Trial, run_trial
from .console import console, output
from .research import stage

_OFFICIAL = ("accuracy", "macro_f1", "specificity", "false_positive_rate")
_SHOWN = {
    "accuracy": ("accuracy", ".4f"),
    "official_accuracy": ("official\nsplit", ".4f"),
    "macro_f1": ("macro\nF1", ".4f"),
    "auc": ("AUC", ".4f"),
    "false_positive_rate": ("false\npositives", ".4f"),
    "parameters": ("parameters", ","),
    "train_cpu_s": ("train\nCPU s", ",.1f"),
    "score_cpu_us": ("score\nCPU µs", ",.1f"),
    "train_memory_mb": ("memory\nMB", ",.0f"),
    "wilcoxon_p": ("p against\nthe best", ".3f"),
}


class Comparison:
    def __init__(self, out: Path, seeds: range) -> None:
        self._out, self._seeds = out, seeds
        self._trials: dict[Entry, list[Trial]] = {}
        self._official: dict[Entry, list[Trial]] = {}

    def run(self, tasks: Mapping[Entry, Task], official: Mapping[Entry, Task]) -> None:
        self._out.mkdir(parents=True, exist_ok=True)
        work = [(entry, task, self._trials, "") for entry, task in tasks.items()]
        work += [(e, task, self._official, ", official split") for e, task in official.items()]
        with stage("Preparing"):
            for entry, task, *_ in work:
                task.check(entry.model)
        for done, (entry, task, kept, suffix) in enumerate(work, 1):
            trials = []
            for seed in self._seeds:
                title = f"{done} of {len(work)}: {_name(entry, tasks)}{suffix}, seed {seed}"
                with stage(title) as on_progress:
                    trials.append(run_trial(task, entry.model, seed, on_progress))
                console.print(f"{title}: accuracy {trials[-1].figures['accuracy']:.4f}")
            kept[entry] = trials
            self._write()
        rows = self._rows()
        comparison_plot(rows).savefig(self._out / "results.png", dpi=120)
        _print(rows, tasks)
        console.print(f"results.csv, trials.csv and results.png are in {self._out}")

    def _rows(self) -> list[Row]:
        rows = summarise_trials(self._trials)
        for row, official in zip(rows, summarise_trials(self._official), strict=False):
            row |= {f"official_{name}": official[name] for name in _OFFICIAL}
        return rows

    def _write(self) -> None:
        each_seed = [
            entry._asdict() | {"seed": seed} | trial.figures
            for entry, trials in self._trials.items()
            for seed, trial in zip(self._seeds, trials, strict=True)
        ]
        for name, rows in (("results", self._rows()), ("trials", each_seed)):
            write_figures(pl.DataFrame(rows, infer_schema_length=None), self._out / f"{name}.csv")


def _name(entry: Entry, entries: Mapping[Entry, Task]) -> str:
    """With only what tells it from the others."""
    classes = len({other.classes for other in entries}) > 1
    features = len({other.features for other in entries}) > 1
    return entry.model + f", {entry.classes} classes" * classes + f", {entry.features}" * features


def _print(rows: list[Row], entries: Mapping[Entry, Task]) -> None:
    shown = {name: style for name, style in _SHOWN.items() if name in rows[0]}
    headings = (Column(heading, justify="right") for heading, _ in shown.values())
    table = Table("model", *headings, box=SIMPLE_HEAD, padding=(0, 0, 0, 1))
    for row in sorted(rows, key=lambda row: (row["classes"], -row["accuracy"])):
        cells = (
            "-" if row[k] is None else format(row[k], style) for k, (_, style) in shown.items()
        )
        table.add_row(_name(Entry(*(row[key] for key in Entry._fields)), entries), *cells)
    # Wider than any table, since a figure cut short to fit would mislead.
    output(width=1000).print(table)
