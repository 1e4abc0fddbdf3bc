"""A window's sensors and controllers through their baselines, and how much each oddity weighs.

Plants change: a machine starts, a tank is moved. So in a sensor's first day an odd value is an
`anomaly` verdict but opens no incident, unless the sensor is a steady one that jumped alone.
A physical event tends to move several sensors; a fault or a forgery moves one.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...models.baseline import Oddity, SensorBaseline
from ...models.baseline.talkers import served_control
from ...schema.documents import Evidence
from ...schema.features import CYBER_INDEX, PHYSICAL_INDEX
from ...schema.limits import WINDOW_S
from ...schema.windows import SENSOR, Window
from .findings import Clue, Finding

_SEPARATOR = "\0"
_SENT = CYBER_INDEX["network_packets_src_count"]
_LONGEST_REBOOT = 24  # windows
_WEIGHTS = {"range": 0.34, "frozen": 1.0, "silent": 1.0}
_MEANINGS = {
    "range": "value",
    "frozen": "time without a change",
    "silent": "time without a message",
}
_MAIN_TOPIC = {
    "mean": "log_data-ranges_avg",
    "min": "log_data-ranges_min",
    "max": "log_data-ranges_max",
    "messages": "log_messages_count",
}


class Heard(NamedTuple):
    sensors: np.ndarray  # SENSOR
    names: list[tuple[str, str]]


def readings_heard(window: Window) -> Heard:
    if len(window.sensors):
        return Heard(window.sensors, window.sensor_names)
    sensors = _main_topics(window)
    return Heard(sensors, [("main topic", "")] * len(sensors))


def controllers_heard(window: Window) -> Heard:
    """A controller that answers its polls is like a sensor with a rhythm and no value."""
    rows = np.unique(window.conversations["device"][served_control(window.conversations)])
    sensors = np.zeros(len(rows := rows[window.cyber[rows, _SENT] > 0]), SENSOR)
    sensors[:] = np.nan, np.nan, np.nan, 1, 0
    sensors["device"] = rows
    return Heard(sensors, [("its control protocol", "")] * len(rows))


def sensor_findings(
    baseline: SensorBaseline,
    heard: Heard,
    window: Window,
    slots: np.ndarray,
    held: np.ndarray,
    trust: int,
) -> Iterator[tuple[int, Finding]]:
    """At most one for each row. A sensor is trusted once watched for `trust` windows."""
    oddities = _observe(baseline, heard, window, slots, held)
    alone = len({oddity.owner for oddity in oddities if oddity.kind == "range"}) == 1
    by_owner: dict[int, list[tuple[float, Oddity]]] = {}
    for oddity in oddities:
        if oddity.kind == "silent":
            trusted = oddity.seen > _LONGEST_REBOOT
        else:
            trusted = oddity.watched >= trust or (
                oddity.steady and (alone or oddity.kind == "frozen")
            )
        if trusted or oddity.kind != "frozen":
            by_owner.setdefault(oddity.owner, []).append((_WEIGHTS[oddity.kind] * trusted, oddity))
    for row in np.flatnonzero(np.isin(slots, list(by_owner))).tolist() if by_owner else ():
        device, weighed = window.devices[row], by_owner[slots[row]]
        weight, first = max(weighed, key=lambda pair: pair[0])
        clues = [_clue(each, device.name, baseline.slots.names[each.slot]) for _, each in weighed]
        yield row, Finding("anomaly", first.kind, weight, device, None, weight, clues)


def _observe(
    baseline: SensorBaseline, heard: Heard, window: Window, slots: np.ndarray, held: np.ndarray
) -> list[Oddity]:
    (sensors, names), devices = heard, window.devices
    keys = [
        f"{devices[row].name}{_SEPARATOR}{topic}{_SEPARATOR}{field}"
        for row, (topic, field) in zip(sensors["device"].tolist(), names, strict=True)
    ]
    listed = np.zeros_like(held)
    listed[slots] = True
    return baseline.observe(keys, slots[sensors["device"]], sensors, held, listed)


def _clue(oddity: Oddity, device: str, key: str) -> Clue:
    sensor = key[len(device) + 1 :].replace(_SEPARATOR, " ").strip()
    scale, unit = (1, "") if oddity.kind == "range" else (WINDOW_S, "s")
    seen, *usual = (scale * each for each in oddity[3:7])
    return Clue(1, Evidence(device, sensor, _MEANINGS[oddity.kind], unit, seen, *usual))


def _main_topics(window: Window) -> np.ndarray:
    """A feature table names no sensors, but it describes each device's main topic."""
    rows = np.flatnonzero(window.physical[:, PHYSICAL_INDEX["log_messages_count"]] > 0)
    sensors = np.zeros(len(rows), SENSOR)
    sensors["device"] = rows
    for name, column in _MAIN_TOPIC.items():
        sensors[name] = window.physical[rows, PHYSICAL_INDEX[column]].clip(-1e18, 1e18)
    return sensors
