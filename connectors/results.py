"""The folder that `scan` and `demo` leave: documents as JSON lines, a summary and a report."""

from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from msgspec import json

from ..schema.documents import DIAGNOSES, INCIDENTS, Diagnosis, Document, Incident, RunSummary
from ..schema.errors import InputError
from ..schema.inventory import Inventory
from ..schema.tally import Tally
from ..schema.windows import Device
from .inventory import write_inventory
from .report import VerdictMap, write_report

_DIAGNOSIS, _INCIDENT = json.Decoder(Diagnosis), json.Decoder(Incident)
_FILES = ("diagnoses.jsonl", "incidents.jsonl", "summary.json", "report.html", "devices-found.csv")
_MOST_TOPICS = 64  # for each device


class ResultsFolder:
    """Diagnoses stream to disk; only each incident's last version, and a coarse map, are held.

    The other files are written on exit. After a failure they cover what came before it, and
    the summary says that it is incomplete.
    """

    def __init__(self, out: Path, title: str = "", inventory: Inventory = ()) -> None:
        self.out, self._title, self._inventory = out, title, inventory
        self._map, self._tally, self._ended = VerdictMap(), Tally(), False
        self._incidents: dict[str, Document] = {}
        self._devices: dict[str, Device] = {}
        self._topics: dict[str, dict[str, None]] = {}
        self._model = ""

    def protect(self, inputs: Iterable[Path]) -> None:
        """Refuses inputs that the results would replace."""
        written = [self.out / name for name in _FILES if (self.out / name).exists()]
        for given in inputs:
            if given.exists() and any(map(given.samefile, written)):
                raise InputError(f"{given} would be overwritten; rename it or choose another --out")

    def __enter__(self) -> Self:
        if self.out.exists() and not self.out.is_dir():
            raise InputError(f"{self.out} is a file; --out takes a folder")
        self.out.mkdir(parents=True, exist_ok=True)
        self._diagnoses = (self.out / "diagnoses.jsonl").open("wb", buffering=1 << 20)
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._diagnoses.close()
        lines = (document.source + b"\n" for document in self._incidents.values())
        (self.out / "incidents.jsonl").write_bytes(b"".join(lines))
        summary = self.summary | {"inventory_sha256": self._write_inventory()}
        (self.out / "summary.json").write_bytes(json.format(json.encode(summary)) + b"\n")
        report = self.out / "report.html"
        write_report(report, self._title, summary, self._map, self._devices, self.incidents)

    @property
    def incidents(self) -> list[Incident]:
        return [_INCIDENT.decode(document.source) for document in self._incidents.values()]

    @property
    def summary(self) -> dict[str, Any]:
        return {
            "packets": self._tally.packets,
            "readings": self._tally.readings,
            "windows": self._map.windows,
            "devices": len(self._devices),
            "incidents": len(self._incidents),
            "set_aside": self._tally.set_aside,
            "verdicts": self._map.verdicts,
            "model": self._model,
            "complete": self._ended,
        }

    def write(self, documents: Iterable[Document]) -> None:
        for document in documents:
            if document.index.startswith(DIAGNOSES):
                self._diagnoses.write(document.source + b"\n")
                self._note(_DIAGNOSIS.decode(document.source))
            elif document.index.startswith(INCIDENTS):
                stored = self._incidents.get(document.id)
                if not stored or (document.version or 0) > (stored.version or 0):
                    self._incidents[document.id] = document
            else:
                run = json.decode(document.source, type=RunSummary).cpsnet
                self._tally.add(Tally(run.packets, run.readings, run.set_aside))
                self._model, self._ended = run.model, True

    def _write_inventory(self) -> str | None:
        """A devices.csv that is not just as the last run left it is the user's, and is kept."""
        path, summary = self.out / "devices.csv", self.out / "summary.json"
        earlier = summary.read_bytes() if summary.exists() else b""
        ours = not path.exists() or _digest(path).encode() in earlier
        topics = {name: list(topics) for name, topics in self._topics.items()}
        target = path if ours else self.out / "devices-found.csv"
        write_inventory(self._devices.values(), topics, target, self._inventory)
        return _digest(path) if ours else None

    def _note(self, diagnosis: Diagnosis) -> None:
        host, facts = diagnosis.host, diagnosis.cpsnet
        self._model = facts.model
        self._map.add(diagnosis.timestamp, host.name, facts.verdict, facts.family)
        mac = host.mac[0].lower().replace("-", ":") if host.mac else ""
        self._devices[host.name] = Device(
            host.name, facts.origin, mac, host.ip[0] if host.ip else ""
        )
        if facts.sensors and len(topics := self._topics.setdefault(host.name, {})) < _MOST_TOPICS:
            topics.update(dict.fromkeys(sorted(sensor.topic for sensor in facts.sensors)))


def _digest(path: Path) -> str:
    return sha256(path.read_bytes()).hexdigest()
