"""Feature tables, DataSense's and our own, read into rows of the feature catalogue."""

import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import tzinfo
from typing import Any

import numpy as np
from msgspec import Struct

from ..schema.classes import BENIGN, UNKNOWN, class_of
from ..schema.errors import InputError
from ..schema.features import CYBER, LIST_COLUMNS, PHYSICAL
from ..schema.limits import MAX_LISTED_VALUES, SECOND_NS, WINDOW_NS, WINDOW_S
from ..schema.readings import ValueType
from ..schema.tally import Reason, Tally
from .files import Source
from .inventory import parse_mac
from .sheets import Sheet, heading_key
from .table_lists import members_of, pack_lists
from .times import AmbiguousError, parse_time

_FEATURES = tuple(feature.name for feature in (*CYBER, *PHYSICAL))
IDENTITY_COLUMNS = (
    *("device_name", "device_mac", "device_ip"),
    *("timestamp", "timestamp_start", "timestamp_end"),
)
_DESCRIPTIONS = (*IDENTITY_COLUMNS, "label_full", "label1", "label2", "label3", "label4")
_COLUMNS = {name: name for name in (*_DESCRIPTIONS, *_FEATURES, *LIST_COLUMNS)}
_SLACK_NS = SECOND_NS // 10

Cells = Mapping[str, Any]


class _LengthError(ValueError):
    def __init__(self, seconds: float) -> None:
        super().__init__(length_fault([seconds]))
        self.seconds = seconds


class TableRow(Struct, array_like=True, order=True, gc=False):
    """One device in one window. Rows sort by time."""

    start_ns: int
    device: str
    capture: str  # DataSense's `label_full`: the run that the row is from
    class_name: str  # empty where the table has no labels
    mac: str
    ip: str
    packed: bytes  # the cyber vector, then the physical one
    packed_lists: bytes  # LISTED records

    @property
    def cyber(self) -> np.ndarray:
        return np.frombuffer(self.packed)[: len(CYBER)]

    @property
    def physical(self) -> np.ndarray:
        return np.frombuffer(self.packed)[len(CYBER) :]


def is_table(source: Source) -> bool:
    return is_parquet(source) or Sheet.find(source, _COLUMNS, _has_features) is not None


def length_in_name(name: str) -> float | None:
    """The window length of one of DataSense's tables, in seconds, without unpacking it."""
    found = re.search(r"_samples_(\d+)sec[^/\\]*$", name)
    return int(found[1]) if found else None


def first_length(source: Source, zone: tzinfo | None) -> float:
    """Of its first window, in seconds."""
    try:
        next(read_table(source, zone, Tally(), listing=False), None)
    except InputError as error:
        if isinstance(error.__cause__, _LengthError):
            return error.__cause__.seconds
    return WINDOW_S


def length_fault(lengths_s: Collection[float]) -> str:
    seconds = ", ".join(f"{length:g}" for length in sorted(lengths_s))
    return (
        f"its windows are {seconds} s long, but cpsnet works on {WINDOW_S} s windows; "
        f"use the *_samples_{WINDOW_S}sec tables"
    )


def read_table(
    source: Source, zone: tzinfo | None, tally: Tally, listing: bool
) -> Iterator[TableRow]:
    """Its rows in the file's order. What the table lacks, and cannot imply, is NaN.

    Without `listing`, of all the lists only the first few source addresses are kept.
    """
    sheet = None if is_parquet(source) else Sheet.find(source, _COLUMNS, _has_features)
    if sheet is None:
        for number, cells in enumerate(_parquet_rows(source), 1):
            try:
                yield _row(cells, float, lambda cell: parse_time(cell, zone), listing)
            except (AmbiguousError, ValueError, TypeError) as error:
                raise InputError(f"{source.name}: row {number:,}: {error}") from error
        return
    _require_columns(source, sheet.columns)
    for cells in sheet.rows():
        if len(cells) < len(sheet.columns):
            tally.put_aside(Reason.CUT_SHORT)
            continue
        if not (cells.get("timestamp_start") or cells.get("timestamp")):  # such as a row of totals
            tally.put_aside(Reason.NO_TIME)
            continue
        try:
            yield _row(cells, sheet.number, lambda cell: sheet.time(cell, zone), listing)
        except ValueError as error:
            raise sheet.error(error) from error


def is_parquet(source: Source) -> bool:
    return source.head.startswith(b"PAR1")


def _has_features(columns: Collection[str]) -> bool:
    return any(name in columns for name in _FEATURES)


def _require_columns(source: Source, columns: Collection[str]) -> None:
    for needed, choices in (
        ("features under DataSense's names", _FEATURES),
        ("device_name", ("device_name", "device_mac")),
        ("timestamp_start", ("timestamp_start", "timestamp")),
    ):
        if not any(choice in columns for choice in choices):
            raise InputError(f"{source.name}: a feature table needs {needed} among its columns")


def _parquet_rows(source: Source) -> Iterator[Cells]:
    from .dataframes import parquet_table  # polars is slow to import, and seldom needed

    by_key = {heading_key(name): name for name in _COLUMNS}
    with parquet_table(source) as table:
        keys = {heading: heading_key(heading) for heading in table.collect_schema()}
        names = {by_key[key]: heading for heading, key in keys.items() if key in by_key}
        _require_columns(source, names)
        for batch in table.select(**names).collect_batches(chunk_size=2048):
            yield from batch.iter_rows(named=True)


def _row(
    cells: Cells, number: Callable[[Any], float], time: Callable[[Any], int | None], listing: bool
) -> TableRow:
    text = {name: str(cells.get(name) or "") for name in _DESCRIPTIONS}
    mac = parse_mac(text["device_mac"]) or ""
    if not (device := text["device_name"] or mac):
        raise ValueError("the row names no device")
    values = dict.fromkeys(_FEATURES, math.nan)
    for name in _FEATURES:
        if (cell := cells.get(name)) is not None:
            try:
                values[name] = number(cell)
            except ValueError:
                raise ValueError(f"{name} holds {str(cell)[:40]!r}, which is no number") from None
    _derive(values, cells)
    vector = np.fromiter(values.values(), np.float64, len(values))
    vector[np.isinf(vector)] = np.nan
    return TableRow(
        _start_ns(text, time),
        device,
        text["label_full"],
        _class_name(text),
        mac,
        text["device_ip"],
        vector.tobytes(),
        pack_lists(cells, listing),
    )


def _start_ns(text: Mapping[str, str], time: Callable[[str], int | None]) -> int:
    start, _, end = text["timestamp"].partition("_")
    start, end = text["timestamp_start"] or start, text["timestamp_end"] or end
    start_ns, end_ns = time(start), time(end)
    if start_ns is None or (end and end_ns is None):
        wrong = start if start_ns is None else end
        raise ValueError(f"{wrong[:40]!r} is no time; write it as 2025-01-31T12:00:00Z")
    if end_ns is not None and abs(end_ns - start_ns - WINDOW_NS) > _SLACK_NS:
        raise _LengthError((end_ns - start_ns) / SECOND_NS)
    return start_ns


def _class_name(text: Mapping[str, str]) -> str:
    """As exact as the table's labels allow: a class, or else a family, or else `unknown`."""
    kind, family, attack, full = (text[f"label{level}"].lower() for level in (1, 2, 3, 4))
    if full and not (family and attack):
        family, _, attack = full.partition("_")
    if attack and family:
        return class_of(family, attack)
    return family or (kind if kind in ("", BENIGN) else UNKNOWN)


def _derive(values: dict[str, float], cells: Cells) -> None:
    """Fills in only what follows for certain from the other columns."""
    for column in LIST_COLUMNS:
        count = f"{column}_count"
        # The release's macs_dst_count is a copy of macs_src_count; its list is right.
        is_copy = column == "network_macs_dst" and values[count] == values["network_macs_src_count"]
        if is_copy or math.isnan(values[count]):
            members = members_of(cells.get(column))
            if (
                members is not None
                and len(members) < MAX_LISTED_VALUES
                and (members or not is_copy)
            ):
                values[count] = len(members)
    both_ways = values["network_packets_src_count"] + values["network_packets_dst_count"]
    for flag, count in (
        ("network_present", both_ways),
        ("network_present", values["network_packets_all_count"]),
        ("log_present", values["log_messages_count"]),
    ):
        if math.isnan(values[flag]) and not math.isnan(count):
            values[flag] = count > 0
    types = members_of(cells.get("log_data-types"))
    if math.isnan(values["log_top-type"]) and types is not None and len(types) <= 1:
        name = types[0].upper() if types else ValueType.NONE.name
        values["log_top-type"] = ValueType.__members__.get(name, math.nan)
