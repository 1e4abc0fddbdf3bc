"""Whole commands as a user runs them, start-up included."""

import secrets
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from tests.servers.deployment import Deployment
from tests.servers.provide import kafka_server, search_server

from .harness import Figure, run
from .traffic import write_capture

CPSNET = Path(sys.executable).with_name("cpsnet")
PACKETS = 2_000_000
MINUTES = 2


def measure(scratch: Path) -> Iterator[Figure]:
    out = scratch / "out"
    cached = {"NUMBA_CACHE_DIR": str(scratch / "kernels")}

    def timed(work: str, *arguments: object, env: Mapping[str, str] = {}) -> Figure:
        done = run(*arguments, env={**env, **cached})
        return Figure(work, done.seconds, "s", note=f"{done.peak_mb:.0f} MB")

    yield timed("`--help`", CPSNET, "--help")
    cached = {"NUMBA_CACHE_DIR": str(scratch / "demo-kernels")}
    yield timed("`demo`, first run: compiles its kernels", CPSNET, "demo", "--out", out)
    yield timed("`demo`, later runs", CPSNET, "demo", "--out", out)

    cached = {"NUMBA_CACHE_DIR": str(scratch / "kernels")}
    small = write_capture(scratch / "small.pcap", 6_000, rate=100)
    for when in ("first run: compiles its kernels", "later runs"):
        yield timed(f"`scan`, a minute of 40 devices, {when}", CPSNET, "scan", small, "--out", out)
    capture = scratch / "capture.pcap"
    for devices in (10_000, 1_000, 40):
        write_capture(capture, PACKETS, devices=devices, rate=PACKETS / MINUTES / 60)
        size = f"{PACKETS:,} packets in {MINUTES} minutes, {devices:,} devices"
        yield timed(f"`features`, {size}", CPSNET, "features", capture, "-o", out / "rows.parquet")
        yield timed("`scan`, the same", CPSNET, "scan", capture, "--out", out)

    with (
        kafka_server() as kafka,
        search_server() as search,
        Deployment(kafka, search, f"bench{secrets.token_hex(4)}", scratch) as deployment,
    ):
        env = deployment.environment()
        yield timed(
            "`replay files --speed max`, the same",
            CPSNET,
            "replay",
            "files",
            capture,
            "--speed",
            "max",
            env=env,
        )
        yield timed("`tap -`, the same", "sh", "-c", '"$0" tap - < "$1"', CPSNET, capture, env=env)

    corpus, bundle = scratch / "corpus", scratch / "model.safetensors"
    yield timed("`simulate`, 8 plants", CPSNET, "simulate", "--out", corpus, "--plants", 8)
    yield timed(
        "`train`, those plants, one epoch", CPSNET, "train", corpus, "--out", bundle, "--epochs", 1
    )
    yield timed(
        "`evaluate`, those plants", CPSNET, "evaluate", corpus, "--out", scratch / "figures"
    )
