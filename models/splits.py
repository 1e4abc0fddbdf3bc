"""Which examples train a model, which tune it and which judge it."""

from collections import defaultdict
from dataclasses import replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ..schema.errors import InputError
from .examples import NO_ROW, Examples

_MIXED = -1
_LEAD_IN_WINDOWS = 6
_AFTERMATH_WINDOWS = 4


class Side(IntEnum):
    TRAIN = 0
    VALIDATION = 1
    TEST = 2


class Split(NamedTuple):
    """Examples, perhaps with new links and rows, and the places of those on each side."""

    examples: Examples
    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray

    def require_both_kinds(self) -> None:
        labels = self.examples.facts["label"][self.train]
        if labels.all() or not labels.any():
            lacking = "benign" if labels.any() else "attack"
            raise InputError(f"the training runs hold no {lacking} windows; add some that do")


def split_by_run(examples: Examples, seed: int, validation: float, test: float) -> Split:
    """Holds out whole runs, in these shares for each kind of run.

    A kind is one attack class, no attack, or several. The only run of one class trains; the only
    benign or mixed run, as in DataSense, is cut by time instead.
    """
    rng, facts = np.random.default_rng(seed), examples.facts
    kinds = defaultdict(list)
    for members in _groups(facts["run"]):
        attacks = np.setdiff1d(facts["label"][members], [0])
        kinds[_MIXED if len(attacks) > 1 else int(attacks.sum())].append(members)
    sides = np.zeros(len(facts), np.int8)
    for kind, runs in sorted(kinds.items()):
        if len(runs) <= (validation > 0) + (test > 0) and kind <= 0:
            for members in runs:
                windows, ranks = np.unique(facts["window"][members], return_inverse=True)
                sides[members] = _deal(len(windows), validation, test)[ranks]
        else:
            dealt = rng.permutation(_deal(len(runs), validation, test))
            for members, side in zip(runs, dealt, strict=True):
                sides[members] = side
    examples, sides = splice(examples, sides, rng)
    return Split(examples, *(np.flatnonzero(sides == side) for side in Side))


def split_as_paper(examples: Examples, seed: int, test: float) -> Split:
    """Deals each label's windows out, then slides over each side. The test side also validates.

    A sequence's rows then share its label, which no stream's do: figures from it flatter.
    """
    facts = examples.facts
    targets = np.flatnonzero(~facts["accessory"])
    sides = np.full(len(facts), -1, np.int8)
    sides[targets] = stratified_sides(facts["label"][targets], seed, 0, test)
    order = np.lexsort([facts[key] for key in ("window", "device", "run", "label")] + [sides])
    previous = np.full(len(facts), NO_ROW)
    previous[order[1:]] = np.where(sides[order[1:]] == sides[order[:-1]], order[:-1], NO_ROW)
    held = np.flatnonzero(sides == Side.TEST)
    return Split(examples.relinked(previous), np.flatnonzero(sides == Side.TRAIN), held, held)


def stratified_sides(labels: np.ndarray, seed: int, validation: float, test: float) -> np.ndarray:
    """A side for each row, at random, in these shares for each label."""
    rng, sides = np.random.default_rng(seed), np.empty(len(labels), np.int8)
    for members in _groups(labels):
        sides[members] = rng.permutation(_deal(len(members), validation, test))
    return sides


def splice(
    examples: Examples, sides: np.ndarray, rng: np.random.Generator
) -> tuple[Examples, np.ndarray]:
    """Sets runs that hold one attack and little else into their devices' benign runs.

    DataSense captured each attack apart, so a short history would give an attack away, and none
    would be seen to begin or end. Benign rows come from the run's own side, and the few that
    follow an attack are added as examples.
    """
    facts = examples.facts.copy()
    runs = _groups(facts["run"])
    benign: dict[tuple, list[np.ndarray]] = defaultdict(list)
    for members in runs:
        if not facts["label"][members].any():
            for own in _groups(facts["device"][members] * len(Side) + sides[members]):
                first = members[own[0]]
                benign[facts["device"][first], sides[first]].append(members[own])
    copied, aftermaths, count = [np.empty(0, np.int64)], [], len(facts)
    for members in filter(lambda members: _lacks_lead_in(facts[members]), runs):
        for own in (members[own] for own in _groups(facts["device"][members])):
            if not (choices := benign.get((facts["device"][own[0]], sides[own[0]]))):
                continue
            usual = choices[rng.integers(len(choices))]
            place = rng.integers(len(usual))
            facts["previous"][own[facts["previous"][own] == NO_ROW]] = usual[place]
            following = usual[place + 1 :][:_AFTERMATH_WINDOWS]
            if facts["label"][own[-1]] and len(following):
                aftermath = facts[following]
                aftermath["previous"] = [own[-1], *range(count, count + len(following) - 1)]
                copied.append(following)
                aftermaths.append(aftermath)
                count += len(following)
    added = np.concatenate(copied)
    rows = np.vstack([examples.rows, examples.rows[added]]) if len(added) else examples.rows
    spliced = replace(examples, rows=rows, facts=np.concatenate([facts, *aftermaths]))
    return spliced, np.append(sides, sides[added])


def _lacks_lead_in(run: np.ndarray) -> bool:
    attacked = run[run["label"] > 0]
    return (
        len(np.unique(attacked["label"])) == 1
        and attacked["window"].min() - run["window"].min() < _LEAD_IN_WINDOWS
    )


def _deal(count: int, validation: float, test: float) -> np.ndarray:
    """Sides for so many things, in order. Training gets the first, and testing the second."""
    tested = min(max(round(count * test), test > 0), count - 1)
    validated = min(max(round(count * validation), validation > 0), count - 1 - tested)
    return np.repeat(list(Side), [count - validated - tested, validated, tested])


def _groups(keys: np.ndarray) -> list[np.ndarray]:
    """The places of each distinct key, in order."""
    order = keys.argsort(kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []
