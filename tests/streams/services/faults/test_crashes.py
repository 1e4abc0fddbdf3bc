"""Whenever a service dies, what is stored in the end is what `scan` gives."""

import os
import random
import time
from threading import Event

import pytest
from confluent_kafka import OFFSET_END, TopicPartition

from tests.servers.plant import Feed
from tests.servers.proxy import Proxy, pass_on

pytestmark = [pytest.mark.faults, pytest.mark.timeout(1800)]


@pytest.fixture
def feed(deployment, simulated_plant):
    deployment.set_sites(["default"], devices=str(simulated_plant.devices))
    return Feed(simulated_plant, deployment)


def test_kills_at_random_moments_change_nothing(deployment, simulated_plant, feed):
    plant, dice = simulated_plant, random.Random(5)
    running = {command: deployment.start(command) for command in ("join", "score")}
    victims = ["join", "score"] * 3
    for turn, victim in enumerate(victims, 1):
        service = running[victim]
        deployment.wait_until(service.is_ready)
        before = service.metric("cpsnet_windows_total")
        if turn == 1:
            run = deployment.replay(*plant.files, "--devices", plant.devices)
        feed.advance(plant.length * turn // len(victims))
        deployment.wait_until(lambda: service.metric("cpsnet_windows_total") > before, 0.02)  # noqa: B023
        time.sleep(dice.uniform(0, 0.5))
        service.kill()
        running[victim] = deployment.start(victim)

    deployment.assert_stores(plant.expected(plant.length))
    summary = deployment.summary(run)
    assert (summary["packets"], summary["readings"]) == (plant.tally.packets, plant.tally.readings)
    assert summary["set_aside"] == plant.tally.set_aside
    deployment.assert_stores(plant.expected(None), run=run)


def test_a_restart_mid_incident_needs_no_old_input_and_no_warm_up(
    deployment, simulated_plant, feed, search_url
):
    plant, topics = simulated_plant, deployment.topics
    cut = next(
        windows
        for windows in range(30, plant.length, 3)
        if any(each["cpsnet"]["status"] == "open" for each in plant.expected(windows).incidents)
    )
    with Proxy(search_url) as proxy:
        deployment.values["elasticsearch"]["url"] = proxy.url
        join, scorer = deployment.start("join"), deployment.start("score")
        feed.advance(cut)
        deployment.assert_stores(plant.expected(cut))
        assert scorer.metric("cpsnet_open_incidents") >= 1

        offered = Event()
        proxy.on_bulk = lambda *_: offered.set()
        feed.advance(cut + 2)
        deployment.wait_until(offered.is_set, 0.02)
        scorer.kill()  # between scoring and indexing
        proxy.on_bulk = pass_on

        inputs = (topics.packets, topics.filebeat[0])
        deployment.wait_until(lambda: not any(deployment.lag(topics.join_group, t) for t in inputs))
        deployment.wait_until(lambda: join.metric("cpsnet_windows_total") >= cut + 2)
        join.kill()
        emptied = [TopicPartition(*place, OFFSET_END) for place in deployment.reader.places(inputs)]
        for deleted in deployment.admin.delete_records(emptied).values():
            deleted.result()
        assert not deployment.records(topics.packets, 2)

        services = deployment.start("join"), deployment.start("score")
        feed.advance(plant.length)
        deployment.assert_stores(plant.expected(plant.length))

        deployment.replay(*plant.files)  # so that the signal finds them at work
        for service in services:
            started = time.monotonic()
            service.stop()
            crowding = max(1, os.getloadavg()[0] / os.cpu_count())
            assert time.monotonic() - started < 10 * crowding
