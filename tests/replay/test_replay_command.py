import signal
import subprocess
import sys
import time

import pytest
from confluent_kafka import Consumer, KafkaError, TopicPartition

from cpsnet.connectors.filebeat import parse_events
from cpsnet.connectors.kafka.topics import Topics
from cpsnet.schema.messages import End
from tests.connectors.made_up import DEVICES, save, save_pair

pytestmark = pytest.mark.servers

# Fails the command if it has imported torch.
PROGRAM = "import sys; sys.modules['torch'] = None; from cpsnet.cli.main import replay; replay()"


def start(settings, folder, *arguments):
    kafka = settings.kafka
    config = f'[kafka]\nbootstrap_servers="{kafka.bootstrap_servers}"\n'
    path = save(folder, ".settings.toml", f'{config}topic_prefix="{kafka.topic_prefix}"')
    command = [sys.executable, "-c", PROGRAM, *map(str, arguments), "--config", path]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def routed(settings):
    """What the router would make of each partition of the replay's Filebeat topic."""
    topic = Topics(settings).replay_filebeat
    options = {"group.id": "test", "enable.partition.eof": True, "enable.auto.commit": False}
    consumer = Consumer({"bootstrap.servers": settings.kafka.bootstrap_servers} | options)
    events = {place: [] for place in consumer.list_topics(topic).topics[topic].partitions}
    consumer.assign([TopicPartition(topic, place, 0) for place in events])
    unfinished = set(events)
    while unfinished:
        record = consumer.poll(30)
        if record.error():
            assert record.error().code() == KafkaError._PARTITION_EOF
            unfinished.discard(record.partition())
        else:
            assert record.key() is None
            events[record.partition()].append((record.offset(), record.value()))
    consumer.close()
    return [[m.body for m in parse_events(each).messages] for each in events.values()]


def test_a_download_reaches_kafka_and_the_summary_counts_it(kafka_settings, tmp_path):
    save_pair(tmp_path, "attack_web_xss_oven", range(100))
    save_pair(tmp_path, "attack_dos_udp-flood_oven", range(200, 300))
    save(tmp_path, "docs/devices.csv", DEVICES)
    options = "--family", "web", "--speed", "max", "--keep-time"
    replay = start(kafka_settings, tmp_path, "datasense", tmp_path, *options)
    output, _ = replay.communicate()
    assert replay.returncode == 0, output
    assert "Replayed 100 packets and 100 readings" in output
    assert "2025-01-16T04:00:00Z to 2025-01-16T04:01:39Z" in output
    partitions = routed(kafka_settings)
    assert all(bodies[-1] == End() for bodies in partitions)
    assert sum(body.readings.messages for bodies in partitions for body in bodies[:-1]) == 100


def test_a_terminated_replay_ends_its_run(kafka_settings, tmp_path):
    save_pair(tmp_path, "a", range(600))
    replay = start(kafka_settings, tmp_path, "files", tmp_path, "--speed", "1x")
    while replay.poll() is None and not any(routed(kafka_settings)):
        time.sleep(0.5)
    replay.send_signal(signal.SIGTERM)
    output, _ = replay.communicate()
    assert (replay.returncode, "Interrupted after" in output) == (130, True), output
    assert all(bodies[-1] == End() for bodies in routed(kafka_settings))
