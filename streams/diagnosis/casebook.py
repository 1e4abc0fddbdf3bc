"""Folds each window's findings into cases, and opens and closes those with hysteresis.

    pending ──weight reaches one──► open ──quiet──► closed ──quiet for longer──► forgotten
                                      ▲──the same trouble returns──┘

Findings that share a device or a peer are one event. So a scanner's row, its 38 targets' and
the router's between them all end up in one case.
"""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from ...schema.classes import ATTACKS, UNKNOWN
from ...schema.detection_settings import DetectionSettings
from ...schema.documents import Closure
from ...schema.limits import WINDOW_NS, WINDOW_S
from .cases import Case, Event, strongest, vote_of
from .findings import FROM, SENSOR_CAUSES, TO, Cause, Finding, Link

_MOST_CASES = 1_000
_FLOODS = ("dos", "ddos", "malware")  # a model wavers between these within one flood
_UNSETTLED_WINDOWS = 2  # an attack's first windows are partial, and may be named otherwise
_SURE_OF_FAMILY = 0.7
_HELD_WINDOWS = 3
_ONE_OFF = (Cause.NEW_DEVICE, Cause.OVERFLOW, Cause.GAP)


class Moment(NamedTuple):
    tick: int
    start_ns: int
    window: str  # as it appears in ids


class Casebook(Struct):
    cases: list[Case] = []
    incidents: int = 0  # ever written

    @property
    def held(self) -> set[str]:
        """The devices that must not be learned from."""
        return {
            name
            for case in self.cases
            if case.status == "open" and case.base_kind == "anomaly"
            for name, party in case.flagged.items()
            if case.last_tick - party.tick < _HELD_WINDOWS
        }

    @property
    def named(self) -> set[str]:
        cases = (case for case in self.cases if case.status == "open")
        return {name for case in cases for name in (*case.flagged, *case.accused, *case.victims)}

    def file(self, findings: Sequence[Finding], now: Moment) -> list[tuple[Case, list[Finding]]]:
        """Returns each event's findings with the case that took them."""
        events = _events(findings)
        by_link: dict[Link, list[Case]] = {}
        for case in self.cases if events else ():
            for link in case.links:
                by_link.setdefault(link, []).append(case)
        filed = []
        for event in sorted(events, key=lambda event: -sum(map(vote_of, event.findings))):
            cause = _cause_of(event.findings)
            near = {id(case): case for link in event.links for case in by_link.get(link, ())}
            fits = [case for case in near.values() if _fits(case, event, cause, now.tick)]
            case = max(fits, key=lambda case: (case.cause == cause, case.last_tick), default=None)
            aftermath = case and cause in SENSOR_CAUSES and case.cause not in SENSOR_CAUSES
            # A doubtful attack verdict opens nothing, but it keeps going what is under way.
            counts = any(each.weight or (case and each.kind == "attack") for each in event.findings)
            if aftermath or not counts:
                if case and case.status == "open":
                    case.note_evidence(event.findings)
                continue
            case = case or self._start(event.findings[0], now)
            case.add(event, now.tick, now.start_ns)
            if _is_kin(case.cause, cause):
                case.agreed_tick = now.tick
            filed.append((case, event.findings))
        return filed

    def review(self, site: str, now: Moment, settings: DetectionSettings) -> list[Case]:
        """Moves each case on. Returns those whose incident must be written."""
        rules = (*settings.suppressions, *settings.maintenance)
        rules = [rule for rule in rules if rule.in_force(site, now.start_ns)]
        quiet_enough = settings.close_after_s // WINDOW_S
        remembered = quiet_enough + settings.reopen_within_s // WINDOW_S
        changed, kept = [], []
        for case in self.cases:
            quiet = now.tick - case.last_tick
            if quiet and case.end_ns > now.start_ns + WINDOW_NS:
                case.last_tick += 1  # a belated window cannot say that a later trouble is over
                kept.append(case)
                continue
            if not quiet and case.weight >= 1:
                case.status, case.closure = "open", None
                family = case.cause if case.cause in ATTACKS else UNKNOWN
                facts = (case.kind, family, case.targets, case.sources) if rules else None
                case.muted = bool(facts) and any(rule.covers(*facts) for rule in rules)
                steady_s = (now.tick - case.steady_since) * WINDOW_S
                if case.kind == "anomaly" and steady_s >= settings.new_normal_after_s:
                    case.status, case.closure = "closed", "new_normal"
                changed.append(case)
            elif case.status == "open" and quiet >= quiet_enough:
                closure = "reported" if case.cause in _ONE_OFF else "cleared"
                case.status, case.closure = "closed", closure
                changed.append(case)
            limit = quiet_enough if case.status == "pending" else remembered
            if case.status == "open" or (quiet < limit and case.closure in (None, "cleared")):
                kept.append(case)
        self.cases = kept
        return changed

    def close_all(self, closure: Closure) -> list[Case]:
        closed = [case for case in self.cases if case.status == "open"]
        for case in closed:
            case.status, case.closure = "closed", "reported" if case.cause in _ONE_OFF else closure
        self.cases = []
        return closed

    def _start(self, first: Finding, now: Moment) -> Case:
        kind = "anomaly" if first.kind == "attack" else first.kind
        if len(self.cases) >= _MOST_CASES and kind == "anomaly":
            # Nobody reads a thousand incidents at once, so the rest join the newest.
            return next(case for case in reversed(self.cases) if case.base_kind == kind)
        since_ns = now.start_ns if first.since_ns is None else min(first.since_ns, now.start_ns)
        subject = f"{first.cause} {first.device.name if first.device else ''}"
        case = Case(kind, subject, now.window, now.start_ns, since_ns, now.tick)
        self.cases.append(case)
        return case


def _events(findings: Sequence[Finding]) -> list[Event]:
    """The connected components of findings under their links."""
    parents = list(range(len(findings)))

    def root(place: int) -> int:
        while parents[place] != place:
            parents[place] = parents[parents[place]]
            place = parents[place]
        return place

    owners: dict[Link, int] = {}
    for place, finding in enumerate(findings):
        for link in finding.links:
            parents[root(place)] = root(owners.setdefault(link, place))
    events: dict[int, Event] = {}
    for place, finding in enumerate(findings):
        events.setdefault(root(place), Event([], {})).findings.append(finding)
    for link, place in owners.items():
        events[root(place)].links[link] = None
    return list(events.values())


def _cause_of(event: Sequence[Finding]) -> str:
    votes: dict[str, float] = {}
    for finding in [each for each in event if each.kind == "attack"] or event:
        votes[finding.cause] = votes.get(finding.cause, 0) + vote_of(finding)
    return strongest(votes)


def _is_kin(cause: str, other: str) -> bool:
    return cause == other or (cause in _FLOODS and other in _FLOODS)


def _fits(case: Case, event: Event, cause: str, tick: int) -> bool:
    """Whether an event that shares a link with the case is more of the same."""
    if cause in SENSOR_CAUSES and case.cause not in SENSOR_CAUSES:
        return True
    sources = {device.name for finding in event.findings for device, _ in finding.sources}
    others = bool(sources and case.accused and sources.isdisjoint(case.accused))
    shared = {link[0] for link in event.links if link in case.links}
    if case.status == "closed":
        # A scanner, named or not, moves on to other targets. Other trouble returns to the same.
        roams = cause in ("recon", Cause.TRAFFIC) and FROM in shared
        same = TO in shared or roams or case.kind == "feed"
        labels = {finding.label for finding in event.findings}
        return same and cause == case.cause and case.label in labels and not others
    if others and tick - case.last_tick > 1:
        return False
    if cause == case.cause:
        return True
    if others or case.cause in SENSOR_CAUSES:
        return not others and (cause in SENSOR_CAUSES or case.windows <= _UNSETTLED_WINDOWS)
    if case.status == "pending" or not any(finding.kind == "attack" for finding in event.findings):
        return True
    unbroken = tick - case.last_tick <= 1
    if case.kind == "anomaly" or (_is_kin(case.cause, cause) and TO in shared):
        return unbroken
    sure = any(f.cause == cause and (f.confidence or 0) >= _SURE_OF_FAMILY for f in event.findings)
    settled = tick - case.agreed_tick > 1 and case.windows > _UNSETTLED_WINDOWS
    return not sure or (unbroken and not settled)
