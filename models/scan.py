"""Mamba's two sequence operations (Gu and Dao, 2023): plain references, and the back end's choice.

With `reverse`, time runs from the last step to the first.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .scan_kernel import mix_backward, mix_forward, scan_backward, scan_forward


def scan_backend(device: torch.device, dtype: torch.dtype = torch.float32) -> str:
    return "numba" if device.type == "cpu" and dtype == torch.float32 else "reference"


def causal_mix(x: Tensor, taps: Tensor, bias: Tensor, reverse: bool) -> Tensor:
    if scan_backend(x.device, x.dtype) == "numba":
        return _run_kernels(mix_forward, mix_backward, reverse, x, taps, bias)
    return reference_mix(x, taps, bias, reverse)


def selective_scan(
    u: Tensor, raw: Tensor, a: Tensor, b: Tensor, c: Tensor, reverse: bool
) -> Tensor:
    if scan_backend(u.device, u.dtype) == "numba":
        return _run_kernels(scan_forward, scan_backward, reverse, u, raw, a, b, c)
    return reference_scan(u, raw, a, b, c, reverse)


def reference_mix(x: Tensor, taps: Tensor, bias: Tensor, reverse: bool) -> Tensor:
    """A depthwise causal convolution, then SiLU.

    x: (batch, length, channels); taps: (lags, channels), the present first; bias: (channels,).
    """
    if reverse:
        return reference_mix(x.flip(1), taps, bias, False).flip(1)
    lagged = (functional.pad(x, (0, 0, lag, 0))[:, : x.shape[1]] for lag in range(len(taps)))
    return functional.silu(sum((tap * past for tap, past in zip(taps, lagged, strict=True)), bias))


def reference_scan(
    u: Tensor, raw: Tensor, a: Tensor, b: Tensor, c: Tensor, reverse: bool
) -> Tensor:
    """h[t] = exp(delta[t] a) h[t - 1] + delta[t] b[t] u[t] and y[t] = c[t] . h[t].

    u and raw: (batch, length, channels), where delta = softplus(raw); a: (states, channels),
    never positive; b and c: (batch, length, states).
    """
    steps = list(zip(*(x.unbind(1) for x in (u, functional.softplus(raw), b, c)), strict=True))
    h, y = u.new_zeros(len(u), *a.shape), []
    for u_t, delta_t, b_t, c_t in reversed(steps) if reverse else steps:
        h = torch.exp(delta_t[:, None] * a) * h + (delta_t * u_t)[:, None] * b_t[..., None]
        y.append((h * c_t[..., None]).sum(1))
    return torch.stack(y[::-1] if reverse else y, 1)


class _Kernels(torch.autograd.Function):
    """A forward and a backward kernel as one differentiable operation."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        forward, ctx.kernel, ctx.reverse, *tensors = arguments
        tensors = [tensor.detach().contiguous() for tensor in tensors]
        ctx.save_for_backward(*tensors)
        return torch.from_numpy(forward(*(tensor.numpy() for tensor in tensors), ctx.reverse))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        inputs = (tensor.numpy() for tensor in ctx.saved_tensors)
        found = ctx.kernel(*inputs, ctx.reverse, gradients[0].contiguous().numpy())
        return None, None, None, *map(torch.from_numpy, found)


_run_kernels: Callable[..., Any] = _Kernels.apply
