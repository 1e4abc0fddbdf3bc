"""Reading labelled inputs, for the commands that train and judge models."""

from collections.abc import Sequence
from pathlib import Path

import torch

from ..connectors.inputs import open_recordings
from ..connectors.recording import Recording
from ..models.examples import Examples
from ..streams.examples import read_examples
from .console import console, progress_bar
from .simulated import simulated_examples


def open_labelled(
    paths: Sequence[Path], devices: Path | None, timezone: str | None
) -> list[Recording]:
    recordings = open_recordings(paths, devices=devices, timezone=timezone) if paths else []
    for note in dict.fromkeys(note for recording in recordings for note in recording.notes):
        console.print(note)
    return recordings


def read_labelled(recordings: Sequence[Recording], plants: int = 0, seed: int = 0) -> Examples:
    """The recordings' examples, and those of so many simulated plants."""
    parts = []
    with progress_bar() as bar:
        if recordings:
            task = bar.add_task("Reading", total=1)
            parts.append(read_examples(recordings, lambda x: bar.update(task, completed=x)))
        if plants:
            made = simulated_examples(plants, seed, torch.get_num_threads())
            parts += bar.track(made, plants, description="Simulating plants")
    return Examples.concatenate(parts)
