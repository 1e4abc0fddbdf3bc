"""A case is all that is known about one event. It is an incident once it weighs enough."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeVar

from msgspec import Struct

from ...schema.classes import Part
from ...schema.documents import Closure, Conversation, IncidentKind
from ...schema.limits import MAX_DEVICES, WINDOW_NS
from ...schema.windows import Device
from .findings import SENSOR_CAUSES, Cause, Clue, Finding, Link

_MOST_SOURCES, _MOST_CLUES, _MOST_CONVERSATIONS = 64, 8, 12
_LINK_WINDOWS = 3  # or a long incident would gather every later one to itself
_HEARSAY = 0.05
"""Models are not taught what an attacker's or a relay's row looks like, so those count little."""
_LEAST_SHARE = 0.1  # of the main source's

Key = TypeVar("Key")


class Event(NamedTuple):
    """One window's findings that belong together."""

    findings: list[Finding]
    links: dict[Link, None]


class Party(Struct):
    device: Device
    score: float = 0
    tick: int = 0  # of its latest finding


class Case(Struct):
    base_kind: IncidentKind  # `anomaly` for attacks too, since one may turn into the other
    subject: str  # what it was first about: its id derives from this and from `window`
    window: str
    opened_ns: int  # the start of its first window
    start_ns: int
    first_tick: int  # ticks count the run's windows, from one
    end_ns: int = 0
    last_tick: int = 0
    steady_since: int = 0
    status: Literal["pending", "open", "closed"] = "pending"
    closure: Closure | None = None
    muted: bool = False  # by a suppression: it is followed, but not written
    written: bool = False  # as open
    counted: bool = False
    weight: float = 0
    windows: int = 0
    attack_tick: int = 0
    attack_windows: int = 0
    agreed_tick: int = 0  # when findings of its own cause were last seen
    peak: float = 0
    forged: bool = False
    links: dict[Link, int] = {}  # each with the last of the case's windows that had it
    flagged: dict[str, Party] = {}  # devices with findings, scored by how much they were targets
    accused: dict[str, Party] = {}  # by its targets' conversations, and a little by their own
    victims: dict[str, Party] = {}  # by the sources' conversations
    families: dict[str, float] = {}
    anomalies: dict[str, float] = {}
    labels: dict[str, float] = {}
    confidences: dict[str, float] = {}  # the highest for each family
    clues: list[Clue] = []
    conversations: list[Conversation] = []

    @property
    def kind(self) -> IncidentKind:
        """One stray attack verdict does not make an attack of a long anomaly."""
        named = self.attack_windows and 10 * self.attack_windows >= self.windows
        return "attack" if named or not self.anomalies else self.base_kind

    @property
    def cause(self) -> str:
        return strongest(self.families if self.kind == "attack" else self.anomalies)

    @property
    def label(self) -> str | None:
        labels = {k: v for k, v in self.labels.items() if k.startswith(f"{self.cause}_")}
        return strongest(labels) if labels and self.kind == "attack" else None

    @property
    def confidence(self) -> float | None:
        return self.confidences[self.cause] if self.kind == "attack" else None

    @property
    def sources(self) -> list[Device]:
        """A device that is on both sides is on the one that has more to say for it."""
        aimed_at = {name: party.score for name, party in self.flagged.items()}
        ranked = [x for x in _ranked(self.accused) if x.score > aimed_at.get(x.device.name, 0)]
        return [each.device for each in ranked if each.score >= _LEAST_SHARE * ranked[0].score]

    @property
    def targets(self) -> list[Device]:
        """Those whose own rows say so; failing that, those that the sources' rows point to."""
        others = {device.name for device in self.sources}
        direct = {name: party for name, party in self.flagged.items() if party.score > 0}
        if self.cause == "recon":  # most of a sweep's targets get too little to stand out
            direct = self.victims | direct
        for parties in (direct, self.victims, self.flagged):
            if found := [
                each.device for each in _ranked(parties) if each.device.name not in others
            ]:
                return found
        return []

    @property
    def parts(self) -> dict[str, Part]:
        """By name. Any other device with a finding is a relay."""
        sides: tuple[tuple[Part, list[Device]], ...] = (
            ("target", self.targets),
            ("attacker", self.sources),
        )
        return {device.name: part for part, devices in sides for device in devices}

    def add(self, event: Event, tick: int, start_ns: int) -> None:
        findings = event.findings
        if tick != self.last_tick:
            self.windows += 1
            self.links = {
                k: at for k, at in self.links.items() if self.windows - at <= _LINK_WINDOWS
            }
        self.links.update(dict.fromkeys(event.links, self.windows))
        self.last_tick = tick
        self.start_ns = min(self.start_ns, start_ns)  # a belated window may be the earliest
        self.end_ns = max(self.end_ns, start_ns + WINDOW_NS)
        if tick != self.attack_tick and any(each.kind == "attack" for each in findings):
            self.attack_tick, self.attack_windows = tick, self.attack_windows + 1
        # Both ends of one conversation are one piece of evidence, not two.
        direct = sum(each.weight for each in findings if each.direct)
        self.weight += max(direct, *(each.weight for each in findings))
        for finding in findings:
            self._vote(finding)
            self._note_parties(finding)
        self.note_evidence(findings)
        peak = max((clue.strength for each in findings for clue in each.clues), default=0)
        if peak > 2 * self.peak or not self.steady_since:
            self.peak, self.steady_since = peak, tick

    def note_evidence(self, findings: Sequence[Finding]) -> None:
        """Keeps each feature where it was furthest out, and the busiest conversations."""
        clues: dict[str, Clue] = {}
        new = [(clue, _is_hearsay(each)) for each in findings for clue in each.clues]
        weighed = [Clue(clue.strength * (1e-6 if far else 1), clue.evidence) for clue, far in new]
        for clue in sorted([*weighed, *self.clues], key=lambda clue: -clue.strength):
            clues.setdefault(clue.evidence.feature, clue)
        self.clues = list(clues.values())[:_MOST_CLUES]
        talks: dict[tuple, Conversation] = {}
        seen = [talk for each in findings if each.role for talk in each.role.conversations]
        for talk in sorted([*self.conversations, *seen], key=lambda talk: -talk.packets):
            talks.setdefault((talk.client, talk.server, talk.protocol, talk.port), talk)
        self.conversations = list(talks.values())[:_MOST_CONVERSATIONS]

    def _vote(self, finding: Finding) -> None:
        vote = vote_of(finding)
        if finding.kind != "attack":
            _count(self.anomalies, finding.cause, vote)
            return
        _count(self.families, finding.cause, vote)
        if finding.label:
            _count(self.labels, finding.label, vote)
        confidence = max(self.confidences.get(finding.cause, 0), finding.confidence or 0)
        self.confidences[finding.cause] = confidence

    def _note_parties(self, finding: Finding) -> None:
        role, device = finding.role, finding.device
        if not device:
            return
        _credit(self.flagged, device, _say_of(finding) * finding.direct, MAX_DEVICES)
        if party := self.flagged.get(device.name):
            party.tick = self.last_tick
        # A relay's row holds everyone's traffic, so a mere swell in it points at nobody.
        if not role or (role.relaying and finding.cause == Cause.TRAFFIC):
            return
        self.forged |= role.forged
        if role.acting and not role.relaying:
            _credit(self.accused, device, _HEARSAY * _say_of(finding), _MOST_SOURCES)
        for peer, share in role.peers:
            if not role.acting:
                _credit(self.accused, peer, share * _say_of(finding), _MOST_SOURCES)
            elif share >= 0.05:
                _credit(self.victims, peer, _HEARSAY * share, MAX_DEVICES)


def vote_of(finding: Finding) -> float:
    vote = (finding.weight + 0.01) * (finding.confidence or 1)
    if finding.cause == Cause.CONTROL_CLIENT:
        return 2 * vote
    if finding.relaying and not (finding.role and finding.role.acting):
        return 5 * _HEARSAY * vote  # a gateway can be a target too
    # A sensor's trouble follows from the network's, where there are both.
    return vote * (_HEARSAY if _is_hearsay(finding) or finding.cause in SENSOR_CAUSES else 1)


def _say_of(finding: Finding) -> float:
    """How much its word counts on who took part."""
    return (finding.weight + 0.01) * (1 if finding.kind == "attack" else 0.25)


def strongest(votes: dict[Key, float]) -> Key:
    return max(votes, key=votes.__getitem__)


def _is_hearsay(finding: Finding) -> bool:
    """A bot that floods others is the very device that malware is diagnosed on."""
    return not finding.direct and finding.cause != "malware"


def _count(votes: dict[str, float], key: str, vote: float) -> None:
    votes[str(key)] = votes.get(key, 0) + vote


def _credit(parties: dict[str, Party], device: Device, score: float, most: int) -> None:
    if device.name not in parties and len(parties) < most:
        parties[device.name] = Party(device)
    if party := parties.get(device.name):
        party.score += score
        party.device = device if device.ip or device.mac else party.device


def _ranked(parties: dict[str, Party]) -> list[Party]:
    return sorted(parties.values(), key=lambda party: -round(party.score, 6))
