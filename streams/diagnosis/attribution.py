"""Who is behind a device's unusual traffic, from the conversations that its window lists."""

from collections.abc import Collection
from functools import cached_property
from ipaddress import ip_address

import numpy as np

from ...models.baseline.talkers import PORT_CLASSES, TalkerBaseline
from ...models.baseline.traffic import (
    PACKETS,
    RECEIVED,
    SENT,
    WATCH_INDEX,
    WATCHES,
    TrafficReading,
)
from ...schema.addresses import ip_text
from ...schema.documents import Conversation, Evidence
from ...schema.features import CYBER_INDEX, LIST_COLUMNS
from ...schema.packets import IP_ICMP, IP_ICMPV6, IP_TCP, IP_UDP
from ...schema.protocols import PROTOCOL_OF_PORT, PortClass
from ...schema.windows import LISTED, NO_DEVICE, Device, Window
from .findings import Clue, Finding, Role

FRESH_WINDOWS = 30
_TRANSPORTS = {0: "arp", IP_ICMP: "icmp", IP_ICMPV6: "icmpv6", IP_TCP: "tcp", IP_UDP: "udp"}
_PROBE_PACKETS, _FEW = 4, 8
_SENDERS = LIST_COLUMNS.index("network_ips_src")
_PACKETS = CYBER_INDEX["network_packets_all_count"]
_CALLING, _CALLED, _NEW = (
    [WATCH_INDEX[f"network_{stem}_count"] for stem in stems]
    for stems in (
        ("opens_src", "arp-requests_src"),
        ("opens_dst", "new-served"),
        ("new-requested", "new-served"),
    )
)
_FORGED_DST, _FORGED_SRC, _IMPERSONATED, _INTRUSIONS, _IPS = (
    WATCH_INDEX[f"network_{stem}_count"]
    for stem in ("forged_dst", "forged_src", "impersonated", "topic-intrusions", "ips_all")
)


def is_errand(conversations: np.ndarray) -> np.ndarray:
    """ARP, name and time look-ups, announcements: what any device does now and then."""
    housekeeping = PORT_CLASSES[conversations["port"]] == PortClass.HOUSEKEEPING
    unanswered = (conversations["peer_device"] == NO_DEVICE) & ~conversations["serving"]
    protocol = conversations["ip_protocol"]
    announced = unanswered & (protocol != IP_TCP)
    return housekeeping | announced | (protocol == 0) | (protocol == IP_ICMPV6)


def listed_senders(window: Window) -> np.ndarray:
    listed = np.empty(0, LISTED) if window.listed is None else window.listed
    return listed[listed["column"] == _SENDERS]


def settle_roles(findings: Collection[Finding]) -> None:
    """Replies and fragments can make a source look like a target. The model's target wins."""
    named = (each for each in findings if each.kind == "attack")
    accused = {source.name for each in named for source, _ in each.sources}
    for finding in findings:
        if finding.kind != "attack" and finding.role and finding.device:
            finding.role.acting |= finding.device.name in accused


class Scene:
    """One window's conversations, by device."""

    def __init__(
        self, window: Window, fresh: np.ndarray, strange: np.ndarray, gateways: np.ndarray
    ) -> None:
        self._window, self._fresh, self._strange, self._gateways = window, fresh, strange, gateways
        self._errands = is_errand(window.conversations)
        owners = window.conversations["device"]
        self._order = owners.argsort(kind="stable")
        self._bounds = np.searchsorted(owners[self._order], np.arange(len(window.devices) + 1))
        self._forgers: dict[int, list[int]] = {}
        self._victims: dict[int, list[int]] = {}
        for suspect in window.suspects:
            self._forgers.setdefault(suspect.device, []).append(suspect.source)
            self._victims.setdefault(suspect.source, []).append(suspect.device)

    def role(self, row: int, reading: TrafficReading, usual_packets: float | None) -> Role:
        seen, moved = reading.seen[row], reading.moved[row]
        swollen = usual_packets is None or moved[: RECEIVED + 1].max() >= 1
        excess = float(seen[PACKETS]) - (usual_packets or 0) if swollen else 0
        calling, called = moved[_CALLING].max(), moved[_CALLED].max()
        # Which end is the server is a guess for datagrams, so who sends the most comes first.
        one_way = max(seen[SENT], seen[RECEIVED]) > 0.8 * seen[PACKETS] and moved[PACKETS] >= 2
        side = bool(calling > called) if max(calling, called) >= 1 and not one_way else None
        culprits = self._culprits(row, side, excess, moved[_NEW].max() >= 1)
        talks = self._window.conversations[culprits]
        if one_way:
            acting = bool(seen[SENT] > seen[RECEIVED])
        elif side is not None:
            acting = side
        elif len(talks) and talks["packets"].max() <= _PROBE_PACKETS:
            acting = bool(seen[SENT] > 1.5 * seen[RECEIVED] and excess)
        elif len(talks):
            acting = bool(4 * talks["packets"][talks["serving"]].sum() < talks["packets"].sum())
        else:
            acting = bool(WATCHES[moved.argmax()].outward and moved.argmax() != SENT)
        role = Role(acting, bool(self._gateways[row]))
        crowd = bool(moved[_IPS] >= 2) and not acting
        total = int(talks["packets"].sum())
        shares: dict[Device, float] = {}
        for talk, place in zip(talks, culprits.tolist(), strict=True):
            peer, forged = self._peer(talk, crowd)
            role.forged |= forged
            role.conversations.append(self._conversation(row, talk, place, peer))
            if peer:
                shares[peer] = shares.get(peer, 0) + int(talk["packets"]) / max(total, 1)
        role.peers = sorted(shares.items(), key=lambda pair: -pair[1])
        return self._with_forgers(role, row, moved)

    def intrusion(self, row: int) -> Clue:
        talks = self._window.conversations
        packets = float(talks["packets"][self._strange & (talks["device"] == row)].sum())
        name, meaning = "network_new-client-control_count", "control packets with a new client"
        return Clue(
            1,
            Evidence(
                self._window.devices[row].name, name, meaning, "packets", packets, 0.0, 0.0, 0.0
            ),
        )

    def unheard_senders(
        self, row: int, slots: np.ndarray, talkers: TalkerBaseline
    ) -> list[tuple[Device, float]]:
        """For a table's row: the private addresses that are new to the device, if they are few."""
        senders = self._senders[slice(*np.searchsorted(self._senders["device"], (row, row + 1)))]
        unheard = senders[talkers.unheard(senders, slots)]
        ips = {ip_text(*words) for words in unheard[["high", "low"]].tolist()}
        ips = sorted(ips - {"", self._window.devices[row].ip})
        if not 0 < len(ips := [ip for ip in ips if ip_address(ip).is_private]) <= _FEW:
            return []
        return [(self._by_ip.get(ip) or Device(ip, "ip", ip=ip), 1 / len(ips)) for ip in ips]

    @cached_property
    def _senders(self) -> np.ndarray:
        return np.sort(listed_senders(self._window), order="device")

    @cached_property
    def _by_ip(self) -> dict[str, Device]:
        return {device.ip: device for device in self._window.devices}

    def _culprits(self, row: int, acting: bool | None, excess: float, crowded: bool) -> np.ndarray:
        """The conversations that explain it: strangers, the heavy ones, or else the new ones.

        `excess` is its packets beyond the usual; `crowded`, whether many conversations are new.
        """
        places = self._order[self._bounds[row] : self._bounds[row + 1]]
        if acting is not None:
            places = places[self._window.conversations["serving"][places] != acting]
        talks, fresh = self._window.conversations[places], self._fresh[places]
        packets, errands, chosen = talks["packets"], self._errands[places], self._strange[places]
        if excess > 0:
            # Each of several flooders alone outweighs all that the device usually does.
            usual = max(self._window.cyber[row, _PACKETS] - excess, 0)
            outweighs = packets > min(2 * usual, max(0.4 * excess, usual))
            heavy = (packets >= 0.05 * excess) & (fresh | outweighs)
            if packets[heavy].sum() >= 0.4 * excess:
                return places[heavy | chosen]
            fresh = fresh & (packets <= _PROBE_PACKETS)  # else it is crowds of tiny ones
        newest = (talks["age_windows"] == 0) & (fresh | crowded)
        for candidates in (newest & ~errands, fresh & ~errands, newest):
            if (chosen := chosen | candidates).any():
                break
        return places[chosen]

    def _peer(self, talk: np.void, crowd: bool) -> tuple[Device | None, bool]:
        """Who the peer really is, if that can be told, and whether its address is forged."""
        ip, row = ip_text(int(talk["peer_ip_high"]), int(talk["peer_ip_low"])), talk["peer_device"]
        carrier = self._window.devices[row] if row != NO_DEVICE else None
        routed = self._gateways[row] or (
            ip and not crowd and talk["packets"] > _PROBE_PACKETS and ip_address(ip).is_global
        )
        if carrier and (carrier.ip == ip or not routed):
            same_family = carrier.ip and (":" in ip) == (":" in carrier.ip)
            return carrier, bool(same_family) and carrier.ip != ip and bool(talk["serving"])
        if crowd and talk["packets"] <= _PROBE_PACKETS:
            return None, True
        outsider = ip and (carrier or talk["serving"] or talk["ip_protocol"] == IP_TCP)
        return (Device(ip, "ip", ip=ip) if outsider else None), False

    def _conversation(
        self, row: int, talk: np.void, place: int, peer: Device | None
    ) -> Conversation:
        ends = [self._window.devices[row].name]
        ends += [
            peer.name if peer else ip_text(int(talk["peer_ip_high"]), int(talk["peer_ip_low"]))
        ]
        client, server = reversed(ends) if talk["serving"] else ends
        port, number = int(talk["port"]), int(talk["ip_protocol"])
        known = PROTOCOL_OF_PORT.get(port)
        protocol = known.name if known else _TRANSPORTS.get(number, f"ip protocol {number}")
        new = bool(self._fresh[place] or self._strange[place])
        return Conversation(client, server, protocol, port, int(talk["packets"]), new)

    def _with_forgers(self, role: Role, row: int, moved: np.ndarray) -> Role:
        """Who used another's address or topic outranks whatever the conversations suggest."""
        if row in self._victims and (moved[_FORGED_SRC] >= 1 or role.acting):
            role.acting, others = True, self._victims[row]
        elif row in self._forgers and max(moved[_IMPERSONATED], moved[_INTRUSIONS]) >= 1:
            role.acting, others = False, self._forgers[row]
        elif self._victims and moved[_FORGED_DST] >= 1:
            role.acting, others = False, [each for each in self._victims if each != row][:_FEW]
        else:
            return role
        role.peers = [(self._window.devices[each], 1 / len(others)) for each in others]
        role.relaying = False
        return role
