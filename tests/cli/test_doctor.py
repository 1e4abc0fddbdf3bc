import time
from threading import Event
from types import SimpleNamespace

import numpy as np
import orjson
import pytest
import torch
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, ResourceType

from cpsnet.cli.checks import feeds, machine
from cpsnet.cli.checks.findings import Finding, run_checks
from cpsnet.cli.checks.kafka import check_kafka
from cpsnet.cli.checks.search import check_search
from cpsnet.schema.features import CYBER, PHYSICAL
from cpsnet.schema.limits import SECOND_NS, WINDOW_NS
from cpsnet.schema.messages import LIVE, FeedDown, Message, PacketBatch
from cpsnet.schema.settings import Settings, Site
from cpsnet.schema.windows import Device, Window
from tests.servers.local import free_port
from tests.servers.plant import stock_event

HOUR_S = 3600


def lines(findings):
    reported = list(run_checks({"check": findings}, 300))
    assert all(each.status == "ok" or "; " in each.text for each in reported), "one has no fix"
    return "\n".join(f"{status} {subject}: {text}" for status, subject, text in reported)


def in_ns(seconds):
    return time.time_ns() + seconds * SECOND_NS


def test_a_check_that_fails_or_hangs_hides_no_other():
    def broken():
        yield Finding("ok", "first", "fine")
        raise OSError("gone")

    def stuck():
        yield Event().wait()

    found = run_checks({"a": broken(), "b": [Finding("ok", "b", "")]}, 300)
    assert [each[:2] for each in found] == [("ok", "first"), ("fail", "a"), ("ok", "b")]
    assert [each[:2] for each in run_checks({"c": stuck()}, 0.1)] == [("fail", "c")]


def test_servers_that_are_away_are_named_with_their_settings():
    nowhere = f"127.0.0.1:{free_port()}"
    settings = Settings(
        kafka={"bootstrap_servers": nowhere}, elasticsearch={"url": f"http://{nowhere}"}
    )
    assert "CPSNET_KAFKA__BOOTSTRAP_SERVERS" in lines(check_kafka(settings, 0))
    assert "CPSNET_ELASTICSEARCH__URL" in lines(check_search(settings))


def test_a_bad_model_or_inventory_fails_and_an_idle_gpu_warns(tmp_path, monkeypatch):
    (junk := tmp_path / "junk").write_text("colour\nred\n")
    monkeypatch.setattr(machine, "NVIDIA_DEVICE", junk)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    sites = Site(name="a", devices=junk), Site(name="b", devices=tmp_path / "none.csv")
    settings = Settings(model=junk, sites=sites)
    assert [each[:2] for each in machine.check_model(settings)] == [
        ("fail", "model"),
        ("warn", "GPU"),
    ]
    assert [each.status for each in machine.check_inventories(settings)] == ["fail", "fail"]


def test_a_gpu_that_the_model_does_not_run_on_warns(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("cpsnet.models.predictor.best_device", lambda: torch.device("cpu"))
    assert [each.status for each in machine.check_model(Settings())] == ["ok", "warn"]


@pytest.mark.servers
def test_each_fault_of_the_topics_and_the_workers_is_named(deployment, monkeypatch):
    settings, topics = deployment.settings, deployment.topics
    grown = settings.model_copy(update={"sites": (Site(), Site(name="south"))})
    assert "3 partitions, but the sites need 4; run `cpsnet setup`" in lines(check_kafka(grown, 0))

    deleting = ConfigEntry("cleanup.policy", "delete", incremental_operation=AlterConfigOpType.SET)
    topic = ConfigResource(
        ResourceType.TOPIC, topics.join_checkpoints, incremental_configs=[deleting]
    )
    deployment.admin.incremental_alter_configs([topic])[topic].result()
    deployment.producer.send_dead_letter(b"?", origin="logs/0@7", reason="malformed\x1b[2J")
    deployment.producer.send_record(topics.windows, 2, b"a window")
    deployment.producer.flush()
    misnamed = settings.model_copy(
        update={"filebeat": Settings(filebeat={"topics": "typo"}).filebeat}
    )
    deployment.wait_until(lambda: "would delete saved state" in lines(check_kafka(misnamed, 0)))
    said = lines(check_kafka(misnamed, 0))
    assert "fail Filebeat: Kafka has no topic typo; create it, or set filebeat.topics" in said
    assert "start `cpsnet join`" in said and "start `cpsnet score`" in said
    assert "ok scoring" in said
    assert "warn default: packets: none have arrived" in said
    assert "came from 'logs/0@7': 'malformed\\x1b[2J'" in said
    later = SimpleNamespace(time=lambda: time.time() + 3 * HOUR_S)
    monkeypatch.setattr("cpsnet.cli.checks.kafka.time", later)
    assert "fail scoring: a window has waited 3 hours" in lines(check_kafka(misnamed, 0))


@pytest.mark.servers
def test_each_feed_is_judged_by_its_own_records(deployment, monkeypatch):
    sites = ["well", "ahead", "behind", "stopped", "down"]
    deployment.set_sites(sites)
    producer, topics = deployment.producer, deployment.topics

    def send(site, offset_s):
        if site in sites:
            producer.send_packets(site, LIVE, PacketBatch(clock_ns=in_ns(offset_s)))
        event = stock_event(in_ns(offset_s), "oven", "1") | {"fields": {"site": site}}
        producer.send_record(topics.filebeat[0], 1, orjson.dumps(event))
        producer.flush()

    send("stopped", -5 * HOUR_S)
    send("elsewhere", 0)
    producer.send_record(topics.filebeat[0], 2, b"plain text")
    producer.send_record(topics.packets, topics.partition_of("well", LIVE), b"CPSN\x63")
    producer.send_packets("down", LIVE, FeedDown(in_ns(0)))
    window = Window(
        sequence=0,
        index=in_ns(-3 * HOUR_S) // WINDOW_NS,
        packet_feed="down",
        reading_feed="absent",
        devices=[Device("kiln/\x1b[2J", "topic"), Device("oven", "inventory")],
        cyber=np.zeros((2, len(CYBER))),
        physical=np.zeros((2, len(PHYSICAL))),
    )
    producer.send(topics.windows, topics.partition_of("down", LIVE), Message("down", LIVE, window))
    producer.flush()

    def while_listening(_):
        for site, offset_s in (("well", 0), ("ahead", 3 * HOUR_S), ("behind", -HOUR_S // 2)):
            send(site, offset_s)

    monkeypatch.setattr(feeds, "sleep", while_listening)
    said = lines(feeds.check_feeds(deployment.settings, deployment.reader, 5))
    for feed in ("packets", "readings"):
        assert f"ok well: {feed}: flowing" in said
        assert f"fail ahead: {feed}: their clock is 3 hours ahead" in said
        assert f"fail behind: {feed}: they arrive 30 minutes late" in said
        assert f"fail stopped: {feed}: they stopped 5 hours ago" in said
    assert "warn well: packets: some are unreadable (format version 99" in said
    assert "fail down: packets: they have stopped" in said
    assert "warn down: readings: none have arrived" in said
    assert "fail down: windows: the newest is 3 hours old" in said
    assert "MQTT topics 'kiln/\\x1b[2J', so" in said
    assert "readings for 'elsewhere' are set aside" in said
    assert "unreadable (1 malformed)" in said


@pytest.mark.servers
def test_a_missing_template_and_an_index_made_without_it_are_named(deployment, prefix):
    search, settings = deployment.search, deployment.settings
    search.call("PUT", f"/{prefix}-incidents-2027.01.01")
    assert "fail" not in lines(check_search(settings))

    search.call("DELETE", f"/_index_template/{prefix}-diagnoses")
    search.call("PUT", f"/{prefix}-diagnoses-2027.01.01")
    said = lines(check_search(settings))
    assert f"no current template {prefix}-diagnoses; run `cpsnet setup`" in said
    assert f"fail indices: '{prefix}-diagnoses-2027.01.01' did not get our template" in said


@pytest.mark.servers
def test_the_command_fails_where_a_check_does(deployment):
    done = deployment.run("cpsnet", "doctor", "--listen", 0, check=False)
    assert (done.returncode, done.stderr) == (1, "")
    assert done.stdout.endswith(" 2 to fix.\n")
