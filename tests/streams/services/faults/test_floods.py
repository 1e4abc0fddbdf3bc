"""Bad messages and floods cost bounded memory, and change nothing for another site."""

import numpy as np
import orjson
import pytest

from cpsnet.connectors.kafka.parts import MAX_MESSAGE_BYTES, split
from cpsnet.schema import wire
from cpsnet.schema.addresses import IPV4_PREFIX
from cpsnet.schema.messages import LIVE, End, Message, PacketBatch
from tests.servers.plant import Feed, stock_event
from tests.streams import traffic

pytestmark = [pytest.mark.faults, pytest.mark.timeout(1800)]

JOIN_CAP_MB, SCORER_CAP_MB = 1024, 1536  # as docs/services.md states them
MILLION = 1_000_000


def bad_values():
    (sound,) = split(Message("default", LIVE, End()))
    (bomb,) = split(bytes(MAX_MESSAGE_BYTES + 1))
    future = bytearray(wire.encode(sound))
    future[len(wire.MAGIC)] += 1
    return {
        "not a cpsnet message": b"\xff\x00garbage",
        "upgrade cpsnet": bytes(future),
        "oversized": wire.encode(bomb),
        "has no place here": wire.encode(sound),
    }


def test_bad_messages_on_every_topic_are_set_aside(deployment, simulated_plant):
    plant, topics, bad = simulated_plant, deployment.topics, bad_values()
    deployment.set_sites(["default"], devices=str(plant.devices))
    feed, spoilt = (
        Feed(plant, deployment),
        (*topics.by_site, topics.replay_filebeat, *topics.filebeat),
    )
    feed.advance(5)
    for topic in spoilt:
        for number, value in enumerate(bad.values()):
            deployment.producer.send_record(topic, 2, value, key=f"{number}")
    feed.advance(15)
    join, scorer = deployment.start("join"), deployment.start("score")
    deployment.assert_stores(plant.expected(15))

    def letters():
        found = {letter["origin"]: letter["reason"] for letter in deployment.dead_letters()}
        return len(found) >= len(spoilt) * len(bad) and found

    reasons = deployment.wait_until(letters)
    for topic in spoilt:
        given = [reason for origin, reason in reasons.items() if origin.startswith(f"{topic}/2@")]
        assert len(given) == len(bad)
        if topic in (topics.packets, topics.readings, topics.windows):
            assert all(words in reason for words, reason in zip(bad, given, strict=True))
    assert join.metric("cpsnet_set_aside_total", reason="oversized") >= 2
    assert scorer.metric("cpsnet_set_aside_total", reason="malformed") >= 3


def test_a_million_forged_hosts_and_topics_stay_under_the_cap(deployment, simulated_plant):
    plant, dice = simulated_plant, np.random.default_rng(0)
    deployment.set_sites(["default", "flooded"], devices=str(plant.devices))
    producer, filebeat = deployment.producer, deployment.topics.filebeat[0]
    join, scorer = (deployment.start(command, cold=True) for command in ("join", "score"))
    feed, steps = Feed(plant, deployment), 20
    for step, numbers in enumerate(np.split(np.arange(MILLION), steps)):
        seconds = numbers * (60 / MILLION)
        frames = traffic.frames(seconds, traffic.host(1), traffic.host(2))
        frames["src_mac"] = dice.integers(1 << 40, size=len(frames)) | 2 << 40
        frames["src_ip_low"] = IPV4_PREFIX | 10 << 24 | numbers
        producer.send_packets("flooded", LIVE, PacketBatch(frames))
        event = stock_event(int(frames["time_ns"][0]), "@", "1") | {"fields": {"site": "flooded"}}
        head, tail = orjson.dumps(event).split(b'"@"')
        for number in numbers.tolist():
            producer.send_record(filebeat, number % 3, b'%s"flood/%d"%s' % (head, number, tail))
        feed.advance(step + 1)
    for second in range(60, 120):
        event = stock_event(int(traffic.at(second)), "calm", "1") | {"fields": {"site": "flooded"}}
        producer.send_record(filebeat, second % 3, orjson.dumps(event))
    producer.send_packets("flooded", LIVE, PacketBatch(clock_ns=int(traffic.at(75))))
    producer.flush()

    deployment.assert_stores(plant.expected(steps))
    deployment.wait_until(lambda: scorer.metric("cpsnet_windows_total", site="flooded") >= 7)
    assert join.metric("cpsnet_packets_total", site="flooded") >= MILLION
    assert join.metric("cpsnet_readings_total", site="flooded") >= MILLION
    hosts = {each["host"]["name"] for each in deployment.outcome(1, "flooded").diagnoses}
    assert len(hosts) < 300
    print("peak MB:", join.memory_mb("VmHWM"), scorer.memory_mb("VmHWM"))
    assert join.memory_mb("VmHWM") < JOIN_CAP_MB
    assert scorer.memory_mb("VmHWM") < SCORER_CAP_MB
