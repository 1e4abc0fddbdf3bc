"""A training run between two epochs, in a safetensors file."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from msgspec import MsgspecError, Struct, json
from torch import Tensor, nn, optim

from ..schema.errors import InputError
from .storage import read_tensors, write_tensors


class _Progress(Struct):
    fingerprint: str
    losses: list[float]


class Checkpoint:
    def __init__(self, network: nn.Module, optimiser: optim.Optimizer, fingerprint: str) -> None:
        """`fingerprint` stands for the recipe and the data, which a resumed run must share."""
        self._network, self._optimiser, self._fingerprint = network, optimiser, fingerprint
        self.losses: list[float] = []  # on the validation side, by epoch
        self.best: dict[str, Tensor] = {}

    def record(self, loss: float) -> None:
        if loss < min(self.losses, default=np.inf):
            self.best = {name: value.clone() for name, value in self._network.state_dict().items()}
        self.losses.append(loss)

    def stalled(self, patience: int | None) -> bool:
        if not patience or not self.losses:
            return False
        return len(self.losses) - 1 - int(np.argmin(self.losses)) >= patience

    def save(self, path: Path) -> None:
        groups = {"network": self._network.state_dict(), "best": self.best}
        groups |= self._optimiser.state_dict()["state"]  # keyed by each parameter's number
        tensors = {
            f"{group}/{name}": value
            for group, members in groups.items()
            for name, value in members.items()
        }
        progress = json.encode(_Progress(self._fingerprint, self.losses))
        write_tensors(path, tensors, "progress", progress)

    def load(self, path: Path) -> None:
        tensors, text = read_tensors(path, "progress", "a training checkpoint")
        try:
            progress = json.decode(text, type=_Progress)
        except MsgspecError as error:
            raise InputError(f"{path} is damaged ({error}); delete it to start again") from error
        if progress.fingerprint != self._fingerprint:
            raise InputError(
                f"{path} is from a run with other inputs or options; "
                "repeat those to go on with it, or delete it to start again"
            )
        groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, value in tensors.items():
            group, _, name = key.partition("/")
            groups[group][name] = value
        self._network.load_state_dict(groups.pop("network"))
        self.best, self.losses = groups.pop("best"), progress.losses
        state = {int(number): members for number, members in groups.items()}
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": state})
