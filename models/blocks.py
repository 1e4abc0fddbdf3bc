"""CPSNet's blocks, named and numbered as in its paper. Tensors are (batch, length, channels)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from .scan import causal_mix, selective_scan

MSBR_KERNELS = (3, 5, 7)
MAMBA_KERNEL = 4


class TemporalConv(nn.Conv1d):
    """A centred convolution over time that leaves channels last, and so copies nothing."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 3) -> None:
        super().__init__(inputs, outputs, kernel)

    def forward(self, input: Tensor) -> Tensor:
        image = input.transpose(1, 2).unsqueeze(2)
        padding = (0, self.kernel_size[0] // 2)
        output = functional.conv2d(image, self.weight.unsqueeze(2), self.bias, padding=padding)
        return output.squeeze(2).transpose(1, 2)

    def average(self, x: Tensor) -> Tensor:
        """The output's average over time, for a kernel of 3: each outer tap misses one row."""
        total = x.sum(1)
        seen = torch.stack([total - x[:, -1], total, total - x[:, 0]], -1) / x.shape[1]
        return functional.linear(seen.flatten(1), self.weight.flatten(1), self.bias)


class MambaDirection(nn.Module):
    """One direction of Bi-Mamba: Mamba-1's convolution, selection and scan."""

    def __init__(self, channels: int, states: int, rank: int, reverse: bool) -> None:
        super().__init__()
        self.reverse, self.sizes = reverse, [rank, states, states]
        bound = MAMBA_KERNEL**-0.5
        self.taps = nn.Parameter(torch.empty(MAMBA_KERNEL, channels).uniform_(-bound, bound))
        self.tap_bias = nn.Parameter(torch.zeros(channels))
        self.x_proj = nn.Linear(channels, sum(self.sizes), bias=False)
        self.dt_proj = nn.Linear(rank, channels)
        self.a_log = nn.Parameter(torch.arange(1.0, states + 1).log()[:, None].repeat(1, channels))
        self.skip = nn.Parameter(torch.ones(channels))
        first_steps = torch.empty(channels).uniform_(math.log(1e-3), math.log(1e-1)).exp()
        self.dt_proj.bias = nn.Parameter(first_steps.expm1().log())

    def forward(self, x: Tensor) -> Tensor:
        u = causal_mix(x, self.taps, self.tap_bias, self.reverse)
        dt, b, c = self.x_proj(u).split(self.sizes, -1)
        y = selective_scan(u, self.dt_proj(dt), -self.a_log.exp(), b, c, self.reverse)
        return torch.addcmul(y, u, self.skip)


class BiMamba(nn.Module):
    """Fig. 3. The directions share their projections and are summed under a sigmoid gate."""

    def __init__(self, width: int, states: int, expansion: int) -> None:
        super().__init__()
        channels, rank = expansion * width, math.ceil(width / 16)
        self.content = nn.Linear(width, channels, bias=False)
        self.gate = nn.Linear(width, channels, bias=False)
        self.forwards = MambaDirection(channels, states, rank, reverse=False)
        self.backwards = MambaDirection(channels, states, rank, reverse=True)
        self.out_proj = nn.Linear(channels, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        content = self.content(x)
        both = self.forwards(content) + self.backwards(content)
        return self.out_proj(both * self.gate(x).sigmoid())


class MSBR(nn.Module):
    """Multi-scale bidirectional-recursive block, equations 6 to 12: local detail less context."""

    def __init__(self, width: int, context: nn.Module, dropout: float) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.to_local, self.to_context = nn.Linear(width, width), nn.Linear(width, width)
        self.convs = nn.ModuleList(
            TemporalConv(width, len(range(place, width, len(MSBR_KERNELS))), kernel)
            for place, kernel in enumerate(MSBR_KERNELS)
        )
        self.context = context
        self.gate, self.proj = nn.Linear(width, width), nn.Linear(width, width)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        normed = self.norm(x)
        branch = self.to_local(normed)
        local = functional.silu(torch.cat([conv(branch) for conv in self.convs], -1))
        context = self.context(self.to_context(normed))
        return x + self.dropout(self.proj((local - context) * self.gate(context).sigmoid()))


class CPA(nn.Module):
    """Cyber-physical alignment, equations 14 to 16: both streams gate the main one's channels."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.main, self.other = TemporalConv(width, width), TemporalConv(width, width)
        self.mix = nn.Linear(2 * width, width)

    def forward(self, main: Tensor, other: Tensor) -> Tensor:
        # The 1x1 convolution is linear, so it may follow the average instead of preceding it.
        evidence = torch.cat([self.main.average(main), self.other.average(other)], -1)
        return main * (1 + self.mix(evidence).sigmoid()[:, None])


class HSSF(nn.Module):
    """Holistic state space fusion, equations 17 to 21."""

    class Stream(nn.Module):
        def __init__(self, width: int) -> None:
            super().__init__()
            self.norm = nn.LayerNorm(width)
            self.encode = nn.Sequential(nn.Linear(width, width), TemporalConv(width, width))
            self.residual, self.gate = nn.Linear(width, width), nn.Linear(width, width)

        def inject(self, normed: Tensor, shared: Tensor) -> Tensor:
            return self.residual(normed) * self.gate(shared).sigmoid()

    def __init__(self, width: int, context: nn.Module) -> None:
        super().__init__()
        self.cyber, self.physical = self.Stream(width), self.Stream(width)
        self.context = context
        self.refine = nn.Sequential(nn.Linear(width, width), TemporalConv(width, width))

    def forward(self, cyber: Tensor, physical: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The fused sequence, and what each stream put into it."""
        cyber, physical = self.cyber.norm(cyber), self.physical.norm(physical)
        c, p = self.cyber.encode(cyber), self.physical.encode(physical)
        shared = self.context(c + p + c * p)
        cyber, physical = self.cyber.inject(cyber, shared), self.physical.inject(physical, shared)
        fused = shared + cyber + physical
        return fused + self.refine(fused), cyber, physical
