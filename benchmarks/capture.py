"""Capture file to feature rows, on one core, beside NFStream."""

import sys
from collections.abc import Iterator
from pathlib import Path

from cpsnet.connectors.inputs import open_recording
from cpsnet.streams.offline import joined

from .harness import PEER_PYTHON, Figure, best_seconds, run
from .traffic import write_capture

PACKETS = 10_000_000
PEER_PACKETS = 1_000_000


def measure(scratch: Path) -> Iterator[Figure]:
    capture = scratch / "capture.pcap"

    def ours(
        work: str, packets: int, peer: str = "", peer_rate: float = 0, **shape: float
    ) -> Figure:
        write_capture(capture, packets, **shape)
        done = run(sys.executable, "-m", __name__, capture, packets, one_core=True)
        rate = packets / float(done.output)
        return Figure(work, rate, "packets/s", peer, peer_rate, f"{done.peak_mb:.0f} MB")

    write_capture(capture, PEER_PACKETS)
    peer = run(PEER_PYTHON, "benchmarks/peers/nfstream_flows.py", capture, one_core=True)
    work = "Capture file to feature rows"
    ordinary = ours(work, PACKETS, "NFStream", PEER_PACKETS / float(peer.output.split()[-1]))
    yield ordinary
    yield ours("The same, 90% forged-source flood", PACKETS, "ordinary", ordinary.value, forged=0.9)
    yield ours("The same, a file four times as large", 4 * PACKETS)
    for devices in (1_000, 10_000):
        yield ours(f"The same, {devices:,} devices", PACKETS, devices=devices)
    yield ours("The same, a quiet plant of 500 packets/s", PACKETS // 10, rate=500)


def _to_rows(capture: Path, packets: int) -> None:
    read = sum(item.tally.packets for item in joined(open_recording([capture])))
    if read != packets:
        raise RuntimeError(f"read {read} of {packets} packets")


if __name__ == "__main__":
    print(best_seconds(lambda: _to_rows(Path(sys.argv[1]), int(sys.argv[2])), repeats=2))
