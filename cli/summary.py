"""What `scan` and `demo` say when they have finished."""

from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from ..connectors.results import ResultsFolder

_MOST_LISTED = 20
_STYLES = {"low": "dim", "medium": "yellow", "high": "red", "critical": "bold red"}


def print_summary(results: "ResultsFolder") -> None:
    """On standard output, so that it can be piped or kept without the notes and progress."""
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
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
        console.print(table, soft_wrap=False)
    if len(incidents) > len(gravest):
        console.print(f"... and {len(incidents) - len(gravest):,} more in incidents.jsonl")
    counted = {
        name: f"{summary[name]:,} {name.removesuffix('s' if summary[name] == 1 else '')}"
        for name in ("incidents", "devices", "windows", "packets", "readings")
    }
    read = " and ".join(counted[name] for name in ("packets", "readings") if summary[name])
    console.print(
        "{incidents} among {devices} in {windows}".format(**counted) + (read and f", from {read}")
    )
    for reason, count in summary["set_aside"].items():
        console.print(f"Set aside, {reason}: {count:,}")
    console.print(f"Report: {results.out / 'report.html'}")
