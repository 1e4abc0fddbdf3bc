"""From a seed to a labelled recording on disk."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...schema.arrays import join_records
from ...schema.classes import ATTACKS
from ...schema.errors import InputError
from . import dataset, habits, plant
from .attacks.run import Run
from .campaign import MOST_PER_MINUTE, USUAL_PER_MINUTE, Campaign
from .dice import Dice, Span
from .frames import FRAME, IPV4
from .pcap import write_pcap
from .plant import Census, Plant
from .traffic import Traffic
from .truth import involvements

SHOWCASE_STREAM, CORPUS_STREAM = 0, 1  # so that no training plant is ever the demo's
SHOWCASE_MINUTES = 15
SHOWCASE_CENSUS = plant.LAB | {"sensor": (8, 8), "camera": (2, 2), "plug": (3, 3), "guest": (0, 0)}
CENSUSES = (
    *[plant.LAB] * 5,
    *[plant.DATASENSE] * 3,
    *[plant.FACTORY] * 3,
    *[plant.CONNECTED_FACTORY] * 3,
    *[plant.TELEMETRY] * 4,
    *[plant.CELL] * 3,
    plant.LARGE,
    plant.IDLE_PORT,
)
SHORTEST_MINUTES, LONGEST_MINUTES = 1, 240
POLL_BUDGET = 50_000  # of a whole recording: the faster a plant polls, the shorter it is recorded
YEAR_2025_MS, DAY_MS = 1_735_689_600_000, 86_400_000


class Summary(NamedTuple):
    folder: Path
    seconds: float
    devices: int
    packets: int
    readings: int
    attacks: tuple[str, ...]  # the class of each


def simulate(out: Path, seed: int = 0) -> Summary:
    """A quarter of an hour in a lab like DataSense's, with an attack of every family."""
    _require_room(out)
    dice = Dice(SHOWCASE_STREAM, seed)
    lab = Plant(dice, SHOWCASE_CENSUS, plain=True)
    traffic = Traffic(lab, dice, Span(0, SHOWCASE_MINUTES * 60))
    campaign = Campaign(traffic)
    campaign.stage_showcase()
    habits.live(traffic, polls_per_second=1)
    return _write(out, f"simulated-{seed}", traffic, campaign.runs)


def simulate_corpus(
    out: Path,
    seed: int = 0,
    *,
    plants: int,
    minutes: float | None = None,
    families: Collection[str] = tuple(ATTACKS),
    attacks_per_minute: float = USUAL_PER_MINUTE,
    first: int = 0,
) -> Iterator[Summary]:
    """Plants of all kinds, each in a folder of its own. With no `families`, none is attacked.

    A plant depends on its seed and number, and not on how many others are made.
    """
    require_families(families)
    if minutes is not None and not SHORTEST_MINUTES <= minutes <= LONGEST_MINUTES:
        raise InputError(
            f"a recording lasts {SHORTEST_MINUTES} to {LONGEST_MINUTES} minutes, not {minutes:g};"
            " for more time, simulate more plants"
        )
    if not 0 < attacks_per_minute <= MOST_PER_MINUTE:
        raise InputError(
            f"attacks per minute must be above 0 and at most {MOST_PER_MINUTE},"
            f" not {attacks_per_minute:g}"
        )
    folders = {number: out / f"plant-{number:04}" for number in range(first, first + plants)}
    for folder in folders.values():
        _require_room(folder)
    for number, folder in folders.items():
        dice = Dice(CORPUS_STREAM, seed, number)
        traffic, polls_per_second = _draw_plant(dice, dice.pick(CENSUSES), minutes)
        campaign = Campaign(traffic)
        campaign.stage_at_random(families, attacks_per_minute)
        habits.live(traffic, polls_per_second)
        yield _write(folder, f"simulated-{seed}-{number}", traffic, campaign.runs)


def require_families(families: Collection[str]) -> None:
    for family in families:
        if family not in ATTACKS:
            raise InputError(f"{family!r} is no attack family; choose from {', '.join(ATTACKS)}")


def _require_room(folder: Path) -> None:
    """A real DataSense download has the same layout, and must never be written over."""
    for name in ("dataset", "docs"):
        if (folder / name).exists():
            raise InputError(f"{folder / name} already exists; remove it or choose another folder")


def _draw_plant(dice: Dice, census: Census, minutes: float | None) -> tuple[Traffic, float]:
    site = Plant(dice, census, plain="plug" in census and dice.chance(0.6))
    polls_per_second = dice.scale(5, 300) if census is plant.CELL else dice.scale(0.05, 12)
    polled = sum(host.peer is not None for host in site.of_kind("controller"))
    affordable = POLL_BUDGET / max(polled, 1e-9)  # polls of each controller
    if minutes is None:
        usual = dice.scale(12, 60) * min(1, 30 / len(site.devices))
        minutes = max(min(usual, affordable / polls_per_second / 60), 4)
    polls_per_second = min(polls_per_second, 4 * affordable / (minutes * 60))
    traffic = Traffic(site, dice, Span(0, minutes * 60))
    _interrupt(traffic)
    return traffic, polls_per_second


def _interrupt(traffic: Traffic) -> None:
    """Reboots, laptops that come and go, gear that is switched on, and power cuts."""
    dice, span, devices = traffic.dice, traffic.span, traffic.plant.devices[1:]
    for host in devices:
        host.outages += dice.episodes(span, 5000 if host.kind == "broker" else 15_000, 8, 150)
        if host.kind in ("workstation", "guest") and dice.chance(0.4):
            moment = dice.between(*span)
            host.outages.append(dice.pick((Span(-100, moment), Span(moment, span.end + 100))))
        elif host.kind in ("sensor", "camera", "plug", "server") and dice.chance(0.03):
            host.outages.append(Span(-100, dice.between(*span)))
    for cut in dice.episodes(span, 15_000, 20, 90):
        for host in dice.some(devices, dice.integer(2, len(devices))):
            host.outages.append(Span(cut.start, cut.end + dice.between(0, 15)))


def _detours(frames: np.ndarray, runs: list[Run]) -> Iterator[np.ndarray]:
    """Sends what poisoned partners tell each other to the attacker, and yields its copies."""
    for number, run in enumerate(runs, 1):
        if not run.diverts:
            continue
        # A router stands for all the hosts behind it.
        macs = np.array([host.mac for host in run.traffic.plant.hosts])
        poisoned = np.isin(macs, [host.mac for host in run.targets])
        sender, receiver = frames["sender"], frames["receiver"]
        between = poisoned[sender] & poisoned[receiver] & (frames["ether_type"] == IPV4)
        caught = np.flatnonzero(between & run.span.holds(frames["time"]) & (frames["attack"] == 0))
        frames["attack"][caught] = number
        copies = frames.take(caught)
        frames["receiver"][caught] = copies["sender"] = run.attacker.index
        yield _repeated(copies)


def _repeated(frames: np.ndarray) -> np.ndarray:
    frames["time"] += 1e-9  # nothing else of its stream may come between the two
    frames["repeat"] = True
    return frames


def _write(out: Path, name: str, traffic: Traffic, runs: list[Run]) -> Summary:
    site, span = traffic.plant, traffic.span
    frames = join_records(traffic.parts, FRAME)
    traffic.parts.clear()
    copies = list(_detours(frames, runs))
    if site.mirrors_twice:
        copies.append(_repeated(frames.take(np.flatnonzero(frames["attack"] == 0))))
    frames = join_records([frames, *copies], FRAME) if copies else frames
    order = np.argsort(frames["time"], kind="stable")
    order = order[span.holds(frames["time"][order])]
    truth = list(involvements(traffic, runs, frames.take(order[frames["attack"][order] > 0])))

    stem, kind = (
        (f"attack_mixed_{name}", "attack_data/mixed") if runs else (f"benign_{name}", "benign_data")
    )
    raw, docs = out / "dataset/raw_files" / kind, out / "docs"
    raw.mkdir(parents=True)
    docs.mkdir()
    epoch_ms = YEAR_2025_MS + traffic.dice.integer(0, 364 * DAY_MS)
    write_pcap(raw / f"{stem}.pcap", frames, order, traffic, epoch_ms * 1_000_000)
    readings = sum(int(span.holds(published.times).sum()) for published in traffic.published)
    if site.has_log and readings:
        dataset.write_log(raw / f"{stem}.json", traffic, epoch_ms)
    dataset.write_devices(docs / "devices.csv", site)
    dataset.write_attacks(docs / "attacks.csv", stem, truth, epoch_ms)
    attacks = {item.number: item.run.class_name for item in truth if item.part == "target"}
    return Summary(out, span.seconds, len(site.devices), len(order), readings, (*attacks.values(),))
