"""A device's history as a model sees it: its padding, and what it shows to be usual."""

from typing import NamedTuple

import numpy as np
import torch
from numba import njit
from torch import Tensor

from ..schema.limits import HISTORY_WINDOWS

LENGTHS = (8, 32, HISTORY_WINDOWS)
"""Histories are padded on the left, with absent rows, to the first of these that holds them."""

_BLOCK = LENGTHS[0]
_RECENT = 3
_UNSETTLED_BLOCKS = 2  # these may belong to the event being judged
_LEAST_RANGE = 0.005
_INFINITY = np.float32(np.inf)
CONTRASTS = 7


def padded_length(used: np.ndarray) -> np.ndarray:
    return np.array(LENGTHS)[np.searchsorted(LENGTHS, used)]


def pad(histories: np.ndarray, used: np.ndarray, members: np.ndarray, length: int) -> np.ndarray:
    """The used rows of these members' histories, after absent ones."""
    padded = np.full((len(members), length, histories.shape[2]), np.nan, np.float32)
    for place, member in enumerate(members):
        padded[place, -used[member] :] = histories[member, -used[member] :]
    return padded


class Usual(NamedTuple):
    """Each is (batch, columns), from the windows before the newest, and NaN if there are none.

    Medians over blocks of 8 windows pass over an attack that fills under half of the history,
    yet keep what the device does once a minute. They also cost an eighth of a plain median.
    """

    level: Tensor
    low: Tensor
    high: Tensor
    peak: Tensor  # the highest value before the last 16 windows, and at least `high`
    calm: Tensor  # the lowest block's mean, which an attack must fill the whole history to raise


def usual_of(histories: Tensor) -> Usual:
    if histories.device.type == "cpu" and histories.dtype == torch.float32:
        return Usual(*torch.from_numpy(_usual_kernel(histories.contiguous().numpy())))
    return reference_usual(histories)


def reference_usual(histories: Tensor) -> Usual:
    blocks = histories.clone()
    blocks[:, -1] = torch.nan
    blocks = blocks.unflatten(1, (-1, _BLOCK))
    lows, highs = blocks.nan_to_num(torch.inf).amin(2), blocks.nan_to_num(-torch.inf).amax(2)
    means = blocks.nanmean(2)
    summaries = torch.stack([means, lows, highs]).masked_fill(means.isnan(), torch.nan)
    level, low, high = summaries.nanmedian(2).values
    highs[:, -_UNSETTLED_BLOCKS:] = -torch.inf
    calm = torch.minimum(means.nan_to_num(torch.inf).amin(1), level)
    return Usual(level, low, high, torch.maximum(highs.amax(1), high), calm)


@njit(cache=True, nogil=True, error_model="numpy")
def _usual_kernel(histories: np.ndarray) -> np.ndarray:
    """Far faster, as every inner loop runs over columns, has no branch and writes few arrays."""
    batch, length, columns = histories.shape
    blocks = length // _BLOCK
    usual = np.empty((5, batch, columns), np.float32)
    summaries = np.empty((3, blocks, columns), np.float32)  # infinite for a block with no values
    means, lows, highs = summaries[0], summaries[1], summaries[2]
    latest = np.full((_BLOCK, columns), np.nan, np.float32)
    for s in range(batch):
        for block in range(blocks - 1):
            rows = histories[s, block * _BLOCK : (block + 1) * _BLOCK]
            _summarise(rows, means[block], lows[block], highs[block])
        for t in range(_BLOCK - 1):
            for c in range(columns):
                latest[t, c] = histories[s, length - _BLOCK + t, c]
        _summarise(latest, means[-1], lows[-1], highs[-1])
        high, peak, calm = usual[2, s], usual[3, s], usual[4, s]
        peak[:] = -_INFINITY
        for block in range(blocks - _UNSETTLED_BLOCKS):
            for c in range(columns):
                value = highs[block, c]
                peak[c] = value if (value > peak[c]) & (value < _INFINITY) else peak[c]
        for statistic in range(3):
            _lower_medians(summaries[statistic], usual[statistic, s])
        for c in range(columns):
            peak[c] = peak[c] if peak[c] > high[c] else high[c]
            calm[c] = means[0, c] if means[0, c] < _INFINITY else np.nan  # they are sorted now
    return usual


@njit(cache=True, nogil=True, error_model="numpy")
def _summarise(rows: np.ndarray, means: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> None:
    zero, one = np.float32(0), np.float32(1)
    for c in range(len(means)):
        count, total, low, high = zero, zero, _INFINITY, -_INFINITY
        for t in range(_BLOCK):
            value = rows[t, c]
            count += one if value == value else zero
            total += value if value == value else zero
            low = value if value < low else low
            high = value if value > high else high
        means[c] = total / count if count else _INFINITY
        lows[c], highs[c] = low, high if count else _INFINITY


@njit(cache=True, nogil=True)
def _lower_medians(rows: np.ndarray, medians: np.ndarray) -> None:
    """Of each column's finite values, by an insertion sort of all columns at once."""
    carried = medians  # swapping two rows of one array would not be vectorised
    for last in range(1, len(rows)):
        for c in range(len(carried)):
            carried[c] = rows[last, c]
        for place in range(last):
            for c in range(len(carried)):
                a, b = rows[place, c], carried[c]
                rows[place, c], carried[c] = (a if a < b else b), (b if a < b else a)
        for c in range(len(carried)):
            rows[last, c] = carried[c]
    medians[:] = np.nan
    for place in range((len(rows) + 1) // 2):
        middle, twice_as_far = rows[place], rows[2 * place]
        for c in range(len(medians)):
            medians[c] = middle[c] if twice_as_far[c] < _INFINITY else medians[c]


def contrasts(histories: Tensor, usual: Usual) -> Tensor:
    """The newest window against the usual: (batch, CONTRASTS * columns), zero where absent."""
    newest, recent = histories[:, -1], histories[:, -1 - _RECENT : -1].nanmean(1)
    spread = usual.high - usual.low
    outside = newest - newest.clamp(usual.low, usual.high)
    views = (
        newest,
        newest.isnan().to(newest.dtype),
        newest - usual.level,
        recent - usual.level,
        (outside / (spread + _LEAST_RANGE)).asinh() / 2,
        (newest - usual.peak).relu(),
        newest - usual.calm,
    )
    return torch.cat(views, 1).nan_to_num(0)
