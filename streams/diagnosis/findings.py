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


class Clue(Struct, frozen=True):
    strength: float  # as a multiple of its threshold
    evidence: Evidence


class Role(Struct):
    """A device's part in the traffic that stands out."""

    acting: bool = False  # it is the one doing it, so `peers` are its victims and not its sources
    relaying: bool = False  # it is a gateway, so it may only be passing the traffic on
    peers: list[tuple[Device, float]] = []  # each with its share of that traffic
    conversations: list[Conversation] = []
    forged: bool = False  # the sources hide behind addresses that are not theirs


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
    def links(self) -> list[str]:
        """Findings that share one of these are about the same event."""
        if self.kind in ("feed", "new_device") or not self.device:
            return [shared_link(self.cause)]
        peers = [peer.name for peer, _ in self.role.peers] if self.role else []
        if peers:
            return [self.device.name, *peers]
        # With nobody to blame, the same thing on several devices at once is one event.
        return [self.device.name, shared_link(self.cause)]


def shared_link(cause: str) -> str:
    """No device has such a name. A scan's fainter targets show only as unusual traffic."""
    return f"\0{'recon' if cause == Cause.TRAFFIC else cause}"
