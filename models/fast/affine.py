"""Layers with no activation between them, multiplied out into one, in float64.

An affine map is a tensor (taps, inputs + 1, outputs), a centred convolution whose earliest tap is
first. The extra input is one inside a sequence and zero beyond its ends, so a bias that passes
through a padded convolution stays exact at the edges.
"""

from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn import functional


def affine(*layers: nn.Module | Tensor) -> Tensor:
    """These layers in order. One may be a convolution. Of a LayerNorm, only its gain and bias."""
    return reduce(_then, (each if isinstance(each, Tensor) else _map_of(each) for each in layers))


def scaling(width: int, gain: Tensor | float = 1.0, bias: Tensor | float = 0.0) -> Tensor:
    ones = torch.ones(width, dtype=torch.float64)
    return torch.cat([torch.diag(ones * gain), (ones * bias)[None]])[None]


def side_by_side(maps: list[Tensor]) -> Tensor:
    taps = max(len(each) for each in maps)
    margins = [(taps - len(each)) // 2 for each in maps]
    padded = (
        functional.pad(each, (0, 0, 0, 0, m, m)) for each, m in zip(maps, margins, strict=True)
    )
    return torch.cat(list(padded), -1)


def on_summary(weight: Tensor, length: int) -> tuple[Tensor, Tensor]:
    """The average and the last row of a three-tap map's output, as maps of its input's summary.

    A summary is a sequence's mean, first, last but one, and last rows, end to end.
    """
    (before, at, after), (bias_before, bias_at, bias_after) = weight[:, :-1], weight[:, -1:]
    none, outer_bias = torch.zeros_like(at), (bias_before + bias_after) * (1 - 1 / length)
    average = [before + at + after, -after / length, none, -before / length, bias_at + outer_bias]
    last = [none, none, before, at, bias_at + bias_before]
    return torch.cat(average)[None], torch.cat(last)[None]


def _then(first: Tensor, second: Tensor) -> Tensor:
    with_ones = functional.pad(first, (0, 1))
    with_ones[len(first) // 2, -1, -1] = 1
    return with_ones @ second


def _map_of(layer: nn.Module) -> Tensor:
    found = {name: value.double() for name, value in layer.state_dict().items()}
    weight = found["weight"]
    bias = found.get("bias", weight.new_zeros(len(weight)))
    if isinstance(layer, nn.LayerNorm):
        return scaling(len(weight), weight, bias)
    if isinstance(layer, nn.BatchNorm1d):
        gain = weight * (found["running_var"] + layer.eps).rsqrt()
        return scaling(len(weight), gain, bias - gain * found["running_mean"])
    taps = functional.pad(torch.atleast_3d(weight).permute(2, 1, 0), (0, 0, 0, 1))
    taps[len(taps) // 2, -1] = bias
    return taps
