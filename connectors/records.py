"""Tables of labelled rows that are not windows: NSL-KDD, or any CSV or Parquet with a label."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from ..schema.errors import InputError
from ..schema.features import CYBER, LIST_COLUMNS
from ..schema.records import Records
from .capture import is_capture
from .dataframes import parquet_table
from .datasense import is_timeline
from .files import Source
from .folders import find_sources
from .inventory import is_inventory
from .logs import is_log
from .nsl_kdd import is_nsl_kdd, read_nsl_kdd
from .sheets import Sheet, heading_key, require_text
from .tables import IDENTITY_COLUMNS, is_parquet, is_table

LABEL = "label"
MAX_COLUMNS = 500
MAX_CATEGORIES = 100
"""Of a text column or of the labels. Text with more is names or addresses, and is left out."""

_BENIGN_NAMES = ("benign", "normal", "0", "false", "no")
_LABELS = r"(?i)label(\d|_full)?$"
_TEST_FILE = re.compile(r"(?i)^(?!.*train).*(?<!la)test(?!bed)")  # not `latest`, not `testbed`
_LEAKS = (
    *IDENTITY_COLUMNS,
    *LIST_COLUMNS,
    *(feature.name for feature in CYBER if not feature.for_models),
)


def read_records(paths: Sequence[Path], label: str | None = None) -> Records | None:
    """None where these are recordings or feature tables, and no label column is named."""
    sources = _record_sources(paths, label)
    if not sources:
        return None
    notes: list[str] = []
    column = label or LABEL
    tables = {
        source.name: read_nsl_kdd(source, column) if is_nsl_kdd(source) else _read(source, column)
        for source in sources
    }
    first, shape = next(iter(tables.items()))
    for name, table in tables.items():
        if odd := set(table.columns) ^ set(shape.columns):
            raise InputError(f"{name}: only one of it and {first} has {min(odd)}; read them apart")
    if nsl_kdd := all(map(is_nsl_kdd, sources)):
        _drop_excerpts(tables, column, notes)
    # Only a name can tell which file its authors meant for testing.
    tested = [name for name in tables if _TEST_FILE.search(Path(name).name)] or list(tables)[-1:]
    official_test = np.repeat([name in tested for name in tables], list(map(len, tables.values())))
    table = pl.concat([own[shape.columns] for own in tables.values()], how="vertical_relaxed")
    labels, classes = _classes(table[column], first)
    table = table.drop(column)
    if leaks := [name for name in table.columns if name in _LEAKS or re.match(_LABELS, name)]:
        notes.append(f"left out what can give the label away: {', '.join(leaks)}")
    columns = {name: _coded(table[name], notes) for name in table.drop(leaks).columns}
    kept = {name: coded for name, coded in columns.items() if coded}
    if not kept:
        raise InputError(f"{first} has no features beside {column}; add columns of numbers")
    values, categories = zip(*kept.values(), strict=True)
    _require_narrow(first, sum(count or 1 for count in categories))
    return Records(
        tuple(kept),
        np.column_stack(values),
        categories,
        labels,
        classes,
        official_test,
        nsl_kdd,
        tuple(notes),
    )


def _record_sources(paths: Sequence[Path], label: str | None) -> list[Source]:
    """Pipes are left unread, and a folder is searched only as far as its first recording."""
    found = []
    stored = [path for path in paths if path.is_dir() or path.is_file()]
    # DataSense's inner archives are slow to open, and hold no records.
    for source in find_sources(stored, lambda name: ".tar" not in Path(name).suffixes):
        if is_nsl_kdd(source) or _has_column(source, label or LABEL) or (label and source.named):
            found.append(source)
        elif is_capture(source.head) or is_table(source) or is_log(source):
            return []
        elif (
            source.named and _is_sheet(source) and not (is_inventory(source) or is_timeline(source))
        ):
            found.append(source)  # to be told that it has no labels
    if found and (missing := [path for path in paths if path not in stored]):
        raise InputError(f"{missing[0]}: no such file or folder; records cannot be piped")
    return found


def _is_sheet(source: Source) -> bool:
    lines = source.head.splitlines()[:2]
    return len(lines) == 2 and any(
        lines[0].count(mark) == lines[1].count(mark) > 0 for mark in (b",", b";", b"\t")
    )


def _has_column(source: Source, label: str) -> bool:
    if is_parquet(source):
        return heading_key(label) in map(heading_key, _parquet(source, rows=0).columns)
    return not is_capture(source.head) and Sheet.find(source, {label: label}, bool) is not None


def _read(source: Source, label: str) -> pl.DataFrame:
    require_text(source)
    if not _has_column(source, label):
        raise InputError(
            f"{source.name} has no column headed {label!r}; name its label column with --label"
        )
    table = _parquet(source) if is_parquet(source) else _sheet(source, label)
    heading = next(name for name in table.columns if heading_key(name) == heading_key(label))
    table = table.rename({heading: label})
    labels = table[label].cast(pl.String).str.replace(r"\.0+$", "")
    if len(blank := (labels.fill_null("") == "").arg_true()):
        raise InputError(
            f"{source.name}: row {blank[0] + 1:,} has no {label}; fill it in or remove it"
        )
    return table.with_columns(labels)


def _parquet(source: Source, rows: int | None = None) -> pl.DataFrame:
    with parquet_table(source) as stored:
        table = stored.slice(0, rows).collect()
    _require_narrow(source.name, table.width)
    plain = (
        pl.selectors.numeric()
        | pl.selectors.boolean()
        | pl.selectors.string(include_categorical=True)
    )
    return table.select(plain | pl.selectors.enum())


def _sheet(source: Source, label: str) -> pl.DataFrame:
    located = Sheet.find(source, {label: label}, bool)
    assert located
    _require_narrow(source.name, len(located.headings))
    # A column with no heading is a row number, which can give the label away.
    names = {heading: heading for heading in located.headings if heading_key(heading)}
    sheet = Sheet.find(source, names, lambda found: len(found) == len(set(map(heading_key, names))))
    assert sheet
    columns: dict[str, list[str]] = {name: [] for name in sheet.columns}
    words: dict[str, tuple[int, str]] = {}  # each column's first
    numbers: dict[str, list[float]] = {name: [] for name in sheet.columns}
    for row in sheet.rows():
        for name, cells in columns.items():
            cells.append(cell := row.get(name, ""))
            try:
                numbers[name].append(sheet.number(cell))
            except ValueError:
                words.setdefault(name, (sheet.line, cell))
    for name, (line, cell) in words.items():
        counted = np.isfinite(numbers[name]).sum()
        if heading_key(name) != heading_key(label) and 2 * counted > np.count_nonzero(
            columns[name]
        ):
            sheet.line = line
            raise sheet.error(f"{name} holds {cell[:40]!r}, which is no number; correct it")
    return pl.DataFrame(
        pl.Series(name, cells, pl.String)
        if name in words or heading_key(name) == heading_key(label)
        else pl.Series(name, numbers[name], pl.Float64)
        for name, cells in columns.items()
    )


def _require_narrow(name: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise InputError(
            f"{name} has {width:,} columns; keep at most {MAX_COLUMNS}, "
            "counting one for each different value of a text column"
        )


def _drop_excerpts(tables: dict[str, pl.DataFrame], label: str, notes: list[str]) -> None:
    """NSL-KDD's download repeats its two files, in part and with two classes."""
    hashes = {name: table.drop(label).hash_rows().to_numpy() for name, table in tables.items()}
    for name in sorted(tables, key=lambda name: tables[name][label].n_unique()):
        for other in [other for other in tables if other != name]:
            if np.isin(hashes[name], hashes[other]).all():
                notes.append(f"passed over {name}: its rows are all in {other}")
                del tables[name]
                break


def _classes(labels: pl.Series, name: str) -> tuple[np.ndarray, tuple[str, ...]]:
    classes = sorted(labels.unique(), key=lambda each: (each.lower() not in _BENIGN_NAMES, each))
    if not 2 <= len(classes) <= MAX_CATEGORIES:
        raise InputError(
            f"{name}: {labels.name} must tell 2 to {MAX_CATEGORIES} classes apart, not "
            f"{len(classes):,}; add rows, or name another column with --label"
        )
    return labels.cast(pl.Enum(classes)).to_physical().to_numpy().astype(np.int64), tuple(classes)


def _coded(column: pl.Series, notes: list[str]) -> tuple[np.ndarray, int] | None:
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        values = column.cast(pl.Float32).to_numpy()
        return np.where(np.isfinite(values), values, np.nan), 0
    codes = column.cast(pl.String).fill_null("").rank("dense").to_numpy() - 1
    if (count := int(codes.max()) + 1) > MAX_CATEGORIES:
        notes.append(f"left out {column.name}: it is text with {count:,} different values")
        return None
    return codes.astype(np.float32), count
