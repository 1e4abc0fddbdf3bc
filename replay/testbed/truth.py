"""Ground truth, read from the frames that each attack caused and never from its plan."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .attacks.run import Run
from .dice import Span
from .hosts import Host
from .traffic import Traffic

LONGEST_PAUSE = 10  # seconds: one window, so no window inside a stretch is untouched


class Involvement(NamedTuple):
    """One host's part in one attack, for one unbroken stretch of time."""

    run: Run
    number: int
    host: Host
    part: str
    span: Span
    records: int


def involvements(traffic: Traffic, runs: list[Run], caused: np.ndarray) -> Iterator[Involvement]:
    """`caused` holds the frames of all attacks."""
    plant = traffic.plant
    is_routed = np.array([host.hops > 0 for host in plant.hosts])
    for number, run in enumerate(runs, 1):
        frames = caused.take(np.flatnonzero(caused["attack"] == number))
        time, sender, receiver = (frames[name].copy() for name in ("time", "sender", "receiver"))
        parts = dict.fromkeys(run.attackers, "attacker") | dict.fromkeys(run.targets, "target")
        seen = np.flatnonzero(np.bincount(np.append(sender, receiver), minlength=1))
        for host in dict.fromkeys([*run.targets, plant.router, *(plant.hosts[n] for n in seen)]):
            touched = (sender == host.index) | (receiver == host.index)
            if host in run.targets:
                touched |= frames["source_ip"] == host.ip
            elif host is plant.router and plant.has_macs:
                touched |= is_routed[sender] | is_routed[receiver]
            forged = [p.times for p in traffic.published if p.attack == number and p.sensor is host]
            times = np.sort(np.concatenate([time[touched], *forged]))
            times = times[traffic.span.holds(times)]
            part = parts.get(host, "relay")
            if len(times) and (host.is_device or part == "attacker"):
                for stretch in np.split(times, np.flatnonzero(np.diff(times) > LONGEST_PAUSE) + 1):
                    span = Span(stretch[0], stretch[-1])
                    yield Involvement(run, number, host, part, span, len(stretch))
        for host, span in run.disturbed:
            if host not in run.targets and span.overlaps(traffic.span):
                seen_span = Span(max(span.start, 0), min(span.end, traffic.span.end))
                yield Involvement(run, number, host, "relay", seen_span, 0)
