"""Feeds that die, lag, or disagree about the time."""

import time

import numpy as np
import orjson
import pytest

from cpsnet.connectors.kafka.parts import Assembler
from cpsnet.connectors.kafka.stage import Place
from cpsnet.schema.documents import date_text
from cpsnet.schema.limits import SECOND_NS, WINDOW_NS
from cpsnet.schema.messages import LIVE, Begin, FeedDown, PacketBatch
from cpsnet.streams.services.inputs import arrival_of
from tests.servers.plant import Feed, stock_event
from tests.streams import traffic

pytestmark = [pytest.mark.faults, pytest.mark.timeout(1800)]

DAY_S = 86_400
YEAR_2061_NS = 91 * 365 * DAY_S * SECOND_NS


def send_event(deployment, partition, time_ns, site="default"):
    event = stock_event(int(time_ns), "plant/oven", "21.5") | {"fields": {"site": site}}
    deployment.producer.send_record(deployment.topics.filebeat[0], partition, orjson.dumps(event))


def test_each_kind_of_blindness_is_told_apart(deployment, simulated_plant):
    plant = simulated_plant
    sites = ["dead-tap", "dead-filebeat", "no-filebeat", "silent-link", "unused"]
    deployment.set_sites(sites, devices=str(plant.devices))
    deployment.values["service"]["feed_silence_s"] = 3
    producer = deployment.producer
    for site, packets, events in zip(sites, (10, 45, 45, 10), (45, 10, 0, 48), strict=False):
        feed = Feed(plant, deployment, site)
        feed.send_packets(packets)
        feed.send_events(events)
    for window in range(10, 46):
        producer.send_packets("silent-link", LIVE, PacketBatch(clock_ns=plant.time_ns(window)))
    producer.send_packets("default", "abandoned", Begin("filebeat"))
    producer.send_packets("default", "abandoned", plant.batches[0])
    producer.flush()
    deployment.start("join"), deployment.start("score")

    def facts(site, first, last):
        start, end = (date_text(plant.time_ns(window)) for window in (first, last))

        def found():
            stored = deployment.documents("diagnoses", site) if deployment.count(site=site) else []
            return any(each["@timestamp"] > end for each in stored) and stored

        stored = deployment.wait_until(found, every_s=2)
        return [each["cpsnet"] for each in stored if start <= each["@timestamp"] < end]

    def feed_alarms(site):
        """Those from before the test's input ran out, after which every feed is dead."""
        incidents = deployment.documents("incidents", site)
        early = [
            each for each in incidents if each["event"]["start"] < date_text(plant.time_ns(40))
        ]
        return [each["message"] for each in early if each["cpsnet"]["kind"] == "feed"]

    for site, packets, readings in (
        ("dead-tap", "down", "up"),
        ("dead-filebeat", "up", "down"),
        ("no-filebeat", "up", "absent"),
        ("silent-link", "up", "up"),
    ):
        blind = facts(site, 13, 40)
        assert {(*each["feeds"].values(),) for each in blind} == {(packets, readings)}
        assert any(each["verdict"] != "no_data" for each in blind)
        if site != "no-filebeat":
            sent = {each["packets"]["sent"] for each in blind if each["origin"] == "inventory"}
            assert (sent == {None}, sent == {0}) == (site == "dead-tap", site == "silent-link")
    assert {each["verdict"] for each in facts("dead-tap", 46, 47)} == {"no_data"}

    (tap,), (filebeat,) = (
        deployment.wait_until(lambda site=site: feed_alarms(site)) for site in sites[:2]
    )
    assert tap != filebeat
    assert not feed_alarms("no-filebeat") and tap not in feed_alarms("silent-link")
    assert deployment.summary("abandoned")["packets"] == len(plant.batches[0].packets)
    assert not deployment.records(deployment.topics.packets, 6)
    assert not deployment.count(site="unused")


def test_a_tap_that_was_cut_off_has_its_backlog_scored(deployment, simulated_plant):
    plant = simulated_plant
    deployment.set_sites(["filebeat", "tap-alone"], devices=str(plant.devices))
    deployment.values["service"]["feed_silence_s"] = 3
    with_readings, alone = (Feed(plant, deployment, site) for site in ("filebeat", "tap-alone"))
    with_readings.send_events(45)
    for feed in (with_readings, alone):
        feed.send_packets(10)
    deployment.producer.send_packets("tap-alone", LIVE, FeedDown(plant.time_ns(45)))
    deployment.producer.flush()
    join = deployment.start("join")
    deployment.start("score")

    def incidents(site, kind):
        stored = deployment.documents("incidents", site) if deployment.count(site=site) else []
        return {each["cpsnet"]["cause"] for each in stored if each["cpsnet"]["kind"] == kind}

    for site, feed in (("filebeat", with_readings), ("tap-alone", alone)):
        deployment.wait_until(lambda site=site: "packet_feed" in incidents(site, "feed"))
        assert not incidents(site, "attack")
        feed.send_packets(42)
        deployment.wait_until(
            lambda site=site: {"recon", "bruteforce"} <= incidents(site, "attack")
        )
        assert "gap" not in incidents(site, "feed")
    assert not join.metric("cpsnet_set_aside_total", reason="late")


def test_late_feeds_stray_times_and_replays_change_no_live_result(deployment, simulated_plant):
    plant, producer = simulated_plant, deployment.producer
    deployment.set_sites(["default", "late-tap"], devices=str(plant.devices))
    join = deployment.start("join")
    deployment.start("score")
    feed, late_tap = Feed(plant, deployment), Feed(plant, deployment, "late-tap")
    late_tap.send_events(43)
    feed.advance(10)
    for stray_ns in (SECOND_NS, YEAR_2061_NS):
        packet = plant.batches[0].packets[:1].copy()
        packet["time_ns"] = stray_ns
        producer.send_packets("default", LIVE, PacketBatch(packet))
        send_event(deployment, 0, stray_ns)
    producer.flush()
    feed.send_packets(40)
    runs = [deployment.replay(*plant.files, "--devices", plant.devices) for _ in range(2)]
    deployment.wait_until(lambda: deployment.count("runs", run=runs[0]))

    feed.send_events(43)
    late_tap.send_packets(40)
    for site in ("default", "late-tap"):
        deployment.assert_stores(plant.expected(40), site)
    for run in runs:
        deployment.summary(run)
        deployment.assert_stores(plant.expected(None), run=run)
    assert join.metric("cpsnet_set_aside_total", reason="stray time") >= 4


def test_a_feed_that_is_a_day_ahead_waits_in_kafka(deployment):
    topics, producer = deployment.topics, deployment.producer
    for start in range(0, DAY_S + 100, 100):
        frames = traffic.frames(np.arange(start, start + 100, 5), traffic.host(1), traffic.host(2))
        producer.send_packets("default", LIVE, PacketBatch(frames))
    send_event(deployment, 0, traffic.at(0))
    producer.flush()
    join = deployment.start("join")
    deployment.wait_until(lambda: join.metric("cpsnet_lag_messages", topic=topics.packets))
    time.sleep(3)
    assert join.metric("cpsnet_lag_messages", topic=topics.packets) > 800

    for second in range(10, DAY_S + 100, 10):
        send_event(deployment, second // 10 % 3, traffic.at(second))
    producer.flush()
    count, first = DAY_S // 10, int(traffic.at(0)) // WINDOW_NS
    deployment.wait_until(lambda: deployment.reader.extent(Place(topics.windows, 2))[1] >= count)

    windows = {}
    for record in deployment.records(topics.windows, 2):
        window = arrival_of((record.offset(), record.value()), Assembler()).message.body
        windows.setdefault(window.index, window)
    for window in (windows[index] for index in range(first, first + count)):
        assert traffic.feature(window, traffic.names(window)[0], "packets_all_count") == 2
        assert np.nansum(window.physical[:, traffic.PHYSICAL_INDEX["log_messages_count"]]) == 1


def test_clocks_a_minute_apart_are_measured_and_reported(deployment):
    join, seconds = deployment.start("join"), iter(range(10_000))

    def tick():
        second = next(seconds)
        frames = traffic.frames(second, traffic.host(1), traffic.host(2))
        batch = PacketBatch(frames, clock_ns=int(traffic.at(second)))
        deployment.producer.send_packets("default", LIVE, batch)
        send_event(deployment, 0, traffic.at(second + 60))
        deployment.producer.flush()
        return join.metric("cpsnet_clock_skew_seconds") == pytest.approx(60, abs=3)

    deployment.wait_until(join.is_ready)
    deployment.wait_until(tick)
    assert deployment.wait_until(lambda: join.events("disagree"))[0]["filebeat_ahead_s"] > 30
