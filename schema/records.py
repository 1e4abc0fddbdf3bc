"""Labelled rows with no device and no time, such as NSL-KDD's connections."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Records:
    names: tuple[str, ...]
    values: np.ndarray  # (rows, names), float32; a code for text, and NaN for a blank
    categories: tuple[int, ...]  # how many codes each column has; 0 for a quantity
    labels: np.ndarray  # (rows,), places in `classes`
    classes: tuple[str, ...]  # the benign one first, where a name shows which it is
    official_test: np.ndarray  # (rows,), bool: from the file that its authors set aside
    is_nsl_kdd: bool = False
    notes: tuple[str, ...] = ()
