"""A live site second by second, with no broker: the join, its ticks and the diagnoser."""

from collections import deque
from datetime import datetime

import numpy as np
import pytest

from cpsnet.schema.messages import Begin, FeedDown, PacketBatch, ReadingBatch
from cpsnet.streams.join import MAX_LEAD, Join
from cpsnet.streams.services.silence import FEEDS, Silence
from tests.streams.diagnosis.plant import MASTER, flood, outcome, polling
from tests.streams.traffic import START_S, at, host, in_order, readings

SECONDS = 2_600
SITES = ("filebeat", "no filebeat", "packets")


def live(site, *, cut=(), no_link=(), deaf=(), stopped=(), forged=(), attack=(0, 0)):
    """Each is a range of seconds: no Kafka for the tap, no link, no tap, no join, a wrong value."""
    packets = in_order(polling(SECONDS, 1), flood(*attack, host(10)))
    edges = np.searchsorted(packets["time_ns"], at(np.arange(SECONDS + 1)))
    noise = np.random.default_rng(0).normal(0, 0.01, SECONDS)
    join, backlog, topics = Join(), [], {feed: deque() for feed in FEEDS}
    windows = join.on_packets(Begin("packets" if site == "packets" else "filebeat"))
    silence = Silence(join, 60, 0, live=True)
    for now in range(SECONDS):
        value = 20 + noise[now] + 500 * (now in forged)
        seen = PacketBatch(packets[edges[now] : edges[now + 1]], clock_ns=int(at(now - 1)))
        if site == "packets" and now % 2 == 0:
            seen.publishes = readings(now + 0.5, "oven", value, MASTER)
        elif site == "filebeat":
            topics["readings"].append(ReadingBatch(readings(now + 0.5, "oven", value)))
        if now not in deaf:
            backlog.append(FeedDown(seen.clock_ns, by_tap=True) if now in no_link else seen)
        if now not in cut:
            topics["packets"] += backlog
            backlog = []
        if now in stopped:
            silence = Silence(join, 60, now, live=True)
            continue
        while feed := next((f for f in FEEDS if topics[f] and not is_held(join, f)), None):
            body = topics[feed].popleft()
            windows += (join.on_packets if feed == "packets" else join.on_readings)(body)
            silence.observe(feed, body, now)
        caught_up = [feed for feed in FEEDS if not topics[feed]]
        for feed in caught_up:
            silence.elapse(feed, now - 1, now)
        for feed, marker in silence.markers(caught_up, now).items():
            topics[feed].append(marker)
    assert windows[-1].start_ns >= at(SECONDS - 40), "the join has stalled"
    assert not any(window.tally.set_aside for window in windows)
    return windows


def is_held(join, feed):
    return (join.lead if feed == "packets" else -join.lead) > MAX_LEAD


def incidents(windows, but=()):
    def second(date):
        return datetime.fromisoformat(date).timestamp() - START_S

    return [
        (each["cpsnet"]["cause"], second(each["event"]["start"]), second(each["event"]["end"]))
        for each in outcome(windows).incidents
        if each["cpsnet"]["cause"] not in but
    ]


@pytest.mark.parametrize("site", SITES)
@pytest.mark.parametrize(
    "outage",
    [
        {"cut": range(700, 1200)},
        {"cut": range(400, 2200)},
        {"cut": range(410, 2200), "no_link": range(400, 900)},
        {"cut": range(400, 2200), "no_link": range(600, 900)},
    ],
)
def test_an_attack_behind_an_outage_is_reported_once_and_under_its_own_time(site, outage):
    found = incidents(live(site, attack=(1000, 1040), **outage), but=["reading_feed"])
    assert [cause for cause, *_ in found] == ["packet_feed", "dos"]
    assert found[1][1:] == (1000, 1040)


@pytest.mark.parametrize("site", SITES)
def test_a_dead_link_is_one_incident_even_if_the_join_falls_behind(site):
    windows = live(site, no_link=range(400, 2400), stopped=range(500, 2000))
    assert incidents(windows, but=["reading_feed"]) == [("packet_feed", 400, 2390)]


def test_a_hole_in_a_backlog_stays_unknown():
    windows = live("filebeat", cut=range(400, 1000), deaf=range(500, 900))
    hole = [each for each in windows if at(500) <= each.start_ns < at(900)]
    assert [each.packet_feed for each in hole] == ["down"] * 40


def test_the_readings_in_a_backlog_are_judged():
    windows = live("packets", cut=range(700, 1200), forged=range(900, 1000))
    assert incidents(windows, but=["packet_feed", "reading_feed"]) == [("range", 900, 1000)]


def test_a_backlog_does_not_clear_a_sensors_incident():
    windows = live("filebeat", cut=range(700, 1200), forged=range(800, 2000))
    assert incidents(windows, but=["packet_feed"]) == [("range", 800, 2000)]


def test_packets_that_are_held_back_do_not_wait_for_ticks_from_their_own_clock():
    join = Join()
    join.on_packets(PacketBatch(polling(2_000, 1)))
    join.on_readings(FeedDown(join.reading_tick_ns))
    join.on_packets(PacketBatch(polling(900, 1)))
    for _ in range(10):
        join.on_readings(FeedDown(join.reading_tick_ns))
    assert join.lead <= MAX_LEAD
