"""A finding is one reason for concern in one window. Incidents are made of them."""

from enum import StrEnum

from msgspec import Struct

from ...schema.documents import Conversation, Evidence, IncidentKind
from ...schema.windows import Device


class Cause(StrEnum):
    """The causes that are no family of attack."""

    TRAFFIC = "traffic"
    CONTROL_CLIENT = "control_client"
    RANGE = "range"
    FROZEN = "frozen"
    SILENT = "silent"
    NEW_DEVICE = "new_device"
    OVERFLOW = "overflow"
    PACKET_FEED = "packet_feed"
    READING_FEED = "reading_feed"
    GAP = "gap"


SENSOR_CAUSES = (Cause.RANGE, Cause.FROZEN, Cause.SILENT)

Link = str
"""One of these marks, then a source's name, a target's name, two names, or a cause."""
FROM, TO, PAIR, ANY = "<", ">", "=", "*"


class Clue(Struct, frozen=True):
    strength: float  # as a multiple of its threshold
    evidence: Evidence


class Role(Struct):
    """A device's part in the traffic that stands out."""

    acting: bool = False  # it is the one doing it, so `peers` are its victims and not its sources
    relaying: bool = False  # it may only be passing the traffic on, or getting the answers to it
    peers: list[tuple[Device, float]] = []  # each with its share of that traffic
    conversations: list[Conversation] = []
    forged: bool = False  # the sources hide behind addresses that are not theirs
    carriers: set[str] = set()  # the devices through which it reaches its peers
    louder: bool = False  # it sends clearly more packets than it receives
    echoes: Link | None = None  # the party to another finding, which explains this one


class Finding(Struct):
    kind: IncidentKind
    cause: str  # a family of attack, or a Cause
    weight: float  # findings open an incident once theirs add up to one
    device: Device | None = None
    label: str | None = None  # the model's class
    confidence: float | None = None
    clues: list[Clue] = []
    role: Role | None = None
    since_ns: int | None = None  # where it began before it could be noticed

    @property
    def sources(self) -> list[tuple[Device, float]]:
        return self.role.peers if self.role and not self.role.acting else []

    @property
    def relaying(self) -> bool:
        return bool(self.role and self.role.relaying)

    @property
    def direct(self) -> bool:
        """Whether it is surely about a target."""
        return not (self.role and (self.role.acting or self.role.relaying))

    @property
    def own_link(self) -> Link:
        mark = FROM if self.role and self.role.acting else TO
        return mark + (self.device.name if self.device else "")

    @property
    def links(self) -> list[Link]:
        """Findings that share one of these are about the same event."""
        if self.kind in ("feed", "new_device") or not self.device:
            return [_shared(self.cause)]
        role = self.role or Role()
        if role.echoes:
            return [role.echoes]
        other = TO if role.acting else FROM
        least = 0.5 if role.acting else 0.3 * max((share for _, share in role.peers), default=0)
        links = [other + peer.name for peer, share in role.peers if share >= least]
        if role.peers:  # whichever way round each end sees it
            links.append(PAIR + "\0".join(sorted((self.device.name, role.peers[0][0].name))))
        if self.cause == "malware":  # a bot is a target and an attacker at once
            links.append(other + self.device.name)
        # With nobody to blame, the same thing on several devices at once is one event.
        return [self.own_link, *links, *([] if role.peers else [_shared(self.cause)])]


def _shared(cause: str) -> Link:
    """A scan's fainter targets show only as unusual traffic."""
    return ANY + ("recon" if cause == Cause.TRAFFIC else cause)
