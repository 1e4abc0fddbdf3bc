import numpy as np

from cpsnet.schema.messages import Begin, End, FeedDown, PacketBatch, ReadingBatch
from cpsnet.schema.tally import Tally
from cpsnet.streams.join import Join
from cpsnet.streams.services.silence import FEEDS, Silence
from tests.streams.traffic import at, readings


class Site:
    """A join and its watch, on a wall clock that starts with the traffic's."""

    def __init__(self, readings_from="filebeat", live=True):
        self.join, self.now_s = Join(), 0
        self.join.on_packets(Begin(readings_from))
        self.silence = Silence(self.join, 60, self.now_s, live=live)

    def give(self, feed, body):
        (self.join.on_packets if feed == "packets" else self.join.on_readings)(body)
        self.silence.observe(feed, body, self.now_s)

    def tap(self, second):
        self.give("packets", PacketBatch(clock_ns=int(at(second))))

    def filebeat(self, second):
        self.give("readings", ReadingBatch(readings(np.linspace(second - 1, second, 12), "oven")))

    def wait(self, seconds, watching=FEEDS):
        for feed in watching:
            self.silence.elapse(feed, self.now_s, self.now_s + seconds)
        self.now_s += seconds
        return self.silence.markers(watching, self.now_s)


def test_a_dead_feed_follows_the_other_s_clock_one_tick_at_a_time():
    site = Site()
    site.tap(0), site.filebeat(0)
    assert site.wait(59) == {}
    site.tap(86_400)
    assert site.wait(1) == {"readings": FeedDown(at(86_400))}
    site.tap(86_500)
    assert site.wait(0) == {}
    site.give("readings", FeedDown(int(at(86_400))))
    assert site.wait(0) == {"readings": FeedDown(at(86_500))}


def test_two_dead_feeds_follow_the_wall_clock():
    site = Site()
    site.tap(5), site.filebeat(7)
    assert site.wait(61) == dict.fromkeys(FEEDS, FeedDown(at(68)))


def test_a_site_that_takes_readings_from_packets_has_one_feed():
    site = Site("packets")
    site.tap(0)
    assert site.wait(60) == {"packets": FeedDown(at(60))}


def test_a_site_with_no_data_gets_no_marker():
    assert Site().wait(600) == {}


def test_time_that_was_not_watched_is_no_silence():
    site = Site()
    site.tap(0), site.filebeat(0)
    site.wait(600, watching=())
    assert site.wait(1) == {}


def test_other_logs_do_not_keep_the_sensors_alive():
    site = Site()
    site.filebeat(0)
    site.wait(59)
    site.tap(59)
    site.give("readings", ReadingBatch(tally=Tally(set_aside={"unrelated": 9})))
    assert site.wait(1) == {"readings": FeedDown(at(59))}


def test_a_replay_is_ended_only_when_both_inputs_are_silent():
    site = Site(live=False)
    site.wait(59)
    site.give("packets", PacketBatch())
    assert site.wait(59) == {}
    assert site.wait(1) == dict.fromkeys(FEEDS, End())
    assert site.wait(1) == {}
