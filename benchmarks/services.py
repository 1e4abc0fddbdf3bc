"""One worker on a real broker, beside Quix Streams. The servers share the machine with it."""

import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import orjson

from cpsnet.connectors.inputs import open_recording
from cpsnet.schema.arrays import join_records
from cpsnet.schema.limits import HISTORY_WINDOWS, SECOND_NS, WINDOW_NS, WINDOW_S
from cpsnet.schema.messages import LIVE, PacketBatch
from cpsnet.schema.packets import PACKET
from cpsnet.streams.join.packet_feed import PACE
from tests.servers.deployment import Deployment
from tests.servers.provide import kafka_server, search_server

from .harness import PEER_PYTHON, Figure, run
from .traffic import START_S, write_capture

PACKETS, EVENTS, PEER_MESSAGES = 20_000_000, 600_000, 200_000
DEVICES, LATENCY_WINDOWS = 200, 100


def measure(scratch: Path) -> Iterator[Figure]:
    with kafka_server() as kafka, search_server() as search:

        @contextmanager
        def deployed() -> Iterator[Deployment]:
            with Deployment(kafka, search, f"bench{secrets.token_hex(4)}", scratch) as deployment:
                del deployment.values["service"]["checkpoint_interval_s"]
                yield deployment
                while deployment.services:
                    deployment.services.pop().stop()

        def quix(messages: Iterable[bytes]) -> float:
            with deployed() as deployment:
                topic = _fill_filebeat_topic(deployment, messages, keyed=True)
                script = "benchmarks/peers/quix_windows.py"
                return float(run(PEER_PYTHON, script, kafka, topic, PEER_MESSAGES, scratch).output)

        with deployed() as deployment:
            rate = _packet_rate(deployment, scratch)
        peer = quix(_packet_messages(PEER_MESSAGES))
        yield Figure("Packets through Kafka and the join", rate, "packets/s", "Quix Streams", peer)
        with deployed() as deployment:
            rate = _event_rate(deployment)
        peer = quix(_events(PEER_MESSAGES))
        yield Figure(
            "Filebeat events through router and join", rate, "events/s", "Quix Streams", peer
        )
        with deployed() as deployment:
            median, worst = np.percentile(_latencies_s(deployment, scratch), (50, 99))
        work = f"Window closed to diagnoses stored, {DEVICES} devices, p99"
        yield Figure(work, worst, "s", note=f"median {median:.2f} s")


def _steady_rate(deployment: Deployment, done: Callable[[], float], total: int) -> float:
    """Between a tenth and nine tenths of a backlog, which leaves out start-up."""
    marks = []
    for share in (0.1, 0.9):
        count = deployment.wait_until(lambda s=share: (now := done()) >= s * total and now)
        marks.append((count, time.perf_counter()))
    return (marks[1][0] - marks[0][0]) / (marks[1][1] - marks[0][1])


def _packet_rate(deployment: Deployment, scratch: Path) -> float:
    deployment.set_sites(["default"], readings_from="packets")
    capture = write_capture(scratch / "capture.pcap", PACKETS, rate=20_000)
    for batch in open_recording([capture]).packet_batches():
        deployment.producer.send_packets("default", LIVE, batch)
    deployment.producer.flush()
    join = deployment.start("join")
    return _steady_rate(deployment, lambda: join.metric("cpsnet_packets_total"), PACKETS)


def _event_rate(deployment: Deployment) -> float:
    topic = _fill_filebeat_topic(deployment, _events(EVENTS), keyed=False)
    join = deployment.start("join")
    return _steady_rate(
        deployment, lambda: join.metric("cpsnet_messages_total", topic=topic), EVENTS
    )


def _latencies_s(deployment: Deployment, scratch: Path) -> list[float]:
    """From the tap's heartbeat that closes a window, with every history full."""
    deployment.set_sites(["default"], readings_from="packets")
    windows, each = HISTORY_WINDOWS + LATENCY_WINDOWS, 20_000
    capture = scratch / "capture.pcap"
    write_capture(capture, windows * each, devices=DEVICES, rate=each / WINDOW_S)
    packets = join_records(
        [batch.packets for batch in open_recording([capture]).packet_batches()], PACKET
    )
    deployment.start("join")
    scorer, latencies = deployment.start("score"), []

    def send(batch: PacketBatch) -> None:
        deployment.producer.send_packets("default", LIVE, batch)
        deployment.producer.flush()

    for number in range(1, windows + 1):
        send(PacketBatch(packets[(number - 1) * each : number * each]))
        if number >= HISTORY_WINDOWS:
            started = time.perf_counter()
            send(PacketBatch(clock_ns=START_S * SECOND_NS + number * WINDOW_NS + PACE.grace_ns))
            deployment.wait_until(
                lambda due=number * DEVICES: (
                    scorer.metric("cpsnet_documents_total", outcome="stored") >= due
                ),
                every_s=0.03,
            )
            latencies.append(time.perf_counter() - started)
    return latencies[1:]  # the first waited for start-up and the backlog


def _fill_filebeat_topic(deployment: Deployment, messages: Iterable[bytes], keyed: bool) -> str:
    """Quix Streams needs keys for its windows. Filebeat sends none."""
    topic = deployment.topics.filebeat[0]
    for number, message in enumerate(messages):
        key = str(number % 39).encode() if keyed else None
        deployment.producer.send_record(topic, number % 3, message, key=key)
    deployment.producer.flush()
    return topic


def _events(count: int) -> Iterator[bytes]:
    for number in range(count):
        yield orjson.dumps(
            {
                "@timestamp": datetime.fromtimestamp(START_S + number / 500, UTC),
                "@metadata": {"beat": "filebeat", "type": "_doc", "version": "8.19.0"},
                "message": str(number % 997 / 10),
                "mqtt": {
                    "topic": f"plant/{number % 200}",
                    "qos": 0,
                    "retained": False,
                    "message_id": 0,
                },
                "input": {"type": "mqtt"},
                "host": {"name": "gateway"},
            }
        )


def _packet_messages(count: int) -> Iterator[bytes]:
    fields = {"src": "10.0.0.1", "dst": "10.0.0.2", "port": 502, "bytes": 74, "flags": 24}
    return (orjson.dumps(fields | {"time": START_S + number / 20_000}) for number in range(count))
