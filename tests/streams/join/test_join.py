from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cpsnet.schema.features import CYBER
from cpsnet.schema.limits import WINDOW_NS
from cpsnet.schema.messages import Begin, Drained, End, FeedDown, PacketBatch, ReadingBatch
from cpsnet.schema.tally import Tally
from cpsnet.streams.join import Join, packet_feed
from tests.streams.traffic import (
    START_S,
    at,
    content,
    feature,
    frames,
    host,
    in_order,
    merged,
    readings,
    run,
    split,
)

PLC, HMI = host(1), host(2)
YEAR_S = 31_536_000
SOURCES = ("a", "b", "c")
seeds = st.integers(0, 2**32)
examples = settings(max_examples=30, deadline=None)


def plant(rng, leaps):
    """Packets, their publishes and a log, with a gap, strays and stragglers if `leaps`."""
    parts, published = [], []
    for number in range(1, 7):
        seconds = rng.uniform(rng.uniform(0, 40), 120, 60)
        if leaps:
            seconds += (seconds > 70) * leaps
        ports = rng.integers(40000, 40004, 60)
        parts.append(frames(seconds, host(number), host(number % 3 + 1), src_port=ports))
        published.append(
            readings(seconds[:20], f"t/{number % 5}", rng.normal(size=20), host(number))
        )
    packets, publishes = in_order(*parts), merged(*published)
    logged = merged(
        *(
            readings((r.rows["time_ns"] - at(0)) / 1e9, r.channels[0].topic, r.rows["value"])
            for r in published
        )
    )
    if leaps:
        spare = np.flatnonzero(~np.isin(packets["time_ns"], publishes.rows["time_ns"]))
        packets["time_ns"][rng.choice(spare, 3)] += (
            np.array([30 * YEAR_S, -50 * YEAR_S, -30]) * 10**9
        )
    return packets, publishes, logged


def cuts(rng, size):
    edges = np.unique([0, size, *rng.integers(0, size + 1, rng.integers(0, 40))])
    return [slice(*pair) for pair in pairwise(edges)]


def shuffled_run(rng, packets, publishes, logged):
    """Any batching, three sources, any interleaving, and restarts from snapshots."""
    queues = [[]]
    for part in cuts(rng, len(packets)):
        inside = np.isin(publishes.rows["time_ns"], packets["time_ns"][part])
        queues[0].append(PacketBatch(packets[part], publishes.take(inside)))
    queues[0].append(End())
    chosen = rng.integers(0, 3, len(logged.rows))
    for number, source in enumerate(SOURCES):
        own = logged.take(chosen == number)
        batches = [
            ReadingBatch(own.take(part), Tally(), source, SOURCES)
            for part in cuts(rng, len(own.rows))
        ]
        queues.append([*batches, End(source, SOURCES)])
    join = Join()
    output = join.on_packets(Begin("filebeat"))
    while any(queues):
        number = rng.choice([number for number, queue in enumerate(queues) if queue])
        output += (join.on_readings if number else join.on_packets)(queues[number].pop(0))
        if rng.random() < 0.1:
            join = Join.restore(join.snapshot())
            output += join.on_packets(Begin("filebeat"))
    assert join.finished
    return split(output)


@examples
@given(seeds, st.sampled_from([0, 200, 5000]), st.sampled_from([16, 1 << 17]))
def test_batching_interleaving_and_restarts_change_nothing(seed, leaps, stretch):
    rng = np.random.default_rng(seed)
    packets, publishes, logged = plant(rng, leaps)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(packet_feed, "STRETCH_PACKETS", stretch)
        patch.setattr(packet_feed, "PACE", packet_feed.PACE._replace(burst=stretch))
        expected, expected_tally = run(packets, logged, publishes=publishes)
        windows, tally = shuffled_run(rng, packets, publishes, logged)
    assert content(windows) == content(expected)
    assert tally == expected_tally
    assert (tally.packets, tally.readings) == (360, 120)


@examples
@given(seeds)
def test_disorder_within_the_grace_changes_only_the_gaps_between_frames(seed):
    rng = np.random.default_rng(seed)
    packets, publishes, logged = plant(rng, 0)
    expected, _ = run(packets, logged, publishes=publishes)
    packets = packets.take(np.argsort(packets["time_ns"] + rng.uniform(0, 4.9e9, len(packets))))
    logged = logged.take(np.argsort(logged.rows["time_ns"] + rng.uniform(0, 11e9, 120)))
    windows, tally = shuffled_run(rng, packets, publishes, logged)
    for window in (*windows, *expected):
        window.cyber[:, ["time-delta" in each.name for each in CYBER]] = 0
    assert content(windows) == content(expected)
    assert not tally.set_aside


def offsets_s(windows):
    return [window.index * 10 - START_S for window in windows]


@pytest.mark.parametrize("place", [0, 1, 25])
@pytest.mark.parametrize("error_s", [34 * YEAR_S, -START_S, 600])
def test_one_wrong_time_is_set_aside_and_closes_nothing(place, error_s):
    packets = frames(np.arange(50), HMI, PLC)
    packets["time_ns"][place] += error_s * 10**9
    windows, tally = run(packets)
    assert offsets_s(windows) == [0, 10, 20, 30, 40]
    assert tally.set_aside == {"stray time": 1}


@pytest.mark.parametrize("jump_s", [YEAR_S, -YEAR_S])
def test_a_stitched_capture_is_followed_either_way(jump_s):
    windows, tally = run(frames([*range(20), *range(jump_s, jump_s + 20)], HMI, PLC))
    assert offsets_s(windows) == [0, 10, jump_s, jump_s + 10]
    assert not tally.set_aside


def test_a_short_silence_is_filled_with_quiet_rows():
    windows, _ = run(frames([0, 45], HMI, PLC))
    assert [feature(window, PLC[0], "present") for window in windows] == [1, 0, 0, 0, 1]


def test_a_record_past_the_grace_is_late():
    _, tally = run(frames([1, 14, 9, 16, 8], HMI, PLC))
    assert tally.set_aside == {"late": 1}


def test_heartbeats_close_windows_on_a_silent_link():
    join = Join()
    join.on_packets(Begin("packets"))
    assert not join.on_packets(PacketBatch(frames([1], HMI, PLC)))
    windows = join.on_packets(PacketBatch(clock_ns=int(at(26))))
    assert [(w.packet_feed, feature(w, PLC[0], "present")) for w in windows] == [
        ("up", 1),
        ("up", 0),
    ]


def test_a_dead_feed_reads_as_unknown_and_the_other_goes_on():
    join = Join()
    output = join.on_packets(PacketBatch(frames(np.arange(100), HMI, PLC)))
    output += join.on_readings(ReadingBatch(readings(np.arange(20), "t")))
    assert join.lead > 0
    output += join.on_readings(FeedDown(int(at(70))))
    output += join.on_readings(ReadingBatch(readings(np.arange(75, 100), "t")))
    states = [window.reading_feed for window in output]
    assert states == ["up"] * 2 + ["down"] * 5 + ["up"]
    assert [np.isnan(window.physical).all() for window in output] == [s == "down" for s in states]
    assert all(feature(window, PLC[0], "packets_all_count") == 10 for window in output)


def test_a_feed_that_was_never_there_is_absent_not_down():
    join = Join()
    join.on_packets(PacketBatch(frames(np.arange(100), HMI, PLC)))
    output = join.on_readings(FeedDown(join.packet_clock_ns))
    output += join.on_readings(FeedDown(join.packet_clock_ns + WINDOW_NS))
    assert [window.reading_feed for window in output] == ["absent"] * 9


def test_an_idle_partition_is_waited_for_until_it_has_been_drained_twice():
    join = Join()
    join.on_packets(PacketBatch(frames(np.arange(100), HMI, PLC)))
    assert not join.on_readings(ReadingBatch(readings(np.arange(50), "t"), Tally(), "a", SOURCES))
    assert not join.on_readings(Drained(SOURCES))
    assert offsets_s(join.on_readings(Drained(SOURCES))) == [0, 10, 20]


def test_a_routers_repeats_and_filebeats_retries_count_once():
    def batch(first, stop, seconds=None):
        numbers = np.arange(first, stop)
        seconds = numbers if seconds is None else np.array(seconds)
        logged = readings(seconds, "t", offset=numbers, fingerprint=seconds + 1)
        return ReadingBatch(logged, offsets=(first, stop))

    join = Join()
    output = join.on_packets(End())
    for body in (batch(0, 30), batch(0, 10), batch(10, 40), batch(40, 42, [38, 39]), End()):
        output += join.on_readings(body)
    windows, tally = split(output)
    assert [feature(window, "t", "log_messages_count") for window in windows] == [10] * 4
    assert tally == Tally(0, 42, {"repeated": 2})


def test_a_recreated_topic_is_not_taken_for_a_repeat():
    join = Join()
    output = join.on_packets(End())
    for start_s in (0, 20):
        logged = readings(start_s + np.arange(20), "t", offset=np.arange(20))
        output += join.on_readings(ReadingBatch(logged, offsets=(0, 20)))
    assert split(output + join.on_readings(End()))[1] == Tally(0, 40)


@pytest.mark.parametrize("readings_until_s", [20, 40, 60])
def test_both_feeds_go_on_together_after_their_clock_steps_back(readings_until_s):
    after = np.arange(40) - YEAR_S
    packets = frames([*range(40), *after], HMI, PLC)
    windows, tally = run(packets, readings([*range(readings_until_s), *after], "t"))
    assert [(w.packet_feed, w.reading_feed) for w in windows[-4:]] == [("up", "up")] * 4
    assert offsets_s(windows)[-1] == 30 - YEAR_S
    assert not tally.set_aside


def test_ticks_follow_a_clock_that_steps_back():
    join = Join()
    output = []
    for start_s in (0, -YEAR_S):
        output += join.on_packets(PacketBatch(frames(start_s + np.arange(60), HMI, PLC)))
        output += join.on_readings(FeedDown(join.packet_clock_ns))
    assert offsets_s(output)[-1] == 30 - YEAR_S
    assert join.lead == 1


def test_readings_from_before_the_ticks_are_late_and_hold_nothing_up():
    join = Join()
    output = join.on_packets(PacketBatch(frames(np.arange(3200), HMI, PLC)))
    for second in range(0, 3000, 100):
        output += join.on_readings(FeedDown(int(at(second))))
    output += join.on_readings(ReadingBatch(readings(np.arange(0, 3200, 5), "t")))
    windows, tally = split(output)
    assert np.all(np.diff(offsets_s(windows)) == 10)
    assert windows[-1].reading_feed == "up"
    assert tally.set_aside["late"] + sum(np.nansum(w.physical[:, 1]) for w in windows) == 636


def cut_off_tap(packets):
    """Its first 23 s arrive. Ticks then pass for 10 minutes, before the rest comes in pieces."""
    inputs = [PacketBatch(packets[:23], clock_ns=int(at(21)))]
    inputs += [FeedDown(int(at(second))) for second in range(83, 600, 7)]
    return inputs + [PacketBatch(packets[start : start + 50]) for start in range(23, 700, 50)]


@pytest.mark.parametrize("stale_tick", [False, True])
@examples
@given(seeds)
def test_a_taps_backlog_is_joined_after_the_ticks_that_passed_it(stale_tick, seed):
    rng, logged = np.random.default_rng(seed), readings(np.arange(700), "t")
    packets = cut_off_tap(frames(np.arange(700), HMI, PLC))
    packets[-9:-9] = [FeedDown(int(at(601)))] * stale_tick  # it was on its way
    queues = [[*packets, End()], [ReadingBatch(logged.take(c)) for c in cuts(rng, 700)] + [End()]]
    join, output = Join(), []
    while any(queues):
        number = rng.choice([number for number, queue in enumerate(queues) if queue])
        output += (join.on_readings if number else join.on_packets)(queues[number].pop(0))
        join = Join.restore(join.snapshot()) if rng.random() < 0.1 else join
    windows, tally = split(output)

    assert tally == Tally(700, 700)
    assert sum(np.nan_to_num(feature(w, PLC[0], "packets_all_count")) for w in windows) == 700
    timely = [window for window in windows if not window.belated]
    assert offsets_s(timely) == list(range(0, 700, 10))
    assert [feature(window, "t", "log_messages_count") for window in timely] == [10] * 70
    belated = [window for window in windows if window.belated]
    assert {(w.packet_feed, w.reading_feed) for w in belated} == {("up", "absent")}
    assert sorted(set(offsets_s(belated))) == list(range(20, 580 + 10 * stale_tick, 10))


def test_a_tap_that_returns_with_no_backlog_repeats_no_window():
    join = Join()
    output = join.on_packets(Begin("packets"))
    for body in (*cut_off_tap(frames(np.arange(23), HMI, PLC)), PacketBatch(clock_ns=int(at(626)))):
        output += join.on_packets(body)
    assert offsets_s(output) == list(range(0, 620, 10))
