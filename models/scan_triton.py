"""Mamba's short convolution and selective scan for GPUs, forward and backward.

Tensors are (ways, batch, length, channels): one launch runs both directions, with no flips, and
way `w` runs backwards if `w + reverse` is odd. A scan's program walks one sequence for one block of
channels, with its states in registers. Sums are float32 whatever the tensors are.
"""

# Triton's language is not Python to a type checker.
# pyright: reportArgumentType=false, reportGeneralTypeIssues=false
# ruff: noqa: ANN001, ANN202

import torch
import triton
import triton.language as tl
from torch import Tensor

_LOG2_E = tl.constexpr(1.4426950408889634)
_MIX_ROWS = 32
OPTIONS = {"enable_fp_fusion": True}  # Triton's default differs between its releases


@triton.jit
def _softplus(x):
    z = tl.exp(-tl.abs(x))
    # 1 + z would round most of a small z away.
    small = z * (1 - z * (0.5 - z * (1 / 3 - z * 0.25)))
    return tl.maximum(x, 0.0) + tl.where(z < 0.03, small, tl.log(1 + z))


@triton.jit
def _read(pointer, mask):
    return tl.load(pointer, mask=mask, other=0.0).to(tl.float32)


@triton.jit
def _lagged(x, row, e, lag, backwards, rows, length, CHANNELS: tl.constexpr):
    """x's rows as they were `lag` steps earlier, and zero before their sequence began."""
    shift = tl.where(backwards, lag, -lag)
    t = row % length + shift
    inside = (row < rows) & (t >= 0) & (t < length)
    return _read(x + (row + shift) * CHANNELS + e, inside & (e < CHANNELS))


@triton.jit
def _convolve(x, taps, row, e, backwards, rows, length, CHANNELS: tl.constexpr, LAGS: tl.constexpr):
    mixed = _read(taps + e, e < CHANNELS) * _lagged(x, row, e, 0, backwards, rows, length, CHANNELS)
    for lag in tl.static_range(1, LAGS):
        tap = _read(taps + lag * CHANNELS + e, e < CHANNELS)
        mixed += tap * _lagged(x, row, e, lag, backwards, rows, length, CHANNELS)
    return mixed


@triton.jit(do_not_specialize=["rows", "length", "reverse"])
def _mix(
    x, taps, bias, u, rows, length, reverse,
    CHANNELS: tl.constexpr, LAGS: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """With no bias there is no SiLU either, which makes it its own gradient's transpose."""
    row = (tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS))[:, None]
    e, way = (tl.program_id(1) * BLOCK + tl.arange(0, BLOCK))[None, :], tl.program_id(2)
    backwards, own_taps = (way + reverse) % 2 == 1, taps + way * LAGS * CHANNELS
    mixed = _convolve(x, own_taps, row, e, backwards, rows, length, CHANNELS, LAGS)
    if bias is not None:
        mixed += _read(bias + way * CHANNELS + e, e < CHANNELS)
        mixed *= tl.sigmoid(mixed)
    tl.store(u + (way * rows + row) * CHANNELS + e, mixed, mask=(row < rows) & (e < CHANNELS))


@triton.jit(do_not_specialize=["rows", "length", "reverse"])
def _mix_gradients(
    x, taps, bias, du, dmixed, dweights, rows, length, reverse,
    CHANNELS: tl.constexpr, LAGS: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """dweights: (blocks of rows, LAGS + 1, CHANNELS), the taps' gradients and then the bias's."""
    row = (tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS))[:, None]
    e = (tl.program_id(1) * BLOCK + tl.arange(0, BLOCK))[None, :]
    backwards, real = reverse == 1, (row < rows) & (e < CHANNELS)
    mixed = _convolve(x, taps, row, e, backwards, rows, length, CHANNELS, LAGS)
    mixed += _read(bias + e, e < CHANNELS)
    gate = tl.sigmoid(mixed)
    gradient = _read(du + row * CHANNELS + e, real) * gate * (1 + mixed * (1 - gate))
    tl.store(dmixed + row * CHANNELS + e, gradient, mask=real)
    own = dweights + tl.program_id(0) * (LAGS + 1) * CHANNELS + e
    for lag in tl.static_range(LAGS):
        past = _lagged(x, row, e, lag, backwards, rows, length, CHANNELS)
        tl.store(own + lag * CHANNELS, tl.sum(gradient * past, 0)[None, :], mask=e < CHANNELS)
    tl.store(own + LAGS * CHANNELS, tl.sum(gradient, 0)[None, :], mask=e < CHANNELS)


@triton.jit(do_not_specialize=["length", "reverse"])
def _scan(
    u, raw, a, b, c, skip, gate, y, states, length, reverse,
    RAW_STRIDE: tl.constexpr, BC_STRIDE: tl.constexpr, CHANNELS: tl.constexpr,
    STATES: tl.constexpr, BLOCK: tl.constexpr, STATE_BLOCK: tl.constexpr,
):  # fmt: skip
    """`skip` with `gate`, and `states`, where each step's state is kept, may be None."""
    sequence, way = tl.program_id(0).to(tl.int64), tl.program_id(2)
    e, n = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK), tl.arange(0, STATE_BLOCK)
    has_e, has_n = e < CHANNELS, n < STATES
    tile, has_tile = n[:, None] * CHANNELS + e[None, :], has_n[:, None] & has_e[None, :]
    rates = _read(a + way * STATES * CHANNELS + tile, has_tile) * _LOG2_E
    h = tl.zeros((STATE_BLOCK, BLOCK), tl.float32)
    for step in range(length):
        t = tl.where((way + reverse) % 2 == 1, length - 1 - step, step)
        row = (way * tl.num_programs(0) + sequence) * length + t
        u_t = _read(u + row * CHANNELS + e, has_e)
        dt = _softplus(_read(raw + row * RAW_STRIDE + e, has_e))
        b_t, c_t = _read(b + row * BC_STRIDE + n, has_n), _read(c + row * BC_STRIDE + n, has_n)
        h = tl.exp2(dt[None, :] * rates) * h + (dt * u_t)[None, :] * b_t[:, None]
        y_t = tl.sum(h * c_t[:, None], 0)
        if gate is not None:
            y_t += u_t * _read(skip + way * CHANNELS + e, has_e)
            y_t *= _read(gate + (sequence * length + t) * CHANNELS + e, has_e)
        tl.store(y + row * CHANNELS + e, y_t, mask=has_e)
        if states is not None:
            tl.store(states + row * STATES * CHANNELS + tile, h, mask=has_tile)


@triton.jit(do_not_specialize=["length", "reverse"])
def _scan_gradients(
    u, raw, a, b, c, states, dy, du, draw, da, db, dc, length, reverse,
    CHANNELS: tl.constexpr, STATES: tl.constexpr, BLOCK: tl.constexpr, STATE_BLOCK: tl.constexpr,
):  # fmt: skip
    """da is for each sequence, and db and dc for each block: atomic sums would not repeat."""
    sequence, block = tl.program_id(0).to(tl.int64), tl.program_id(1)
    e, n = block * BLOCK + tl.arange(0, BLOCK), tl.arange(0, STATE_BLOCK)
    has_e, has_n = e < CHANNELS, n < STATES
    tile, has_tile = n[:, None] * CHANNELS + e[None, :], has_n[:, None] & has_e[None, :]
    rates = _read(a + tile, has_tile)
    dh, da_sum = tl.zeros_like(rates), tl.zeros_like(rates)
    onwards = 1 - 2 * reverse
    row = sequence * length + (length - 1) * (1 - reverse)
    h = _read(states + row * STATES * CHANNELS + tile, has_tile)
    for undone in range(length):
        has_past = tl.minimum(length - 1 - undone, 1)
        at, earlier = row * CHANNELS + e, row - onwards * has_past
        before = _read(states + earlier * STATES * CHANNELS + tile, has_tile) * has_past
        u_t, raw_t, dy_t = _read(u + at, has_e), _read(raw + at, has_e), _read(dy + at, has_e)
        b_t, c_t = _read(b + row * STATES + n, has_n), _read(c + row * STATES + n, has_n)
        dt = _softplus(raw_t)
        dstate = dh + dy_t[None, :] * c_t[:, None]
        dh = dstate * tl.exp(dt[None, :] * rates)
        dexponent, ddrive = dh * before, tl.sum(dstate * b_t[:, None], 0)
        da_sum += dexponent * dt[None, :]
        ddt = tl.sum(dexponent * rates, 0) + ddrive * u_t
        tl.store(du + at, ddrive * dt, mask=has_e)
        tl.store(draw + at, ddt * tl.sigmoid(raw_t), mask=has_e)
        own = (row * tl.num_programs(1) + block) * STATES + n
        tl.store(db + own, tl.sum(dstate * (dt * u_t)[None, :], 1), mask=has_n)
        tl.store(dc + own, tl.sum(h * dy_t[None, :], 1), mask=has_n)
        h, row = before, earlier
    tl.store(da + sequence * STATES * CHANNELS + tile, da_sum, mask=has_tile)


def _blocks(channels: int) -> tuple[int, dict[str, int]]:
    block = min(64, triton.next_power_of_2(channels))
    return triton.cdiv(channels, block), {"CHANNELS": channels, "BLOCK": block, **OPTIONS}


def _scan_blocks(a: Tensor) -> tuple[int, dict[str, int]]:
    states, (blocks, sizes) = a.shape[-2], _blocks(a.shape[-1])
    state_block = triton.next_power_of_2(states)
    warps = max(1, min(8, state_block * sizes["BLOCK"] // 512))  # 16 states to a thread
    return blocks, {**sizes, "STATES": states, "STATE_BLOCK": state_block, "num_warps": warps}


def mix_ways(x: Tensor, taps: Tensor, bias: Tensor | None, reverse: bool = False) -> Tensor:
    """The ways share x (batch, length, channels). taps: (ways, lags, channels)."""
    (batch, length, channels), (ways, lags, _) = x.shape, taps.shape
    u, rows, (blocks, sizes) = x.new_empty(ways, *x.shape), batch * length, _blocks(channels)
    _mix[triton.cdiv(rows, _MIX_ROWS), blocks, ways](
        x, taps, bias, u, rows, length, int(reverse), LAGS=lags, ROWS=_MIX_ROWS, **sizes
    )
    return u


def scan_ways(
    u: Tensor,
    raw: Tensor,
    a: Tensor,
    b: Tensor,
    c: Tensor,
    reverse: bool = False,
    *,
    skip: Tensor | None = None,
    gate: Tensor | None = None,
    states: Tensor | None = None,
) -> Tensor:
    """raw, b and c may be columns of one wider tensor. The ways share the gate."""
    (ways, batch, length, _), (blocks, sizes), y = u.shape, _scan_blocks(a), torch.empty_like(u)
    strides = {"RAW_STRIDE": raw.stride(-2), "BC_STRIDE": b.stride(-2)}
    _scan[batch, blocks, ways](
        u, raw, a, b, c, skip, gate, y, states, length, int(reverse), **strides, **sizes
    )
    return y


def mix_forward(x: Tensor, taps: Tensor, bias: Tensor, reverse: bool) -> Tensor:
    return mix_ways(x, taps[None], bias, reverse).squeeze_(0)


def mix_backward(
    x: Tensor, taps: Tensor, bias: Tensor, reverse: bool, du: Tensor
) -> tuple[Tensor, ...]:
    (batch, length, channels), lags = x.shape, len(taps)
    rows, (blocks, sizes) = batch * length, _blocks(channels)
    dmixed = torch.empty_like(x)
    dweights = x.new_empty(triton.cdiv(rows, _MIX_ROWS), lags + 1, channels)
    _mix_gradients[len(dweights), blocks](
        x, taps, bias, du, dmixed, dweights, rows, length, int(reverse),
        LAGS=lags, ROWS=_MIX_ROWS, **sizes,
    )  # fmt: skip
    summed = dweights.sum(0)
    return mix_ways(dmixed, taps[None], None, not reverse)[0], summed[:-1], summed[-1]


def scan_forward(u: Tensor, raw: Tensor, a: Tensor, b: Tensor, c: Tensor, reverse: bool) -> Tensor:
    return scan_ways(u[None], raw, a, b, c, reverse).squeeze_(0)


def scan_backward(
    u: Tensor, raw: Tensor, a: Tensor, b: Tensor, c: Tensor, reverse: bool, dy: Tensor
) -> tuple[Tensor, ...]:
    """The states are found again, so that only one layer's are ever in memory."""
    (batch, length, _), (blocks, sizes) = u.shape, _scan_blocks(a)
    states = u.new_empty(batch, length, *a.shape)
    scan_ways(u[None], raw, a, b, c, reverse, states=states)
    du, draw, da = torch.empty_like(u), torch.empty_like(u), u.new_empty(batch, *a.shape)
    db, dc = (u.new_empty(batch, length, blocks, len(a)) for _ in range(2))
    _scan_gradients[batch, blocks](
        u, raw, a, b, c, states, dy, du, draw, da, db, dc, length, int(reverse), **sizes
    )
    return du, draw, da.sum(0), db.sum(2), dc.sum(2)
