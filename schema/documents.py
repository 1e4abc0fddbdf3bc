"""What we store: diagnoses, incidents and run summaries, in the Elastic Common Schema.

Each field is declared once, here, and the index templates derive from these declarations. No
field is named after a device or a sensor, so the mappings never grow. A document depends on
its windows alone: `event.ingested` is mapped, but it is the writer's to fill in.
"""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field, inspect

from .classes import Part
from .windows import FeedState, Origin

FORMAT = 1
ECS_VERSION = "8.17.0"
DIAGNOSES, INCIDENTS, RUNS = "cpsnet-diagnoses", "cpsnet-incidents", "cpsnet-runs"
"""Diagnoses and incidents go to `<name>-<event date>`; run summaries share one index."""

Verdict = Literal["benign", "attack", "anomaly", "no_data"]
IncidentKind = Literal["attack", "anomaly", "new_device", "feed"]
Level = Literal["low", "medium", "high", "critical"]
SEVERITIES: dict[Level, int] = {"low": 21, "medium": 47, "high": 73, "critical": 99}
Closure = Literal["cleared", "new_normal", "suppressed", "gap", "run_ended", "reported"]

Date = Annotated[str, Meta(extra={"type": "date"})]
Ip = Annotated[str, Meta(extra={"type": "ip"})]
Text = Annotated[str, Meta(extra={"type": "text"})]
_STORED_ONLY = Meta(extra={"type": "object", "enabled": False})


class Document(Struct, frozen=True, gc=False):
    index: str
    id: str
    version: int | None  # for external versioning: a lower one must not replace a higher one
    source: bytes  # JSON


def date_text(time_ns: int) -> str:
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=time_ns // 1000)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def daily_index(name: str, date: str) -> str:
    return f"{name}-{date[:10].replace('-', '.')}"


class _Sparse(Struct, frozen=True, omit_defaults=True, gc=False):
    """A field that is left at its default is not written."""


class Ecs(Struct, frozen=True):
    version: str = ECS_VERSION


class Observer(Struct, frozen=True):
    name: str  # the site
    product: str = "cpsnet"
    type: str = "ids"


class Event(_Sparse, frozen=True):
    kind: Literal["event", "alert", "metric"]
    dataset: str
    category: tuple[str, ...]
    type: tuple[str, ...]
    id: str | None = None
    start: Date | None = None
    end: Date | None = None
    duration: int | None = None  # ns
    severity: int | None = None
    ingested: Date | None = None


class Host(_Sparse, frozen=True):
    name: str
    ip: tuple[Ip, ...] = ()
    mac: tuple[str, ...] = ()  # upper case, with hyphens


class Endpoint(_Sparse, frozen=True):
    address: str  # the device's name, or else its IP address
    ip: Ip | None = None
    mac: str | None = None


class Related(Struct, frozen=True):
    ip: list[Ip]
    hosts: list[str]


class Reference(Struct, frozen=True):
    id: tuple[str, ...]
    name: tuple[str, ...]
    reference: tuple[str, ...]


class Threat(Struct, frozen=True):
    framework: str
    tactic: Reference
    technique: Reference


class Feeds(Struct, frozen=True):
    packets: FeedState
    readings: FeedState


class Traffic(Struct, frozen=True, gc=False):
    """Null, never zero, where the packet feed is away."""

    sent: float | None
    received: float | None


class SensorValue(Struct, frozen=True, gc=False):
    topic: str
    field: str
    mean: float | None
    min: float | None
    max: float | None
    messages: int


class Truth(Struct, frozen=True):
    family: str
    class_name: str = field(name="class")
    part: Part | None = None


class DiagnosisFacts(_Sparse, frozen=True):
    format: int
    verdict: Verdict
    family: str
    class_name: str | None = field(name="class")  # null where no class fits
    confidence: float | None
    history_windows: int
    learning: bool
    model: str
    origin: Origin
    feeds: Feeds
    packets: Traffic
    bytes: Traffic
    messages: float | None
    value: float | None  # the mean on its main topic
    replay: bool
    run: str | None = None
    truth: Truth | None = None
    sensors: Annotated[Sequence[SensorValue], _STORED_ONLY] = ()
    part: Part | None = None
    suppressed: bool = False


class Diagnosis(Struct, frozen=True, gc=False):
    timestamp: Date = field(name="@timestamp")
    ecs: Ecs
    event: Event
    observer: Observer
    host: Host
    cpsnet: DiagnosisFacts


class Evidence(Struct, frozen=True):
    """A feature or a sensor that moved, in its own unit. With nothing learned, no `usual`."""

    device: str
    feature: str
    meaning: str
    unit: str
    seen: float
    usual: float | None
    usual_min: float | None
    usual_max: float | None


class Conversation(Struct, frozen=True):
    client: str
    server: str
    protocol: str
    port: int
    packets: int
    new: bool


class IncidentFacts(_Sparse, frozen=True):
    format: int
    kind: IncidentKind
    cause: str  # the family of an attack; else what was noticed, such as `silent`
    status: Literal["open", "closed"]
    level: Level
    family: str
    class_name: str | None = field(name="class")
    confidence: float | None
    windows: int  # in which it was seen
    targets: list[str]  # the first of them, where there are many
    target_count: int
    sources: list[str]
    evidence: list[Evidence]
    conversations: list[Conversation]
    wireshark_filter: Text
    model: str
    replay: bool
    run: str | None = None
    closure: Closure | None = None


class Incident(_Sparse, frozen=True):
    timestamp: Date = field(name="@timestamp")
    ecs: Ecs
    event: Event
    message: Text
    observer: Observer
    related: Related
    cpsnet: IncidentFacts
    host: Host | None = None
    source: Endpoint | None = None
    threat: Threat | None = None


class RunFacts(Struct, frozen=True):
    format: int
    run: str
    model: str
    packets: int
    readings: int
    windows: int
    devices: int
    incidents: int
    set_aside: Annotated[dict[str, int], _STORED_ONLY]


class RunSummary(Struct, frozen=True):
    timestamp: Date = field(name="@timestamp")
    ecs: Ecs
    event: Event
    observer: Observer
    cpsnet: RunFacts


def index_templates() -> dict[str, dict[str, Any]]:
    """Bodies for `PUT /_index_template/<name>`, in what Elasticsearch and OpenSearch share."""
    return {
        name: {
            "index_patterns": [f"{name}*"],
            "priority": 200,
            "version": FORMAT,
            "_meta": {"description": "Managed by cpsnet setup", "format": FORMAT},
            "template": {
                "settings": {"number_of_shards": 1, "auto_expand_replicas": "0-1"},
                "mappings": {"dynamic": False, **_mapping(inspect.type_info(document))},
            },
        }
        for name, document in ((DIAGNOSES, Diagnosis), (INCIDENTS, Incident), (RUNS, RunSummary))
    }


def _mapping(kind: inspect.Type) -> dict[str, Any]:
    match kind:
        case inspect.Metadata(extra=dict(given)):
            return dict(given)
        case inspect.StructType(fields=fields):
            return {"properties": {each.encode_name: _mapping(each.type) for each in fields}}
        case inspect.UnionType(types=types):
            return _mapping(next(each for each in types if not isinstance(each, inspect.NoneType)))
        case inspect.CollectionType(item_type=item):
            return _mapping(item)
        case inspect.StrType() | inspect.LiteralType():
            return {"type": "keyword", "ignore_above": 1024}
        case inspect.BoolType():
            return {"type": "boolean"}
        case inspect.IntType():
            return {"type": "long"}
        case inspect.FloatType():
            return {"type": "double"}
    raise TypeError(f"no mapping for {kind}")
