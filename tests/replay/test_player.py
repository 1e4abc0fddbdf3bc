import gzip
import math

import numpy as np
import pytest

from cpsnet.connectors.filebeat import end_marker
from cpsnet.connectors.inputs import open_recording, open_recordings
from cpsnet.replay.pacing import HEARTBEAT_S, parse_speed
from cpsnet.replay.playlist import end_to_end
from cpsnet.replay.slices import MAX_MESSAGE_BYTES
from cpsnet.schema.errors import InputError
from cpsnet.schema.limits import WINDOW_NS
from cpsnet.schema.messages import End
from cpsnet.schema.windows import RunEnd
from cpsnet.streams.offline import joined
from tests.connectors.capture import build
from tests.connectors.made_up import (
    DEVICES,
    at,
    capture,
    datasense,
    filebeat,
    lines,
    row,
    save,
    save_pair,
    table,
)
from tests.replay.topics import Topics
from tests.streams.traffic import split

YEAR_S = 365 * 86400
NOW_NS = at(YEAR_S + 4)


def assert_equals_offline(paths, speed):
    topics = Topics()
    played = topics.play(open_recording(paths), speed)
    windows, tally = topics.joined()
    offline, offline_tally = split(list(joined(open_recording(paths))))
    assert tally == offline_tally
    assert (played.tally.packets, played.tally.readings) == (tally.packets, tally.readings)
    assert [(w.index, w.devices) for w in windows] == [(w.index, w.devices) for w in offline]
    for window, expected in zip(windows, offline, strict=True):
        np.testing.assert_array_equal(window.cyber, expected.cyber)
        np.testing.assert_array_equal(window.physical, expected.physical)
    return tally


@pytest.mark.parametrize("speed", [1, 100, math.inf])
def test_a_replay_joins_to_what_its_files_do(tmp_path, speed):
    save(tmp_path, "a.pcap", capture(np.arange(0, 60, 0.25)))
    flood = [datasense(5.001)] * 3 + [datasense(s + 0.5, [s, 0.1], "plant/xy") for s in range(60)]
    retried = [filebeat(7, '{"t":"21.5 °C"}', "far/away")] * 2
    save(tmp_path, "a.json", lines([*flood, *retried, filebeat(0, retained=True)]) + "{oops}\n")
    tally = assert_equals_offline([tmp_path], speed)
    assert (tally.packets, tally.readings) == (240, 66)
    assert tally.set_aside == {"repeated": 1, "retained": 1, "malformed": 1}


@pytest.mark.parametrize("speed", [100, math.inf])
def test_a_real_capture_replays_with_its_own_publishes(public_data, speed):
    tally = assert_equals_offline([public_data / "recordings/mqttset-benign.pcap.xz"], speed)
    assert tally.packets == 54_477


def test_logs_alone_can_be_replayed(tmp_path):
    save(tmp_path, "a.json", lines(filebeat(second) for second in range(30)))
    assert assert_equals_offline([tmp_path], 10).readings == 30


@pytest.mark.parametrize("speed", [0.5, 10, 300])
def test_nothing_is_early_and_the_rate_holds_though_sending_takes_time(tmp_path, speed):
    topics = Topics(cost_s=0.02)
    played = topics.play(open_recording([save(tmp_path, "a", capture(range(601)))]), speed)
    assert topics.now_s == pytest.approx(600 / speed, rel=0.05)
    assert not played.fell_behind
    for body, sent_s in zip(topics.batches, topics.sent_at_s[1:], strict=False):
        assert (body.packets["time_ns"] <= at((sent_s + 0.1) * speed)).all()


def test_a_speed_that_cannot_be_held_is_reported(tmp_path):
    recording = open_recording([save(tmp_path, "a", capture(range(100)))])
    assert Topics(cost_s=0.2).play(recording, 10).fell_behind


def test_a_wait_is_filled_with_heartbeats(tmp_path):
    topics = Topics()
    topics.play(open_recording([save(tmp_path, "a", capture([0, 300]))]), 1)
    assert topics.now_s == pytest.approx(300, abs=0.01)
    assert np.diff(topics.sent_at_s).max() <= HEARTBEAT_S + 0.01
    assert all(batch.clock_ns is None for batch in topics.batches)


@pytest.mark.parametrize(
    "seconds",
    [
        [*range(20), 900, *range(20, 41)],
        [*range(20), YEAR_S, -YEAR_S, *range(20, 41)],
        [900, *range(41)],
        [*range(21), *range(YEAR_S, YEAR_S + 21)],
        [*range(21), *range(-YEAR_S, 21 - YEAR_S)],
    ],
    ids=["stray", "far strays", "first stray", "gap", "stitched backwards"],
)
def test_gaps_and_stray_times_neither_stall_it_nor_unpace_it(tmp_path, seconds):
    topics = Topics()
    topics.play(open_recording([save(tmp_path, "a", capture(seconds))]), 1)
    assert 30 < topics.now_s < 41
    sent = np.concatenate([batch.packets["time_ns"] for batch in topics.batches])
    assert sent.tolist() == [at(second) for second in seconds]


def test_a_flood_of_publishes_fits_kafkas_messages(tmp_path):
    client = build.Connection()
    frames = [client.send(build.publish("a", b"[1,2,3,4]")) for _ in range(12_000)]
    topics = Topics()
    topics.play(open_recording([save(tmp_path, "a", build.pcap(frames))]))
    assert max(map(len, topics.stored)) < MAX_MESSAGE_BYTES
    assert all(batch.publishes.messages == len(batch.packets) for batch in topics.batches)
    assert sum(len(batch.packets) for batch in topics.batches) == 12_000


def test_an_interrupted_replay_still_ends_its_run(tmp_path):
    class Interrupted(Topics):
        def _sleep(self, seconds):
            raise KeyboardInterrupt

    save_pair(tmp_path, "a", range(30))
    topics = Interrupted()
    with pytest.raises(KeyboardInterrupt):
        topics.play(open_recording([tmp_path]), 1)
    assert (topics.bodies[-1], topics.event_log[-1]) == (End(), end_marker("plant", "r1"))


def test_a_damaged_log_is_sent_as_far_as_it_is_sound_and_its_run_ends(tmp_path):
    sound = gzip.compress(lines(filebeat(second) for second in range(1000)).encode())
    topics = Topics()
    with pytest.raises(InputError, match="damaged after byte"):
        topics.play(open_recording([save(tmp_path, "log.gz", sound + b"damaged")]))
    assert topics.joined()[1].readings == 1000


def test_an_event_too_long_for_kafka_is_counted(tmp_path):
    log = save(tmp_path, "log", lines([filebeat(0), filebeat(1, "x" * MAX_MESSAGE_BYTES)]))
    topics = Topics()
    topics.play(open_recording([log]))
    _, tally = topics.joined()
    assert (tally.readings, tally.set_aside) == (2, {"oversized": 1})


def test_files_that_are_refused_begin_no_run(tmp_path):
    save(tmp_path, "a.pcap", capture([0]))
    save(tmp_path, "a.json", lines([filebeat(YEAR_S)]))
    topics = Topics()
    with pytest.raises(InputError, match="the captures cover"):
        topics.play(open_recording([tmp_path]))
    assert not topics.stored


@pytest.fixture
def download(tmp_path):
    save_pair(tmp_path, "attack_web_xss_oven", range(3, 25))
    save_pair(tmp_path, "attack_dos_udp-flood_oven", range(86400, 86415))
    save(tmp_path, "docs/devices.csv", DEVICES)
    return tmp_path


def test_captures_are_laid_end_to_end_just_before_now_with_their_truth(download):
    topics = Topics()
    topics.play(end_to_end(open_recordings([download]), now_ns=lambda: NOW_NS))
    windows, tally = topics.joined()
    assert [window.index - NOW_NS // WINDOW_NS for window in windows] == [-5, -4, -3, -2, -1]
    assert [w.truth["oven"].class_name for w in windows] == ["web_xss"] * 3 + ["dos_udp-flood"] * 2
    assert (tally.packets, tally.readings, tally.set_aside) == (37, 37, {})
    unshifted, _ = split(list(joined(open_recording(list(download.glob("*xss*"))))))
    np.testing.assert_array_equal(windows[1].physical, unshifted[1].physical)


def test_kept_times_play_in_order(download):
    played = Topics().play(end_to_end(open_recordings([download]), keep_time=True), 1)
    assert (played.span, round(played.elapsed_s)) == ((at(3), at(86414)), 21 + 14)


def test_a_table_goes_straight_to_the_window_topic(tmp_path):
    path = save(tmp_path, "t", table([row(start) for start in (0, 5, 10, 86400)]))
    topics = Topics()
    played = topics.play(end_to_end([open_recording([path])], now_ns=lambda: NOW_NS), 10)
    *windows, end = topics.window_log
    assert [window.index - NOW_NS // WINDOW_NS for window in windows] == [-3, -2, -1]
    assert all(window.truth["oven"].start_ns == window.start_ns for window in windows)
    assert (type(end), end.sequence, topics.stored) == (RunEnd, 3, [])
    assert (played.tally.set_aside, round(topics.now_s)) == ({"overlapping": 1}, 2)


def test_speeds_are_read_as_people_write_them():
    assert [parse_speed(text) for text in ("10x", "0.5X", "3", "MAX")] == [10, 0.5, 3, math.inf]
    for text in ("0", "-1x", "fast", "nan", ""):
        with pytest.raises(InputError, match="is no speed"):
            parse_speed(text)
