"""The per-packet loop.

Packets between the same devices with the same flags form a group, even in a flood from forged
addresses. A packet only updates its group; the dearer work of crediting devices is done once
for the whole group.
"""

from typing import Any, NamedTuple

import numpy as np

from ...schema.addresses import GROUP_MAC_BIT
from ...schema.packets import ARP_REQUEST, HAS_IP, HAS_TCP, HAS_UDP, IS_ARP, PACKET
from ...schema.windows import NO_DEVICE
from .distinct import (
    CONVERSATIONS,
    IPS,
    MACS,
    PORTS,
    REPLIES,
    REQUESTS,
    SETS,
    Sets,
    add,
    needs_room,
    place_of,
)
from .kernels import Records, inlined, is_host_address, is_private, kernel, mix, unsigned, wide
from .services import PORT_CLASSES, goes_to_server, protocol_code
from .survey import Lookup, device_of_ip, device_of_mac, has_macs, was_routed
from .totals import GROUP, SQUARES, SUM, add_group, begin_measuring, is_opening, measure

SERVING = 1 << 24
"""A service is `SERVING | ip_protocol << 16 | server_port`; the bit is for the server's side."""

_MOST_GROUPS = 1 << 16
_SLOTS = 2 * _MOST_GROUPS
_MEMBERS_PER_PACKET = 32


class Groups(NamedTuple):
    groups: Records
    latest: np.ndarray  # each group's latest packet with new addresses or ports
    slots: np.ndarray  # open addressing: one more than a group's place, or zero
    used: np.ndarray

    @staticmethod
    def empty() -> "Groups":
        return Groups(
            np.zeros(_MOST_GROUPS, GROUP),
            np.zeros(_MOST_GROUPS, PACKET),
            np.zeros(_SLOTS, np.int32),
            np.zeros(1, np.int64),
        )


@inlined
def is_full(cache: Groups) -> bool:
    return cache.used[0] == _MOST_GROUPS


@inlined
def _station(lookup: Lookup, mac: int) -> int:
    if mac == 0 or mac & GROUP_MAC_BIT:
        return NO_DEVICE
    device = device_of_mac(lookup, mac)
    return lookup.overflow if device == NO_DEVICE else device


@inlined
def _host(lookup: Lookup, owner: int, station: int, linked: bool) -> int:
    """The device that a packet counts for by its IP address, beside the one by its MAC address."""
    if owner in (NO_DEVICE, wide(station)) or (linked and not lookup.by_ip[owner]):
        return NO_DEVICE
    return owner


@inlined
def _is_public(high: int, low: int) -> bool:
    return is_host_address(high, low) & (not is_private(high, low))


@inlined
def _pack(word: int, value: Any, bits: int) -> int:
    return word << bits | wide(value) & ((1 << bits) - 1)


@inlined
def _begin_group(group: Any, packet: Any, lookup: Lookup, who: tuple[int, int, int, int]) -> None:
    sender, source, receiver, destination = who
    linked, ends = has_macs(packet), group.ends
    ends[0], ends[1] = sender, _host(lookup, source, sender, linked)
    ends[2], ends[3] = receiver, _host(lookup, destination, receiver, linked)
    if group.broadcast:
        ends[3] = NO_DEVICE
    group.parties = 0
    for end in range(4):
        # A device that is at several ends of a packet counts it once.
        first_mention = ends[end] != NO_DEVICE
        for earlier in range(end):
            first_mention &= ends[earlier] != ends[end]
        group.party_ends[group.parties] = end
        group.parties += first_mention

    # A router that forwards between two mirrored networks is not forging.
    borrowed = source not in (NO_DEVICE, sender) and ends[1] == NO_DEVICE
    group.claimed = source if borrowed and not was_routed(packet) else NO_DEVICE
    asks = packet.traits & IS_ARP != 0 and packet.operation == ARP_REQUEST
    group.asked = destination if asks and not group.self_addressed else NO_DEVICE
    begin_measuring(group)


@inlined
def _changes(packet: Any, before: Any) -> int:
    """A bit for each of a device's sets in which this packet's value differs."""
    source = (packet.src_ip_low ^ before.src_ip_low) | (packet.src_ip_high ^ before.src_ip_high)
    target = (packet.dst_ip_low ^ before.dst_ip_low) | (packet.dst_ip_high ^ before.dst_ip_high)
    return (
        ((source != 0) + 2 * (target != 0)) << IPS
        | ((packet.src_mac != before.src_mac) + 2 * (packet.dst_mac != before.dst_mac)) << MACS
        | ((packet.src_port != before.src_port) + 2 * (packet.dst_port != before.dst_port)) << PORTS
    )


@inlined
def _note_values(sets: Sets, group: Any, packet: Any, changes: int) -> None:
    changes &= (
        3 * (packet.traits & (HAS_IP | IS_ARP) != 0) << IPS
        | ((packet.src_mac != 0) + 2 * (packet.dst_mac != 0)) << MACS
        | 3 * (packet.traits & (HAS_TCP | HAS_UDP) != 0) << PORTS
    )
    values = (  # in the order of the sets
        (packet.src_ip_high, packet.src_ip_low),
        (packet.dst_ip_high, packet.dst_ip_low),
        (wide(0), packet.src_mac),
        (wide(0), packet.dst_mac),
        (wide(0), wide(packet.src_port)),
        (wide(0), wide(packet.dst_port)),
    )
    for party in range(group.parties):
        first_set = group.ends[unsigned(group.party_ends[party])] * SETS
        for which, (high, low) in enumerate(values):
            if changes >> which & 1:
                add(sets, first_set + which, high, low)


@inlined
def _note_exchange(exchange: Any, side: int, group: Any, packet: Any) -> None:
    exchange.opens += group.run * is_opening(packet)
    if packet.payload_bytes and packet.traits & (HAS_TCP | HAS_UDP):  # then so do all of the group
        exchange.messages[side] += group.run
        exchange.bytes[side] += group.payload[SUM] - group.before_run[SUM]
        exchange.squares[side] += group.payload[SQUARES] - group.before_run[SQUARES]


@inlined
def _end_run(sets: Sets, group: Any, packet: Any) -> None:
    """Credits the group's latest packets to the conversation that `packet` is in."""
    ends = group.ends
    for party in range(group.parties if packet.traits & (HAS_IP | IS_ARP) else 0):
        end = group.party_ends[party]
        if end < 2:
            high, low, service = packet.dst_ip_high, packet.dst_ip_low, group.service ^ SERVING
        else:
            high, low, service = packet.src_ip_high, packet.src_ip_low, group.service
        place = place_of(sets, ends[end] * SETS + CONVERSATIONS, high, low, service)
        if place >= 0:
            far = 2 if end < 2 else 0
            peer = ends[far] if ends[far + 1] == NO_DEVICE else ends[far + 1]
            conversation = sets.members[unsigned(place)]
            conversation.packets += group.run
            conversation.peer = max(conversation.peer, peer)
            if service & SERVING:
                side = REPLIES if end < 2 else REQUESTS
                _note_exchange(sets.exchanges[unsigned(place)], side, group, packet)
    group.run = 0
    group.before_run[SUM], group.before_run[SQUARES] = group.payload[SUM], group.payload[SQUARES]


@kernel
def end_groups(cache: Groups, totals: np.ndarray, sets: Sets) -> int:
    """Credits every group to its devices. Returns how many packets had none."""
    unclaimed = 0
    for place in range(cache.used[0]):
        group, packet = cache.groups[place], cache.latest[place]
        _end_run(sets, group, packet)
        add_group(totals, group, packet)
        unclaimed += group.packets * (group.parties == 0)
        cache.slots[group.slot] = 0
    cache.used[0] = 0
    return unclaimed


@kernel
def accumulate(
    packets: np.ndarray, gaps_ns: np.ndarray, lookup: Lookup, cache: Groups, sets: Sets
) -> int:
    """Returns how many packets it took before the groups had to end, or `sets` needed room."""
    changes = -1
    for at in range(len(packets)):
        used = cache.used[0]
        if changes and (is_full(cache) or needs_room(sets, 4 * used + _MEMBERS_PER_PACKET)):
            return at
        packet = packets[at]
        src_high, src_low = packet.src_ip_high, packet.src_ip_low
        dst_high, dst_low = packet.dst_ip_high, packet.dst_ip_low
        linked, addressed = has_macs(packet), packet.traits & (HAS_IP | IS_ARP) != 0
        sender = _station(lookup, packet.src_mac) if linked or not addressed else NO_DEVICE
        receiver = _station(lookup, packet.dst_mac) if linked else NO_DEVICE
        source = device_of_ip(lookup, src_high, src_low)
        destination = device_of_ip(lookup, dst_high, dst_low)
        if not linked and addressed and source == NO_DEVICE:
            source = lookup.overflow

        inbound = goes_to_server(packet)
        port = wide(packet.dst_port if inbound else packet.src_port)
        service = SERVING * inbound + (wide(packet.ip_protocol) << 16) + port
        protocol, port_class = protocol_code(packet, port), PORT_CLASSES[port]
        arp_operation = min(wide(packet.operation), 3) if packet.traits & IS_ARP else 0
        external = _is_public(src_high, src_low) | _is_public(dst_high, dst_low)
        self_addressed = addressed and src_low == dst_low and src_high == dst_high
        if linked:
            broadcast = packet.dst_mac & GROUP_MAC_BIT != 0
        else:
            broadcast = arp_operation == ARP_REQUEST or not is_host_address(dst_high, dst_low)

        who = _pack(_pack(_pack(sender, source, 16), receiver, 16), destination, 16)
        what = _pack(_pack(wide(packet.tcp_flags), packet.ttl, 8), packet.ip_flags, 3)
        what = _pack(_pack(what, packet.ip_header_bytes, 8), packet.ip_protocol, 8)
        what = _pack(_pack(_pack(what, packet.traits, 6), protocol, 7), port_class, 4)
        what = _pack(_pack(_pack(what, arp_operation, 2), linked, 1), external, 1)
        what = _pack(_pack(what, self_addressed, 1), broadcast, 1)

        slot = mix(who, what) & (_SLOTS - 1)
        place = unsigned(cache.slots[slot] - 1)
        while cache.slots[slot] and (
            cache.groups[place].who != who or cache.groups[place].what != what
        ):
            slot = (slot + 1) & (_SLOTS - 1)
            place = unsigned(cache.slots[slot] - 1)
        if not cache.slots[slot]:
            place, changes = unsigned(used), -1
            cache.slots[slot] = cache.used[0] = used + 1
            group = cache.groups[place]
            group.who, group.what, group.slot, group.service = who, what, slot, service
            group.protocol, group.port_class, group.external = protocol, port_class, external
            group.self_addressed, group.broadcast = self_addressed, broadcast
            _begin_group(group, packet, lookup, (sender, source, receiver, destination))
        else:
            group, before = cache.groups[place], cache.latest[place]
            changes = _changes(packet, before)
            if changes & 3 << IPS or service != group.service:
                _end_run(sets, group, before)
                group.service, changes = service, changes | 1 << CONVERSATIONS
        if changes:
            cache.latest[place] = packet
            _note_values(sets, group, packet, changes)
        group.run += 1
        measure(group, packet, gaps_ns[at])
    return len(packets)
