"""A trained model as one safetensors file: weights, and a JSON card that says how to use them."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from msgspec import Meta, MsgspecError, Struct, json

from ..schema.errors import InputError
from .cpsnet import PRESETS, CpsnetShape
from .encoding import Columns, Scaling, choose_columns, raw_rows
from .labels import LABEL_SETS
from .network import Network
from .rivals.shapes import AblationShape, EncoderShape
from .storage import read_tensors, write_tensors

FORMAT = 1
SHIPPED = Path(__file__).with_name("shipped.safetensors")

Shape = CpsnetShape | EncoderShape | AblationShape
"""A tagged struct with `build(columns, classes)`. Another kind of network joins as a union."""


class Calibration(Struct, frozen=True):
    temperature: Annotated[float, Meta(gt=0)] = 1.0
    benign_bias: float = 0.0  # undoes the oversampling of attacks in training

    def apply(self, logits: torch.Tensor) -> torch.Tensor:
        scaled = logits / self.temperature
        scaled[:, 0] += self.benign_bias
        return scaled.softmax(1)


class Card(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    shape: Shape
    columns: Columns
    classes: tuple[str, ...]  # benign first
    calibration: Calibration = Calibration()
    provenance: dict[str, Any] = {}


@dataclass(frozen=True)
class Bundle:
    card: Card
    network: Network

    @property
    def classes(self) -> tuple[str, ...]:
        return self.card.classes

    @property
    def width(self) -> int:
        return len(self.card.columns)

    @cached_property
    def version(self) -> str:
        """Changes with anything that changes a prediction."""
        card = self.card
        digest = hashlib.sha256(json.encode((card.shape, card.columns, card.calibration)))
        for tensor in self.network.state_dict().values():
            digest.update(tensor.cpu().numpy().tobytes())
        shape = card.shape
        name = shape.encoder if isinstance(shape, EncoderShape) else shape.__struct_config__.tag
        return f"{name}-{len(self.classes)}-{digest.hexdigest()[:10]}"

    @cached_property
    def _scaling(self) -> Scaling:
        return Scaling(self.card.columns)

    def encode(self, cyber: np.ndarray, physical: np.ndarray) -> np.ndarray:
        """A window's vectors as the rows that a history stores: float32 (rows, width)."""
        return self._scaling.encode(raw_rows(cyber, physical))

    def save(self, path: Path) -> None:
        write_tensors(path, self.network.state_dict(), "card", json.encode(self.card))


def untrained_bundle(classes: int = 50, seed: int = 0, shape: Shape = PRESETS["tiny"]) -> Bundle:
    """Random weights, for tests and benchmarks."""
    card = Card(shape=shape, columns=choose_columns(), classes=LABEL_SETS[classes])
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return Bundle(card, shape.build(card.columns, classes).eval())


def load_bundle(path: Path | None = None) -> Bundle:
    path = path or SHIPPED
    weights, text = read_tensors(path, "card", "a model bundle")
    card = _read_card(path, text)
    network = card.shape.build(card.columns, len(card.classes))
    wanted = {name: (value.shape, value.dtype) for name, value in network.state_dict().items()}
    found = {name: (value.shape, value.dtype) for name, value in weights.items()}
    if found != wanted or not all(value.isfinite().all() for value in weights.values()):
        raise InputError(f"{path}: its weights are damaged or do not fit its card; train it again")
    network.load_state_dict(weights)
    return Bundle(card, network.eval())


class _Versioned(Struct):
    format: int


def _read_card(path: Path, text: str) -> Card:
    try:
        if (found := json.decode(text, type=_Versioned).format) != FORMAT:
            raise InputError(
                f"{path}: bundle format {found}, but this release reads {FORMAT}; "
                "use the release that trained it, or train it again"
            )
        card = json.decode(text, type=Card)
    except (MsgspecError, RecursionError) as error:
        raise InputError(f"{path}: its card is damaged ({error}); train it again") from error
    if problem := _misfit(card):
        raise InputError(f"{path} does not fit this release: {problem}; train it again")
    return card


def _misfit(card: Card) -> str | None:
    if card.classes not in LABEL_SETS.values():
        known = {name for names in LABEL_SETS.values() for name in names}
        strange = ", ".join(sorted(set(card.classes) - known))
        return f"no class is called {strange}" if strange else "its classes have changed"
    try:
        current = choose_columns(column.name for column in card.columns)
    except InputError as error:
        return str(error)
    if not current or len(current) != len(card.columns):
        return "it must list each of its features once"
    for column, now in zip(card.columns, current, strict=True):
        # Codes are only ever appended, and one that the model never met reads as missing.
        fits = 0 < column.categories <= now.categories or column.categories == now.categories
        if column.name != now.name or not fits or column.scale <= 0:
            return f"the feature {column.name} has changed"
    return None
