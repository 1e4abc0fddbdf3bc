"""Each training history as another site, or a stronger attacker, might have produced it."""

from typing import NamedTuple

import numpy as np

from ..schema.limits import HISTORY_WINDOWS
from .encoding import CATALOGUE, Columns, Scaling

SHORTENED_SHARE = 0.25
INTENSIFIED_SHARE, MOST_INTENSIFIED = 0.2, 30

_IMPLIED = ("network_present", "log_present", "log_top-type")  # by a table's other columns
_ANY_SHIFT, _VALUE_SHIFT = 0.05, 1.0  # in deviations
_STANDS_OUT, _NOISE = 3, 7  # a count is the attack's if it is so many times (that before + noise)


class View(NamedTuple):
    """A way in which a site lacks some features."""

    share: float  # of training histories
    absent: np.ndarray  # (columns,), bool
    lasting: bool = True  # False: it may begin or end within a history


def views_of(columns: Columns) -> dict[str, View]:
    cyber = np.array([column.modality == "cyber" for column in columns])
    added = np.array([not (CATALOGUE[c.place].released or c.name in _IMPLIED) for c in columns])
    macs = np.array([column.name.startswith("network_macs_") for column in columns])
    return {
        "table": View(0.25, added),
        "no MACs": View(0.05, macs),
        "no readings": View(0.12, ~cyber, lasting=False),
        "no packets": View(0.02, cyber, lasting=False),
    }


class Augmenter:
    def __init__(self, columns: Columns) -> None:
        self._views, self._scaling = views_of(columns).values(), Scaling(columns)
        names = np.array([column.name for column in columns])
        units = [CATALOGUE[column.place].unit for column in columns]
        self._volumes = np.isin(units, ["packets"]) | np.char.startswith(names, "network_bytes_")
        self._total, self._gap = (
            names == "network_packets_all_count",
            names == "network_interval-packets",
        )
        self._values = np.isin(names, [f"log_data-ranges_{end}" for end in ("avg", "min", "max")])

    def vary(
        self, histories: np.ndarray, used: np.ndarray, ages: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Changes `histories` in place. The last `ages` rows of each are an attack's."""
        count = len(histories)

        def some(share: float) -> list[int]:
            return np.flatnonzero(rng.random(count) < share).tolist()

        def span() -> int:
            return int(HISTORY_WINDOWS ** rng.random())

        for member in some(INTENSIFIED_SHARE):
            if 0 < ages[member] < used[member]:
                self._intensify(
                    histories[member], int(ages[member]), MOST_INTENSIFIED ** rng.random()
                )
        histories += self._shifts(count, rng)[:, None]
        for member in some(SHORTENED_SHARE):
            used[member] = min(used[member], span())
            histories[member, : -used[member]] = np.nan
        for view in self._views:
            for member in some(view.share):
                parts = slice(None), slice(-span(), None), slice(-span())
                part = parts[0 if view.lasting else rng.integers(len(parts))]
                histories[member, part, view.absent] = np.nan
        return histories, used

    def _shifts(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """One offset for a whole history keeps its changes, and stops a model knowing devices."""
        shifts = _ANY_SHIFT * rng.standard_normal((count, len(self._values)), np.float32)
        shifts[:, self._values] = _VALUE_SHIFT * rng.standard_normal((count, 1))
        return shifts * (self._scaling.categories == 0)

    def _intensify(self, history: np.ndarray, age: int, factor: float) -> None:
        """The same attack, faster. Real tools outrun what is affordable to simulate."""
        centre, scale = self._scaling.centre, self._scaling.scale
        amounts = np.expm1(history[-age - 1 :] * scale + centre)
        raised = self._volumes & (amounts[1:] > _STANDS_OUT * (amounts[0] + _NOISE))
        raised &= raised[:, self._total].any(1, keepdims=True)
        slowed = self._gap & raised.any(1, keepdims=True)
        changed = amounts[1:] * np.select([raised, slowed], [factor, 1 / factor], 1)
        np.copyto(
            history[-age:], (np.log1p(changed.clip(0)) - centre) / scale, where=raised | slowed
        )
