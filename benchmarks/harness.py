"""A figure beside its peer's, and ways to take one."""

import os
import subprocess
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
PEER_PYTHON = ROOT / ".venv-peers/bin/python"
"""The peers have an environment of their own, since Quix Streams pins an older Kafka client."""


@dataclass(frozen=True)
class Figure:
    work: str
    value: float
    unit: str
    peer: str = ""
    peer_value: float = 0
    note: str = ""

    def __str__(self) -> str:
        """A row of a Markdown table. A ratio above one is in our favour."""
        ours = f"{_number(self.value)} {self.unit}" + (f", {self.note}" if self.note else "")
        if not self.peer:
            return f"| {self.work} | {ours} | | |"
        ratio = self.value / self.peer_value
        ratio = ratio if self.unit.endswith("/s") else 1 / ratio
        return f"| {self.work} | {ours} | {self.peer}: {_number(self.peer_value)} | {ratio:.2f}x |"


class Finished(NamedTuple):
    output: str
    seconds: float
    peak_mb: float


def run(*command: object, one_core: bool = False, env: Mapping[str, str] = {}) -> Finished:
    """Runs a command in a process of its own, so that its memory is its own too."""
    pin = ["taskset", "-c", str(max(os.sched_getaffinity(0)))] if one_core else []
    started = time.perf_counter()
    # GNU time forks from a small process. A child of ours would inherit our peak.
    done = subprocess.run(
        ["/usr/bin/time", "-f", "%M", *pin, *map(str, command)],
        capture_output=True,
        text=True,
        cwd=ROOT,
        env={**os.environ, **env},
    )
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr}")
    return Finished(done.stdout, time.perf_counter() - started, int(done.stderr.split()[-1]) / 1024)


def best_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The best of a few runs, after one that compiles and warms the caches."""
    times = []
    for _ in range(repeats + 1):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times[1:])


def _number(value: float) -> str:
    return f"{float(f'{value:.3g}'):,g}" if value < 1000 else f"{float(f'{value:.3g}'):,.0f}"
