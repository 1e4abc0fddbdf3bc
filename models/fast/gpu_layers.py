"""The folded network's layers for GPUs, in Triton. Tensors may be half precision; sums are not.

Tiles are the same for any batch, so a row's result is too, bit for bit. A BLAS picks its tiles by
the batch, and half precision would magnify the difference past what confidences may vary by.
"""

# Triton's language is not Python to a type checker.
# pyright: reportArgumentType=false, reportGeneralTypeIssues=false
# ruff: noqa: ANN001, ANN202

from collections.abc import Callable

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..blocks import BiMamba
from ..cpsnet import Stem
from ..scan_triton import OPTIONS, mix_ways, scan_ways
from .affine import affine, side_by_side
from .fold import Activation, Plain

_TILE_ROWS, _TILE_INPUTS, _TILE_VALUES = 64, 32, 4096


@triton.jit(do_not_specialize=["rows", "length"])
def _project(
    x, weight, bias, times, plus, out, rows, length,
    INPUTS: tl.constexpr, OUTPUTS: tl.constexpr, TAPS: tl.constexpr,
    SIGMOID_OF: tl.constexpr, TIMES_ITSELF: tl.constexpr,
    TILE_ROWS: tl.constexpr, TILE_INPUTS: tl.constexpr, TILE_OUTPUTS: tl.constexpr,
):  # fmt: skip
    row = (tl.program_id(0).to(tl.int64) * TILE_ROWS + tl.arange(0, TILE_ROWS))[:, None]
    column = (tl.program_id(1) * TILE_OUTPUTS + tl.arange(0, TILE_OUTPUTS))[None, :]
    y, t = tl.zeros((TILE_ROWS, TILE_OUTPUTS), tl.float32), row % length
    for tap in range(TAPS):
        shift = tap - TAPS // 2
        inside = (row < rows) & (t + shift >= 0) & (t + shift < length)
        for first in range(0, INPUTS, TILE_INPUTS):
            k = first + tl.arange(0, TILE_INPUTS)
            left = x + (row + shift) * INPUTS + k[None, :]
            right = weight + (tap * INPUTS + k[:, None]) * OUTPUTS + column
            values = tl.load(left, mask=inside & (k[None, :] < INPUTS), other=0.0)
            weights = tl.load(right, mask=(k[:, None] < INPUTS) & (column < OUTPUTS), other=0.0)
            y = tl.dot(values.to(weights.dtype), weights, y, input_precision="ieee")
        own_bias = tl.load(bias + tap * OUTPUTS + column, mask=column < OUTPUTS, other=0.0)
        y += tl.where(inside, own_bias, 0.0)
    if TIMES_ITSELF:
        y *= tl.sigmoid(y)
    elif SIGMOID_OF:
        y = tl.sigmoid(y)
    at, real = row * OUTPUTS + column, (row < rows) & (column < OUTPUTS)
    if times is not None:
        y *= tl.load(times + at, mask=real).to(tl.float32)
    if plus is not None:
        y += tl.load(plus + at, mask=real).to(tl.float32)
    tl.store(out + at, y, mask=real)


@triton.jit(do_not_specialize=["rows"])
def _normalise(
    x, out, rows, epsilon, CHANNELS: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr
):
    row = (tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS))[:, None]
    e = tl.arange(0, BLOCK)[None, :]
    at, real = row * CHANNELS + e, (row < rows) & (e < CHANNELS)
    values = tl.load(x + at, mask=real, other=0.0).to(tl.float32)
    centred = tl.where(real, values - tl.sum(values, 1)[:, None] / CHANNELS, 0.0)
    variance = tl.sum(centred * centred, 1)[:, None] / CHANNELS
    tl.store(out + at, centred / tl.sqrt(variance + epsilon), mask=real)


@triton.jit(do_not_specialize=["length"])
def _summarise(x, out, length, CHANNELS: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    sequence, e = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)[None, :]
    source, target = x + sequence * length * CHANNELS + e, out + sequence * 4 * CHANNELS + e
    sums, real = tl.zeros((ROWS, BLOCK), tl.float32), e < CHANNELS
    for first in range(0, length, ROWS):
        t = first + tl.arange(0, ROWS)[:, None]
        sums += tl.load(source + t * CHANNELS, mask=(t < length) & real, other=0.0).to(tl.float32)
    tl.store(target, tl.sum(sums, 0)[None, :] / length, mask=real)
    tl.store(target + CHANNELS, tl.load(source, mask=real), mask=real)
    for back in tl.static_range(1, 3):
        row = tl.load(source + (length - back) * CHANNELS, mask=real)
        tl.store(target + (4 - back) * CHANNELS, row, mask=real)


class GpuLayers:
    def __init__(self, device: torch.device, dtype: torch.dtype) -> None:
        self._device, self._dtype = device, dtype

    def projection(
        self, weight: Tensor, activation: Activation = Activation.NONE
    ) -> Callable[..., Tensor]:
        matrix, bias = self._place(weight[:, :-1], self._dtype), self._place(weight[:, -1])
        taps, inputs, outputs = matrix.shape
        tile_outputs = 32 if outputs % 64 in range(1, 33) else 64

        def project(
            x: Tensor,
            times: Tensor | None = None,
            plus: Tensor | None = None,
            out: Tensor | None = None,
        ) -> Tensor:
            batch, length, _ = x.shape
            out = matrix.new_empty(batch, length, outputs) if out is None else out
            grid = triton.cdiv(batch * length, _TILE_ROWS), triton.cdiv(outputs, tile_outputs)
            _project[grid](
                x, matrix, bias, times, plus, out, batch * length, length, inputs, outputs, taps,
                activation != Activation.NONE, activation == Activation.SILU,
                _TILE_ROWS, _TILE_INPUTS, tile_outputs, **OPTIONS,
            )  # fmt: skip
            return out

        return project

    def both_ways(self, mamba: BiMamba) -> Callable[[Tensor, Tensor], Tensor]:
        ways = mamba.forwards, mamba.backwards
        taps, tap_bias, a_log, skip = (
            self._place(torch.stack([getattr(way, name) for way in ways]))
            for name in ("taps", "tap_bias", "a_log", "skip")
        )
        a, (rank, states, _), selections = -a_log.exp(), ways[0].sizes, []
        for way in ways:
            # On tensor cores a full-rank step size costs less than a second pass would.
            dt, b_and_c = affine(way.x_proj).split([rank, 2 * states], -1)
            selections.append(self.projection(side_by_side([affine(dt, way.dt_proj), b_and_c])))
        sizes = [a.shape[-1], states, states]

        def scan(content: Tensor, gate: Tensor) -> Tensor:
            u = mix_ways(content, taps, tap_bias)
            selected = u.new_empty(*u.shape[:-1], sum(sizes))
            for way, select in enumerate(selections):
                select(u[way], out=selected[way])
            raw, b, c = selected.split(sizes, -1)
            return torch.add(*scan_ways(u, raw, a, b, c, skip=skip, gate=gate))

        return scan

    def stem(self, stem: Stem) -> Stem:
        stem.add_module("proj", Plain(self.projection(affine(stem.proj))))
        return stem

    def normalise(self, x: Tensor, epsilon: float) -> Tensor:
        out, rows, sizes = torch.empty_like(x), x.shape[0] * x.shape[1], _row_tiles(x)
        _normalise[(triton.cdiv(rows, sizes["ROWS"]),)](x, out, rows, epsilon, **sizes)
        return out

    def summarise(self, x: Tensor) -> Tensor:
        batch, length, channels = x.shape
        out = x.new_empty(batch, 1, 4 * channels)
        _summarise[(batch,)](x, out, length, **_row_tiles(x))
        return out

    def _place(self, weight: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        return weight.to(self._device, dtype).contiguous()


def _row_tiles(x: Tensor) -> dict[str, int]:
    block = triton.next_power_of_2(x.shape[2])
    return {
        "CHANNELS": x.shape[2],
        "ROWS": min(_TILE_VALUES // block, 64),
        "BLOCK": block,
        **OPTIONS,
    }
