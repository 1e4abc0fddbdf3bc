"""Through real Kafka, the Faust agents and the scorer, into a real search server."""

import orjson
import pytest

from tests.servers.outcome import Outcome
from tests.servers.plant import Feed

pytestmark = [pytest.mark.servers, pytest.mark.timeout(1200)]


def scanned(deployment, *arguments):
    out = deployment.folder / "scan"
    deployment.run("cpsnet", "scan", *arguments, "--out", out)
    return Outcome.of_folder(out), orjson.loads((out / "summary.json").read_bytes())


def assert_same_counts(summary, of_scan):
    for name in ("packets", "readings", "windows", "incidents", "set_aside"):
        assert summary[name] == of_scan[name]


def test_a_real_capture_gives_what_scan_gives_at_any_speed(deployment, public_data):
    capture = public_data / "recordings/mqttset-benign.pcap.xz"
    deployment.start("join", cold=True), deployment.start("score", cold=True)
    expected, counts = scanned(deployment, capture)
    # tshark shows 13,981 unless told not to take four segments for retransmissions.
    assert (counts["packets"], counts["readings"], counts["set_aside"]) == (54_477, 13_985, {})
    for run in [deployment.replay(capture, "--speed", speed) for speed in ("max", "100x")]:
        assert_same_counts(deployment.summary(run), counts)
        deployment.assert_stores(expected, run=run)


def test_stock_filebeat_events_give_what_scan_gives_replayed_and_live(deployment, simulated_plant):
    plant = simulated_plant
    deployment.set_sites(["default"], devices=str(plant.devices))
    join, scorer = (deployment.start(command, cold=True) for command in ("join", "score"))
    expected, counts = scanned(deployment, *plant.files, "--devices", plant.devices)
    assert expected.incidents

    run = deployment.replay(*plant.files, "--speed", "max")
    Feed(plant, deployment).advance(plant.length)

    assert_same_counts(deployment.summary(run), counts)
    deployment.assert_stores(expected, run=run)
    live = plant.expected(plant.length)
    deployment.assert_stores(live)
    Outcome(live.diagnoses, []).assert_equals(
        Outcome(expected.diagnoses[: len(live.diagnoses)], [])
    )
    for topic in (deployment.topics.filebeat[0], deployment.topics.replay_filebeat):
        events = [deployment.records(topic, partition) for partition in range(3)]
        assert all(events) and not any(event.key() for each in events for event in each)

    assert join.metric("cpsnet_windows_total", site="default") >= plant.length
    assert join.metric("cpsnet_packets_total", site="(replay)") >= counts["packets"]
    assert scorer.metric("cpsnet_documents_total", outcome="stored") > len(live.diagnoses)
    assert scorer.metric("cpsnet_inference_seconds_count") > 0
    assert scorer.metric("cpsnet_watermark_delay_seconds", site="default") > 0
    assert not deployment.dead_letters()
    for service in (join, scorer):
        deployment.wait_until(service.is_ready)
        assert service.get("/livez") == (200, "ok\n")
        service.stop()
        assert len(service.events()) == len(service.log.read_text().splitlines())
