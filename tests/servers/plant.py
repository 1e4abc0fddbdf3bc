"""A simulated plant as a site would send it, and what `scan` makes of the same input."""

import random
from functools import cache

import orjson

from cpsnet.connectors.inputs import open_recording
from cpsnet.connectors.times import time_text
from cpsnet.models.bundle import load_bundle
from cpsnet.models.predictor import Predictor
from cpsnet.replay.slices import packet_slices
from cpsnet.schema.detection_settings import DetectionSettings
from cpsnet.schema.limits import SECOND_NS, WINDOW_NS
from cpsnet.schema.messages import LIVE, PacketBatch
from cpsnet.streams.diagnosis import Diagnoser, scan_documents
from cpsnet.streams.offline import joined
from tests.servers.outcome import Outcome
from tests.streams.traffic import split


def stock_event(time_ns, topic, payload):
    """What Filebeat's MQTT input sends, with nothing configured."""
    return {
        "@timestamp": time_text(time_ns // 1_000_000 * 1_000_000),
        "message": payload,
        "mqtt": {"topic": topic, "qos": 0, "retained": False, "duplicate": False, "message_id": 0},
        "input": {"type": "mqtt"},
        "host": {"name": "gateway"},
    }


class Plant:
    def __init__(self, simulated, folder):
        events, _ = open_recording([simulated]).events()
        self.events = [(e.time_ns, stock_event(e.time_ns, e.topic, e.payload)) for e in events]
        log = folder / "filebeat.ndjson"
        log.write_bytes(b"".join(orjson.dumps(event) + b"\n" for _, event in self.events))
        capture = folder / "plant.pcap"
        next(simulated.rglob("*.pcap")).rename(capture)
        self.files = [capture, log]
        self.devices = simulated / "docs/devices.csv"

        self.windows = list(joined(self.recording()))
        _, self.tally = split(self.windows)
        self.length = len(self.windows) - 6  # the readings must outlast what is compared
        slices = packet_slices(self.recording().packet_batches(), WINDOW_NS)
        self.batches = [batch for _, batch in slices if len(batch.packets)]
        self.expected = cache(self._expected)

    def recording(self):
        return open_recording(self.files, devices=self.devices)

    def time_ns(self, window):
        return self.windows[0].start_ns + window * WINDOW_NS

    def _expected(self, windows, model=None):
        """What `scan` has written once it is through so many windows, or else all."""
        diagnoser = Diagnoser("oracle", LIVE, Predictor(load_bundle(model)), DetectionSettings())
        return Outcome.of_documents(scan_documents(self.windows[:windows], diagnoser))


class Feed:
    """A live site's tap and Filebeat. Events are unkeyed, and scattered over three partitions."""

    def __init__(self, plant, deployment, site="default"):
        self._plant, self._site = plant, site
        self._producer, self._topic = deployment.producer, deployment.topics.filebeat[0]
        self._dice = random.Random(site)
        self._packets_until_ns = self._events_until_ns = 0

    def advance(self, windows):
        """Sends just enough for the join to emit the plant's first so many windows."""
        self.send_packets(windows)
        self.send_events(windows + 3)

    def send_packets(self, windows):
        until_ns = self._plant.time_ns(windows)
        for batch in self._plant.batches:
            if self._packets_until_ns <= batch.packets["time_ns"][0] < until_ns:
                self._producer.send_packets(self._site, LIVE, batch)
        heartbeat = PacketBatch(clock_ns=until_ns + 5 * SECOND_NS)
        self._producer.send_packets(self._site, LIVE, heartbeat)
        self._packets_until_ns = until_ns
        self._producer.flush()

    def send_events(self, windows):
        until_ns = self._plant.time_ns(windows)
        partition = 0
        for time_ns, event in self._plant.events:
            if self._events_until_ns <= time_ns < until_ns:
                if self._dice.random() < 0.05:
                    self._producer.flush()
                    partition = self._dice.randrange(3)
                named = {} if self._site == "default" else {"fields": {"site": self._site}}
                self._producer.send_record(self._topic, partition, orjson.dumps(event | named))
        self._events_until_ns = until_ns
        self._producer.flush()
