"""Each finding is one device's side of the story. Here a window's findings are made to agree.

A row cannot tell an attack from the answers to it, nor its own traffic from what it passes on.
The other end of the conversation can, and the model's targets are believed first.
"""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from ...models.baseline.traffic import WATCHES
from ...schema.protocols import PORT_CLASSES, PortClass
from ...schema.windows import Device
from .findings import Cause, Finding, Role

_OUTWARD = {watch.feature for watch in WATCHES if watch.outward}
_UNMISTAKABLE_PACKETS = 50  # two conversations this long are not of equal length by chance


class _Witness(NamedTuple):
    device: Device
    finding: Finding
    role: Role

    @property
    def by_model(self) -> bool:
        return self.finding.kind == "attack"

    @property
    def has_malware(self) -> bool:
        return self.finding.cause == "malware"

    @property
    def standing(self) -> tuple[bool, int, bool]:
        """Its claim to be a target: the model says so, many are upon it, it is not the louder."""
        return self.by_model, len(self.role.peers), not self.role.louder

    @property
    def reaches_out(self) -> bool:
        return any(clue.evidence.feature in _OUTWARD for clue in self.finding.clues)

    @property
    def services(self) -> set[tuple[str, int]]:
        return {(talk.protocol, talk.port) for talk in self.role.conversations}

    @property
    def busiest(self) -> tuple | None:
        """Its main conversation, as a router on the way has it too."""
        talk = max(self.role.conversations, key=lambda talk: talk.packets, default=None)
        if not talk or talk.packets < _UNMISTAKABLE_PACKETS:
            return None
        far_end = talk.client if talk.server == self.device.name else talk.server
        return far_end, talk.protocol, talk.port, talk.packets

    def names(self, other: "_Witness") -> bool:
        return any(peer.name == other.device.name for peer, _ in self.role.peers)

    def echo(self, other: "_Witness") -> None:
        self.role.echoes, self.role.relaying, self.role.peers = other.finding.own_link, True, []


Pair = tuple[_Witness, _Witness]
"""A witness, and its main peer."""


def reconcile(findings: Iterable[Finding]) -> None:
    by_name = {
        each.device.name: _Witness(each.device, each, each.role)
        for each in findings
        if each.device and each.role
    }
    witnesses = by_name.values()
    _find_relays(witnesses)
    pairs = [
        (each, other)
        for each in witnesses
        if each.role.peers and (other := by_name.get(each.role.peers[0][0].name))
    ]
    _settle_sides(witnesses, pairs)
    for each, other in pairs:
        if other.role.acting and not each.role.acting and other.names(each):
            each.role.relaying = False  # a gateway can be a target too
    for each, other in [pair for pair in pairs if _is_echo(*pair)]:
        each.echo(other)


def _find_relays(witnesses: Collection[_Witness]) -> None:
    """A router counts the packets of those behind it, who have no MAC address, as its own."""
    carriers = {name for each in witnesses for name in each.role.carriers}
    routed = {talk: each for each in witnesses if not each.device.mac and (talk := each.busiest)}
    for each in witnesses:
        # Forgery is the exception: a router sees it only where it is the victim.
        each.role.relaying |= each.device.name in carriers and each.finding.cause != "mitm"
        if each.device.mac and (talk := each.busiest) and talk in routed:
            each.echo(routed[talk])


def _settle_sides(witnesses: Collection[_Witness], pairs: list[Pair]) -> None:
    """Replies and fragments can make a source look like a target, and a target like a source."""
    disputes = [
        (each.role, each.standing, other.standing)
        for each, other in pairs
        if not (each.role.acting or other.role.acting) and other.names(each)
    ]
    for role, own, opposing in disputes:
        role.acting = own < opposing
        if own == opposing:
            role.peers = []  # one of the two is innocent, so neither is accused
    accused = {peer.name for each in witnesses if each.by_model for peer, _ in each.finding.sources}
    infectors = {each.device.name for each, other in pairs if other.has_malware and _logs_in(each)}
    for each in witnesses:
        name, role = each.device.name, each.role
        if not each.by_model:
            role.acting |= name in accused or name in infectors
        elif each.has_malware:
            role.acting |= name in accused
        elif role.acting and name not in accused and not each.reaches_out:
            # Bots aside, the model names targets. To be a source takes more than a guess.
            role.acting = False
            role.peers = [pair for pair in role.peers if pair[0].name in accused]


def _logs_in(witness: _Witness) -> bool:
    """Whoever infects a bot is then called back by it, and is no victim for that."""
    calls = (talk for talk in witness.role.conversations if talk.client == witness.device.name)
    return any(PORT_CLASSES[talk.port] == PortClass.SHELL for talk in calls)


def _is_echo(each: _Witness, other: _Witness) -> bool:
    """Whether it only passes on, or gets the answers to, what is between `other` and a third."""
    if other.names(each):
        return False
    if each.role.relaying:
        return not other.role.relaying
    unnamed = each.finding.cause == Cause.TRAFFIC and not each.role.acting
    answers = each.role.louder or bool(each.services & other.services)
    return unnamed and answers and other.by_model and other.finding.direct
