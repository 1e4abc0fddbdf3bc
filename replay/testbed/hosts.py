"""Hosts, and the traits of their network stacks."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .dice import Dice, Span
from .signals import Signal


class Stack(NamedTuple):
    ttl: int
    dont_fragment: bool
    syn_window: int
    window: int  # as the header shows it, before scaling
    mss: int
    syn_options: int  # bytes
    timestamps: bool
    ports: tuple[int, int]  # the ephemeral range
    capacity: float  # packets that it can answer in a second


def linux(dice: Dice) -> Stack:
    window = dice.pick((502, dice.count(27, 4000), dice.integer(63_000, 65_535)))
    syn_window = dice.pick((64240, 64240, 65160, 29200, 14600, 43440, 65535))
    mss = dice.pick((1460,) * 8 + (1444, 1380, 8960, 65495))
    timestamps, capacity = dice.chance(0.8), dice.scale(2000, 40_000)
    return Stack(64, True, syn_window, window, mss, 20, timestamps, (32768, 60999), capacity)


def windows(dice: Dice) -> Stack:
    window = dice.pick((dice.count(250, 8212), dice.integer(62_000, 65_535)))
    syn_window, ports = dice.pick((8192, 64240, 65535)), dice.pick(((49152, 65535), (1025, 5000)))
    return Stack(128, True, syn_window, window, 1460, 12, False, ports, dice.scale(2000, 40_000))


def microcontroller(dice: Dice) -> Stack:
    window = dice.pick((5744, 5744, 5840, 2920, 2144, dice.count(1024, 16_384)))
    ttl, mss = dice.pick((255, 255, 255, 128, 64)), dice.pick((1436, 1460, 1460, 536))
    return Stack(ttl, False, window, window, mss, 4, False, (49152, 65535), dice.scale(60, 3000))


def real_time_system(dice: Dice) -> Stack:
    window = dice.pick((2048, 4096, 8192, 8192, dice.count(512, 65_535)))
    ttl, capacity = dice.pick((30, 60, 64, 64, 128, 255)), dice.scale(100, 5000)
    return Stack(ttl, dice.chance(0.4), window, window, 1460, 4, False, (1024, 65535), capacity)


@dataclass(eq=False)
class Host:
    index: int
    name: str
    kind: str
    ip: int
    mac: int  # as the tap sees it: the router's, for a host behind it
    stack: Stack
    hops: int = 0  # routers between it and the tap
    latency: float = 0.001
    services: tuple[int, ...] = ()  # open TCP ports
    filtered: bool = False  # it drops what comes to a closed port, instead of refusing it
    asks_for_ecn: bool = False
    peer: "Host | None" = None  # the broker or master that it works with
    signals: list[Signal] = field(default_factory=list)
    outages: list[Span] = field(default_factory=list)

    @property
    def is_local(self) -> bool:
        return self.hops == 0

    @property
    def is_device(self) -> bool:
        return self.kind not in ("outside", "group")

    def is_up(self, times: np.ndarray) -> np.ndarray:
        up = np.ones(len(times), bool)
        for outage in self.outages:
            up &= ~outage.holds(times)
        return up


def shared_uptime(span: Span, *hosts: Host) -> list[Span]:
    """The parts of `span` in which all the hosts are up."""
    parts, start = [], span.start
    for outage in sorted(outage for host in hosts for outage in host.outages):
        parts.append(Span(start, min(outage.start, span.end)))
        start = max(start, outage.end)
    return [part for part in (*parts, Span(start, span.end)) if part.seconds > 0]
