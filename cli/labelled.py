"""Reading labelled inputs, for the commands that train and judge models."""

from collections.abc import Sequence
from pathlib import Path

from ..connectors.inputs import Recording, open_recordings
from ..models.examples import Examples
from ..streams.examples import read_examples
from .console import console, progress_bar


def open_labelled(
    paths: Sequence[Path], devices: Path | None, timezone: str | None
) -> list[Recording]:
    recordings = open_recordings(paths, devices=devices, timezone=timezone)
    for note in dict.fromkeys(note for recording in recordings for note in recording.notes):
        console.print(note)
    return recordings


def read_labelled(recordings: Sequence[Recording]) -> Examples:
    with progress_bar() as bar:
        task = bar.add_task("Reading", total=1)
        return read_examples(recordings, lambda share: bar.update(task, completed=share))
