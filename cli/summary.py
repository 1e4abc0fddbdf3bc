"""What `scan` and `demo` say when they have finished."""

from typing import TYPE_CHECKING

from rich.table import Table
from rich.text import Text

from ..schema.phrases import counted
from .console import output, set_aside_lines

if TYPE_CHECKING:
    from ..connectors.results import ResultsFolder

_MOST_LISTED = 20
_STYLES = {"low": "dim", "medium": "yellow", "high": "red", "critical": "bold red"}


def print_summary(results: "ResultsFolder") -> None:
    """On standard output, so that it can be piped or kept without the notes and progress."""
    console = output()
    summary, incidents = results.summary, results.incidents
    gravest = sorted(incidents, key=lambda each: -(each.event.severity or 0))[:_MOST_LISTED]
    table = Table(box=None, pad_edge=False)
    for heading in ("Start (UTC)", "Severity", "Kind"):
        table.add_column(heading, no_wrap=True)
    table.add_column("What happened", overflow="fold")
    for incident in sorted(gravest, key=lambda each: each.timestamp):
        facts = incident.cpsnet
        table.add_row(
            (incident.event.start or incident.timestamp)[:19].replace("T", " "),
            Text(facts.level, _STYLES[facts.level]),
            facts.family if facts.kind == "attack" else facts.kind.replace("_", " "),
            Text(incident.message),
        )
    if incidents:
        console.print(table)
    if len(incidents) > len(gravest):
        console.print(f"... and {len(incidents) - len(gravest):,} more in incidents.jsonl")
    opened, devices, windows, *inputs = (
        counted(summary[f"{noun}s"], noun)
        for noun in ("incident", "device", "window", "packet", "reading")
    )
    read = " and ".join(text for text in inputs if not text.startswith("0 "))
    totals = f"{opened} among {devices} in {windows}" + (read and f", from {read}")
    for line in (totals, *set_aside_lines(summary["set_aside"])):
        console.print(line, soft_wrap=True)
    console.print(f"Report: {results.out / 'report.html'}", soft_wrap=True)
