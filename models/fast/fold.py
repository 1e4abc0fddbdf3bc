"""Rewrites the blocks of a network's copy, for inference, as a few fused layers each.

Blocks are replaced by type, wherever they stand, and all else stays as it is. So the wiring and
the head are written once, in the plain network, and ablations and rivals fold as far as they can.
"""

from collections.abc import Callable
from copy import deepcopy
from enum import IntEnum
from functools import cache
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from ..blocks import CPA, HSSF, MSBR, BiMamba
from ..cpsnet import FirstAdapter, PoolingAdapter, Stem
from ..network import Network
from .affine import affine, on_summary, scaling, side_by_side


class Activation(IntEnum):
    NONE = 0
    SIGMOID = 1
    SILU = 2


class Layers(Protocol):
    """What a device provides. Tensors are contiguous, and (batch, length, channels)."""

    def projection(self, weight: Tensor, activation: Activation = ...) -> Callable[..., Tensor]:
        """(x, times=None, plus=None) -> activation(x through an affine map) * times + plus."""
        ...

    def both_ways(self, mamba: BiMamba) -> Callable[[Tensor, Tensor], Tensor]:
        """(content, gate) -> the sum of its two directions, times the gate."""
        ...

    def stem(self, stem: Stem) -> Stem: ...

    def normalise(self, x: Tensor, epsilon: float) -> Tensor:
        """LayerNorm, with no gain or bias."""
        ...

    def summarise(self, x: Tensor) -> Tensor:
        """(batch, 1, 4 * channels): see `on_summary`."""
        ...


def fold(network: Network, layers: Layers) -> Network:
    folded = deepcopy(network).cpu().eval().requires_grad_(False)
    _rewrite(folded, layers)
    return folded


def _rewrite(parent: nn.Module, layers: Layers) -> None:
    for name, child in list(parent.named_children()):
        if rewrite := _REWRITES.get(type(child)):
            setattr(parent, name, rewrite(child, layers))
        else:
            _rewrite(child, layers)


def _context(before: Tensor, context: nn.Module, layers: Layers) -> nn.Module:
    if isinstance(context, BiMamba):
        return _BiMamba(before, context, layers)
    return nn.Sequential(Plain(layers.projection(before)), context, Plain(Tensor.contiguous))


class Plain(nn.Module):
    """A function, where a module is expected."""

    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.forward = function


def _first_adapter(plain: FirstAdapter, layers: Layers) -> nn.Module:
    return Plain(layers.projection(affine(plain.conv, plain.norm), Activation.SILU))


def _pooling_adapter(plain: PoolingAdapter, layers: Layers) -> nn.Module:
    halved = layers.projection(affine(scaling(plain.conv.in_channels, 0.5), plain.conv))
    return Plain(lambda x: halved(x[:, ::2] + x[:, 1::2]))


class _BiMamba(nn.Module):
    def __init__(self, before: Tensor, plain: BiMamba, layers: Layers) -> None:
        super().__init__()
        self.content = layers.projection(affine(before, plain.content))
        self.gate = layers.projection(affine(before, plain.gate), Activation.SIGMOID)
        self.both_ways = layers.both_ways(plain)
        self.out_proj = layers.projection(affine(plain.out_proj))

    def forward(self, x: Tensor) -> Tensor:
        return self.out_proj(self.both_ways(self.content(x), self.gate(x)))


class _MSBR(nn.Module):
    def __init__(self, plain: MSBR, layers: Layers) -> None:
        super().__init__()
        self.layers, self.epsilon = layers, plain.norm.eps
        convs = side_by_side([affine(conv) for conv in plain.convs])
        self.local = layers.projection(affine(plain.norm, plain.to_local, convs), Activation.SILU)
        self.context = _context(affine(plain.norm, plain.to_context), plain.context, layers)
        self.gate = layers.projection(affine(plain.gate), Activation.SIGMOID)
        self.proj = layers.projection(affine(plain.proj))

    def forward(self, x: Tensor) -> Tensor:
        normed = self.layers.normalise(x, self.epsilon)
        context = self.context(normed)
        return self.proj(self.gate(context, times=self.local(normed).sub_(context)), plus=x)


class _CPA(nn.Module):
    def __init__(self, plain: CPA, layers: Layers) -> None:
        super().__init__()
        self.layers = layers

        @cache
        def gate(length: int) -> Callable[[Tensor], Tensor]:
            main, other = (on_summary(affine(c), length)[0][0] for c in (plain.main, plain.other))
            biases = torch.cat([main[-1:], other[-1:]], 1)
            both = torch.cat([torch.block_diag(main[:-1], other[:-1]), biases])[None]
            return layers.projection(affine(both, plain.mix), Activation.SIGMOID)

        self.gate = gate

    def forward(self, main: Tensor, other: Tensor) -> Tensor:
        summaries = torch.cat([self.layers.summarise(main), self.layers.summarise(other)], -1)
        return torch.addcmul(main, main, self.gate(main.shape[1])(summaries))


class _HSSF(nn.Module):
    """Only the head reads its output, so two rows with the same mean and last row stand for it."""

    class Stream:
        def __init__(self, plain: HSSF.Stream, layers: Layers) -> None:
            plus_one = scaling(plain.gate.in_features, bias=1)
            self.encode = layers.projection(affine(plain.norm, *plain.encode, plus_one))
            self.residual = layers.projection(affine(plain.norm, plain.residual))
            self.gate = layers.projection(affine(plain.gate), Activation.SIGMOID)

    def __init__(self, plain: HSSF, layers: Layers) -> None:
        super().__init__()
        self.layers, self.epsilon = layers, plain.cyber.norm.eps
        self.cyber, self.physical = (self.Stream(s, layers) for s in (plain.cyber, plain.physical))
        width = plain.cyber.gate.in_features
        # c + p + c * p is (c + 1) * (p + 1) - 1.
        self.context = _context(scaling(width, bias=-1), plain.context, layers)
        refined = affine(*plain.refine)
        refined[1] += scaling(width)[0]

        @cache
        def two_rows(length: int) -> Callable[[Tensor], Tensor]:
            average, last = on_summary(refined, length)
            return layers.projection(side_by_side([2 * average - last, last]))

        self.two_rows = two_rows

    def forward(self, cyber: Tensor, physical: Tensor) -> tuple[Tensor, ...]:
        cyber, physical = (self.layers.normalise(x, self.epsilon) for x in (cyber, physical))
        shared = self.context(self.cyber.encode(cyber, times=self.physical.encode(physical)))
        fused = shared
        for stream, normed in ((self.cyber, cyber), (self.physical, physical)):
            fused = stream.gate(shared, times=stream.residual(normed), plus=fused)
        rows = self.two_rows(fused.shape[1])(self.layers.summarise(fused))
        # The head is small, so it keeps full precision whatever the trunk's is.
        rows = rows.view(len(rows), 2, -1).to(torch.promote_types(rows.dtype, torch.float32))
        return rows, rows, rows  # only training reads the last two


_REWRITES: dict[type, Callable[[Any, Layers], nn.Module]] = {
    Stem: lambda plain, layers: layers.stem(plain),
    FirstAdapter: _first_adapter,
    PoolingAdapter: _pooling_adapter,
    MSBR: _MSBR,
    CPA: _CPA,
    HSSF: _HSSF,
}
