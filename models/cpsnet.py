"""CPSNet: two streams, three scales, fused at each. Equation numbers are its paper's.

The "average" read-out is the paper's network. The "newest" one makes two additions for a live
stream, where the verdict is about the last window and the plant is new to the model: each row is
also given as its distance from the device's usual, and the head also reads the newest window.
"""

from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple

import torch
from msgspec import Meta, Struct
from torch import Tensor, nn
from torch.nn import functional

from .blocks import CPA, HSSF, MSBR, BiMamba, TemporalConv
from .encoding import Columns, Modality
from .history import CONTRASTS, Usual, contrasts, usual_of
from .network import Network, Output

SCALES = 3
CODE_WIDTH = 8
MAX_WIDTH = 384  # like the other bounds on a shape, it keeps a bad card from claiming all memory


class CpsnetShape(Struct, frozen=True, tag="cpsnet", forbid_unknown_fields=True):
    width: Annotated[int, Meta(ge=3, le=MAX_WIDTH)]
    states: Annotated[int, Meta(ge=1, le=128)]
    expansion: Annotated[int, Meta(ge=1, le=4)]
    head_width: Annotated[int, Meta(ge=1, le=2048)]
    dropout: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    readout: Literal["newest", "average"] = "newest"

    def build(self, columns: Columns, classes: int) -> Network:
        return CPSNet(self, columns, classes, Scales)


PRESETS = {
    "tiny": CpsnetShape(width=6, states=2, expansion=1, head_width=64),
    "small": CpsnetShape(width=32, states=8, expansion=1, head_width=384),
    "paper": CpsnetShape(width=96, states=16, expansion=2, head_width=96, dropout=0.2),
}


class Stem(nn.Module):
    """One modality's columns as vectors: quantities, missing indicators and embedded codes."""

    def __init__(self, shape: CpsnetShape, columns: Columns, modality: Modality) -> None:
        super().__init__()
        own = [place for place, column in enumerate(columns) if column.modality == modality]
        categories = [columns[place].categories for place in own if columns[place].categories]
        start, quantities = own[0] if own else 0, len(own) - len(categories)
        self.quantities = slice(start, start + quantities)
        # The code after a field's last stands for "missing".
        self.embeddings = nn.ModuleList(nn.Embedding(count + 1, CODE_WIDTH) for count in categories)
        self.categories = categories
        codes_width = CODE_WIDTH * len(categories) + 1
        views = 3 if shape.readout == "newest" else 2
        self.proj = nn.Linear(views * quantities + codes_width, shape.width)
        self.newest_width = CONTRASTS * quantities + codes_width

    def forward(self, rows: Tensor, usual: Usual | None) -> Tensor:
        values = rows[..., self.quantities]
        views = [values, values.isnan().to(values.dtype), self._codes(rows)]
        if usual is not None:
            views.append(values - usual.level[:, None, self.quantities])
        return self.proj(torch.cat([view.nan_to_num(0) for view in views], -1))

    def newest(self, histories: Tensor, usual: Usual) -> Tensor:
        own = Usual(*(statistic[:, self.quantities] for statistic in usual))
        views = contrasts(histories[..., self.quantities], own)
        return torch.cat([views, self._codes(histories[:, -1])], -1)

    def _codes(self, rows: Tensor) -> Tensor:
        """The embedded codes, and whether the modality was observed at all."""
        observed = rows[..., self.quantities].isnan().all(-1, keepdim=True).logical_not()
        embedded = [
            embed(rows[..., self.quantities.stop + place].nan_to_num(missing).long())
            for place, (embed, missing) in enumerate(
                zip(self.embeddings, self.categories, strict=True)
            )
        ]
        return torch.cat([*embedded, observed.to(rows.dtype)], -1)


class FirstAdapter(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv, self.norm = TemporalConv(width, width), nn.BatchNorm1d(width)

    def forward(self, x: Tensor) -> Tensor:
        return functional.silu(self.norm(self.conv(x).flatten(0, 1))).view(x.shape)


class PoolingAdapter(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = TemporalConv(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(x.unflatten(1, (-1, 2)).mean(2))


class Scale(nn.Module):
    """Equations 4 and 13 at one resolution."""

    def __init__(self, shape: CpsnetShape, first: bool) -> None:
        super().__init__()
        width, adapter = shape.width, FirstAdapter if first else PoolingAdapter

        def context() -> nn.Module:
            return BiMamba(width, shape.states, shape.expansion)

        self.cyber = nn.Sequential(adapter(width), MSBR(width, context(), shape.dropout))
        self.physical = nn.Sequential(adapter(width), MSBR(width, context(), shape.dropout))
        self.align_cyber, self.align_physical = CPA(width), CPA(width)
        self.fuse = HSSF(width, context())

    def forward(self, cyber: Tensor, physical: Tensor) -> tuple[Tensor, Tensor, tuple[Tensor, ...]]:
        """The two refined streams, for the next scale, and HSSF's outputs, for the heads."""
        cyber, physical = self.cyber(cyber), self.physical(physical)
        aligned = self.align_cyber(cyber, physical), self.align_physical(physical, cyber)
        return cyber, physical, self.fuse(*aligned)


class Encoded(NamedTuple):
    """What a trunk makes of the two stems. Its `width` is the channels of all of `fused`."""

    fused: tuple[Tensor, ...]
    injected: tuple[tuple[Tensor, ...], ...] = ()  # as many as its `auxiliaries`, each like `fused`
    penalty: Tensor | float = 0.0


class Scales(nn.ModuleList):
    """The trunk. Rivals and ablations put another between the same stems and head."""

    auxiliaries = 2

    def __init__(self, shape: CpsnetShape) -> None:
        super().__init__(Scale(shape, first=place == 0) for place in range(SCALES))
        self.width = SCALES * shape.width

    def forward(self, cyber: Tensor, physical: Tensor) -> Encoded:
        outputs = []
        for scale in self:
            cyber, physical, output = scale(cyber, physical)
            outputs.append(output)
        fused, *injected = zip(*outputs, strict=True)
        return Encoded(fused, tuple(injected))


class CPSNet(Network):
    def __init__(
        self,
        shape: CpsnetShape,
        columns: Columns,
        classes: int,
        trunk: Callable[[CpsnetShape], Any],
    ) -> None:
        super().__init__()
        self.reads_newest = shape.readout == "newest"
        self.cyber, self.physical = Stem(shape, columns, "cyber"), Stem(shape, columns, "physical")
        self.scales = trunk(shape)
        pooled, hidden = self.scales.width * (2 if self.reads_newest else 1), shape.head_width
        self.hidden = nn.Linear(pooled, hidden)
        self.dropout, self.logits = nn.Dropout(shape.dropout), nn.Linear(hidden, classes)
        self.auxiliary = nn.ModuleList(
            nn.Linear(pooled, classes) for _ in range(self.scales.auxiliaries)
        )
        if self.reads_newest:
            # It runs on one row, not 128, so it can be far wider than the streams.
            self.newest = nn.Sequential(
                nn.Linear(self.cyber.newest_width + self.physical.newest_width, hidden),
                nn.LayerNorm(hidden),
                nn.SiLU(),
                nn.Linear(hidden, 2 * hidden),
                nn.GLU(),
                nn.LayerNorm(hidden),
                nn.Linear(hidden, hidden),
            )

    def forward(self, histories: Tensor, span: int | None = None) -> Output:
        usual = usual_of(histories) if self.reads_newest else None
        parts, injected, penalty = [], (), 0.0
        if span != 0 or usual is None:
            rows = histories[:, -span:] if span else histories
            cyber, physical = self.cyber(rows, usual), self.physical(rows, usual)
            fused, injected, penalty = self.scales(cyber, physical)
            parts.append(self.hidden(self._read_out(fused)))
        if usual is not None:
            newest = [stem.newest(histories, usual) for stem in (self.cyber, self.physical)]
            parts.append(self.newest(torch.cat(newest, -1)))
        embedding = functional.silu(sum(parts[1:], parts[0]))
        heads = zip(self.auxiliary, injected, strict=False) if self.training else ()
        auxiliary = tuple(head(self._read_out(scales)) for head, scales in heads)
        return Output(self.logits(self.dropout(embedding)), embedding, auxiliary, penalty)

    def _read_out(self, scales: tuple[Tensor, ...]) -> Tensor:
        """Equations 22 and 23, and each scale's newest step."""
        newest = [sequence[:, -1] for sequence in scales] if self.reads_newest else []
        return torch.cat([sequence.mean(1) for sequence in scales] + newest, -1)
