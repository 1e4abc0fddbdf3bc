"""An evaluation's figures as one table, with a column for each model."""

from collections.abc import Iterator

from rich.box import SIMPLE_HEAD
from rich.table import Column, Table

from ..schema.phrases import counted
from ..streams.evaluation import Figures, ModelFigures
from .console import output


def print_figures(figures: Figures) -> None:
    title = f"{figures.windows:,} device-windows of {counted(len(figures.runs), 'run')}"
    table = Table(
        title, *(Column(name, justify="right") for name in figures.models), box=SIMPLE_HEAD
    )
    columns = [dict(_lines(model)) for model in figures.models.values()]
    for name in columns[0]:
        table.add_row(name, *(column[name] for column in columns))
    output().print(table)


def _lines(model: ModelFigures) -> Iterator[tuple[str, str]]:
    windows, operations = model.windows, model.operations
    for classes, scores in windows.by_classes.items():
        yield f"{classes} classes: accuracy", _text(scores.accuracy, ".4f")
        macro = scores.precision, scores.recall, scores.f1
        yield f"{classes} classes: macro P, R, F1", _all(*macro)
        yield f"{classes} classes: macro AUC", _text(scores.auc, ".4f")
    if families := windows.by_classes.get(8):
        for family, recall in families.recall_by_class.items():
            caught = operations.caught_by_family.get(family)
            yield f"{family}: recall, runs caught", _all(recall, caught)
    for length, accuracy in windows.by_history.items():
        yield (
            f"history {length}: attack, benign",
            _all(accuracy.attack, accuracy.benign),
        )
    for view, accuracy in windows.by_view.items():
        yield f"{view}: attack, benign", _all(accuracy.attack, accuracy.benign)
    errors = windows.calibration.error, windows.calibration.attack_error
    yield "calibration error: all, attacks", _all(*errors)
    yield (
        f"{operations.attacks:,} attacks: caught, named",
        _all(operations.caught, operations.named),
    )
    parties = operations.right_source, operations.right_target, operations.wrongly_accused
    yield "right source, target; innocent accused", _all(*parties)
    yield "incidents per attack caught", _all(operations.incidents_per_attack, style=".2f")
    waits = operations.windows_to_detect, operations.windows_to_clear, operations.windows_to_close
    yield "windows to detect, clear, close", _all(*waits, style="g")
    yield (
        f"false incidents, {operations.device_days:,.1f} device-days",
        f"{operations.false_incidents:,}",
    )


def _all(*values: float | None, style: str = ".3f") -> str:
    return " ".join(_text(value, style) for value in values)


def _text(value: float | None, style: str) -> str:
    return "-" if value is None else format(value, style)
