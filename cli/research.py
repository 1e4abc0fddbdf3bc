"""What the research commands share: their libraries, and their inputs as a task."""

import sys
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from ..schema.errors import CpsnetError
from .console import console, progress_bar

if TYPE_CHECKING:
    from ..models.comparison.task import Budget, Task
    from ..models.examples import Examples
    from ..schema.records import Records

_PACKAGES = {  # of the `research` extra, by module
    "sklearn": "scikit-learn",
    "matplotlib": "matplotlib",
    "xgboost": "xgboost" if sys.platform == "darwin" else "xgboost-cpu",
    "pymoo": "pymoo",
    "psutil": "psutil",
}
_SILENCE_S = 30

Label = Annotated[
    str | None,
    Option(help="Read any CSV or Parquet table as plain records, with this label column."),
]
SplitName = Annotated[
    Literal["runs", "random", "official", "paper"] | None,
    Option(
        help="Hold out whole runs, random rows, the test file, or windows as the papers do.",
        show_default="runs; for plain records, random",
    ),
]


def require_research(command: str, *modules: str) -> None:
    """Names the packages and not the extra, since whoever installed a wheel has no checkout."""
    if missing := [_PACKAGES[name] for name in modules or _PACKAGES if not find_spec(name)]:
        raise CpsnetError(
            f"{command} needs cpsnet's research extra; run pip install {' '.join(missing)}"
        )


@contextmanager
def stage(title: str) -> Generator[Callable[[float], None]]:
    """Shows the share done as a bar or, in a log, as a line now and then."""
    spoke = time.monotonic()
    with progress_bar() as bar:
        task = bar.add_task(title, total=1)

        def on_progress(share: float) -> None:
            nonlocal spoke
            bar.update(task, completed=share)
            if not console.is_terminal and time.monotonic() - spoke > _SILENCE_S:
                spoke = time.monotonic()
                console.print(f"{title}: {share:.0%}")

        yield on_progress


def read_inputs(
    paths: Sequence[Path], label: str | None, devices: Path | None, timezone: str | None
) -> "Records | Examples":
    from ..connectors.records import read_records
    from .labelled import open_labelled, read_labelled

    return read_records(paths, label) or read_labelled(open_labelled(paths, devices, timezone))


def make_task(
    data: "Records | Examples",
    split: str | None,
    classes: int | None,
    seed: int,
    budget: "Budget",
    size: str | None = None,
) -> "Task":
    from ..models.comparison.record_task import record_task
    from ..models.comparison.window_task import window_task
    from ..schema.records import Records

    if isinstance(data, Records):
        task = record_task(data, split := split or "random", classes, seed, budget)
    else:
        task = window_task(data, split := split or "runs", classes, seed, budget, size)
    train, validation, test = task.sizes
    console.print(
        f"{len(task.classes)} classes, {split} split: {train:,} rows to train on, "
        f"{validation:,} to validate and {test:,} to test"
    )
    for note in task.notes():
        console.print(note)
    return task
