"""Plain records as a task."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from msgspec import structs
from scipy.special import softmax

from ...schema.errors import InputError
from ...schema.phrases import some_of
from ...schema.records import Records
from ..labels import ATTACK
from ..recipe import TEST_SHARE, Recipe
from ..rivals.classical import CLASSICAL, Classical
from ..rivals.records import BIGRU_PAPER, RecordTrainer, min_max, one_hot
from ..splits import Side, stratified_sides
from .task import BLOCKS, Answers, Budget, Fitted, OnProgress, Sample, components_of

_LEAST_EPOCH_STEPS = 20
_LEAST_ROWS = 30


def record_task(
    records: Records, split: str, classes: int | None, seed: int, budget: Budget
) -> "RecordTask":
    if classes not in (None, 2, len(records.classes)):
        raise InputError(
            f"these records have {len(records.classes)} classes; leave out --classes, or give 2"
        )
    if classes == 2 < len(records.classes):
        merged = records.classes[0], ATTACK
        records = replace(records, labels=records.labels.clip(max=1), classes=merged)
    labels, held, validation = records.labels, records.official_test, Recipe().validation_share
    if split == "random":
        sides = stratified_sides(labels, seed, validation, TEST_SHARE)
    elif split == "official" and not held.all():
        sides = np.full(len(labels), Side.TEST)
        sides[~held] = stratified_sides(labels[~held], seed, validation, 0)
    elif split == "official":
        raise InputError(
            "the official split needs a file to train on and one to test on; give both"
        )
    else:
        raise InputError("these records have no runs and no times; use --split random or official")
    task = RecordTask(records, sides, budget, records.names)
    trained = np.unique(labels[sides == Side.TRAIN])
    if len(trained) < 2 or min(task.sizes) == 0 or task.sizes[Side.TRAIN] < _LEAST_ROWS:
        raise InputError(f"training takes at least {_LEAST_ROWS} rows, of two classes; add rows")
    return task


@dataclass(frozen=True)
class RecordTask:
    records: Records
    sides: np.ndarray
    budget: Budget
    features: tuple[str, ...]
    pca: bool = False

    @property
    def classes(self) -> tuple[str, ...]:
        return self.records.classes

    @property
    def answers(self) -> Answers:
        truth = self.records.labels[self.sides == Side.TEST]
        return Answers(truth, np.ones(len(truth)), np.arange(len(truth)) % BLOCKS)

    @property
    def sizes(self) -> list[int]:
        return np.bincount(self.sides, minlength=len(Side)).tolist()

    def notes(self) -> list[str]:
        notes = list(self.records.notes)
        for side, use in ((Side.TRAIN, "train"), (Side.TEST, "test")):
            held = set(self.records.labels[self.sides == side])
            if lacking := [name for place, name in enumerate(self.classes) if place not in held]:
                notes.append(f"No row to {use} on for {some_of(lacking)}; add more of each")
        return notes

    def sample(self, side: Side, most: int, seed: int) -> Sample:
        records, places = self.records, self._places(side, most, seed)
        values = records.values[places]
        values = np.where(records.categories, values, np.arcsinh(values))
        labels = records.labels[places]
        return Sample(records.names, records.categories, values, labels, np.ones(len(places)))

    def with_features(self, names: Sequence[str]) -> Self:
        return replace(self, features=tuple(names))

    def with_components(self) -> Self:
        return replace(self, pca=True)

    def check(self, model: str) -> None:
        if not self._values.shape[1]:
            raise InputError("no feature varies among the training rows; add some that do")
        if model not in CLASSICAL:
            torch.optim.AdamW([torch.zeros(1, requires_grad=True)])

    def fit(self, model: str, seed: int, on_progress: OnProgress) -> Fitted:
        values, labels, classes = self._values, self.records.labels, len(self.classes)
        tested, budget = values[self.sides == Side.TEST], self.budget
        inputs = values.shape[1] if self.pca else len(self.features)
        if model in CLASSICAL:
            places = self._places(Side.TRAIN, budget.rows_for(model), seed)
            classical = Classical(model, seed, values[places], labels[places], classes)
            return Fitted(classical, inputs, lambda: lambda: softmax(classical.logits(tested), 1))
        one_pass = max(-(-self.sizes[Side.TRAIN] // BIGRU_PAPER.batch), _LEAST_EPOCH_STEPS)
        recipe = structs.replace(
            BIGRU_PAPER,
            classes=classes,
            seed=seed,
            epochs=budget.epochs or BIGRU_PAPER.epochs,
            epoch_steps=budget.epoch_steps or one_pass,
        )
        trainer = RecordTrainer(model, recipe, values, labels, self.sides)
        network = trainer.run(lambda step: on_progress(step / trainer.steps))

        def predict() -> np.ndarray:
            return network.logits(torch.from_numpy(tested)).softmax(1).numpy()

        return Fitted(network, inputs, lambda: predict)

    @cached_property
    def _values(self) -> np.ndarray:
        records, train = self.records, self.sides == Side.TRAIN
        chosen = [place for place, name in enumerate(records.names) if name in self.features]
        coded, _ = one_hot(records.values[:, chosen], [records.categories[k] for k in chosen])
        values = min_max(coded, train)
        return components_of(values, train) if self.pca else values

    def _places(self, side: Side, most: int, seed: int) -> np.ndarray:
        places = np.flatnonzero(self.sides == side)
        if len(places) <= most:
            return places
        left_out = 1 - most / len(places)
        return places[
            stratified_sides(self.records.labels[places], seed, 0, left_out) == Side.TRAIN
        ]
