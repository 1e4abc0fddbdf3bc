"""Lays out the report. The template escapes every value, since names come from the network."""

from collections.abc import Mapping, Sequence
from math import log1p
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ...schema.documents import Evidence, Incident
from ...schema.limits import SECOND_NS, WINDOW_S
from ...schema.phrases import number_text
from ...schema.windows import Device
from .verdict_map import SHADES, Stretch, VerdictMap

_MOST_ROWS, _MOST_INCIDENTS, _TICKS = 120, 200, 6


class Row(NamedTuple):
    name: str
    address: str
    stretches: list[Stretch]


class Gauge(NamedTuple):
    """Places along a bar, in percent."""

    low: float
    high: float
    seen: float


def write_report(
    path: Path,
    title: str,
    summary: Mapping[str, Any],
    verdicts: VerdictMap,
    devices: Mapping[str, Device],
    incidents: Sequence[Incident],
) -> None:
    gravest = sorted(incidents, key=lambda each: -(each.event.severity or 0))[:_MOST_INCIDENTS]
    rows = _rows(verdicts, devices)
    shown = {stretch.shade for row in rows for stretch in row.stretches}
    columns = len(verdicts.starts)
    ticks = sorted({columns * tick // _TICKS for tick in range(_TICKS)}) if columns else []
    pages = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters.update(number=number_text, span=_duration, gauge=_gauge, moment=_moment)
    page = pages.get_template("report.html.j2").render(
        title=title,
        summary=summary,
        map=verdicts,
        columns=columns,
        ticks=ticks,
        one_day=not columns or verdicts.starts[0][:10] == verdicts.latest[:10],
        rows=rows,
        shades=[shade for shade in SHADES if shade in shown],
        incidents=sorted(gravest, key=lambda each: each.timestamp),
        window_s=WINDOW_S,
        second_ns=SECOND_NS,
    )
    path.write_text(page, encoding="utf-8")


def _rows(verdicts: VerdictMap, devices: Mapping[str, Device]) -> list[Row]:
    """Where there are too many devices, the calmest share the last row."""
    names, others = list(verdicts.rows), []
    if len(names) > _MOST_ROWS:
        names.sort(key=verdicts.trouble, reverse=True)
        names, others = names[: _MOST_ROWS - 1], names[_MOST_ROWS - 1 :]
    rows = [
        Row(name, devices[name].ip if devices[name].ip != name else "", [*verdicts.stretches(name)])
        for name in names
    ]
    if others:
        rows.append(Row(f"{len(others):,} other devices", "", [*verdicts.stretches(*others)]))
    return rows


def _gauge(evidence: Evidence, beside: Sequence[Evidence]) -> Gauge:
    """An incident's counts share one logarithmic scale. A sensor's values have their own."""
    values = (evidence.usual_min or 0, evidence.usual_max or 0, evidence.seen)
    if evidence.unit and min(values) >= 0:
        places, least = [log1p(value) for value in values], 0.0
        most = max(*places, *(log1p(max(each.seen, 0)) for each in beside if each.unit))
    else:
        places, least, most = values, min(values), max(values)
    return Gauge(*(round(2 + 96 * ((each - least) / (most - least or 1)), 1) for each in places))


def _duration(seconds: float) -> str:
    """More exact than a message's, as in `1 min 40 s`."""
    whole, parts = int(seconds), []
    for unit, length in (("d", 86_400), ("h", 3_600), ("min", 60), ("s", 1)):
        count, whole = divmod(whole, length)
        parts += [f"{count:,} {unit}"] * bool(count)
    return " ".join(parts[:2]) or "0 s"


def _moment(date: str, time_only: bool = False) -> str:
    return date[11:19] if time_only else date[:19].replace("T", " ")
