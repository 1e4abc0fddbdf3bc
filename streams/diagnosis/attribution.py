"""Who is behind a device's unusual traffic, from the conversations that its window lists."""

from ipaddress import ip_address

import numpy as np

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
from ...schema.features import CYBER_INDEX
from ...schema.packets import IP_ICMP, IP_ICMPV6, IP_TCP, IP_UDP
from ...schema.protocols import PORT_CLASSES, PROTOCOL_OF_PORT, PortClass
from ...schema.windows import NO_DEVICE, Device, Window
from .findings import Clue, Role

FRESH_WINDOWS = 30
_TRANSPORTS = {0: "arp", IP_ICMP: "icmp", IP_ICMPV6: "icmpv6", IP_TCP: "tcp", IP_UDP: "udp"}
_PROBE_PACKETS, _FEW = 4, 8
_PACKETS = CYBER_INDEX["network_packets_all_count"]
_FORGED_PACKETS = CYBER_INDEX["network_forged_src_count"]
_SOURCES, _DESTINATIONS = (CYBER_INDEX[f"network_ips_{side}_count"] for side in ("src", "dst"))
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
        # A forger's row has many sources; the row of the router that gets the answers, the reverse.
        self._fans_out = window.cyber[:, _DESTINATIONS] > 2 * window.cyber[:, _SOURCES]
        self._forgers: dict[int, list[int]] = {}
        self._victims: dict[int, list[int]] = {}
        # A gateway's MAC address is on whatever is published from beyond it.
        blameless = gateways & ~(window.cyber[:, _FORGED_PACKETS] > 0)
        for suspect in (each for each in window.suspects if not blameless[each.source]):
            self._forgers.setdefault(suspect.device, []).append(suspect.source)
            self._victims.setdefault(suspect.source, []).append(suspect.device)

    def role(
        self, row: int, reading: TrafficReading, usual_packets: float | None, misused: bool
    ) -> Role:
        """`misused` is whether a new client's conduct has alarmed, which makes it the target."""
        seen, moved = reading.seen[row], reading.moved[row]
        packets, sent, received = (float(seen[each]) for each in (PACKETS, SENT, RECEIVED))
        usual, crowd = usual_packets or 0, bool(moved[_IPS] >= 2)
        excess = packets - usual if packets > 4 * usual or moved[: RECEIVED + 1].max() >= 1 else 0
        calling, called = moved[_CALLING].max(), moved[_CALLED].max()
        # Which end is the server is a guess for datagrams, so who sends the most comes first.
        one_way = max(sent, received) > 0.8 * packets and moved[PACKETS] >= 2
        side = bool(calling > called) if max(calling, called) >= 1 and not one_way else None
        side = False if misused and not one_way else side
        culprits = self._culprits(row, None if crowd else side, excess, moved[_NEW].max() >= 1)
        talks = self._window.conversations[culprits]
        if one_way:
            acting = sent > received
        elif side is not None:
            acting = side
        elif len(talks) and talks["packets"].max() <= _PROBE_PACKETS:
            acting = sent > 1.5 * received and excess > 0
        elif len(talks):
            acting = bool(4 * talks["packets"][talks["serving"]].sum() < talks["packets"].sum())
        else:
            acting = bool(WATCHES[moved.argmax()].outward and moved.argmax() != SENT)
        # What it receives for a crowd of other addresses is not meant for it.
        relaying = self._gateways[row] or (crowd and self._fans_out[row] and not acting)
        role = Role(acting, bool(relaying), louder=sent > 1.2 * received)
        # Where it can tell them apart, a target blames its callers sooner than its own servers.
        only_callers = not (acting or crowd or one_way) and talks["serving"].any()
        self._name_peers(role, row, culprits, talks["serving"] | (not only_callers), crowd)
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

    def _culprits(self, row: int, acting: bool | None, excess: float, crowded: bool) -> np.ndarray:
        """The conversations that explain it: strangers, the heavy ones, or else the new ones.

        `excess` is its packets beyond the usual; `crowded`, whether many conversations are new.
        """
        places = self._order[self._bounds[row] : self._bounds[row + 1]]
        if acting is not None:
            places = places[self._window.conversations["serving"][places] != acting]
        talks, fresh = self._window.conversations[places], self._fresh[places]
        packets, ages = talks["packets"], talks["age_windows"]
        errands, chosen = self._errands[places], self._strange[places]
        if excess > 0:
            # Each of several flooders alone outweighs all that the device usually does.
            usual = max(self._window.cyber[row, _PACKETS] - excess, 0)
            outweighs = packets > min(2 * usual, max(0.4 * excess, usual))
            heavy = (packets >= 0.05 * excess) & (fresh | outweighs)
            # A busy client from before is not blamed for what younger ones account for.
            for age in np.unique(ages[heavy]):
                if packets[young := heavy & (ages <= age + 1)].sum() >= 0.7 * excess:
                    return places[young | chosen]
            if packets[heavy].sum() >= 0.4 * excess:
                return places[heavy | chosen]
            # Else it is crowds of tiny ones.
            fresh = (fresh | (ages == 0)) & (packets <= _PROBE_PACKETS)
        newest = (ages == 0) & (fresh | crowded)
        for candidates in (newest & ~errands, fresh & ~errands, newest):
            if (chosen := chosen | candidates).any():
                break
        return places[chosen]

    def _name_peers(
        self, role: Role, row: int, culprits: np.ndarray, blamed: np.ndarray, crowd: bool
    ) -> None:
        talks = self._window.conversations[culprits]
        total = max(int(talks["packets"][blamed].sum()), 1)
        shares: dict[Device, float] = {}
        for talk, place, to_blame in zip(talks, culprits.tolist(), blamed, strict=True):
            peer, forged = self._peer(talk, crowd)
            role.forged |= forged and not role.acting
            role.conversations.append(self._conversation(row, talk, place, peer))
            if (via := talk["peer_device"]) != NO_DEVICE and self._window.devices[via] != peer:
                role.carriers.add(self._window.devices[via].name)
            if peer and to_blame:
                shares[peer] = shares.get(peer, 0) + int(talk["packets"]) / total
        role.peers = sorted(shares.items(), key=lambda pair: -pair[1])

    def _peer(self, talk: np.void, crowd: bool) -> tuple[Device | None, bool]:
        """Who the peer really is, if that can be told, and whether its address is forged.

        A packet or two with each of a crowd of addresses is forgery or a blind search, and those
        addresses are nobody's. A public address that keeps talking is a host behind a router.
        """
        ip, row = ip_text(int(talk["peer_ip_high"]), int(talk["peer_ip_low"])), talk["peer_device"]
        carrier = self._window.devices[row] if row != NO_DEVICE else None
        scattered = crowd and talk["packets"] <= _PROBE_PACKETS
        routed = self._gateways[row] or (
            self._fans_out[row] if scattered else ip and ip_address(ip).is_global
        )
        if carrier and (carrier.ip == ip or not routed):
            same_family = carrier.ip and (":" in ip) == (":" in carrier.ip)
            return carrier, bool(same_family) and carrier.ip != ip and bool(talk["serving"])
        if scattered:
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
        if (self._victims and moved[_FORGED_SRC] >= 1) or (row in self._victims and role.acting):
            # A window names one forger for each device, though there may be several.
            role.acting, others = True, self._victims.get(row) or [*self._forgers][:_FEW]
        elif row in self._forgers and max(moved[_IMPERSONATED], moved[_INTRUSIONS]) >= 1:
            role.acting, others = False, self._forgers[row]
        elif self._victims and moved[_FORGED_DST] >= 1:
            role.acting, others = False, [each for each in self._victims if each != row][:_FEW]
        else:
            return role
        role.peers = [(self._window.devices[each], 1 / len(others)) for each in others]
        role.relaying = False
        return role
