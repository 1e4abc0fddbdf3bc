"""The folded network's layers for one CPU core, in float32.

A BLAS is no faster on matrices this small, and can neither read overlapping rows in place nor apply
an activation. A row's result is the same, bit for bit, in any batch.
"""

import numpy as np

from ..lanes import (
    LANES,
    kernel,
    load,
    load_whole,
    or_else,
    scratch,
    sigmoid,
    spread,
    store,
    total,
    zeros,
)
from ..scan_kernel import mix_sequence, scan_sequence

_TILE_ROWS = 4  # their sums stay in registers
_BLOCK_ROWS = 64  # multiplied before they are activated, within the first-level cache


@kernel
def _multiply(
    values: np.ndarray, starts: np.ndarray, panels: np.ndarray, spans: np.ndarray, out: np.ndarray
) -> None:
    """out[row] = values[starts[row]:] @ a matrix that is cut into panels of LANES columns.

    Rows may overlap, which makes it a convolution. Outside its span, a panel's rows are zero.
    """
    last = len(starts) - 1
    for panel in range(len(panels)):
        for r0 in range(0, len(starts), _TILE_ROWS):
            r1, r2, r3 = min(r0 + 1, last), min(r0 + 2, last), min(r0 + 3, last)
            at0, at1, at2, at3 = starts[r0], starts[r1], starts[r2], starts[r3]
            sum0 = sum1 = sum2 = sum3 = zeros()
            for k in range(spans[panel, 0], spans[panel, 1]):
                weights = load_whole(panels, (panel, k, 0))
                sum0 += weights * spread(values, (at0 + k,))
                sum1 += weights * spread(values, (at1 + k,))
                sum2 += weights * spread(values, (at2 + k,))
                sum3 += weights * spread(values, (at3 + k,))
            store(out, (r0, panel * LANES), sum0)
            store(out, (r1, panel * LANES), sum1)
            store(out, (r2, panel * LANES), sum2)
            store(out, (r3, panel * LANES), sum3)


@kernel
def _row_starts(rows: int, stride: int) -> np.ndarray:
    starts = np.empty(rows, np.int64)
    for row in range(rows):
        starts[row] = row * stride
    return starts


@kernel
def project(
    x: np.ndarray,
    panels: np.ndarray,
    spans: np.ndarray,
    sigmoid_of: bool,
    times_itself: bool,
    times: np.ndarray,
    plus: np.ndarray,
    out: np.ndarray,
) -> None:
    """An affine map and what follows it. `times` and `plus` are like `out`, or empty."""
    (batch, length, inputs), outputs = x.shape, out.shape[2]
    reach = panels.shape[1] // (inputs + 1) // 2
    together = min(batch, max(1, _BLOCK_ROWS // length))
    padded = np.zeros((together, length + 2 * reach, inputs + 1), np.float32)
    starts = np.empty(together * length, np.int64)
    for s in range(together):
        for t in range(length):
            padded[s, reach + t, inputs] = 1
            starts[s * length + t] = (s * (length + 2 * reach) + t) * (inputs + 1)
    copied, rows = padded[:, :, :inputs], out.reshape(batch * length, outputs)
    for first in range(0, batch, together):
        count = min(together, batch - first)
        for s in range(count):
            for t in range(length):
                for e in range(0, inputs, LANES):
                    store(copied, (s, reach + t, e), load(x, (first + s, t, e)))
        _multiply(padded.ravel(), starts[: count * length], panels, spans, rows[first * length :])
        if not (sigmoid_of or len(times) or len(plus)):
            continue
        for s in range(first, first + count):
            for e in range(0, outputs, LANES):
                for t in range(length):
                    y = load(out, (s, t, e))
                    if sigmoid_of:
                        y = sigmoid(y) * y if times_itself else sigmoid(y)
                    if len(times):
                        y *= load(times, (s, t, e))
                    if len(plus):
                        y += load(plus, (s, t, e))
                    store(out, (s, t, e), y)


@kernel
def both_ways(
    x: np.ndarray,
    gate: np.ndarray,
    taps: np.ndarray,
    tap_bias: np.ndarray,
    x_panels: np.ndarray,
    x_spans: np.ndarray,
    dt_proj: np.ndarray,
    a: np.ndarray,
    skip: np.ndarray,
    out: np.ndarray,
) -> None:
    """Each weight holds the forward direction's, then the backward's. dt_proj ends in its bias."""
    batch, length, channels = x.shape
    rank, states = dt_proj.shape[1] - 1, a.shape[1]
    u, raw = scratch(length, channels), scratch(length, channels)
    selected = scratch(length, x_panels.shape[1] * LANES)
    b, c = selected[:, rank:], selected[:, rank + states :]
    starts = _row_starts(length, channels)
    for s in range(batch):
        y = out[s]
        for way in range(2):
            mix_sequence(x[s], taps[way], tap_bias[way], way == 1, u)
            _multiply(u.ravel(), starts, x_panels[way], x_spans[way], selected)
            for e in range(0, channels, LANES):
                for t in range(length):
                    raw_t = load(dt_proj, (way, rank, e))
                    for r in range(rank):
                        raw_t += load(dt_proj, (way, r, e)) * spread(selected, (t, r))
                    store(raw, (t, e), raw_t)
                    so_far = load(y, (t, e)) if way else zeros()
                    store(y, (t, e), so_far + load(u, (t, e)) * load(skip, (way, e)))
            scan_sequence(u, raw, a[way], b, c, way == 1, y)
        for t in range(length):
            for e in range(0, channels, LANES):
                store(y, (t, e), load(y, (t, e)) * load(gate, (s, t, e)))


@kernel
def stem(
    rows: np.ndarray,
    level: np.ndarray,
    start: int,
    stop: int,
    embeddings: np.ndarray,
    categories: np.ndarray,
    panels: np.ndarray,
    spans: np.ndarray,
    out: np.ndarray,
) -> None:
    """`Stem.forward`, whose wide views never leave the cache. `level` may be empty."""
    batch, length, _ = rows.shape
    count, code_width, inputs = stop - start, embeddings.shape[2], panels.shape[1]
    observed = 2 * count + len(categories) * code_width
    views, starts = np.zeros((length, inputs), np.float32), _row_starts(length, inputs)
    values, present, absent = rows[:, :, start:stop], views[:, :count], views[:, count : 2 * count]
    usual, distance = level[:, start:stop], views[:, observed + 1 : inputs - 1]
    for s in range(batch):
        for t in range(length):
            missing = zeros()
            for e in range(0, count, LANES):
                value = load(values, (s, t, e))
                is_missing = or_else(value * 0, 1)
                missing += is_missing
                store(present, (t, e), or_else(value, 0))
                store(absent, (t, e), is_missing)
                if len(level):
                    store(distance, (t, e), or_else(value - load(usual, (s, e)), 0))
            for field in range(len(categories)):
                code = rows[s, t, stop + field]
                code = int(code) if 0 <= code < categories[field] else categories[field]
                for k in range(code_width):
                    views[t, 2 * count + field * code_width + k] = embeddings[field, code, k]
            views[t, observed], views[t, inputs - 1] = total(missing) < count, 1
        _multiply(views.ravel(), starts, panels, spans, out[s])


@kernel
def normalise(x: np.ndarray, epsilon: float, out: np.ndarray) -> None:
    batch, length, channels = x.shape
    share = np.float32(1 / channels)
    scales = np.empty(length, np.float32)
    for s in range(batch):
        # Three short passes overlap their rows, where one long one would wait on each.
        for t in range(length):
            sums = zeros()
            for e in range(0, channels, LANES):
                sums += load(x, (s, t, e))
            mean = total(sums) * share
            for e in range(0, channels, LANES):
                store(out, (s, t, e), load(x, (s, t, e)) - mean)
        for t in range(length):
            squares = zeros()
            for e in range(0, channels, LANES):
                centred = load(out, (s, t, e))
                squares += centred * centred
            scales[t] = total(squares) * share + np.float32(epsilon)
        for t in range(length):
            scale = np.float32(1) / np.sqrt(scales[t])
            for e in range(0, channels, LANES):
                store(out, (s, t, e), load(out, (s, t, e)) * scale)


@kernel
def summarise(x: np.ndarray, out: np.ndarray) -> None:
    """out: (batch, 4, channels)."""
    batch, length, channels = x.shape
    for s in range(batch):
        for e in range(0, channels, LANES):
            sums = zeros()
            for t in range(length):
                sums += load(x, (s, t, e))
            store(out, (s, 0, e), sums / length)
            store(out, (s, 1, e), load(x, (s, 0, e)))
            store(out, (s, 2, e), load(x, (s, length - 2, e)))
            store(out, (s, 3, e), load(x, (s, length - 1, e)))
