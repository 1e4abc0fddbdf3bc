"""What training, bundles and the predictor ask of any network."""

from typing import NamedTuple

from torch import Tensor, nn


class Output(NamedTuple):
    logits: Tensor  # (batch, classes), about the newest window
    embedding: Tensor  # (batch, any): what the last layer reads
    auxiliary: tuple[Tensor, ...] = ()  # logits of single modalities, while training
    penalty: Tensor | float = 0.0  # a loss of the network's own, while training


class Network(nn.Module):
    def forward(self, histories: Tensor, span: int | None = None) -> Output:
        """`histories` is (batch, one of LENGTHS, columns): encoded rows, the newest last.

        Training saves time with a `span`: sequence layers then read only so many newest rows.
        With a span of zero, a network that can answer without those layers skips them.
        """
        raise NotImplementedError
