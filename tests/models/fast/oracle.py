"""What the fast paths are held against."""

from copy import deepcopy
from unittest.mock import patch

import numpy as np
import torch
from torch.nn import functional

from cpsnet.models.bundle import untrained_bundle
from cpsnet.models.fast.affine import affine
from cpsnet.models.fast.fold import Activation, Plain
from cpsnet.models.history import pad, padded_length
from cpsnet.models.predictor import Predictor


def shaken(shape):
    """Fresh norms and skips are ones and zeros, which would hide a wrong fold."""
    bundle, generator = untrained_bundle(shape=shape), torch.Generator().manual_seed(1)
    for value in bundle.network.state_dict().values():
        if value.ndim == 1:
            value += 0.2 * torch.randn(value.shape, generator=generator).clamp(-3, 3)
    return bundle


@torch.inference_mode()
def exact_logits(bundle, histories, used):
    network, lengths = deepcopy(bundle.network).double(), padded_length(used)
    logits = torch.empty(len(used), len(bundle.classes), dtype=torch.float64)
    for length in np.unique(lengths):
        members = np.flatnonzero(lengths == length)
        padded = torch.from_numpy(pad(histories, used, members, length))
        logits[members] = network(padded.double()).logits
    return logits


def assert_close(found, exact, share):
    tolerance = share * float(exact.abs().max())
    torch.testing.assert_close(found.cpu().double(), exact.double(), rtol=0, atol=tolerance)


class TorchLayers:
    """Each layer in plain torch. Weights and results are rounded to `dtype`, as a GPU's are."""

    def __init__(self, dtype=torch.float64):
        self.dtype, self.sums = dtype, torch.promote_types(dtype, torch.float32)

    def projection(self, weight, activation=Activation.NONE):
        weight = torch.cat([weight[:, :-1].to(self.dtype), weight[:, -1:]], 1).to(self.sums)
        activate = {Activation.SIGMOID: torch.sigmoid, Activation.SILU: functional.silu}

        def project(x, times=1, plus=0):
            x = functional.pad(x.to(self.dtype).to(self.sums), (0, 1), value=1)
            y = functional.conv1d(x.mT, weight.permute(2, 1, 0), padding="same").mT
            return (activate.get(activation, torch.clone)(y) * times + plus).to(self.dtype)

        return project

    def both_ways(self, mamba):
        def rounded(_module, _inputs, output):
            return output.to(self.dtype).to(self.sums)

        ways = [deepcopy(way).to(self.sums) for way in (mamba.forwards, mamba.backwards)]
        for way in ways:
            way.x_proj.register_forward_hook(rounded)
            way.dt_proj.register_forward_hook(rounded)
        return lambda x, gate: sum((way(x.to(self.sums)) * gate).to(self.dtype) for way in ways)

    def stem(self, stem):
        stem.proj = Plain(self.projection(affine(stem.proj)))
        return stem

    def normalise(self, x, epsilon):
        return functional.layer_norm(x.to(self.sums), x.shape[-1:], eps=epsilon).to(self.dtype)

    def summarise(self, x):
        mean = x.to(self.sums).mean(1).to(self.dtype)
        return torch.cat([mean, x[:, 0], x[:, -2], x[:, -1]], -1)[:, None]


def through(runner, bundle):
    """A predictor that takes this path."""
    with patch("cpsnet.models.predictor.choose_runner", return_value=runner):
        return Predictor(bundle)
