"""Mamba's two sequence operations (Gu and Dao, 2023): plain references, and the back end's choice.

With `reverse`, time runs from the last step to the first.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import structlog
import torch
from torch import Tensor
from torch.nn import functional

from . import scan_kernel

log = structlog.get_logger(__name__)


class Backend(NamedTuple):
    mix: Callable[..., Tensor]
    scan: Callable[..., Tensor]


def causal_mix(x: Tensor, taps: Tensor, bias: Tensor, reverse: bool) -> Tensor:
    return _backend_for(x).mix(x, taps, bias, reverse)


def selective_scan(
    u: Tensor, raw: Tensor, a: Tensor, b: Tensor, c: Tensor, reverse: bool
) -> Tensor:
    return _backend_for(u).scan(u, raw, a, b, c, reverse)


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
        forward, ctx.kernel, *tensors, ctx.reverse = arguments
        tensors = [tensor.detach().contiguous() for tensor in tensors]
        ctx.save_for_backward(*tensors)
        return forward(*tensors, ctx.reverse)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        found = ctx.kernel(*ctx.saved_tensors, ctx.reverse, gradients[0].contiguous())
        return None, None, *found, None


def _through_numpy(kernel: Callable[..., Any], *arguments: Any) -> Any:
    found = kernel(*(each.numpy() if isinstance(each, Tensor) else each for each in arguments))
    return tuple(map(torch.from_numpy, found)) if type(found) is tuple else torch.from_numpy(found)


def _backend_of(module: Any, adapt: Callable[..., Any] = lambda kernel: kernel) -> Backend:
    run: Callable[..., Any] = _Kernels.apply
    return Backend(
        partial(run, adapt(module.mix_forward), adapt(module.mix_backward)),
        partial(run, adapt(module.scan_forward), adapt(module.scan_backward)),
    )


REFERENCE = Backend(reference_mix, reference_scan)
NUMBA = _backend_of(scan_kernel, lambda kernel: partial(_through_numpy, kernel))


def triton_backend() -> Backend:
    from . import scan_triton  # Triton is slow to import, and may be missing

    return _backend_of(scan_triton)


def mamba_ssm_backend() -> Backend:
    """Its scan takes channels before time, and runs only forwards."""
    theirs = import_module("mamba_ssm.ops.selective_scan_interface").selective_scan_fn

    def scan(u: Tensor, raw: Tensor, a: Tensor, b: Tensor, c: Tensor, reverse: bool) -> Tensor:
        u, raw, b, c = ((x.flip(1) if reverse else x).mT.contiguous() for x in (u, raw, b, c))
        y = theirs(u, raw, a.T.contiguous(), b, c, delta_softplus=True).mT
        return y.flip(1) if reverse else y

    return Backend(triton_backend().mix, scan)


_forced: list[Backend] = []


@contextmanager
def using(backend: Backend) -> Iterator[None]:
    """Overrides the choice, in all threads, to compare back ends."""
    _forced.append(backend)
    try:
        yield
    finally:
        _forced.pop()


def _backend_for(x: Tensor) -> Backend:
    if _forced:
        return _forced[-1]
    if x.dtype != torch.float32:
        return REFERENCE
    return _gpu_backend(x.device) if x.is_cuda else NUMBA


@cache
def _gpu_backend(device: torch.device) -> Backend:
    installed = {"mamba-ssm": mamba_ssm_backend} if find_spec("mamba_ssm") else {}
    return fastest_that_passes({"triton": triton_backend, **installed}, device)


def fastest_that_passes(
    makers: Mapping[str, Callable[[], Backend]],
    device: torch.device,
    sizes: tuple[int, int, int, int] = (16, 128, 192, 16),
) -> Backend:
    """Tries both directions and their gradients, at (batch, length, channels, states)."""
    batch, length, channels, states = sizes
    draw = partial(torch.randn, generator=torch.Generator().manual_seed(0))
    wide, narrow = (batch, length, channels), (batch, length, states)
    shapes = wide, (4, channels), (channels,), wide, (states, channels), narrow, narrow
    inputs = [draw(shape).to(device) for shape in shapes]
    exact, passed = _exercise(REFERENCE, [x.double() for x in inputs]), {}
    for name, make in makers.items():
        try:
            backend = make()
            for found, wanted in zip(_exercise(backend, inputs), exact, strict=True):
                if not (error := (found - wanted).abs().max() / wanted.abs().max()) <= 1e-3:
                    raise ArithmeticError(f"a result is off by {error:.1e} of its size")
            passed[min(_seconds(backend, inputs) for _ in range(3)), name] = backend
        except Exception as error:  # a driver, a compiler or a kernel may raise anything
            log.warning("training backend failed its check", backend=name, cause=repr(error))
    log.info("training backend chosen", backend=min(passed)[1] if passed else "reference")
    return passed[min(passed)] if passed else REFERENCE


@torch.inference_mode(False)
@torch.enable_grad()
def _exercise(backend: Backend, inputs: list[Tensor]) -> list[Tensor]:
    x, taps, bias, raw, a_log, b, c = leaves = [each.clone().requires_grad_() for each in inputs]
    forwards, backwards = (
        backend.scan(backend.mix(x, taps, bias, reverse), raw, -a_log.exp(), b, c, reverse)
        for reverse in (False, True)
    )
    y = forwards + 2 * backwards  # unequal, so that swapped directions show
    return [y.detach(), *torch.autograd.grad(y, leaves, raw.detach())]


def _seconds(backend: Backend, inputs: list[Tensor]) -> float:
    started = time.perf_counter()
    _exercise(backend, inputs)[-1].sum().item()  # reading a value waits for the device
    return time.perf_counter() - started
