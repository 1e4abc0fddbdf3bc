"""Training examples from simulated plants, whose files last only until they are read."""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

from ..connectors.inputs import open_recordings
from ..models.examples import Examples
from ..replay.testbed import simulate_corpus
from ..streams.examples import read_examples

ATTACKS_PER_MINUTE = 2


def simulated_examples(plants: int, seed: int, workers: int) -> Iterator[Examples]:
    """The plants of `cpsnet simulate` with this seed and `ATTACKS_PER_MINUTE`, in order."""
    pool = ProcessPoolExecutor(min(workers, plants), get_context("spawn"))
    try:
        yield from pool.map(partial(_plant, seed), range(plants))
    finally:
        pool.shutdown(cancel_futures=True)


def _plant(seed: int, number: int) -> Examples:
    with TemporaryDirectory(prefix="cpsnet-") as scratch:
        (plant,) = simulate_corpus(
            Path(scratch), seed, plants=1, first=number, attacks_per_minute=ATTACKS_PER_MINUTE
        )
        return read_examples(open_recordings([plant.folder]))
