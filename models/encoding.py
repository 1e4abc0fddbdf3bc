"""From a window's rows to what a model reads: chosen features, on a signed log scale, z-scored.

An encoded row holds cyber quantities, cyber codes, physical quantities, then physical codes.
Codes stay as they are, and NaN still means absent.
"""

from collections.abc import Iterable
from typing import Literal

import numpy as np
from msgspec import Struct

from ..schema.errors import InputError
from ..schema.features import CYBER, PHYSICAL

Modality = Literal["cyber", "physical"]

CATALOGUE = (*CYBER, *PHYSICAL)
"""The columns of a raw row: a cyber vector, then a physical one."""
MODEL_FEATURES = tuple(feature.name for feature in CATALOGUE if feature.for_models)
_PLACES = {feature.name: place for place, feature in enumerate(CATALOGUE)}

_CHUNK = 2048
_LIMIT = 12.0  # deviations; keeps one absurd value from drowning the rest of its history
_LEAST_SCALE = 0.25  # so that a feature that hardly varied in training is not magnified


class Column(Struct, frozen=True):
    name: str
    categories: int = 0  # for a code
    centre: float = 0.0
    scale: float = 1.0

    @property
    def place(self) -> int:
        return _PLACES[self.name]

    @property
    def modality(self) -> Modality:
        return "cyber" if self.place < len(CYBER) else "physical"


Columns = tuple[Column, ...]


def raw_rows(cyber: np.ndarray, physical: np.ndarray) -> np.ndarray:
    """Float32 from here on, so that training and scoring round alike."""
    largest = np.finfo(np.float32).max
    return np.hstack([cyber, physical]).clip(-largest, largest).astype(np.float32)


def choose_columns(names: Iterable[str] = MODEL_FEATURES) -> Columns:
    """Unscaled columns for these features, in the order of an encoded row."""
    names = set(names)
    if refused := sorted(names - set(MODEL_FEATURES)):
        raise InputError(f"no model input is called {', '.join(refused)}")
    columns = (Column(name, CATALOGUE[_PLACES[name]].categories) for name in names)
    return tuple(sorted(columns, key=lambda c: (c.modality, c.categories > 0, c.place)))


def fit_columns(rows: np.ndarray, names: Iterable[str] = MODEL_FEATURES) -> Columns:
    """Scales from raw training rows. A feature that they never hold is left out."""
    fitted = []
    for column in choose_columns(names):
        values = _signed_log(rows[:, column.place].astype(np.float64))
        values = values[np.isfinite(values)]
        if len(values) and column.categories:
            fitted.append(column)
        elif len(values):
            scale = max(float(values.std()), _LEAST_SCALE)
            fitted.append(Column(column.name, centre=float(values.mean()), scale=scale))
    return tuple(fitted)


class Scaling:
    """Columns as arrays, for encoding one window after another."""

    def __init__(self, columns: Columns) -> None:
        self.places = np.array([column.place for column in columns])
        self.centre, self.scale, self.categories = np.array(
            [(column.centre, column.scale, column.categories) for column in columns], np.float32
        ).T.copy()

    def encode(self, rows: np.ndarray) -> np.ndarray:
        """Raw rows (rows, CATALOGUE) to float32 (rows, columns)."""
        chosen = rows.take(self.places, 1)
        quantities = ((_signed_log(chosen) - self.centre) / self.scale).clip(-_LIMIT, _LIMIT)
        codes = np.where((chosen >= 0) & (chosen < self.categories), chosen, np.nan)
        return np.where(self.categories > 0, codes, quantities).astype(np.float32, copy=False)


def encode_rows(columns: Columns, rows: np.ndarray) -> np.ndarray:
    """For any number of rows, with little memory besides the result."""
    scaling, encoded = Scaling(columns), np.empty((len(rows), len(columns)), np.float32)
    for start in range(0, len(rows), _CHUNK):
        encoded[start : start + _CHUNK] = scaling.encode(rows[start : start + _CHUNK])
    return encoded


def _signed_log(values: np.ndarray) -> np.ndarray:
    return np.copysign(np.log1p(np.abs(values)), values)
