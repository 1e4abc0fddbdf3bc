import io
import os
import socket
import time
from threading import Event

import numpy as np
import pytest

from cpsnet.connectors.files import pipe_source
from cpsnet.replay.tap.outbox import LOST
from cpsnet.replay.tap.relay import DROPPED, Relay
from cpsnet.replay.tap.sieve import Route, routes_to
from cpsnet.schema import wire
from cpsnet.schema.messages import FeedDown, PacketBatch
from cpsnet.schema.readings import Channel
from tests.connectors.capture.build import (
    BROKER,
    SENSOR,
    SENSOR_MAC,
    START_NS,
    Connection,
    gathered,
    pcap,
    publish,
)
from tests.connectors.capture.loopback import wait_until
from tests.connectors.capture.samples import FRAME


def start(capture, send, routes=(), sends_values=True):
    source = pipe_source(io.BytesIO(capture))
    return Relay(
        source, send, routes=routes, sends_values=sends_values, is_local=False, outbox_bytes=100_000
    )


def finish(relay):
    relay.reader.join()
    relay.close()
    relay.sender.join()
    assert relay.fault is None


def relayed(frames, **options):
    sent = []
    finish(start(pcap(frames), sent.append, **options))
    return sent


def test_only_our_own_traffic_to_kafka_is_left_out():
    ours, theirs = Connection(broker_port=9092), Connection("10.0.0.66", broker_port=9092)
    frames = [ours.send(b"x"), ours.receive(b"x"), theirs.send(b"x"), theirs.receive(b"x"), FRAME]
    packets = gathered(relayed(frames, routes=[Route(SENSOR, BROKER, 9092)])).packets
    assert packets["dst_port"].tolist() == [9092, 40000, 9]


def test_the_route_to_a_broker_names_our_end_too():
    with socket.create_server(("127.0.0.1", 0)) as broker:
        address = broker.getsockname()
        assert routes_to([address]) == {Route("127.0.0.1", *address)}


def test_values_leave_the_host_only_if_the_site_takes_its_readings_from_packets():
    client = Connection()
    frames = [client.send(publish(topic, b'{"recipe": 21.5, "b": 2}')) for topic in ("oven", "#")]
    assert gathered(relayed(frames)).values == [("oven", 21.5), ("oven", 2)]
    sent = relayed(frames, sends_values=False)
    _, readings, tally = gathered(sent)
    assert readings.channels == [Channel("oven", "", SENSOR_MAC, SENSOR)]
    assert np.isnan(readings.rows["value"]).tolist() == [True]
    assert (tally.readings, tally.set_aside) == (0, {})
    assert b"recipe" not in wire.encode(sent)


def while_kafka_is_away(times, away_s):
    back, sent = Event(), []
    relay = start(
        pcap([FRAME] * 50_000, times=times), lambda body: sent.append(body) or back.wait()
    )
    while relay.reader.is_alive() and not (sent and relay.outbox.is_full):
        time.sleep(0.01)
    relay.reader.join(away_s)
    read_on = not relay.reader.is_alive()
    back.set()
    finish(relay)
    return read_on, gathered(body for body in sent if isinstance(body, PacketBatch))


def test_live_traffic_is_read_on_while_kafka_is_away_and_losses_are_counted(monkeypatch):
    monkeypatch.setattr(time, "time_ns", lambda: START_NS)  # however long the kernels take to load
    read_on, (packets, _, tally) = while_kafka_is_away([START_NS] * 50_000, away_s=120)
    assert read_on
    assert len(packets) == 50_000 - tally.set_aside[LOST]


def test_an_old_file_waits_while_kafka_is_away_and_loses_nothing():
    read_on, (packets, _, tally) = while_kafka_is_away(None, away_s=1)
    assert (read_on, len(packets), tally.set_aside) == (False, 50_000, {})


def test_the_captures_drops_are_passed_on_once():
    sent = []
    relay = start(pcap([]), sent.append)
    for so_far in (3, 3, 10):
        relay.note_dropped(so_far)
    finish(relay)
    assert gathered(sent).tally.set_aside == {DROPPED: 10}


@pytest.fixture
def silent_link():
    """A relay that has begun to send heartbeats, and what it has sent."""
    ours, theirs = os.pipe()
    with io.FileIO(ours) as capture:
        with io.FileIO(theirs, "w") as writer:
            writer.write(pcap([]))
            sent = []
            relay = Relay(
                pipe_source(capture), sent.append, routes=(), sends_values=True, is_local=True
            )
            wait_until(lambda: len(sent) > 1)
            yield relay, sent
        finish(relay)


def test_the_time_before_a_capture_began_is_not_vouched_for(silent_link):
    _, (first, second, *_) = silent_link
    assert first == FeedDown(first.clock_ns, by_tap=True)
    assert isinstance(second, PacketBatch) and second.clock_ns > first.clock_ns


def test_a_dead_link_is_marked_down_and_not_vouched_for_as_quiet(silent_link):
    relay, sent = silent_link
    for has_link, kind in ((False, FeedDown), (True, PacketBatch)):
        relay.has_link, before = has_link, len(sent) + 1
        wait_until(lambda before=before: len(sent) > before)
        assert isinstance(sent[before], kind) and sent[before].clock_ns > sent[0].clock_ns


def test_a_tap_that_was_frozen_lets_its_reader_look_before_it_promises(silent_link, monkeypatch):
    (_, sent), real_ns, frozen_ns = silent_link, time.time_ns, 600 * 10**9
    woke_ns = real_ns() + frozen_ns
    monkeypatch.setattr(time, "time_ns", lambda: real_ns() + frozen_ns)
    wait_until(lambda: sent[-1].clock_ns > woke_ns - frozen_ns // 2)
    assert (
        min(each.clock_ns for each in sent if each.clock_ns > woke_ns - frozen_ns // 2) >= woke_ns
    )
