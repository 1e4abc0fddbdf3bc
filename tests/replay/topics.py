"""Topics in memory, with a clock that only sleeping moves."""

from cpsnet.connectors.filebeat import parse_events
from cpsnet.replay.pacing import WallClock
from cpsnet.replay.player import play
from cpsnet.schema import wire
from cpsnet.schema.messages import End, Message, PacketBatch
from cpsnet.streams.join import Join
from tests.streams.traffic import split


class Topics:
    def __init__(self, cost_s=0.0):
        self.now_s, self._cost_s = 0.0, cost_s
        self.stored, self.sent_at_s, self.event_log, self.window_log = [], [], [], []

    def play(self, recording, speed=float("inf")):
        clock = WallClock(lambda: self.now_s, self._sleep)
        return play(recording, self, site="plant", run="r1", speed=speed, clock=clock)

    def packets(self, body):
        self.now_s += self._cost_s
        self.stored.append(wire.encode(Message("plant", "r1", body)))
        self.sent_at_s.append(self.now_s)

    def events(self, events):
        self.event_log += events

    def mark_events(self, marker):
        self.event_log.append(marker)

    def windows(self, body):
        self.window_log.append(body)

    @property
    def bodies(self):
        return [wire.decode(stored, Message).body for stored in self.stored]

    @property
    def batches(self):
        return [body for body in self.bodies if isinstance(body, PacketBatch)]

    def joined(self):
        join = Join()
        output = [item for body in self.bodies for item in join.on_packets(body)]
        for message in parse_events(enumerate(self.event_log)).messages:
            assert (message.site, message.run) == ("plant", "r1")
            output += join.on_readings(message.body)
        assert join.finished and self.bodies[-1] == End()
        return split(output)

    def _sleep(self, seconds):
        self.now_s += seconds
