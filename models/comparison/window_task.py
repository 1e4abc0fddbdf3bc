"""Device-windows as a task, through the splits, samplers and trainer that `cpsnet train` uses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from msgspec import structs

from ...schema.errors import InputError
from ...schema.phrases import some_of
from ..augmentation import views_of
from ..bundle import untrained_bundle
from ..cpsnet import PRESETS, CpsnetShape
from ..encoding import Columns, fit_columns
from ..examples import Examples, Histories
from ..forest import summarise
from ..history import LENGTHS
from ..labels import LABEL_SETS
from ..predictor import Predictor
from ..recipe import PAPER, STREAM, Recipe
from ..rivals.classical import CLASSICAL, Classical
from ..sampling import Sampler, StreamSampler
from ..splits import Side, Split, stratified_sides
from ..training import ATTACK_ODDS, Trainer, fit_calibration
from .contenders import DESIGNS
from .task import BLOCKS, Answers, Budget, Fitted, OnProgress, Sample, components_of

_LEAST_EPOCH_STEPS = 10
_LARGEST_COMPONENT = 50.0
_VARIED = ("network_packets_all", "log_data-ranges")


def window_task(
    examples: Examples, split: str, classes: int | None, seed: int, budget: Budget, size: str | None
) -> "WindowTask":
    if split == "official":
        raise InputError("windows have no official split; use --split runs, random or paper")
    classes = classes or min(8, examples.finest)
    if classes not in LABEL_SETS:
        raise InputError(f"windows are labelled in 2, 8 or 50 classes, not {classes}")
    examples.labels(classes)  # refuses more classes than the labels tell apart
    base = PAPER if split == "paper" else STREAM
    frame = base.shape
    assert isinstance(frame, CpsnetShape)
    frame = structs.replace(PRESETS[size], readout=frame.readout) if size else frame
    recipe = structs.replace(base, classes=classes, seed=seed)
    if split == "random":
        shares = recipe.validation_share, recipe.test_share
        sides = stratified_sides(examples.facts["label"], seed, *shares)
        dealt = Split(examples, *(np.flatnonzero(sides == side) for side in Side))
    else:
        dealt = recipe.split(examples)
    dealt.require_both_kinds()
    task = WindowTask(dealt, recipe, frame, budget, by_run=split == "runs")
    if not min(task.sizes) or not task.labels[task.places(Side.TEST)].any():
        raise InputError(
            "no attack is left to test on, as a class with one run must train on it; "
            "add a second run of each class, or use --split random, which flatters"
        )
    return task


@dataclass(frozen=True)
class WindowTask:
    split: Split
    recipe: Recipe
    frame: CpsnetShape
    budget: Budget
    by_run: bool
    whole: "WindowTask | None" = None  # the same on all features, which chose the test windows

    @property
    def classes(self) -> tuple[str, ...]:
        return LABEL_SETS[self.recipe.classes]

    @property
    def features(self) -> tuple[str, ...]:
        return self.recipe.features

    @cached_property
    def labels(self) -> np.ndarray:
        return self.split.examples.labels(self.recipe.classes)

    @property
    def answers(self) -> Answers:
        places, weights = self._tested
        runs = self.split.examples.facts["run"][places]
        return Answers(self.labels[places], weights, runs if self.by_run else places % BLOCKS)

    @property
    def sizes(self) -> list[int]:
        return [len(self.places(side)) for side in Side]

    def places(self, side: Side) -> np.ndarray:
        """Attackers' and relays' rows have no one right answer, and are left out."""
        places = (self.split.train, self.split.validation, self.split.test)[side]
        return places[~self.split.examples.facts["accessory"][places]]

    def notes(self) -> list[str]:
        runs, notes = self.split.examples.facts["run"], []
        counts = np.bincount(np.unique(runs * len(self.classes) + self.labels) % len(self.classes))
        single = {place for place in np.flatnonzero(counts == 1) if place}
        trained, tested = (set(self.labels[self.places(side)]) for side in (Side.TRAIN, Side.TEST))
        for places, note in (
            (single - (trained & tested), "Only one run of {}: not both trained and tested on"),
            (single & trained & tested, "Only one run of {}: it is on both sides, which flatters"),
            (tested - trained - single, "No training window of {}"),
            (trained - tested - single, "No test window of {}"),
        ):
            if names := [self.classes[place] for place in sorted(places)]:
                notes.append(f"{note.format(some_of(names))}; add more runs")
        return notes

    def sample(self, side: Side, most: int, seed: int) -> Sample:
        places, weights = self._subset(side, most, seed)
        names, categories = zip(*((c.name, c.categories) for c in self._columns), strict=True)
        return Sample(names, categories, self._histories.rows[places], self.labels[places], weights)

    def with_features(self, names: Sequence[str]) -> Self:
        recipe = structs.replace(self.recipe, features=tuple(names))
        return replace(self, recipe=recipe, whole=self.whole or self)

    def with_components(self) -> Self:
        """Each modality's components take the places of its first features, so that they reach
        every model as features do. They avoid those that training hides or varies."""
        rows, names, views = self.split.examples.rows.copy(), [], views_of(self._columns)
        avoided = views["table"].absent | views["no MACs"].absent
        avoided |= [column.name.startswith(_VARIED) for column in self._columns]
        for modality in ("cyber", "physical"):
            own = [k for k, c in enumerate(self._columns) if c.modality == modality]
            if not (own := [k for k in own if not self._columns[k].categories]):
                continue
            values = self._histories.rows[:-1, own]
            found = components_of(np.nan_to_num(values), self.split.train)
            found = found.clip(-_LARGEST_COMPONENT, _LARGEST_COMPONENT)
            found[np.isnan(values).all(1)] = np.nan
            for k, component in zip(sorted(own, key=avoided.item), found.T, strict=False):
                # Encoding takes a signed logarithm, which this undoes.
                rows[:, self._columns[k].place] = np.copysign(np.expm1(abs(component)), component)
                names.append(self._columns[k].name)
        split = self.split._replace(examples=replace(self.split.examples, rows=rows))
        return replace(self.with_features(names), split=split)

    def check(self, model: str) -> None:
        _ = self._histories, self._tested
        if model in CLASSICAL:
            summarise(*self._histories.gather(self.split.train[:2]))
            return
        recipe = self._recipe_for(model, 0)
        if not recipe.features:
            raise InputError(
                f"{model} reads only {DESIGNS[model].only} features, and there are none here; "
                "leave it out of --models"
            )
        bundle = untrained_bundle(2, shape=recipe.shape)
        histories = np.zeros((2, LENGTHS[0], bundle.width), np.float32)
        Predictor(bundle).predict(histories, np.ones(2, int))
        bundle.network(torch.from_numpy(histories)).logits.sum().backward()
        torch.optim.AdamW(bundle.network.parameters())

    def fit(self, model: str, seed: int, on_progress: OnProgress) -> Fitted:
        if model in CLASSICAL:
            return self._fit_classical(model, seed)
        trainer = Trainer(self.split, self._recipe_for(model, seed))
        bundle = trainer.run(on_step=lambda step: on_progress(step / trainer.steps))

        def prepare() -> Callable[[], np.ndarray]:
            histories = self.split.examples.histories(bundle.card.columns)
            predictor = Predictor(bundle)
            return lambda: histories.through(predictor.predict, self._tested[0])

        return Fitted(bundle.network, bundle.width, prepare)

    def _fit_classical(self, model: str, seed: int) -> Fitted:
        """As a stream would have it, with the summaries of history that the networks' head reads;
        under the paper's protocol, on single rows as in DataSense's Table 8."""

        def inputs(places: np.ndarray) -> np.ndarray:
            if self.recipe.protocol == "paper":
                return np.nan_to_num(self._histories.rows[places])
            return self._histories.through(summarise, places)

        def logits(places: np.ndarray) -> torch.Tensor:
            return torch.from_numpy(classical.logits(inputs(places)))

        places, _ = self._subset(Side.TRAIN, self.budget.rows_for(model), seed)
        classical = Classical(model, seed, inputs(places), self.labels[places], len(self.classes))
        places, weights = self._subset(Side.VALIDATION, self._validation_size, seed)
        truth, weights = torch.from_numpy(self.labels[places]), torch.from_numpy(weights)
        odds = ATTACK_ODDS if self.recipe.protocol == "stream" else np.inf  # as for the networks
        calibration = fit_calibration(logits(places), truth, weights, odds)

        def predict() -> np.ndarray:
            return calibration.apply(logits(self._tested[0])).numpy()

        return Fitted(classical, len(self._columns), lambda: predict)

    def _recipe_for(self, model: str, seed: int) -> Recipe:
        recipe, design = self.recipe, DESIGNS[model]
        frame = structs.replace(self.frame, readout="average") if design.paper_head else self.frame
        one_pass = max(-(-len(self.split.train) // recipe.batch), _LEAST_EPOCH_STEPS)
        return structs.replace(
            recipe,
            shape=design.shape(frame),
            head_share=recipe.head_share if frame.readout == "newest" else 0,
            features=tuple(c.name for c in self._columns if design.only in (None, c.modality)),
            seed=seed,
            validation_size=self._validation_size,
            epochs=self.budget.epochs or recipe.epochs,
            epoch_steps=self.budget.epoch_steps or min(recipe.epoch_steps or one_pass, one_pass),
        )

    @property
    def _validation_size(self) -> int:
        return min(self.recipe.validation_size, self.budget.test_rows // 2)

    @cached_property
    def _columns(self) -> Columns:
        if not (columns := fit_columns(self.split.examples.rows[self.split.train], self.features)):
            raise InputError("the training runs hold none of the chosen features")
        return columns

    @cached_property
    def _histories(self) -> Histories:
        return self.split.examples.histories(self._columns)

    @cached_property
    def _tested(self) -> tuple[np.ndarray, np.ndarray]:
        return (
            self.whole._tested if self.whole else self._subset(Side.TEST, self.budget.test_rows, 0)
        )

    def _subset(self, side: Side, most: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        places, facts = self.places(side), self.split.examples.facts
        sampler = (
            StreamSampler(self._histories, places, facts, self._columns)
            if self.recipe.protocol == "stream"
            else Sampler(self._histories, places)
        )
        return sampler.subset(most, np.random.default_rng(seed))
