"""The per-packet loop.

Packets between the same devices with the same flags form a group, even in a flood from forged
addresses. A packet only updates its group; the dearer work of crediting devices is done once
for the whole group.
"""

from typing import Any

import numpy as np

from ...schema.addresses import GROUP_MAC_BIT
from ...schema.packets import ARP_REQUEST, HAS_IP, HAS_MSS, HAS_TCP, HAS_UDP, IS_ARP
from ...schema.windows import NO_DEVICE
from .distinct import CONVERSATIONS, IPS, MACS, PORTS, SETS, Sets, add, needs_room, place_of
from .kernels import inlined, is_host_address, is_private, kernel, mix
from .services import PORT_CLASSES, goes_to_server, protocol_code
from .survey import Lookup, device_of_ip, device_of_mac, has_macs, was_routed
from .totals import (
    FRAME,
    GAP,
    GAP_REMAINDER,
    IP_LENGTH,
    MSS,
    PAYLOAD,
    SQUARES,
    WINDOW,
    add_group,
    is_first_mention,
    observe,
)

GROUP_SLOTS = 4096
GAP_SQUARE_UNIT = float(1 << 32)
SERVING = 1 << 24
"""A service is `SERVING | ip_protocol << 16 | server_port`; the bit is for the server's side."""

_UDP_HEADER_BYTES = 8
_MEMBERS_PER_PACKET = 32


@inlined
def _station(lookup: Lookup, mac: int) -> int:
    if mac == 0 or mac & GROUP_MAC_BIT:
        return NO_DEVICE
    device = device_of_mac(lookup, mac)
    return lookup.overflow if device == NO_DEVICE else device


@inlined
def _host(lookup: Lookup, owner: int, station: int, linked: bool) -> int:
    """The device that a packet counts for by its IP address, beside the one by its MAC address."""
    if owner == NO_DEVICE or owner == station or (linked and not lookup.by_ip[owner]):
        return NO_DEVICE
    return owner


@inlined
def _is_public(high: int, low: int) -> bool:
    return not is_private(high, low) and is_host_address(high, low)


@kernel
def _begin_group(group: Any, packet: Any, lookup: Lookup, who: tuple[int, int, int, int]) -> None:
    sender, source, receiver, destination = who
    linked = has_macs(packet)
    asks = packet.traits & IS_ARP != 0 and packet.operation == ARP_REQUEST
    group.ends[0], group.ends[2] = sender, receiver
    group.ends[1] = _host(lookup, source, sender, linked)
    group.ends[3] = _host(lookup, destination, receiver, linked)
    if group.broadcast:
        group.ends[3] = NO_DEVICE
    # A router that forwards between two mirrored networks is not forging.
    borrowed = source not in (NO_DEVICE, sender) and group.ends[1] == NO_DEVICE
    forged = borrowed and not was_routed(packet)
    group.claimed = source if forged else NO_DEVICE
    group.asked = destination if asks and not group.self_addressed else NO_DEVICE
    group.publishes = group.connects = group.run = 0
    group.first_ns = group.last_ns = packet.time_ns
    for field in range(len(group.moments)):
        for moment in range(SQUARES + 1):
            group.moments[field, moment] = 0


@inlined
def _measure(group: Any, packet: Any, gap_ns: float) -> None:
    moments = group.moments
    whole_units = np.floor(gap_ns * gap_ns / GAP_SQUARE_UNIT)
    observe(moments, GAP, gap_ns, whole_units, 1.0)
    moments[GAP_REMAINDER, SQUARES] += gap_ns * gap_ns - whole_units * GAP_SQUARE_UNIT
    _sample(moments, FRAME, packet.frame_bytes)
    if packet.traits & HAS_IP:
        _sample(moments, IP_LENGTH, packet.ip_bytes)
    if packet.traits & HAS_TCP:
        _sample(moments, PAYLOAD, packet.payload_bytes)
        _sample(moments, WINDOW, packet.tcp_window)
    elif packet.traits & HAS_UDP:
        _sample(moments, PAYLOAD, packet.payload_bytes + _UDP_HEADER_BYTES)
    if packet.traits & HAS_MSS:
        _sample(moments, MSS, packet.tcp_mss)
    group.packets += 1
    group.run += 1
    group.publishes += packet.mqtt_publishes
    group.connects += packet.mqtt_connects
    group.first_ns = min(group.first_ns, packet.time_ns)
    group.last_ns = max(group.last_ns, packet.time_ns)


@inlined
def _sample(moments: np.ndarray, field: int, value: int) -> None:
    observe(moments, field, float(value), float(value) * float(value), 1.0)


@inlined
def _note(sets: Sets, ends: np.ndarray, which: int, high: int, low: int) -> None:
    for end in range(4):
        if is_first_mention(ends, end):
            add(sets, ends[end] * SETS + which, high, low)


@inlined
def _note_values(sets: Sets, ends: np.ndarray, packet: Any, before: Any, fresh: bool) -> bool:
    """Adds what differs from the group's packet before. True if an IP address does."""
    source = packet.src_ip_low != before.src_ip_low or packet.src_ip_high != before.src_ip_high
    target = packet.dst_ip_low != before.dst_ip_low or packet.dst_ip_high != before.dst_ip_high
    if packet.traits & (HAS_IP | IS_ARP):
        if fresh or source:
            _note(sets, ends, IPS, packet.src_ip_high, packet.src_ip_low)
        if fresh or target:
            _note(sets, ends, IPS + 1, packet.dst_ip_high, packet.dst_ip_low)
    if (fresh or packet.src_mac != before.src_mac) and packet.src_mac:
        _note(sets, ends, MACS, 0, packet.src_mac)
    if (fresh or packet.dst_mac != before.dst_mac) and packet.dst_mac:
        _note(sets, ends, MACS + 1, 0, packet.dst_mac)
    if packet.traits & (HAS_TCP | HAS_UDP):
        if fresh or packet.src_port != before.src_port:
            _note(sets, ends, PORTS, 0, np.int64(packet.src_port))  # pyright: ignore
        if fresh or packet.dst_port != before.dst_port:
            _note(sets, ends, PORTS + 1, 0, np.int64(packet.dst_port))  # pyright: ignore
    return source or target


@kernel
def _end_run(sets: Sets, group: Any, packet: Any) -> None:
    """Credits the group's latest packets to the conversation that `packet` is in."""
    ends = group.ends
    for end in range(4 if packet.traits & (HAS_IP | IS_ARP) else 0):
        if not is_first_mention(ends, end):
            continue
        if end < 2:
            high, low, service = packet.dst_ip_high, packet.dst_ip_low, group.service ^ SERVING
        else:
            high, low, service = packet.src_ip_high, packet.src_ip_low, group.service
        place = place_of(sets, ends[end] * SETS + CONVERSATIONS, high, low, service)
        if place >= 0:
            far = 2 if end < 2 else 0
            peer = ends[far] if ends[far + 1] == NO_DEVICE else ends[far + 1]
            conversation = sets.members[place]
            conversation.packets += group.run
            conversation.peer = max(conversation.peer, peer)
    group.run = 0


@kernel
def _end_group(totals: np.ndarray, sets: Sets, group: Any, packet: Any) -> int:
    """Credits the group to its devices. Returns its packets if it has none."""
    _end_run(sets, group, packet)
    add_group(totals, group, packet)
    ends, packets = group.ends, group.packets
    group.packets = 0
    return packets if max(ends[0], ends[1], ends[2], ends[3]) == NO_DEVICE else 0


@kernel
def accumulate(
    packets: np.ndarray,
    gaps_ns: np.ndarray,
    lookup: Lookup,
    totals: np.ndarray,
    sets: Sets,
    groups: np.ndarray,
    taken: np.ndarray,
) -> tuple[int, int]:
    """Returns how many packets it took before `sets` needed room, and how many had no device.

    `groups` is a direct-mapped cache, empty before and after; `taken` lists its slots in use.
    """
    at = in_use = unclaimed = 0
    while at < len(packets) and not needs_room(sets, 4 * in_use + _MEMBERS_PER_PACKET):
        packet = packets[at]
        src_high, src_low = packet.src_ip_high, packet.src_ip_low
        dst_high, dst_low = packet.dst_ip_high, packet.dst_ip_low
        linked, addressed = has_macs(packet), packet.traits & (HAS_IP | IS_ARP) != 0
        sender = _station(lookup, packet.src_mac) if linked or not addressed else NO_DEVICE
        receiver = _station(lookup, packet.dst_mac) if linked else NO_DEVICE
        source = device_of_ip(lookup, src_high, src_low)
        destination = device_of_ip(lookup, dst_high, dst_low)
        if source == NO_DEVICE and addressed and not linked:
            source = lookup.overflow

        inbound = goes_to_server(packet)
        port = int(packet.dst_port if inbound else packet.src_port)
        service = SERVING * inbound + (int(packet.ip_protocol) << 16) + port
        protocol, port_class = protocol_code(packet, port), PORT_CLASSES[port]
        arp_operation = min(packet.operation, 3) if packet.traits & IS_ARP else 0
        external = _is_public(src_high, src_low) or _is_public(dst_high, dst_low)
        self_addressed = addressed and src_low == dst_low and src_high == dst_high
        if linked:
            broadcast = packet.dst_mac & GROUP_MAC_BIT != 0
        else:
            broadcast = arp_operation == ARP_REQUEST or not is_host_address(dst_high, dst_low)

        who = what = 0
        for device in (sender, source, receiver, destination):
            who = who << 16 | device & 0xFFFF
        what = _pack(_pack(_pack(what, packet.tcp_flags, 12), packet.ttl, 8), packet.ip_flags, 3)
        what = _pack(_pack(what, packet.ip_header_bytes, 8), packet.ip_protocol, 8)
        what = _pack(_pack(_pack(what, packet.traits, 6), protocol, 7), port_class, 4)
        what = _pack(what, arp_operation, 2)
        for flag in (linked, external, self_addressed, broadcast):
            what = _pack(what, flag, 1)

        slot = mix(who, what) & (GROUP_SLOTS - 1)
        group = groups[slot]
        fresh = group.packets == 0 or group.who != who or group.what != what
        if fresh:
            if group.packets:
                unclaimed += _end_group(totals, sets, group, packets[group.newest])
            else:
                taken[in_use] = slot
                in_use += 1
            group.who, group.what, group.newest, group.service = who, what, at, service
            group.protocol, group.port_class, group.external = protocol, port_class, external
            group.self_addressed, group.broadcast = self_addressed, broadcast
            _begin_group(group, packet, lookup, (sender, source, receiver, destination))

        before = packets[group.newest]
        if _note_values(sets, group.ends, packet, before, fresh) or service != group.service:
            _end_run(sets, group, before)
        group.newest, group.service = at, service
        _measure(group, packet, float(gaps_ns[at]))
        at += 1

    for slot in taken[:in_use]:
        unclaimed += _end_group(totals, sets, groups[slot], packets[groups[slot].newest])
    return at, unclaimed


@inlined
def _pack(word: int, value: Any, bits: int) -> int:
    return word << bits | np.int64(value) & ((1 << bits) - 1)  # pyright: ignore[reportReturnType]
