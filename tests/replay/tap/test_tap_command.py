import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from paho.mqtt import client as paho

from cpsnet.connectors.capture import read_captures
from cpsnet.connectors.files import file_source
from cpsnet.connectors.kafka.parts import Part, merge
from cpsnet.connectors.kafka.reader import Reader
from cpsnet.connectors.kafka.stage import Place
from cpsnet.connectors.kafka.topics import Topics
from cpsnet.schema import wire
from cpsnet.schema.messages import DEFAULT_SITE, LIVE, Begin, End, Message, PacketBatch
from cpsnet.schema.windows import Window
from cpsnet.streams.join import Join
from tests.connectors.capture.build import gathered, pcap, read
from tests.connectors.capture.loopback import (
    mosquitto,
    require,
    require_capture,
    stand_in,
    wait_until,
)
from tests.connectors.capture.samples import EVERY_FORM

TAP = [Path(sys.executable).with_name("cpsnet"), "tap"]


@pytest.fixture
def tap(kafka_settings, tmp_path):
    (config := tmp_path / "cpsnet.toml").write_text(
        f'[kafka]\nbootstrap_servers = "{kafka_settings.kafka.bootstrap_servers}"\n'
        f'topic_prefix = "{kafka_settings.kafka.topic_prefix}"\n'
        '[[sites]]\nreadings_from = "packets"\n'
    )
    return [*TAP, "--config", config]


@pytest.fixture
def topic(kafka_settings):
    """Gives the batches that the packet topic holds so far."""
    topics, reader = Topics(kafka_settings), Reader(kafka_settings.kafka, "test")
    place = Place(topics.packets, topics.partition_of(DEFAULT_SITE, LIVE))

    def batches():
        parts = (wire.decode(record.value(), Part) for record in reader.read(place))
        bodies = (merge([part], Message, None).body for part in parts)
        return [body for body in bodies if isinstance(body, PacketBatch)]

    return batches


@contextmanager
def running(command):
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield
            process.send_signal(signal.SIGTERM)
            assert process.wait(20) == 0, process.stderr.read()
        finally:
            process.kill()


def talk(port):
    """Three sensors, one for each MQTT version, and a subscriber. Gives the values published."""
    clients = []
    for number, version in enumerate((paho.MQTTv31, paho.MQTTv311, paho.MQTTv5, paho.MQTTv5)):
        client = paho.Client(paho.CallbackAPIVersion.VERSION2, f"client{number}", protocol=version)
        client.connect("127.0.0.1", port, bind_address=f"127.0.0.{10 + number}")
        client.loop_start()
        clients.append(client)
    clients[-1].subscribe("#")
    values = []
    for step in range(20):
        for number, client in enumerate(clients[:-1]):
            payload = [f"{step}.5", f'{{"t": {step}.5}}', f"{step}.5".ljust(100_000)][number]
            client.publish(f"plant/{number}", payload, qos=number).wait_for_publish()
            values.append((f"plant/{number}", step + 0.5))
        time.sleep(0.05)
    for client in clients:
        client.disconnect()
        client.loop_stop()
    return values


def busy_windows(batches):
    join = Join()
    output = [out for body in (Begin("packets"), *batches, End()) for out in join.on_packets(body)]
    assert not any(out.tally.set_aside for out in output)
    return [out for out in output if isinstance(out, Window) and out.cyber.any()]


@pytest.mark.servers
def test_a_live_broker_gives_the_features_that_a_file_of_its_traffic_gives(
    tap, topic, tmp_path, monkeypatch
):
    require_capture()
    # A copy of the tap's own capture. A second capture would have times of its own, and could put
    # frames from two cores in the other order.
    path = tmp_path / "copy.pcap"
    stand_in("tcpdump", f'exec {require("tcpdump")} "$@" > >(tee "{path}")', tmp_path, monkeypatch)
    with mosquitto(tmp_path) as port, running([*tap, "-i", "lo", "--filter", f"port {port}"]):
        wait_until(topic)  # a heartbeat, since the link is silent
        values = talk(port)
        ended_ns = time.time_ns()
        wait_until(lambda: (topic()[-1].clock_ns or 0) > ended_ns)
    sent = topic()
    assert sorted(gathered(sent).values) == sorted(values)
    for place, batch in enumerate(sent):
        later = gathered(sent[place + 1 :]).packets["time_ns"]
        assert (later >= (batch.clock_ns or 0)).all()

    live, filed = busy_windows(sent), busy_windows(read_captures([file_source(path)]))
    assert [window.index for window in live] == [window.index for window in filed] != []
    for ours, theirs in zip(live, filed, strict=True):
        assert ours.devices == theirs.devices
        rows = [np.hstack([window.cyber, window.physical]) for window in (ours, theirs)]
        np.testing.assert_array_equal(*rows)


@pytest.mark.servers
def test_its_own_traffic_to_kafka_is_left_out_and_heartbeats_go_on(tap, topic, kafka_address):
    require_capture()
    with running([*tap, "-i", "lo", "--filter", f"port {kafka_address.rpartition(':')[2]}"]):
        wait_until(lambda: len({batch.clock_ns for batch in topic()} - {None}) > 2)
    assert len(gathered(topic()).packets) == 0


@pytest.mark.servers
def test_a_piped_file_arrives_whole_and_promises_nothing(tap, topic):
    capture = pcap(EVERY_FORM * 100)
    done = subprocess.run([*tap, "-"], input=capture, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert f"Read {len(EVERY_FORM) * 100:,} packets".encode() in done.stderr
    assert gathered(topic()).content == read(capture).content
    assert {batch.clock_ns for batch in topic()} == {None}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give either an interface"),
        (["plant.pcap"], "replay files plant.pcap"),
        (["-", "--site", "mill"], "the site 'mill' is not among"),
    ],
)
def test_a_wrong_call_gets_one_sentence(arguments, message):
    done = subprocess.run([*TAP, *arguments], input="", capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert message in done.stderr


def test_the_sensor_hosts_requirements_are_all_that_it_imports(pytestconfig):
    lines = (pytestconfig.rootpath / "deploy/tap-requirements.txt").read_text().splitlines()
    allowed = with_dependencies(line for line in lines if not line.startswith("#")) | {"cpsnet"}
    absent = [
        module
        for module, owners in packages_distributions().items()
        if allowed.isdisjoint(map(canonicalize_name, owners))
    ]
    assert {"torch", "polars", "faust"} <= set(absent)
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({absent}));"
        "from cpsnet.connectors.capture import compile_kernels; compile_kernels();"
        "from cpsnet.cli.main import cpsnet; cpsnet()"
    )
    command = [sys.executable, "-c", script, "tap", "-", "--site", "mill"]
    done = subprocess.run(command, input="", capture_output=True, text=True)
    assert done.stderr.startswith("error: the site 'mill'"), done.stderr


def with_dependencies(lines):
    found, wanted = set(), [Requirement(line) for line in lines]
    for requirement in wanted:
        if (name := canonicalize_name(requirement.name)) not in found:
            found.add(name)
            needs = map(Requirement, requires(name) or [])
            wanted += [
                need for need in needs if not need.marker or need.marker.evaluate({"extra": ""})
            ]
    return found
