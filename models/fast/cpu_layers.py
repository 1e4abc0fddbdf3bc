"""Weights laid out for the numba kernels, and tensors handed to them."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..blocks import BiMamba
from ..cpsnet import CODE_WIDTH, Stem
from ..history import Usual
from ..lanes import LANES
from . import cpu_kernels
from .affine import affine
from .fold import Activation

_NO_TENSOR, _NO_LEVEL = np.empty((0, 0, 0), np.float32), np.empty((0, 0), np.float32)


class CpuLayers:
    def projection(
        self, weight: Tensor, activation: Activation = Activation.NONE
    ) -> Callable[..., Tensor]:
        settled = *_pack(weight), activation != Activation.NONE, activation == Activation.SILU
        outputs = weight.shape[2]

        def project(x: Tensor, times: Tensor | None = None, plus: Tensor | None = None) -> Tensor:
            out = torch.empty(x.shape[0], x.shape[1], outputs)
            cpu_kernels.project(x.numpy(), *settled, _array(times), _array(plus), out.numpy())
            return out

        return project

    def both_ways(self, mamba: BiMamba) -> Callable[[Tensor, Tensor], Tensor]:
        ways = [
            (
                way.taps.numpy(),
                way.tap_bias.numpy(),
                *_pack(affine(way.x_proj)),
                affine(way.dt_proj)[0].float().numpy(),
                -way.a_log.exp().numpy(),
                way.skip.numpy(),
            )
            for way in (mamba.forwards, mamba.backwards)
        ]
        weights = [_aligned(np.stack(pair)) for pair in zip(*ways, strict=True)]

        def scan(content: Tensor, gate: Tensor) -> Tensor:
            out = torch.empty_like(content)
            cpu_kernels.both_ways(content.numpy(), gate.numpy(), *weights, out.numpy())
            return out

        return scan

    def stem(self, stem: Stem) -> Stem:
        categories = np.array(stem.categories, np.int64)
        tables = np.zeros((len(categories), categories.max(initial=0) + 1, CODE_WIDTH), np.float32)
        for table, weight in zip(tables, stem.embeddings.parameters(), strict=True):
            table[: len(weight)] = weight.numpy()
        start, stop = stem.quantities.start, stem.quantities.stop
        settled = start, stop, tables, categories, *_pack(affine(stem.proj))

        def forward(rows: Tensor, usual: Usual | None) -> Tensor:
            out = torch.empty(rows.shape[0], rows.shape[1], stem.proj.out_features)
            level = usual.level.numpy() if usual else _NO_LEVEL
            cpu_kernels.stem(rows.contiguous().numpy(), level, *settled, out.numpy())
            return out

        stem.forward = forward
        return stem

    def normalise(self, x: Tensor, epsilon: float) -> Tensor:
        out = torch.empty_like(x)
        cpu_kernels.normalise(x.numpy(), epsilon, out.numpy())
        return out

    def summarise(self, x: Tensor) -> Tensor:
        out = torch.empty(x.shape[0], 4, x.shape[2])
        cpu_kernels.summarise(x.numpy(), out.numpy())
        return out.view(x.shape[0], 1, -1)


def _pack(weight: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """An affine map as panels (panels, rows, LANES), and the span of each that is not zero."""
    matrix = functional.pad(weight.flatten(0, 1).float(), (0, -weight.shape[2] % LANES))
    panels = _aligned(matrix.unflatten(1, (-1, LANES)).transpose(0, 1).numpy())
    used = np.asarray(panels.any(2))
    return panels, np.column_stack([used.argmax(1), used.shape[1] - used[:, ::-1].argmax(1)])


def _aligned(array: np.ndarray) -> np.ndarray:
    """A contiguous copy that starts on a cache line, as torch's do and numpy's need not."""
    return torch.from_numpy(array).clone(memory_format=torch.contiguous_format).numpy()


def _array(tensor: Tensor | None) -> np.ndarray:
    return _NO_TENSOR if tensor is None else tensor.numpy()
