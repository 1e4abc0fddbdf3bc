"""Writes windows as a table under DataSense's column names, a chunk at a time."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from ..schema.addresses import IPV4_PREFIX, ip_text
from ..schema.arrays import join_records
from ..schema.batches import batched
from ..schema.classes import BENIGN, family_of
from ..schema.errors import InputError
from ..schema.features import CYBER, LIST_COLUMNS, PHYSICAL, Feature
from ..schema.limits import MAX_LISTED_VALUES, WINDOW_NS
from ..schema.protocols import PROTOCOLS
from ..schema.readings import ValueType
from ..schema.windows import LISTED, Window
from .dataframes import inert

_CHUNK_ROWS = 20_000
_LISTED_A_ROW = 20  # listed values that take as much memory as a row
_TIME_FORMAT = "%Y-%m-%dT%H:%M:%S%.6fZ"
_WHOLE_UNITS = ("_count", "-packets", "_present")
_SIDE = re.compile("_(src|dst|all)$")
_CODE = (1 << 32) - 1


def write_feature_table(windows: Iterable[Window], path: Path) -> None:
    """The file appears only when it is complete, or when an input fails after part of it."""
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".parquet"):
        raise InputError(f"{path}: the table's name must end in .csv or .parquet")
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".cpsnet-", dir=path.parent) as scratch:
        parts: list[Path] = []
        failure = None
        try:
            for chunk in batched(windows, _CHUNK_ROWS, _weight):
                parts.append(Path(scratch, f"{len(parts)}.arrow"))
                _frame(chunk).write_ipc(parts[-1], compression="lz4")
        except InputError as error:
            failure = error
        if parts or not failure:
            whole = Path(scratch, "whole")
            table = pl.scan_ipc(parts, glob=False) if parts else _frame([]).lazy()
            if suffix == ".csv":
                # A topic can name a device.
                table.with_columns(inert(pl.col("device_name", "label_full"))).sink_csv(whole)
            else:
                table.sink_parquet(whole, row_group_size=_CHUNK_ROWS)
            whole.replace(path)
        if failure:
            raise failure


def _weight(window: Window) -> int:
    listed = 0 if window.listed is None else len(window.listed)
    return len(window.devices) + listed // _LISTED_A_ROW


def _frame(windows: Sequence[Window]) -> pl.DataFrame:
    devices = [device for window in windows for device in window.devices]
    sizes = np.array([len(window.devices) for window in windows], np.int64)
    starts = pl.Series(np.repeat(np.array([w.start_ns for w in windows], np.int64), sizes))
    start, end = (
        times.cast(pl.Datetime("ns")).dt.strftime(_TIME_FORMAT)
        for times in (starts, starts + WINDOW_NS)
    )
    about = {
        "device_name": [device.name for device in devices],
        "device_mac": [device.mac for device in devices],
        **_labels(windows),
        "timestamp": start + "_" + end,
        "timestamp_start": start,
        "timestamp_end": end,
    }
    features = {
        **_numbers([window.cyber for window in windows], CYBER),
        **_numbers([window.physical for window in windows], PHYSICAL),
    }
    lists = _lists(windows, sizes)
    features |= {
        name: pl.select(
            pl.when(features[f"{name}_count"].is_not_null()).then(lists[name])
        ).to_series()
        for name in LIST_COLUMNS
    }
    added = [feature.name for feature in (*CYBER, *PHYSICAL) if not feature.released]
    released = sorted(features.keys() - set(added))
    return pl.DataFrame(
        {name: pl.Series(column, dtype=pl.String) for name, column in about.items()}
        | {name: features[name] for name in (*released, *added)}
        | {"device_ip": pl.Series([device.ip for device in devices], dtype=pl.String)}
    )


def _labels(windows: Sequence[Window]) -> dict[str, list[str | None]]:
    """As in DataSense, only an attack's targets carry its label. Without truth, none is given."""
    rows: list[tuple[str | None, ...]] = []
    for window in windows:
        for device in window.devices:
            label = (window.truth or {}).get(device.name)
            if window.truth is None or (label and label.part != "target"):
                rows.append((None,) * 5)
            elif label is None or label.class_name == BENIGN:
                rows.append((label.capture if label else BENIGN, *(BENIGN,) * 4))
            else:
                family, name = family_of(label.class_name), label.class_name
                rows.append((label.capture, "attack", family, name.partition("_")[2], name))
    names = ("label_full", "label1", "label2", "label3", "label4")
    return {name: [row[place] for row in rows] for place, name in enumerate(names)}


def _numbers(blocks: list[np.ndarray], features: Sequence[Feature]) -> dict[str, pl.Series]:
    matrix = np.concatenate([np.empty((0, len(features))), *blocks])
    columns = {}
    for feature, values in zip(features, matrix.T, strict=True):
        whole = feature.categories or (feature.name.endswith(_WHOLE_UNITS) and feature.unit != "ms")
        columns[feature.name] = pl.Series(values, nan_to_null=True).cast(
            pl.Int64 if whole else pl.Float64
        )
    return columns


def _lists(windows: Sequence[Window], sizes: np.ndarray) -> dict[str, pl.Series]:
    """Each list column as Python literals, which is how the release writes them."""
    parts = [np.empty(0, LISTED) if w.listed is None else w.listed for w in windows]
    listed = join_records(parts, LISTED)
    first_rows = np.repeat(sizes.cumsum() - sizes, np.array([len(part) for part in parts], int))
    rows, columns = listed["device"] + first_rows, listed["column"].astype(np.uint8)
    lists = {}
    for stem, places in groupby(enumerate(LIST_COLUMNS), lambda it: _SIDE.sub("", it[1])):
        sides = dict(places)
        chosen = np.flatnonzero((min(sides) <= columns) & (columns <= max(sides)))
        values, codes = _encoded(listed["high"][chosen], listed["low"][chosen])
        texts = values.select(_text(stem)).to_series()
        members, column = rows[chosen] << 32 | codes, columns[chosen]
        for place, name in sides.items():
            own = members if name.endswith("_all") else members.compress(column == place)
            lists[name] = _literals(np.sort(own), texts, int(sizes.sum()))
    return lists


def _encoded(high: np.ndarray, low: np.ndarray) -> tuple[pl.DataFrame, np.ndarray]:
    """The distinct values in order, so that each is spelt once, and each value's place there."""
    lows, codes = np.unique(low, return_inverse=True)
    if not high.any():
        return pl.DataFrame({"high": np.zeros_like(lows), "low": lows}), codes
    highs, high_codes = np.unique(high, return_inverse=True)
    pairs, codes = np.unique(high_codes << 32 | codes, return_inverse=True)
    return pl.DataFrame({"high": highs[pairs >> 32], "low": lows[pairs & _CODE]}), codes


def _literals(members: np.ndarray, texts: pl.Series, rows: int) -> pl.Series:
    """`members` are sorted, and each is `row << 32 | code`."""
    members = members.compress(np.diff(members, prepend=-1) != 0)
    found = (
        pl.DataFrame({"row": members >> 32, "text": texts.gather(members & _CODE)})
        .set_sorted("row")
        .group_by("row", maintain_order=True)
        .agg("text")
        .select(
            "row",
            pl.format("['{}']", pl.col("text").list.head(MAX_LISTED_VALUES).list.join("', '")),
        )
    )
    return pl.repeat("[]", rows, eager=True).scatter(found["row"], found[:, 1])


def _text(stem: str) -> pl.Expr:
    low = pl.col("low")
    if stem == "network_ips":
        return pl.struct("high", "low").map_batches(_ip_texts, pl.String)
    if stem == "network_macs":
        digits = pl.lit(pl.Series([f"{octet:02x}" for octet in range(256)]))
        return pl.concat_str([digits.gather(octet) for octet in _octets(6)], separator=":")
    if stem == "network_ports":
        return low.cast(pl.String)
    if stem == "network_protocols":
        return pl.lit(pl.Series([protocol.name for protocol in PROTOCOLS])).gather(low)
    return pl.lit(pl.Series([kind.name.lower() for kind in ValueType])).gather(low)


def _octets(count: int) -> list[pl.Expr]:
    return [pl.col("low") // 256**place % 256 for place in reversed(range(count))]


def _ip_texts(addresses: pl.Series) -> pl.Series:
    """A flood lists a great many IPv4 addresses, so those are spelt without a Python loop."""
    words = addresses.struct.unnest()
    texts = words.select(pl.concat_str(_octets(4), separator=".")).to_series()
    others = words.with_row_index().filter(
        (pl.col("high") != 0) | (pl.col("low") // (1 << 32) != IPV4_PREFIX >> 32)
    )
    spelt = [ip_text(high, low) for _, high, low in others.iter_rows()]
    return texts.scatter(others["index"], pl.Series(spelt, dtype=pl.String))
