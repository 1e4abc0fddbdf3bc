"""Each sensor's range, liveliness and rhythm: values out of range, frozen, or gone silent.

Only a sensor that measures has a range. One that reports a state, such as a door's contact, may
sit at one value for days and then take another.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct, field

from ...schema.arrays import grown
from .slots import Slots

MAX_SENSORS = 200_000

_STATE = np.dtype(
    [
        (name, "<f8")
        for name in ("low", "high", "mean", "latest", "step", "rate", "odd_low", "odd_high")
    ]
    + [
        (name, "<i8")
        for name in (
            "owner",  # its device's slot
            "first_heard",  # times count the windows in which readings could be heard
            "last_heard",
            "longest_gap",
            "reports",  # windows with a message
            "values",  # learned windows with a number
            "changes",
            "turns",  # changes of direction, which noise has and a drift has not
            "still",  # reports since the value last changed
            "longest_still",
            "strikes",  # reports out of range in a row
        )
    ],
    align=True,
)
_LEAST_CHANGES = 8
_MARGIN_SPANS = 3
_STRIKES_TO_LEARN = 6
_LEAST_STILL = 30
_LEAST_SILENCE = 12
_MEAN_SPAN = 360


class Oddity(NamedTuple):
    kind: Literal["range", "frozen", "silent"]
    slot: int
    owner: int
    seen: float  # the value; for the other kinds, windows
    usual: float
    usual_min: float
    usual_max: float
    watched: int = 0  # windows
    steady: bool = False  # it wobbles all the time, a little, and keeps its pace


class SensorBaseline(Struct, eq=False):
    slots: Slots = field(default_factory=lambda: Slots(MAX_SENSORS))
    state: np.ndarray = field(default_factory=lambda: np.zeros(0, _STATE))
    now: int = 0

    def patience(self) -> float:
        """The windows of silence after which at least one sensor is overdue."""
        return float(self._patience().min(initial=np.inf))

    def observe(
        self,
        names: Sequence[str],
        owners: np.ndarray,
        sensors: np.ndarray,
        held: np.ndarray,
        listed: np.ndarray,
    ) -> list[Oddity]:
        """Judges and learns a window.

        By device slot, `held` marks those in an open incident, and `listed` those in the window.
        """
        self.now += 1
        slots, fresh = self.slots.assign(names, self.now)
        self.state = grown(self.state, len(self.slots))
        self.state[slots[fresh]] = 0
        state = self.state.take(slots)
        state["owner"] = owners
        free = ~held[owners]
        self._hear(state, free)
        oddities = self._judge_values(state, slots, sensors, free)
        self.state.put(slots, state)
        return oddities + self._silent(listed)

    def has_any(self, owners: np.ndarray) -> np.ndarray:
        return np.isin(owners, self.state["owner"][self.state["reports"] > 0])

    def pause(self) -> None:
        """Readings cannot be heard, so the silence so far was not the sensors' doing."""
        self.state["first_heard"] += self.now - self.state["last_heard"]
        self.state["last_heard"] = self.now

    def accept(self, owners: np.ndarray) -> None:
        """What these devices' sensors are doing now joins what they usually do."""
        state, theirs = self.state, np.isin(self.state["owner"], owners)
        for name, widen, now in (
            ("low", np.minimum, state["latest"]),
            ("high", np.maximum, state["latest"]),
            ("longest_still", np.maximum, state["still"]),
            ("longest_gap", np.maximum, self.now - state["last_heard"]),
        ):
            state[name][theirs] = widen(state[name], now)[theirs]

    def forget(self, owners: np.ndarray) -> None:
        self.state[np.isin(self.state["owner"], owners)] = 0

    def _hear(self, state: np.ndarray, free: np.ndarray) -> None:
        first = state["reports"] == 0
        state["first_heard"][first] = self.now
        gaps = np.where(first | ~free, 0, self.now - state["last_heard"])
        # One reboot does not undo a rhythm that is well known.
        believed = np.where(state["reports"] > _MEAN_SPAN, 2 * state["longest_gap"] + 1, gaps)
        state["longest_gap"] = np.maximum(state["longest_gap"], np.minimum(gaps, believed))
        state["last_heard"] = self.now
        state["reports"] += 1

    def _judge_values(
        self, state: np.ndarray, slots: np.ndarray, sensors: np.ndarray, free: np.ndarray
    ) -> list[Oddity]:
        value, least, most = (sensors[name].clip(-1e300, 1e300) for name in ("mean", "min", "max"))
        low, high, values = state["low"], state["high"], state["values"]
        numeric = ~np.isnan(value)
        margin = np.maximum(_MARGIN_SPANS * (high - low), 0.2 * np.abs(state["mean"]))
        measures = state["changes"] >= _LEAST_CHANGES
        outside = measures & ((value > high + margin) | (value < low - margin))
        still = (least == most) & (most == state["latest"]) & (values > 0)
        lively = measures & (state["changes"] >= 0.8 * (values - state["still"]))
        stillness = state["still"] + 1
        # Zero is where a machine that has been switched off rests.
        frozen = still & lively & (value != 0)
        frozen &= stillness >= np.maximum(_LEAST_STILL, 5 * state["longest_still"])
        frozen &= state["longest_still"] < _LEAST_STILL
        steady = lively & (state["turns"] >= 0.4 * state["changes"])
        steady &= high - low < 0.5 * np.abs(state["mean"])
        steady &= sensors["messages"] < 2 * state["rate"] + 1

        oddities = []
        for at in np.flatnonzero(outside | frozen).tolist():
            sensor = state[at]
            who = int(slots[at]), int(sensor["owner"])
            standing = self.now - int(sensor["first_heard"]), bool(steady[at])
            if outside[at]:
                facts = value[at], sensor["mean"], sensor["low"], sensor["high"]
            else:
                facts = stillness[at], 1, 1, sensor["longest_still"] + 1
            seen, usual, lowest, highest = map(float, facts)
            kind = "range" if outside[at] else "frozen"
            oddities.append(Oddity(kind, *who, seen, usual, lowest, highest, *standing))

        ended = numeric & ~still & free
        state["longest_still"][ended] = np.maximum(state["longest_still"], state["still"])[ended]
        state["still"] = np.where(numeric, stillness * still, state["still"])
        step = np.where(numeric & (values > 0), np.sign(most - state["latest"]), 0)
        state["turns"] += free & (step * state["step"] < 0)
        state["step"] = np.where(step != 0, step, state["step"])
        state["latest"][numeric] = most[numeric]  # a mean's last digits move with its count
        self._learn_range(state, least, most, numeric, outside, free)
        usual = numeric & free & ~outside
        state["values"] += usual
        state["changes"] += usual & ~still
        for name, seen in (("mean", value), ("rate", sensors["messages"])):
            state[name] += np.where(usual, seen - state[name], 0) / values.clip(1, _MEAN_SPAN)
        return oddities

    @staticmethod
    def _learn_range(
        state: np.ndarray,
        least: np.ndarray,
        most: np.ndarray,
        numeric: np.ndarray,
        outside: np.ndarray,
        free: np.ndarray,
    ) -> None:
        """An excursion is learned when it ends or persists, unless it became an incident."""
        begun = state["strikes"] > 0
        least = np.where(begun, np.fmin(state["odd_low"], least), least)
        most = np.where(begun, np.fmax(state["odd_high"], most), most)
        strikes = np.where(numeric, (state["strikes"] + 1) * outside, state["strikes"])
        learn = numeric & free & (~outside | (strikes >= _STRIKES_TO_LEARN))
        first = state["values"] == 0
        state["low"][learn] = np.where(first, least, np.fmin(state["low"], least))[learn]
        state["high"][learn] = np.where(first, most, np.fmax(state["high"], most))[learn]
        state["odd_low"], state["odd_high"] = least, most
        state["strikes"] = strikes * (free & ~learn)

    def _patience(self) -> np.ndarray:
        """Infinite for a sensor that reports on events, or whose rhythm is not yet known."""
        state = self.state
        watched, longest = state["last_heard"] - state["first_heard"], state["longest_gap"]
        mean_gap = watched / np.maximum(state["reports"] - 1, 1)
        regular = (state["reports"] > 2) & (longest <= 3 * mean_gap + _LEAST_SILENCE)
        # The fewer such gaps it has been watched for, the likelier is a longer one.
        return np.where(regular, longest * (3 + 30 * longest / np.maximum(watched, 1)), np.inf)

    def _silent(self, listed: np.ndarray) -> list[Oddity]:
        silence = self.now - self.state["last_heard"]
        if not silence.any():
            return []
        # A table leaves devices out for whole stretches, in which their sensors' time stands still.
        away = ~listed[self.state["owner"]]
        self.state["last_heard"] += away
        self.state["first_heard"] += away
        if silence.max() <= _LEAST_SILENCE:
            return []
        overdue = (silence > _LEAST_SILENCE) & (silence > self._patience())
        overdue &= ~away & (self.state["reports"] >= _LEAST_SILENCE)
        oddities = []
        for slot in np.flatnonzero(overdue).tolist():
            sensor = self.state[slot]
            watched = int(sensor["last_heard"] - sensor["first_heard"])
            gaps = watched / int(sensor["reports"] - 1), 1.0, float(sensor["longest_gap"])
            oddities.append(
                Oddity("silent", slot, int(sensor["owner"]), float(silence[slot]), *gaps)
            )
        return oddities
