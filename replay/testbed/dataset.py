"""The log, the inventory and the timeline, in the forms that DataSense publishes them in."""

import csv
import math
from collections.abc import Iterable, Iterator, Sequence
from ipaddress import IPv4Address
from itertools import compress
from pathlib import Path

import numpy as np
import orjson

from ...schema.addresses import mac_text
from .hosts import Host
from .plant import Plant
from .traffic import Published, Traffic
from .truth import Involvement

DEVICE_COLUMNS = ("mac", "ip", "device_name", "role", "type", "main_topic")
ATTACK_COLUMNS = (
    *("filename", "data_type", "category", "attack_name", "attack_target", "doc_count"),
    *("start", "end", "start_timestamp", "end_timestamp", "part", "run"),
)


def _own_mac(plant: Plant, host: Host) -> str:
    return mac_text(host.mac) if plant.has_macs and host.is_local else ""


def _iso(milliseconds: np.ndarray) -> list[str]:
    return np.datetime_as_string(milliseconds.astype("datetime64[ms]"), timezone="UTC").tolist()


def _write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([columns, *rows])


def write_devices(path: Path, plant: Plant) -> None:
    def row(host: Host) -> Sequence[object]:
        topic = host.signals[0].topic if host.signals else ""
        return _own_mac(plant, host), IPv4Address(host.ip), host.name, host.kind, host.kind, topic

    _write_csv(path, DEVICE_COLUMNS, map(row, plant.devices))


def write_attacks(path: Path, stem: str, truth: Iterable[Involvement], epoch_ms: int) -> None:
    def row(item: Involvement) -> Sequence[object]:
        family, name = item.run.class_name.split("_")
        start, end = math.floor(item.span.start * 1000), math.ceil(item.span.end * 1000)
        edges = epoch_ms + np.array([start, end])
        run = f"attack_{item.run.class_name}_{item.run.target.name}_{item.number}"
        what = stem, "attack", family, name, item.host.name, item.records
        return *what, *_iso(edges), *edges.tolist(), item.part, run

    _write_csv(path, ATTACK_COLUMNS, map(row, sorted(truth, key=lambda item: item.span)))


def _log_lines(plant: Plant, published: Published, epoch_ms: int) -> Iterator[bytes]:
    """The broker's log names the device that a topic belongs to, whoever published on it."""
    sensor = published.sensor
    general = {
        "device_name": sensor.name,
        "ip": str(IPv4Address(sensor.ip)),
        "mac": _own_mac(plant, sensor).upper(),
    }

    def line(timestamp: str, text: str) -> bytes:
        kind = "array" if text[0] == "[" else "numeric" if text[0] in "-0123456789" else "string"
        value = text if kind == "string" else orjson.Fragment(text)
        mqtt = {"topic": published.topic, "message_value": value, "message_type": kind}
        mqtt |= {"qos": published.qos, "retained": False, "duplicate": False}
        event = {"@timestamp": timestamp, "general": general, "mqtt": mqtt}
        return orjson.dumps(event, option=orjson.OPT_APPEND_NEWLINE)

    return map(line, _iso(epoch_ms + (published.times * 1000).astype(int)), published.texts)


def write_log(path: Path, traffic: Traffic, epoch_ms: int) -> None:
    """Merges the topics, each of which is in time order, making each line only when it is due."""
    topics = [_log_lines(traffic.plant, published, epoch_ms) for published in traffic.published]
    times = [published.times for published in traffic.published]
    owners = np.repeat(np.arange(len(times)), [len(each) for each in times])
    merged = np.concatenate(times)
    order = np.argsort(merged, kind="stable")
    lines = (next(topics[owner]) for owner in owners[order].tolist())
    with path.open("wb") as file:
        file.writelines(compress(lines, traffic.span.holds(merged[order]).tolist()))
