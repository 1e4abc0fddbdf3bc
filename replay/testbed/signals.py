"""What sensors measure, as the text that they publish."""

from typing import NamedTuple

import numpy as np

from .dice import Dice

SHAPES = ("noise", "noise", "drift", "drift", "cycle", "steady", "spikes", "switch", "counter")
FORMS = ("number",) * 9 + ("array", "word", "object")
WORDS = ("idle", "running", "no card present", "door open")


class Signal(NamedTuple):
    topic: str
    shape: str
    form: str
    level: float
    swing: float
    decimals: int
    fields: int  # numbers in an array or an object

    def values(self, dice: Dice, times: np.ndarray) -> np.ndarray:
        noise = dice.generator.normal(size=len(times))
        match self.shape:
            case "noise":
                change = noise
            case "drift":
                periods = dice.uniform(60, 3000, 4)
                change = np.sin(times[:, None] / periods + periods).sum(axis=1) + noise / 20
            case "cycle":
                change = 2 * np.sin(times / dice.scale(2, 200)) + noise / 10
            case "spikes":
                change = np.abs(noise) * np.where(dice.chances(0.04, len(times)), 30, 0.3)
            case "switch":
                return np.cumsum(dice.chances(dice.scale(0.01, 0.5), len(times))) % 2.0
            case "counter":
                change = np.cumsum(np.abs(noise)) / 10
            case _:
                change = np.zeros(len(times))
        return self.level + self.swing * change

    def texts(self, dice: Dice, times: np.ndarray) -> list[str]:
        if self.form == "word":
            states = self._replace(shape="switch").values(dice, times) + 2 * (self.fields % 2)
            return [WORDS[int(state)] for state in states]
        number = f"%.{self.decimals}f"
        if self.form == "number":
            return [number % value for value in self.values(dice, times).tolist()]
        if self.form == "array":
            template = f"[{', '.join([number] * self.fields)}]"
        else:
            template = f"""{{{", ".join(f'"v{n}": {number}' for n in range(self.fields))}}}"""
        columns = [(self.values(dice, times) / (1 - 2 * n)).tolist() for n in range(self.fields)]
        return [template % row for row in zip(*columns, strict=True)]


def draw_signal(dice: Dice, topic: str) -> Signal:
    level = dice.pick((0, dice.scale(0.1, 1e5), dice.scale(1, 1024), dice.scale(10, 1024)))
    swing = (level or dice.scale(1, 100)) * dice.scale(0.002, 0.3)
    decimals = dice.pick((0, 0, 1, 2)) if swing > 0.5 else 2
    shape, form = dice.pick(SHAPES), dice.pick(FORMS)
    return Signal(topic, shape, form, level, swing, decimals, fields=dice.count(2, 8))
