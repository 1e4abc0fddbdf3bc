"""Other trunks between CPSNet's stems and head, so that nothing else differs in a comparison."""

from typing import Annotated, Any, Literal

import torch
from msgspec import Meta, Struct
from torch import Tensor, nn

from ..blocks import TemporalConv
from ..cpsnet import SCALES, CPSNet, CpsnetShape, Encoded, Scales
from ..encoding import Columns
from ..network import Network
from .encoders import ENCODERS, HEADS, penalty_of

Part = Literal["msbr", "cpa", "hssf", "bi-mamba"]


class EncoderShape(Struct, frozen=True, tag="rival", forbid_unknown_fields=True):
    encoder: str  # one of ENCODERS
    frame: CpsnetShape

    def __post_init__(self) -> None:
        if self.encoder not in ENCODERS:
            raise ValueError(f"no encoder is called {self.encoder}")

    def build(self, columns: Columns, classes: int) -> Network:
        return CPSNet(self.frame, columns, classes, lambda frame: _Rival(self.encoder, frame))


class AblationShape(Struct, frozen=True, tag="ablation", forbid_unknown_fields=True):
    frame: CpsnetShape
    without: tuple[Part, ...] = ()
    scales: Annotated[  # whose outputs the head reads
        tuple[Annotated[int, Meta(ge=1, le=SCALES)], ...], Meta(min_length=1, max_length=SCALES)
    ] = (1, 2, 3)
    late_fusion: bool = False  # the streams meet only in the head

    def build(self, columns: Columns, classes: int) -> Network:
        return CPSNet(self.frame, columns, classes, lambda frame: _Ablated(self))


def shape_of(architecture: str, frame: CpsnetShape) -> CpsnetShape | EncoderShape:
    """CPSNet itself, or a rival of the same size."""
    return frame if architecture == "cpsnet" else EncoderShape(architecture, frame)


class _Rival(nn.Module):
    auxiliaries = 0

    def __init__(self, encoder: str, frame: CpsnetShape) -> None:
        super().__init__()
        self.width = -(-2 * frame.width // HEADS) * HEADS  # one stream, as wide as CPSNet's two
        self.encoder = ENCODERS[encoder](2 * frame.width, self.width)

    def forward(self, cyber: Tensor, physical: Tensor) -> Encoded:
        x = torch.cat([cyber, physical], -1)
        encoded = self.encoder(x)
        return Encoded((encoded,), penalty=penalty_of(self.encoder, x, encoded))


class _Ablated(nn.Module):
    auxiliaries = Scales.auxiliaries

    def __init__(self, shape: AblationShape) -> None:
        super().__init__()
        width, self.read = shape.frame.width, [scale - 1 for scale in shape.scales]
        self.scales = Scales(shape.frame)
        del self.scales[max(shape.scales) :]
        for place, scale in enumerate(self.scales):
            _remove(scale, shape.without, width)
            if shape.late_fusion or place not in self.read:
                scale.align_cyber, scale.align_physical = _Unaligned(), _Unaligned()
                scale.fuse = _SideBySide()
        self.width = len(self.read) * width * (2 if shape.late_fusion else 1)

    def forward(self, cyber: Tensor, physical: Tensor) -> Encoded:
        fused, injected, _ = self.scales(cyber, physical)
        fused, *injected = (tuple(own[k] for k in self.read) for own in (fused, *injected))
        return Encoded(fused, tuple(injected))


def _remove(scale: Any, parts: tuple[Part, ...], width: int) -> None:
    if "bi-mamba" in parts:
        for block in (scale.cyber[1], scale.physical[1], scale.fuse):
            block.context = nn.Sequential(
                *(layer for _ in range(2) for layer in (TemporalConv(width, 2 * width), nn.GLU()))
            )  # the paper's stand-in: two gated convolutions
    if "msbr" in parts:
        scale.cyber[1], scale.physical[1] = nn.SiLU(), nn.SiLU()
    if "cpa" in parts:
        scale.align_cyber, scale.align_physical = _Unaligned(), _Unaligned()
    if "hssf" in parts:
        scale.fuse = _Sum()


class _Unaligned(nn.Module):
    def forward(self, main: Tensor, other: Tensor) -> Tensor:
        return main


class _Sum(nn.Module):
    def forward(self, cyber: Tensor, physical: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return cyber + physical, cyber, physical


class _SideBySide(nn.Module):
    def forward(self, cyber: Tensor, physical: Tensor) -> tuple[Tensor, ...]:
        blank = torch.zeros_like(cyber)  # an auxiliary head sees one stream, at the fused width
        pairs = (cyber, physical), (cyber, blank), (blank, physical)
        return tuple(torch.cat(pair, -1) for pair in pairs)
