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
CONTRASTS = 6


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
    return Usual(level, low, high, torch.maximum(highs.amax(1), high))


@njit(cache=True, nogil=True, error_model="numpy")
def _usual_kernel(histories: np.ndarray) -> np.ndarray:
    """Twenty times faster, as every inner loop runs over columns and has no branch."""
    batch, length, columns = histories.shape
    blocks, zero, one = length // _BLOCK, np.float32(0), np.float32(1)
    infinity = np.float32(np.inf)
    usual = np.empty((4, batch, columns), np.float32)
    summaries = np.empty((3, blocks, columns), np.float32)  # infinite for a block with no values
    counts, peak = np.empty(columns, np.float32), np.empty(columns, np.float32)
    for s in range(batch):
        peak[:] = -infinity
        for block in range(blocks):
            mean, low, high = summaries[0, block], summaries[1, block], summaries[2, block]
            counts[:], mean[:], low[:], high[:] = zero, zero, infinity, -infinity
            for t in range(block * _BLOCK, min((block + 1) * _BLOCK, length - 1)):
                for c in range(columns):
                    value = histories[s, t, c]
                    counts[c] += one if value == value else zero
                    mean[c] += value if value == value else zero
                    low[c] = value if value < low[c] else low[c]
                    high[c] = value if value > high[c] else high[c]
            settled = block < blocks - _UNSETTLED_BLOCKS
            for c in range(columns):
                peak[c] = high[c] if settled & (high[c] > peak[c]) else peak[c]
                mean[c] = mean[c] / counts[c] if counts[c] else infinity
                high[c] = high[c] if counts[c] else infinity
        for statistic in range(3):
            _lower_medians(summaries[statistic], usual[statistic, s])
        for c in range(columns):
            usual[3, s, c] = peak[c] if peak[c] > usual[2, s, c] else usual[2, s, c]
    return usual


@njit(cache=True, nogil=True)
def _lower_medians(rows: np.ndarray, medians: np.ndarray) -> None:
    """Of each column's finite values, by an insertion sort of all columns at once."""
    for last in range(1, len(rows)):
        for place in range(last, 0, -1):
            above, below = rows[place - 1], rows[place]
            for c in range(len(medians)):
                a, b = above[c], below[c]
                above[c], below[c] = (a if a < b else b), (b if a < b else a)
    for c in range(len(medians)):
        finite = len(rows)
        while finite and rows[finite - 1, c] == np.inf:
            finite -= 1
        medians[c] = rows[(finite - 1) // 2, c] if finite else np.nan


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
    )
    return torch.cat(views, 1).nan_to_num(0)
