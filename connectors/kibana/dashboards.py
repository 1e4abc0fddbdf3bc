"""What each dashboard shows. Every query here is a constant: no text from the network is in one."""

from typing import NamedTuple

from ...schema.documents import DIAGNOSES, INCIDENTS
from .lens import Chart, count, distinct, heat_map, number, statistic, table, time, timeline, top


class Panel(NamedTuple):
    title: str
    documents: str  # the name of their indices
    chart: Chart
    query: str = ""
    width: int = 24  # of 48
    height: int = 12
    all_time: bool = False  # it ignores the time picker
    leads_to_device: bool = False


class Triage(NamedTuple):
    """The saved search, as a panel."""

    title: str
    width: int = 48
    height: int = 14


class Dashboard(NamedTuple):
    name: str
    title: str
    description: str
    controls: dict[str, str]  # titles by field
    panels: list[Panel | Triage]  # left to right, then down


_OPEN = "cpsnet.status:open"
_FLAGGED = "cpsnet.verdict:(attack or anomaly)"
_JUDGED = "cpsnet.truth.family:* and not cpsnet.truth.part:(attacker or relay)"
_UNDER_ATTACK = f"{_JUDGED} and not cpsnet.truth.family:benign"

_DEVICES = top(30, "host.name", "Device")
_FEW_DEVICES = top(5, "host.name", "Device")
_FAMILY = top(10, "cpsnet.family", "Verdict")
_TRUE_FAMILY = top(10, "cpsnet.truth.family", "Truth")
_WINDOWS = count("Device-windows")
_SITE_AND_RUN = {"observer.name": "Site", "cpsnet.run": "Replay"}


def _figure(title: str, documents: str, field: str, query: str, *, all_time: bool = False) -> Panel:
    chart = number(distinct(field, title) if field else count(title))
    return Panel("", documents, chart, query, width=12, height=5, all_time=all_time)


def _feed(title: str, feed: str) -> Panel:
    states = top(3, f"cpsnet.feeds.{feed}", "State")
    return Panel(title, DIAGNOSES, timeline("bar_percentage_stacked", states, _WINDOWS), height=8)


def _curves(title: str, **fields: str) -> Panel:
    means = (statistic("average", field, label) for label, field in fields.items())
    # Without this, devices that have no value would rank highest.
    measured = " and ".join(f"{field}:*" for field in fields.values())
    return Panel(title, DIAGNOSES, timeline("line", _FEW_DEVICES, *means), measured)


OVERVIEW = Dashboard(
    "overview",
    "Overview",
    "What is happening, to which devices, from where, and whether we can see.",
    _SITE_AND_RUN | {"cpsnet.replay": "Replayed"},
    [
        # An incident bears the time at which it opened, which may be before the chosen range.
        _figure("Open incidents", INCIDENTS, "", _OPEN, all_time=True),
        _figure("Incidents", INCIDENTS, "", ""),
        _figure("Devices flagged", DIAGNOSES, "host.name", _FLAGGED),
        _figure("Devices watched", DIAGNOSES, "host.name", ""),
        Triage("Incidents, the open and the gravest first"),
        Panel(
            "Incidents by family or cause",
            INCIDENTS,
            timeline("bar_stacked", top(20, "cpsnet.cause", "Cause"), count("Incidents")),
            width=30,
        ),
        Panel(
            "Top sources",
            INCIDENTS,
            table(
                [top(20, "source.address", "Source")],
                count("Incidents"),
                distinct("cpsnet.targets", "Targets"),
                statistic("max", "event.severity", "Severity"),
            ),
            width=18,
        ),
        Panel(
            "Flagged windows by device",
            DIAGNOSES,
            heat_map(_DEVICES, time(), count("Windows")),
            _FLAGGED,
            width=48,
            height=16,
            leads_to_device=True,
        ),
        _feed("Packet feed", "packets"),
        _feed("Reading feed", "readings"),
    ],
)

DEVICE = Dashboard(
    "device",
    "Device",
    "One device's packets beside its sensor values, for each 10 s. Choose it above.",
    _SITE_AND_RUN | {"host.name": "Device"},
    [
        _curves("Packets", sent="cpsnet.packets.sent", received="cpsnet.packets.received"),
        _curves("Sensor value, on the main topic", value="cpsnet.value"),
        _curves("Bytes", sent="cpsnet.bytes.sent", received="cpsnet.bytes.received"),
        _curves("Readings", readings="cpsnet.messages"),
        Panel(
            "Verdicts",
            DIAGNOSES,
            timeline("bar_stacked", top(4, "cpsnet.verdict", "Verdict"), _WINDOWS),
        ),
        Panel(
            "Attacks named",
            DIAGNOSES,
            table(
                [top(20, "cpsnet.class", "Class")],
                _WINDOWS,
                statistic("average", "cpsnet.confidence", "Confidence"),
            ),
            "cpsnet.verdict:attack",
        ),
        Triage("Incidents that name it first"),
    ],
)

REPLAY = Dashboard(
    "replay",
    "Truth against verdict",
    "For a labelled replay. Attackers and relays are left out.",
    _SITE_AND_RUN,
    [
        Panel(
            "Truth",
            DIAGNOSES,
            timeline("bar_stacked", _TRUE_FAMILY, _WINDOWS),
            _UNDER_ATTACK,
            width=48,
            height=8,
        ),
        Panel(
            "Verdict",
            DIAGNOSES,
            timeline("bar_stacked", _FAMILY, _WINDOWS),
            f"{_JUDGED} and {_FLAGGED}",
            width=48,
            height=8,
        ),
        Panel(
            "Confusion", DIAGNOSES, heat_map(_TRUE_FAMILY, _FAMILY, _WINDOWS), _JUDGED, height=16
        ),
        Panel(
            "By true class",
            DIAGNOSES,
            table(
                [top(50, "cpsnet.truth.class", "Truth")],
                _WINDOWS,
                count("Called attack", where="cpsnet.verdict:attack"),
                count("Called anomaly", where="cpsnet.verdict:anomaly"),
                count("Called benign", where="cpsnet.verdict:benign"),
            ),
            _JUDGED,
            height=16,
        ),
    ],
)

DASHBOARDS = (OVERVIEW, DEVICE, REPLAY)
