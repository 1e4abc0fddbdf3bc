"""The scorer apart from the model and the server: decode, history, baseline, incidents, JSON."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from cpsnet.connectors.inputs import open_recording
from cpsnet.models.bundle import load_bundle
from cpsnet.replay.testbed import simulate
from cpsnet.schema import wire
from cpsnet.schema.arrays import join_records
from cpsnet.schema.detection_settings import DetectionSettings
from cpsnet.schema.limits import HISTORY_WINDOWS
from cpsnet.schema.messages import LIVE
from cpsnet.schema.windows import CONVERSATION, NO_DEVICE, SENSOR, Window
from cpsnet.streams.diagnosis import Diagnoser, diagnose
from cpsnet.streams.offline import joined

from .harness import Figure

CALM_WINDOWS = 24  # the simulated recording's attacks begin after these


class NoModel:
    """Takes full histories, as the model would, and calls them all benign."""

    def __init__(self) -> None:
        self.bundle = load_bundle()

    def predict(self, histories: np.ndarray, used: np.ndarray) -> np.ndarray:
        return np.eye(len(self.bundle.classes), dtype=np.float32)[np.zeros(len(used), int)]


def measure(scratch: Path) -> Iterator[Figure]:
    simulate(scratch)
    plant = [each for each in joined(open_recording([scratch])) if isinstance(each, Window)]
    calm = plant[CALM_WINDOWS // 2 : CALM_WINDOWS]
    for devices in (40, 200, 1_000, 10_000):
        large = [_enlarged(window, -(-devices // len(window.devices))) for window in calm]
        diagnoser = Diagnoser("bench", LIVE, NoModel(), DetectionSettings())
        rates = []
        for number in range(HISTORY_WINDOWS + len(large)):
            window = replace(large[number % len(large)], sequence=number, index=number)
            message = wire.encode(window)
            started = time.process_time()
            documents = diagnose([(diagnoser, [wire.decode(message, Window)])])
            rates.append(len(documents) / (time.process_time() - started))
        work = f"The scorer apart from model and server, {len(window.devices):,} devices"
        yield Figure(work, float(np.median(rates[HISTORY_WINDOWS:])), "device-windows/s")


def _enlarged(window: Window, copies: int) -> Window:
    """The same plant, many times over."""
    talks, sensors = [], []
    for first in range(0, copies * len(window.devices), len(window.devices)):
        talks.append(window.conversations.copy())
        sensors.append(window.sensors.copy())
        talks[-1]["peer_device"][talks[-1]["peer_device"] != NO_DEVICE] += first
        talks[-1]["device"] += first
        sensors[-1]["device"] += first
    return replace(
        window,
        devices=[replace(d, name=f"{d.name}-{n}") for n in range(copies) for d in window.devices],
        cyber=np.tile(window.cyber, (copies, 1)),
        physical=np.tile(window.physical, (copies, 1)),
        conversations=join_records(talks, CONVERSATION),
        sensors=join_records(sensors, SENSOR),
        sensor_names=window.sensor_names * copies,
        truth=None,
    )
