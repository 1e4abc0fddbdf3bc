"""Kills the services again and again under a live simulated plant, then compares with `scan`.

    python -m benchmarks.soak [--kills 100] [--seed 0]

The last third of the recording runs undisturbed, since a leak needs time to show.
"""

import argparse
import random
import secrets
import time
from collections import defaultdict
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from cpsnet.replay.testbed import simulate_corpus
from cpsnet.schema.limits import HISTORY_WINDOWS
from tests.servers.deployment import Deployment, Service
from tests.servers.plant import Feed, Plant
from tests.servers.provide import kafka_server, search_server

MINUTES = 180
MOST_GROWTH = 1.15
Memory = dict[tuple[str, str], list[float]]  # resident MB, by service and phase


def plant_with_filebeat(folder: Path, seed: int) -> Plant:
    """The first that is small enough for a hundred restarts, and has sensors."""
    for sample in simulate_corpus(folder / "samples", seed, plants=100, minutes=1):
        if sample.devices < 25 and sample.packets < 15_000 and any(sample.folder.rglob("*.json")):
            number = int(sample.folder.name.rpartition("-")[2])
            (whole,) = simulate_corpus(folder, seed, plants=1, minutes=MINUTES, first=number)
            return Plant(whole.folder, folder)
    raise SystemExit("no plant of this seed suits; try another")


def soak(deployment: Deployment, plant: Plant, kills: int, dice: random.Random) -> Memory:
    feed, calm_from = Feed(plant, deployment), plant.length * 2 // 3
    running = {command: deployment.start(command) for command in ("join", "score")}
    memory: Memory = defaultdict(list)

    def feed_until_it_works(service: Service, windows: int) -> None:
        deployment.wait_until(service.is_ready)
        before = service.metric("cpsnet_windows_total")
        feed.advance(windows)
        deployment.wait_until(lambda: service.metric("cpsnet_windows_total") > before, 0.02)

    for kill in range(1, kills + 1):
        victim, windows = dice.choice(list(running)), calm_from * kill // kills
        feed_until_it_works(running[victim], windows)
        time.sleep(dice.uniform(0, 1.5))  # checkpoints are a second apart
        if windows > HISTORY_WINDOWS:
            memory[victim, "at its kills"].append(running[victim].memory_mb())
        running[victim].kill()
        running[victim] = deployment.start(victim)
        print(f"kill {kill}: {victim}, at window {windows}", flush=True)

    for windows in (*range(calm_from + 10, plant.length, 10), plant.length):
        feed_until_it_works(running["score"], windows)
        for command, service in running.items():
            memory[command, "undisturbed"].append(service.memory_mb())
    return memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100, choices=range(1, 501), metavar="N")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with TemporaryDirectory() as scratch, kafka_server() as kafka, search_server() as search:
        plant = plant_with_filebeat(Path(scratch), options.seed)
        with Deployment(kafka, search, f"soak{secrets.token_hex(4)}", Path(scratch)) as deployment:
            deployment.values["kafka"]["session_timeout_s"] = 4
            deployment.set_sites(["default"], devices=str(plant.devices))
            memory = soak(deployment, plant, options.kills, random.Random(options.seed))
            expected = plant.expected(plant.length)
            deployment.assert_stores(expected)
    print(
        f"After {options.kills} kills in {plant.length:,} windows, {len(expected.diagnoses):,} "
        f"diagnoses and {len(expected.incidents):,} incidents equal scan's."
    )
    growths = []
    for (command, phase), sizes in sorted(memory.items()):
        quarter = max(1, len(sizes) // 4)
        first, last = median(sizes[:quarter]), median(sizes[-quarter:])
        print(f"{command}, {phase}: {first:.0f} MB in the first quarter, {last:.0f} MB in the last")
        growths.append(last / first)
    if max(growths) > MOST_GROWTH:
        raise SystemExit("memory is not flat")


if __name__ == "__main__":
    main()
