"""Small sequence encoders. Each maps (batch, length, inputs) to (batch, steps, width).

The papers name these networks but give no layer sizes, so they are the textbook forms.
"""

from collections.abc import Callable
from functools import partial

from torch import Tensor, nn
from torch.nn import functional

from ...schema.limits import HISTORY_WINDOWS
from ..blocks import TemporalConv

HEADS = 4
WIDE_KERNEL = 15


class Recurrent(nn.Module):
    """Two directions have half the width each, and are concatenated."""

    def __init__(
        self, cell: Callable[..., nn.RNNBase], inputs: int, width: int, both: bool = False
    ) -> None:
        super().__init__()
        self.cell = cell(inputs, width // (1 + both), batch_first=True, bidirectional=both)

    def forward(self, x: Tensor) -> Tensor:
        return self.cell(x)[0]


class Conv(nn.Module):
    def __init__(self, inputs: int, width: int, kernel: int = 3, pool: bool = False) -> None:
        super().__init__()
        self.conv, self.norm = TemporalConv(inputs, width, kernel), nn.BatchNorm1d(width)
        self.pool = pool

    def forward(self, x: Tensor) -> Tensor:
        x = self.conv(x)
        x = self.norm(x.flatten(0, 1)).view(x.shape).relu()
        return x.unflatten(1, (-1, 2)).amax(2) if self.pool and x.shape[1] > 1 else x


class Residual(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


class Transformer(nn.Module):
    def __init__(self, inputs: int, width: int, layers: int) -> None:
        super().__init__()
        self.proj, self.ages = nn.Linear(inputs, width), nn.Embedding(HISTORY_WINDOWS, width)
        nn.init.normal_(self.ages.weight, std=0.02)
        layer = partial(nn.TransformerEncoderLayer, dropout=0, batch_first=True, norm_first=True)
        self.layers = nn.Sequential(*(layer(width, HEADS, 2 * width) for _ in range(layers)))

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(self.proj(x) + self.ages.weight[-x.shape[1] :])


class Autoencoder(nn.Module):
    """The head reads a code from which each step must also be rebuilt."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.encode = nn.Sequential(
            nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width // 2)
        )
        self.widen = nn.Sequential(nn.Linear(width // 2, width), nn.ReLU())
        self.rebuild = nn.Linear(width, inputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.widen(self.encode(x))


def penalty_of(encoder: nn.Module, x: Tensor, encoded: Tensor) -> Tensor | float:
    """The encoder's own loss, where it has one."""
    if isinstance(encoder, Autoencoder) and encoder.training:
        return functional.mse_loss(encoder.rebuild(encoded), x.detach())
    return 0.0


def _resnet(inputs: int, width: int, blocks: int) -> nn.Module:
    stack = (Residual(Conv(width, width), Conv(width, width)) for _ in range(blocks))
    return nn.Sequential(Conv(inputs, width), *stack)


ENCODERS: dict[str, Callable[[int, int], nn.Module]] = {
    # DataSense's Table 8
    "cnn": lambda n, w: nn.Sequential(Conv(n, w), Conv(w, w)),
    "lstm": partial(Recurrent, nn.LSTM),
    "bilstm": partial(Recurrent, nn.LSTM, both=True),
    "cnn-lstm": lambda n, w: nn.Sequential(Conv(n, w), Recurrent(nn.LSTM, w, w)),
    "bicnn-lstm": lambda n, w: nn.Sequential(Conv(n, w), Recurrent(nn.LSTM, w, w, both=True)),
    "gru": partial(Recurrent, nn.GRU),
    "bigru": partial(Recurrent, nn.GRU, both=True),
    "transformer": partial(Transformer, layers=1),
    "deep-transformer": partial(Transformer, layers=3),
    "resnet1d": partial(_resnet, blocks=2),
    "deep-resnet1d": partial(_resnet, blocks=4),
    "autoencoder": Autoencoder,
    "rnn": partial(Recurrent, nn.RNN),
    # The CPSNet paper's baselines
    "cnn-bilstm": lambda n, w: nn.Sequential(
        Conv(n, w), Conv(w, w, pool=True), Recurrent(nn.LSTM, w, w, both=True)
    ),
    "wdcnn": lambda n, w: nn.Sequential(
        Conv(n, w, WIDE_KERNEL, pool=True), *(Conv(w, w, pool=k < 2) for k in range(4))
    ),
}
