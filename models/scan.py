"""Mamba's selective scan (Gu and Dao, 2023): a plain reference, and the choice of back end.

    h[t] = exp(delta[t] * a) * h[t - 1] + delta[t] * b[t] * u[t]        y[t] = c[t] . h[t]

u, delta: (batch, length, channels), delta >= 0;  a: (states, channels), a <= 0;
b, c: (batch, length, states). With `reverse`, time runs from the last step to the first.
"""

from typing import Any

import torch
from torch import Tensor

from .scan_kernel import scan_backward, scan_forward


def scan_backend(device: torch.device, dtype: torch.dtype = torch.float32) -> str:
    return "numba" if device.type == "cpu" and dtype == torch.float32 else "reference"


def selective_scan(
    u: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor, reverse: bool
) -> Tensor:
    return _BACKENDS[scan_backend(u.device, u.dtype)](u, delta, a, b, c, reverse)


def reference_scan(
    u: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor, reverse: bool
) -> Tensor:
    steps = list(zip(*(x.unbind(1) for x in (u, delta, b, c)), strict=True))
    h, y = u.new_zeros(len(u), *a.shape), []
    for u_t, delta_t, b_t, c_t in reversed(steps) if reverse else steps:
        h = torch.exp(delta_t[:, None] * a) * h + (delta_t * u_t)[:, None] * b_t[..., None]
        y.append((h * c_t[..., None]).sum(1))
    return torch.stack(y[::-1] if reverse else y, 1)


class _NumbaScan(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        *tensors, ctx.reverse = arguments
        tensors = [tensor.detach().contiguous() for tensor in tensors]
        ctx.save_for_backward(*tensors)
        u, delta, a, b, c = (tensor.numpy() for tensor in tensors)
        return torch.from_numpy(scan_forward(u, delta, a, b, c, ctx.reverse))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        u, delta, a, b, c = (tensor.numpy() for tensor in ctx.saved_tensors)
        found = scan_backward(u, delta, a, b, c, ctx.reverse, gradients[0].contiguous().numpy())
        return *map(torch.from_numpy, found), None


_BACKENDS: dict[str, Any] = {"numba": _NumbaScan.apply, "reference": reference_scan}
