"""Writes one run's judgements, cases and totals as documents."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
from msgspec import json

from ...schema import documents as doc
from ...schema.addresses import ecs_mac
from ...schema.classes import ATTACKS, BENIGN, UNKNOWN, Label, Part, family_of
from ...schema.features import CYBER_INDEX, PHYSICAL_INDEX
from ...schema.limits import MAX_DEVICES
from ...schema.messages import LIVE
from ...schema.tally import Tally
from ...schema.windows import Device, Window
from . import wording
from .casebook import Moment
from .cases import Case
from .verdicts import NO_DATA, Judgement

Involvement = tuple[Part, bool]
"""A device's part in an incident, and whether that incident is suppressed."""

_ENCODE = json.Encoder().encode
_ECS = doc.Ecs()
_CATEGORY, _TYPE = ("network", "intrusion_detection"), ("info",)
_DIAGNOSIS = doc.Event("event", "cpsnet.diagnosis", _CATEGORY, _TYPE)
_CYBER = [
    CYBER_INDEX[f"network_{name}"]
    for name in ("packets_src_count", "packets_dst_count", "bytes_src", "bytes_dst")
]
_PHYSICAL = [PHYSICAL_INDEX[name] for name in ("log_messages_count", "log_data-ranges_avg")]
_UNTOUCHED = doc.Truth(BENIGN, BENIGN)
_MOST_SENSORS, _MOST_NAMED = 64, 500


class Author(NamedTuple):
    site: str
    run: str
    model: str

    def diagnoses(
        self,
        window: Window,
        now: Moment,
        judgement: Judgement,
        used: np.ndarray,
        parts: Mapping[str, Involvement],
    ) -> list[doc.Document]:
        """The one loop that runs for every device and window. NaN is written as null."""
        date = doc.date_text(window.start_ns)
        index, observer = doc.daily_index(doc.DIAGNOSES, date), doc.Observer(self.site)
        feeds = doc.Feeds(window.packet_feed, window.reading_feed)
        physical = window.physical[:, _PHYSICAL]
        physical[physical[:, 0] == 0, 1] = np.nan
        columns = np.column_stack(
            [judgement.confidences.round(6), window.cyber[:, _CYBER], physical]
        )
        sensors, truth, findings = _sensors(window), window.truth, judgement.findings
        site, run, model = self
        replay, run_name, suffix = run != LIVE, run or None, now.window
        blind, learning = (judgement.verdicts == NO_DATA).tolist(), judgement.learning.tolist()
        documents = []
        for row, (device, numbers, history) in enumerate(
            zip(window.devices, columns.tolist(), used.tolist(), strict=True)
        ):
            confidence, sent, received, bytes_sent, bytes_received, messages, value = numbers
            key, host = _identity(site, run, device)
            part, suppressed = None, False
            if finding := findings.get(row):
                verdict: doc.Verdict = "attack" if finding.kind == "attack" else "anomaly"
                family, label = finding.cause if verdict == "attack" else UNKNOWN, finding.label
                part, suppressed = parts.get(device.name, (None, False))
            elif blind[row]:
                verdict, family, label = "no_data", UNKNOWN, None
            else:
                verdict, family, label = "benign", BENIGN, BENIGN
            facts = doc.DiagnosisFacts(
                doc.FORMAT,
                verdict,
                family,
                label,
                confidence,
                history,
                learning[row],
                model,
                device.origin,
                feeds,
                doc.Traffic(sent, received),
                doc.Traffic(bytes_sent, bytes_received),
                messages,
                value,
                replay,
                run_name,
                None if truth is None else _truth(truth.get(device.name)),
                sensors[row] or (),
                part,
                suppressed,
            )
            source = _ENCODE(doc.Diagnosis(date, _ECS, _DIAGNOSIS, observer, host, facts))
            documents.append(doc.Document(index, key + suffix, None, source))
        return documents

    def incident(self, case: Case, tick: int) -> doc.Document:
        targets, sources, cause = case.targets, case.sources, case.cause
        level, label = wording.level(case), case.label
        identity = _digest(self.site, self.run, case.subject) + case.window
        date = doc.date_text(case.opened_ns)
        parties = [*sources, *targets, *(party.device for party in case.flagged.values())]
        parties = list({device.name: device for device in parties}.values())[:_MOST_NAMED]
        closure = "suppressed" if case.muted else case.closure
        incident = doc.Incident(
            timestamp=date,
            ecs=_ECS,
            event=doc.Event(
                "alert",
                "cpsnet.incident",
                _CATEGORY,
                _TYPE,
                id=identity,
                start=doc.date_text(case.start_ns),
                end=doc.date_text(case.end_ns),
                duration=case.end_ns - case.start_ns,
                severity=doc.SEVERITIES[level],
            ),
            message=wording.message(case, targets, sources),
            observer=doc.Observer(self.site),
            related=doc.Related(
                list(dict.fromkeys(device.ip for device in parties if device.ip)),
                [device.name for device in parties],
            ),
            cpsnet=doc.IncidentFacts(
                format=doc.FORMAT,
                kind=case.kind,
                cause=cause,
                status="closed" if closure else "open",
                level=level,
                family=cause if cause in ATTACKS else UNKNOWN,
                class_name=label,
                confidence=case.confidence and round(case.confidence, 6),
                windows=case.windows,
                targets=[device.name for device in targets[:_MOST_NAMED]],
                target_count=len(targets),
                sources=[device.name for device in sources],
                evidence=[clue.evidence for clue in case.clues],
                conversations=case.conversations,
                wireshark_filter=wording.wireshark_filter(case, targets, sources),
                model=self.model,
                replay=self.run != LIVE,
                run=self.run or None,
                closure=closure,
            ),
            host=_host((targets or sources)[0]) if targets or sources else None,
            source=_endpoint(sources),
            threat=wording.threat(cause, label),
        )
        index, version = doc.daily_index(doc.INCIDENTS, date), tick - case.first_tick + 1
        return doc.Document(index, identity, version, _ENCODE(incident))

    def summary(
        self, end_ns: int, tally: Tally, windows: int, devices: int, incidents: int
    ) -> doc.Document:
        counts = tally.packets, tally.readings, windows, devices, incidents
        set_aside = dict(sorted(tally.set_aside.items()))
        summary = doc.RunSummary(
            doc.date_text(end_ns),
            _ECS,
            doc.Event("metric", "cpsnet.run", _CATEGORY, _TYPE),
            doc.Observer(self.site),
            doc.RunFacts(doc.FORMAT, self.run, self.model, *counts, set_aside),
        )
        return doc.Document(doc.RUNS, _digest(self.site, self.run), None, _ENCODE(summary))


def _digest(*parts: str) -> str:
    return blake2b(_ENCODE(parts), digest_size=12).hexdigest()


@lru_cache(maxsize=4 * MAX_DEVICES)
def _identity(site: str, run: str, device: Device) -> tuple[str, doc.Host]:
    return _digest(site, run, device.name), _host(device)


def _host(device: Device) -> doc.Host:
    ips, macs = (device.ip,) if device.ip else (), (ecs_mac(device.mac),) if device.mac else ()
    return doc.Host(device.name, ips, macs)


def _endpoint(sources: Sequence[Device]) -> doc.Endpoint | None:
    if not sources:
        return None
    return doc.Endpoint(sources[0].name, sources[0].ip or None, ecs_mac(sources[0].mac) or None)


def _truth(label: Label | None) -> doc.Truth:
    return (
        doc.Truth(family_of(label.class_name), label.class_name, label.part)
        if label
        else _UNTOUCHED
    )


def _sensors(window: Window) -> list[list[doc.SensorValue]]:
    """By row."""
    order = window.sensors["device"].argsort(kind="stable")
    sensors, names = window.sensors.take(order), window.sensor_names
    topics, fields = ([names[at][part] for at in order.tolist()] for part in (0, 1))
    numbers = (sensors[name].tolist() for name in ("mean", "min", "max", "messages"))
    values = list(map(doc.SensorValue, topics, fields, *numbers))
    bounds = np.searchsorted(sensors["device"], np.arange(len(window.devices) + 1))
    ends = np.minimum(bounds[1:], bounds[:-1] + _MOST_SENSORS)
    return list(map(values.__getitem__, map(slice, bounds[:-1].tolist(), ends.tolist())))
