"""Helpers for arrays of fixed-width records."""

from collections.abc import Sequence

import numpy as np


def require_records(array: np.ndarray, dtype: np.dtype) -> None:
    """Kernels do not check bounds, so an array from a topic must be what it claims to be."""
    if array.dtype != dtype or array.ndim != 1:
        raise ValueError(
            f"expected a list of records with the fields {', '.join(dtype.names or ())}"
        )


def join_records(parts: Sequence[np.ndarray], dtype: np.dtype) -> np.ndarray:
    """Like `np.concatenate`, which is ten times slower because it copies field by field."""
    raw = [np.ascontiguousarray(part).view(np.uint8) for part in parts]
    return np.concatenate(raw).view(dtype) if raw else np.empty(0, dtype)


def grown(array: np.ndarray, rows: int) -> np.ndarray:
    """The array with at least `rows` rows; the new ones are zeros."""
    if len(array) >= rows:
        return array
    larger = np.zeros((rows, *array.shape[1:]), array.dtype)
    larger[: len(array)].view(np.uint8)[:] = array.view(np.uint8)
    return larger
