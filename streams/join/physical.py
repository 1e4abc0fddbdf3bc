"""One window's readings as physical vectors, and as evidence for each sensor."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ...schema.features import LIST_COLUMNS, PHYSICAL, PHYSICAL_INDEX
from ...schema.inventory import topic_matches
from ...schema.readings import Readings, ValueType
from ...schema.windows import LISTED, SENSOR

_MOST_SENSORS_PER_DEVICE = 256
_LARGEST_VALUE = 1e100  # keeps squares finite


class Physical(NamedTuple):
    vectors: np.ndarray  # (devices, PHYSICAL)
    sensors: np.ndarray
    sensor_names: list[tuple[str, str]]
    listed: np.ndarray


class _Spread(NamedTuple):
    samples: np.ndarray
    mean: np.ndarray
    max: np.ndarray
    min: np.ndarray
    deviation: np.ndarray


def describe(
    readings: Readings, channel_rows: np.ndarray, devices: int, main_topics: Mapping[int, str]
) -> Physical:
    """`channel_rows` gives each channel's device, and `main_topics` a topic filter for each."""
    pairs = list(zip(channel_rows.tolist(), readings.channels, strict=True))
    series = sorted({(row, channel.topic, channel.field) for row, channel in pairs})
    places = {key: place for place, key in enumerate(series)}
    series_of_channel = np.array([places[row, c.topic, c.field] for row, c in pairs], np.int64)
    on_main = np.array([_is_on(main_topics[row], c.topic) for row, c in pairs], bool)

    rows = readings.rows
    channel, values, firsts = rows["channel"], rows["value"], rows["position"] == 0
    device, main = channel_rows[channel], on_main[channel]
    types = np.bincount(
        (device * len(ValueType) + np.minimum(rows["value_type"], max(ValueType)))[firsts],
        minlength=devices * len(ValueType),
    ).reshape(devices, len(ValueType))
    messages = types.sum(axis=1)
    times_ns = rows["time_ns"][firsts & main]
    times = _spread(device[firsts & main], (times_ns - times_ns[:1]).astype(float), devices)
    ranges = _spread(device[main], values[main], devices)
    topic_rows = np.array([row for row, _ in {key[:2] for key in series}], np.int64)

    vectors = np.zeros((devices, len(PHYSICAL)))
    for name, column in {
        "present": messages > 0,
        "messages_count": messages,
        "interval-messages": (times.max - times.min) / 1e6 / np.maximum(times.samples - 1, 1),
        "data-types_count": (types > 0).sum(axis=1),
        "data-ranges_avg": ranges.mean,
        "data-ranges_max": ranges.max,
        "data-ranges_min": ranges.min,
        "data-ranges_std_deviation": ranges.deviation,
        "topics_count": np.bincount(topic_rows, minlength=devices),
        "payload-length_avg": np.bincount(device, rows["payload_bytes"] * firsts, devices)
        / np.maximum(messages, 1),
        "top-type": types.argmax(axis=1),
    }.items():
        vectors[:, PHYSICAL_INDEX[f"log_{name}"]] = column

    each = _spread(series_of_channel[channel], values, len(series))
    sensors = np.zeros(len(series), SENSOR)
    for name, column in (("mean", each.mean), ("min", each.min), ("max", each.max)):
        sensors[name] = np.where(each.samples > 0, column, np.nan)
    sensors["messages"] = np.bincount(series_of_channel[channel], minlength=len(series))
    sensors["device"] = owners = np.array([key[0] for key in series], np.int64)
    rank = np.arange(len(series)) - np.searchsorted(owners, owners)
    shown = np.flatnonzero(rank < _MOST_SENSORS_PER_DEVICE)

    listed = np.zeros(np.count_nonzero(types), LISTED)
    listed["device"], listed["low"] = np.nonzero(types)
    listed["column"] = LIST_COLUMNS.index("log_data-types")
    return Physical(vectors, sensors.take(shown), [series[at][1:] for at in shown.tolist()], listed)


def _is_on(topic_filter: str, topic: str) -> bool:
    has_wildcard = "+" in topic_filter or "#" in topic_filter
    return topic_matches(topic_filter, topic) if has_wildcard else topic == topic_filter


def _spread(groups: np.ndarray, values: np.ndarray, size: int) -> _Spread:
    """Zeros for an empty group. Values are summed in sorted order, so arrival order is moot."""
    order = values.argsort()[: len(values) - np.count_nonzero(np.isnan(values))]
    groups, values = groups[order], values[order].clip(-_LARGEST_VALUE, _LARGEST_VALUE)
    values += 0.0  # -0.0 sorts as 0.0, so it must become that
    samples = np.bincount(groups, minlength=size)
    low, high = np.zeros((2, size))
    low[groups] = high[groups] = values
    np.minimum.at(low, groups, values)
    np.maximum.at(high, groups, values)
    mean = (np.bincount(groups, values, size) / np.maximum(samples, 1)).clip(low, high)
    variance = np.bincount(groups, (values - mean[groups]) ** 2, size) / np.maximum(samples, 1)
    return _Spread(samples, mean, high, low, np.sqrt(variance))
