"""Simulated plants as an operator would live through them, one on disk at a time."""

from pathlib import Path
from shutil import rmtree
from tempfile import TemporaryDirectory
from typing import Any

from cpsnet.connectors.inputs import open_recording
from cpsnet.models.bundle import Bundle
from cpsnet.models.predictor import Predictor
from cpsnet.replay.testbed import simulate_corpus
from cpsnet.streams.examples import watched_windows
from cpsnet.streams.operations import Operations, OperatorFigures


def watch(bundle: Bundle, seed: int, **corpus: Any) -> OperatorFigures:
    operations = Operations(Predictor(bundle))
    with TemporaryDirectory(prefix="cpsnet-bench-") as scratch:
        for plant in simulate_corpus(Path(scratch), seed, **corpus):
            windows = list(watched_windows(open_recording([plant.folder]), lambda share: None))
            operations.watch(windows, {window.index for window in windows})
            rmtree(plant.folder)
    return operations.figures()
