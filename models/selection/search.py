"""Stage 4: NSGA-II over MCC, RRS and size, with section 4.7.2's operators and seeds."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.core.mutation import Mutation
from pymoo.core.problem import Problem
from pymoo.operators.crossover.pntx import TwoPointCrossover
from pymoo.optimize import minimize
from pymoo.util.nds.non_dominated_sorting import NonDominatedSorting
from scipy.stats import rankdata

from .information import Tables

POPULATION, GENERATIONS = 120, 30
CROSSOVER_RATE, MUTATION_RATE, ACTIVATION_SHARE = 0.7, 0.2, 0.7
SEEDED_SIZES = (20, 25, 30)
_SWAPS = 5
_SEARCH_SHARE = 0.7  # of the time, for progress


class Subset(NamedTuple):
    mask: np.ndarray
    mcc: float
    rrs: float
    size: int


class Search(Problem):
    """Subsets of the candidates, each scored once."""

    def __init__(self, tables: Tables, mcc_of: Callable[[np.ndarray], np.ndarray]) -> None:
        super().__init__(n_var=len(tables.relevance), n_obj=3, xl=0, xu=1, vtype=bool)
        self._tables, self._mcc_of = tables, mcc_of
        self._tried: dict[bytes, Subset] = {}

    def score(self, masks: np.ndarray) -> list[Subset]:
        if len(new := masks[[mask.tobytes() not in self._tried for mask in masks]]):
            figures = self._mcc_of(new), self._tables.score(new), new.sum(1)
            for mask, *own in zip(new, *(each.tolist() for each in figures), strict=True):
                self._tried[mask.tobytes()] = Subset(mask, *own)
        return [self._tried[mask.tobytes()] for mask in masks]

    def evolve(self, seed: int, on_progress: Callable[[float], None]) -> None:
        count, utility = self.n_var, self._tables.utility()
        if 2**count <= POPULATION * GENERATIONS // 4:
            self.score(np.arange(1, 2**count)[:, None] >> np.arange(count) & 1 == 1)
            return
        rng, ranks = np.random.default_rng(seed), rankdata(-utility, "ordinal")
        sizes = rng.integers(1, count + 1, POPULATION - len(SEEDED_SIZES))
        first = [ranks <= size for size in SEEDED_SIZES]
        first += [rng.permutation(ranks) <= size for size in sizes]
        settings: dict[str, Any] = {
            "sampling": np.array(first),
            "crossover": TwoPointCrossover(prob=CROSSOVER_RATE),
            "mutation": BiasedFlip(utility),
        }
        minimize(
            self,
            NSGA2(POPULATION, **settings),
            ("n_gen", GENERATIONS),
            seed=seed,
            copy_algorithm=False,
            callback=lambda run: on_progress(_SEARCH_SHARE * run.n_gen / GENERATIONS),
        )

    def best(self, most: int, slack: Callable[[float], float], full_mcc: float) -> Subset:
        """The smallest subset whose MCC is within `slack` of the best known, or else the best of
        at most `most` features.

        Three objectives spread a population thinly. So the likeliest subset first sheds its
        features one by one, and one that falls short tries swaps. All of these join the front.
        """

        def pick(most: int, goal: float) -> Subset:
            allowed = (each for each in self._tried.values() if 0 < each.size <= most)
            return max(allowed, key=lambda each: (min(each.mcc, goal), -each.size, each.mcc))

        def best_flip(subset: Subset, among: np.ndarray) -> Subset:
            return max(self.score(subset.mask ^ flips[among]), key=lambda each: each.mcc)

        flips = np.eye(self.n_var, dtype=bool)
        self.score(np.vstack([flips, flips.any(0)]))
        top = max(full_mcc, *(subset.mcc for subset in self._tried.values()))
        goal = top - slack(top)
        current = pick(self.n_var, top - slack(top) / 2)
        while current.size > 1:
            current = best_flip(current, current.mask)
        for _ in range(_SWAPS):
            current = pick(most, goal)
            if current.mcc < goal and current.size < self.n_var:
                grown = best_flip(current, ~current.mask)
                best_flip(grown, grown.mask)
        return pick(most, goal)

    def front(self) -> list[Subset]:
        """Of all that were tried, those that no other beats in every way; smallest first."""
        tried = [subset for subset in self._tried.values() if subset.size]
        places: Any = NonDominatedSorting().do(_objectives(tried), only_non_dominated_front=True)
        return sorted((tried[place] for place in places), key=lambda each: (each.size, -each.mcc))

    def _evaluate(self, x: np.ndarray, out: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        out["F"] = _objectives(self.score(x.astype(bool)))


class BiasedFlip(Mutation):
    """Turns on a feature, likelier one of high utility, or turns off one, likelier of low."""

    def __init__(self, utility: np.ndarray) -> None:
        super().__init__(prob=MUTATION_RATE)
        self._ranks = rankdata(utility)

    def _do(self, problem: Any, X: Any, *args: Any, random_state: Any = None, **kwargs: Any) -> Any:
        masks = X.astype(bool)
        for mask in masks:
            activate = random_state.random() < ACTIVATION_SHARE
            chances = ~mask * self._ranks if activate else mask * (len(mask) + 1 - self._ranks)
            if chances.any():
                mask[random_state.choice(len(mask), p=chances / chances.sum())] = activate
        return masks


def _objectives(subsets: list[Subset]) -> np.ndarray:
    """Equation 8."""
    return np.array([(-subset.mcc, -subset.rrs, subset.size) for subset in subsets])
