"""A made-up plant, stand-in models, and ways to read what comes out."""

import json
from datetime import UTC, datetime

import numpy as np

from cpsnet.schema import packets as p
from cpsnet.schema.classes import BENIGN, CLASSES
from cpsnet.schema.detection_settings import DetectionSettings
from cpsnet.schema.documents import DIAGNOSES, INCIDENTS, RUNS
from cpsnet.schema.features import CYBER, CYBER_INDEX, PHYSICAL, PHYSICAL_INDEX
from cpsnet.schema.tally import Tally
from cpsnet.schema.windows import SENSOR, Device, RunEnd, Window
from cpsnet.streams.diagnosis import Diagnoser, scan_documents
from tests.streams.traffic import START_S, frames, host, in_order, run

MASTER, INTRUDER = host(1), host(200)
FIRST_INDEX = START_S // 10


class RuleModel:
    """Knows three attacks by one count each. Its confidence depends on the whole history."""

    version = "rules"
    classes = CLASSES
    RULES = (
        ("packets_dst", 2_000, "dos_syn-flood"),
        ("new-served", 15, "recon_port-scan"),
        ("impersonated", 1, "mitm_arp-spoofing"),
    )

    def __init__(self):
        self.bundle, self.calls = self, []

    def encode(self, cyber, physical):
        columns = [CYBER_INDEX[f"network_{stem}_count"] for stem, *_ in self.RULES]
        return np.nan_to_num(cyber[:, columns].clip(0, 1e9)).astype(np.float32)

    def name(self, newest):
        fired = (rule[2] for rule, seen in zip(self.RULES, newest, strict=True) if seen >= rule[1])
        return next(fired, BENIGN)

    def predict(self, histories, used):
        self.calls.append(len(used))
        probabilities = np.zeros((len(used), len(self.classes)), np.float32)
        for row, (history, length) in enumerate(zip(histories, used, strict=True)):
            doubt = (history[-length:, 0] @ np.arange(1, length + 1)) % 97 / 10_000
            probabilities[row, -1] = doubt
            probabilities[row, self.classes.index(self.name(history[-1]))] = 1 - doubt
        return probabilities


class FixedModel(RuleModel):
    def __init__(self, answer=BENIGN):
        super().__init__()
        self.answer = answer

    def name(self, newest):
        return self.answer


def exchange(seconds, client, server, **fields):
    """A request and its answer at each of these times."""
    ports = {"src_port": fields.get("dst_port", 502), "dst_port": fields.get("src_port", 40000)}
    answer = frames(np.asarray(seconds) + 0.001, server, client, **ports)
    return in_order(frames(seconds, client, server, **fields), answer)


def polling(seconds, controllers=3):
    times = np.arange(0.5, seconds, 2)
    return in_order(*(exchange(times, MASTER, host(10 + n)) for n in range(controllers)))


def flood(start, end, target, source=INTRUDER, rate=300):
    times = np.arange(start, end, 1 / rate)
    ports = 2_000 + np.arange(len(times)) % 30_000
    return frames(times, source, target, tcp_flags=p.SYN, src_port=ports, dst_port=80)


def port_scan(start, target, source=INTRUDER, ports=100):
    times = start + np.arange(ports) / ports
    return frames(times, source, target, tcp_flags=p.SYN, dst_port=np.arange(1, ports + 1))


def command(start, client, server):
    opening = frames(start, client, server, tcp_flags=p.SYN)
    return in_order(opening, exchange(start + np.arange(1, 4) / 10, client, server))


def windows_of(*packets, **options):
    return run(in_order(*packets), **options)[0]


def window(number, counts=None, sensors=None, packets="up", readings="up", index=None):
    """Made by hand. `counts` maps devices to features; `sensors` maps devices to one value."""
    counts, sensors = counts or {}, sensors or {}
    names = list(dict.fromkeys([*counts, *sensors]))
    cyber = np.full((len(names), len(CYBER)), 0.0 if packets == "up" else np.nan)
    physical = np.full((len(names), len(PHYSICAL)), 0.0 if readings == "up" else np.nan)
    heard = []
    for row, name in enumerate(names):
        for stem, count in counts.get(name, {}).items() if packets == "up" else ():
            cyber[row, CYBER_INDEX[f"network_{stem}_count"]] = count
        if (value := sensors.get(name)) is not None and readings == "up":
            physical[row, [PHYSICAL_INDEX["log_present"], PHYSICAL_INDEX["log_messages_count"]]] = 1
            heard.append((value, value, value, 1, row))
    return Window(
        sequence=number,
        index=FIRST_INDEX + (number if index is None else index),
        packet_feed=packets,
        reading_feed=readings,
        devices=[Device(name, "inventory") for name in names],
        cyber=cyber,
        physical=physical,
        sensors=np.array(heard, SENSOR),
        sensor_names=[(f"plant/{names[row]}", "") for *_, row in heard],
    )


def date(seconds):
    moment = datetime.fromtimestamp(START_S + seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Outcome:
    def __init__(self, documents):
        self.documents = list(documents)
        self.diagnoses = self._sources(DIAGNOSES)
        self.updates = self._sources(INCIDENTS)
        self.incidents = list({each["event"]["id"]: each for each in self.updates}.values())
        self.summaries = self._sources(RUNS)

    def _sources(self, name):
        return [json.loads(each.source) for each in self.documents if each.index.startswith(name)]

    def facts(self, device, name="verdict"):
        """For each window. A device is its name, or its MAC and IP addresses."""
        wanted = device if isinstance(device, str) else device[0]
        return [d["cpsnet"].get(name) for d in self.diagnoses if d["host"]["name"] == wanted]

    @property
    def causes(self):
        return [incident["cpsnet"]["cause"] for incident in self.incidents]


def outcome(windows, model=None, run="", **settings):
    diagnoser = Diagnoser("plant", run, model or RuleModel(), DetectionSettings(**settings))
    return Outcome(scan_documents([*windows, RunEnd(len(windows), Tally())], diagnoser))
