"""One attack in the making: who takes part, when, and how hard."""

from dataclasses import dataclass, field

import numpy as np

from ..dice import Dice, Span
from ..hosts import Host
from ..traffic import Traffic

SHORTEST_SECONDS = 8
LONG_SECONDS = 1300  # more than the 128 windows that a model looks back over


@dataclass(eq=False)
class Run:
    traffic: Traffic
    class_name: str
    span: Span
    targets: list[Host]
    attackers: list[Host]
    free: list[Host]  # devices that no other attack involves at this time
    is_showcase: bool = False  # of middling strength, and for all of its span
    disturbed: list[tuple[Host, Span]] = field(default_factory=list)  # they lose their partner
    diverts: bool = False  # what its two targets tell each other passes through the attacker

    @property
    def dice(self) -> Dice:
        return self.traffic.dice

    @property
    def target(self) -> Host:
        return self.targets[0]

    @property
    def attacker(self) -> Host:
        return self.attackers[0]

    @property
    def is_long(self) -> bool:
        return self.span.seconds >= LONG_SECONDS

    def pace(self, slowest: float, fastest: float, budget: float) -> float:
        """Draws events per second, and ends the run early rather than exceed `budget` events."""
        if self.is_showcase:
            return self.dice.scale((slowest * fastest) ** 0.5, fastest / 2)
        if self.is_long:
            return self.dice.scale(slowest, 2 * slowest)
        rate = self.dice.scale(slowest, fastest)
        self.span = self.span.first(max(budget / rate, SHORTEST_SECONDS))
        return rate

    def times(self, per_second: float) -> np.ndarray:
        """A tool's own pace: a timer, or as fast as answers come."""
        if self.dice.chance(0.5):
            return self.dice.arrivals(self.span, per_second)
        return self.dice.ticks(self.span, 1 / per_second, 0.09)

    def stall(self, host: Host) -> None:
        """The host stops its own work, for the whole run or on and off, and recovers after it."""
        dice = self.dice
        whole = Span(self.span.start + dice.between(0, 4), self.span.end + dice.between(0, 5))
        if whole.seconds <= 0:
            return
        if self.is_showcase or dice.chance(0.65):
            host.outages.append(whole)
        else:
            period = dice.scale(8, 40)
            for start in dice.ticks(whole, period).tolist():
                host.outages.append(Span(start, whole.end).first(period * dice.between(0.3, 0.8)))
        partners = [other for other in self.traffic.plant.devices if other.peer is host]
        self.disturbed += [(other, whole) for other in (*partners, host.peer) if other]
