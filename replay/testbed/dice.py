"""Seeded draws, in the terms that plants and attacks are described in. Times are in seconds."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

Option = TypeVar("Option")


class Span(NamedTuple):
    start: float
    end: float

    @property
    def seconds(self) -> float:
        return self.end - self.start

    def holds(self, times: np.ndarray) -> np.ndarray:
        return (times >= self.start) & (times < self.end)

    def overlaps(self, other: "Span") -> bool:
        return self.start < other.end and other.start < self.end

    def first(self, seconds: float) -> "Span":
        return Span(self.start, min(self.end, self.start + seconds))


class Dice:
    def __init__(self, *seed: int) -> None:
        self.generator = np.random.default_rng(seed)

    def chance(self, probability: float) -> bool:
        return self.generator.random() < probability

    def between(self, low: float, high: float) -> float:
        return low + (high - low) * self.generator.random()

    def scale(self, low: float, high: float) -> float:
        """Log-uniform: each order of magnitude is as likely as the next."""
        return math.exp(self.between(math.log(low), math.log(high)))

    def integer(self, low: int, high: int) -> int:
        """Uniform, with both ends."""
        return int(self.between(low, high + 1))

    def count(self, low: int, high: int) -> int:
        """Log-uniform, with both ends."""
        return int(self.scale(low, high + 1))

    def pick(self, options: Sequence[Option]) -> Option:
        return options[self.integer(0, len(options) - 1)]

    def some(self, options: Sequence[Option], most: int) -> list[Option]:
        return [options[index] for index in self.generator.permutation(len(options))[:most]]

    def ranked(self, weights: dict[Option, float]) -> list[Option]:
        """A shuffle in which the heavier tend to come first."""
        return sorted(weights, key=lambda option: self.generator.exponential(1 / weights[option]))

    def chances(self, probability: float, count: int) -> np.ndarray:
        return self.generator.random(count) < probability

    def uniform(self, low: float, high: float, count: int) -> np.ndarray:
        return self.generator.uniform(low, high, count)

    def integers(self, low: int, high: int, count: int) -> np.ndarray:
        return self.generator.integers(low, high + 1, count)

    def picks(self, options: Sequence[int] | np.ndarray, count: int) -> np.ndarray:
        return np.asarray(options)[self.integers(0, len(options) - 1, count)]

    def sizes(self, typical: float, spread: float, count: int) -> np.ndarray:
        """Log-normal byte counts; `spread` is the deviation of their logarithm."""
        return np.ceil(typical * self.generator.lognormal(0, spread, count)).astype(np.int64)

    def ticks(self, span: Span, period: float, jitter: float = 0.02) -> np.ndarray:
        """A timer of unknown phase, which wanders by `jitter` periods at each tick."""
        steps = self.uniform(1 - jitter, 1 + jitter, int(span.seconds / period * 1.1) + 2)
        times = span.start + period * (np.cumsum(steps) - steps[0] * self.between(0, 1))
        return times[times < span.end]

    def arrivals(self, span: Span, per_second: float) -> np.ndarray:
        """A Poisson process."""
        gaps = self.generator.exponential(
            size=self.generator.poisson(per_second * span.seconds) + 1
        )
        passed = np.cumsum(gaps)
        return span.start + span.seconds * passed[:-1] / passed[-1]

    def episodes(self, span: Span, every: float, shortest: float, longest: float) -> list[Span]:
        """Stretches of activity, about `every` seconds apart. One may be under way at the start."""
        starts = self.arrivals(Span(span.start - shortest, span.end), 1 / every).tolist()
        return [Span(start, start + self.scale(shortest, longest)) for start in starts]


def trains(starts: np.ndarray, length: int, gap: float) -> np.ndarray:
    """`length` evenly spaced times from each start."""
    return (starts[:, None] + gap * np.arange(length)).ravel()
