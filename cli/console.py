"""Notes and progress go to standard error, results to standard output. No text is markup."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from ..schema.tally import Reason

_PLAIN: dict[str, Any] = {"markup": False, "highlight": False, "emoji": False}

console = Console(stderr=True, soft_wrap=True, **_PLAIN)


def output(width: int | None = None) -> Console:
    return Console(width=width, **_PLAIN)


def set_aside_lines(counts: Mapping[str, int]) -> Iterator[str]:
    for reason, count in sorted(counts.items()):
        fix = "; a capture is out of order, so sort it with reordercap" * (reason == Reason.LATE)
        yield f"Set aside, {reason}: {count:,}{fix}"


def progress_bar() -> Progress:
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )


def log_to_console() -> None:
    """For the commands that run a model, whose back ends log; structlog's default is stdout."""
    import structlog

    structlog.configure(logger_factory=lambda *_: structlog.PrintLogger(sys.stderr))
