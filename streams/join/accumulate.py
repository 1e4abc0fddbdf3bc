"""The per-packet loop.

Packets of one kind, between the same devices with the same flags, form a group, even in a flood
from forged addresses. A packet only updates its group; the dearer work of crediting devices is
done once for the whole group.
"""

from typing import NamedTuple

import numpy as np

from ...schema.compiled import Record, Records, inlined, kernel, signed, unsigned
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
    foresee,
    foresee_news,
    is_news,
    needs_room,
    place_of_conversation,
)
from .kernels import AHEAD, lowest_bit, mix, prefetch
from .kinds import SERVING, devices_of
from .survey import has_macs, was_routed
from .totals import GROUP, SQUARES, SUM, add_group, begin_measuring, is_opening, measure

_MOST_GROUPS = 1 << 16
_SLOTS = 2 * _MOST_GROUPS
_MEMBERS_PER_PACKET = 32
_ALL_VALUES = (1 << CONVERSATIONS) - 1  # as `_changes` has them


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
def _host(by_ip: np.ndarray, owner: int, station: int, linked: bool) -> int:
    """The device that a packet counts for by its IP address, beside the one by its MAC address."""
    if owner in (NO_DEVICE, signed(station)) or (linked and not by_ip[owner]):
        return NO_DEVICE
    return owner


@inlined
def _begin_group(group: Record, kind: Record, packet: Record, by_ip: np.ndarray) -> None:
    group.who, group.what, group.service = kind.who, kind.what, kind.service
    group.protocol, group.port_class, group.external = kind.protocol, kind.port_class, kind.external
    group.self_addressed, group.broadcast = kind.self_addressed, kind.broadcast
    sender, source, receiver, destination = devices_of(kind)
    linked, ends = has_macs(packet), group.ends
    ends[0], ends[1] = sender, _host(by_ip, source, sender, linked)
    ends[2], ends[3] = receiver, _host(by_ip, destination, receiver, linked)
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
def _changes(packet: Record, before: Record) -> int:
    """A bit for each of a device's sets in which this packet's value differs."""
    source = (packet.src_ip_low ^ before.src_ip_low) | (packet.src_ip_high ^ before.src_ip_high)
    target = (packet.dst_ip_low ^ before.dst_ip_low) | (packet.dst_ip_high ^ before.dst_ip_high)
    return (
        ((source != 0) + 2 * (target != 0)) << IPS
        | ((packet.src_mac != before.src_mac) + 2 * (packet.dst_mac != before.dst_mac)) << MACS
        | ((packet.src_port != before.src_port) + 2 * (packet.dst_port != before.dst_port)) << PORTS
    )


@inlined
def _digest(kind: Record, packet: Record) -> int:
    """Of all that decides which values go into which sets."""
    ports = signed(packet.src_port) << 16 | packet.dst_port
    digest = signed(kind.broadcast) << 40 | signed(packet.traits) << 32 | ports
    for word in (
        kind.who,
        *(packet.src_mac, packet.src_ip_high, packet.src_ip_low),
        *(packet.dst_mac, packet.dst_ip_high, packet.dst_ip_low),
    ):
        digest = mix(digest, word)
    return digest


@inlined
def _note_values(sets: Sets, group: Record, packet: Record, changes: int) -> None:
    changes &= (
        3 * (packet.traits & (HAS_IP | IS_ARP) != 0) << IPS
        | ((packet.src_mac != 0) + 2 * (packet.dst_mac != 0)) << MACS
        | 3 * (packet.traits & (HAS_TCP | HAS_UDP) != 0) << PORTS
    )
    values = (  # in the order of the sets
        (packet.src_ip_high, packet.src_ip_low),
        (packet.dst_ip_high, packet.dst_ip_low),
        (signed(0), packet.src_mac),
        (signed(0), packet.dst_mac),
        (signed(0), signed(packet.src_port)),
        (signed(0), signed(packet.dst_port)),
    )
    for party in range(group.parties if changes == _ALL_VALUES else 0):
        first_set = group.ends[unsigned(group.party_ends[party])] * SETS
        for which, (high, low) in enumerate(values):
            foresee(sets, (first_set + which, high, low, 0), False)
    for party in range(group.parties):
        first_set = group.ends[unsigned(group.party_ends[party])] * SETS
        left = changes
        while left:
            which, left = lowest_bit(left), left & (left - 1)
            add(sets, first_set + which, *values[which])


@inlined
def _note_exchange(exchange: Record, side: int, group: Record, packet: Record) -> None:
    exchange.opens += group.run * is_opening(packet)
    if packet.payload_bytes and packet.traits & (HAS_TCP | HAS_UDP):  # then so do all of the group
        exchange.messages[side] += group.run
        exchange.bytes[side] += group.payload[SUM] - group.before_run[SUM]
        exchange.squares[side] += group.payload[SQUARES] - group.before_run[SQUARES]


@inlined
def _conversation(group: Record, packet: Record, end: int) -> tuple[int, int, int, int]:
    """The set of the device at this end, its peer's address, and the service."""
    which = group.ends[unsigned(end)] * SETS + CONVERSATIONS
    if end < 2:
        return which, packet.dst_ip_high, packet.dst_ip_low, group.service ^ SERVING
    return which, packet.src_ip_high, packet.src_ip_low, group.service


@inlined
def _end_run(sets: Sets, group: Record, packet: Record, lasting: bool) -> None:
    """Credits the group's latest packets to the conversation that `packet` is in."""
    ends = group.ends
    for party in range(group.parties if packet.traits & (HAS_IP | IS_ARP) else 0):
        end = group.party_ends[party]
        which, high, low, service = _conversation(group, packet, end)
        place = place_of_conversation(sets, which, high, low, service, lasting)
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


@inlined
def _foresee_ending(cache: Groups, place: int, totals: np.ndarray, sets: Sets) -> None:
    """Among thousands of devices, what a group is credited to is seldom in the CPU's cache."""
    prefetch(cache.groups, place + 2 * AHEAD)
    prefetch(cache.latest, place + 2 * AHEAD)
    for turns in range(AHEAD // 2, min(AHEAD + 1, cache.used[0] - place), AHEAD // 2):
        group, packet = cache.groups[place + turns], cache.latest[place + turns]
        for party in range(group.parties):
            end = group.party_ends[party]
            foresee(sets, _conversation(group, packet, end), turns < AHEAD)
            if turns < AHEAD:
                prefetch(totals, group.ends[end])


@kernel
def end_groups(cache: Groups, totals: np.ndarray, protocols: np.ndarray, sets: Sets) -> int:
    """Credits every group to its devices. Returns how many packets had none."""
    unclaimed = 0
    for place in range(cache.used[0]):
        _foresee_ending(cache, place, totals, sets)
        group, packet = cache.groups[place], cache.latest[place]
        _end_run(sets, group, packet, True)
        add_group(totals, protocols, group, packet)
        unclaimed += group.packets * (group.parties == 0)
        cache.slots[group.slot] = 0
    cache.used[0] = 0
    return unclaimed


@inlined
def _foresee_packet(cache: Groups, sets: Sets, packets: Records, kinds: Records, at: int) -> None:
    if at + 2 * AHEAD < len(kinds):
        prefetch(cache.slots, kinds[unsigned(at + 2 * AHEAD)].hash & (_SLOTS - 1))
        kind, packet = kinds[unsigned(at + AHEAD)], packets[unsigned(at + AHEAD)]
        place = signed(cache.slots[kind.hash & (_SLOTS - 1)]) - 1
        if place < 0:
            place = signed(cache.used[0]) + AHEAD  # about where a new group will go
            foresee_news(sets, _digest(kind, packet))
        prefetch(cache.groups, place)
        prefetch(cache.latest, place)


@kernel
def accumulate(
    packets: Records,
    gaps_ns: np.ndarray,
    kinds: Records,
    start: int,
    by_ip: np.ndarray,
    cache: Groups,
    sets: Sets,
) -> int:
    """Returns how far it got from `start` before the groups had to end, or `sets` needed room."""
    changes = -1
    for at in range(unsigned(start), unsigned(len(packets))):
        used = cache.used[0]
        if changes and (is_full(cache) or needs_room(sets, 4 * used + _MEMBERS_PER_PACKET)):
            return signed(at)
        _foresee_packet(cache, sets, packets, kinds, signed(at))
        packet, kind = packets[at], kinds[at]
        slot = kind.hash & (_SLOTS - 1)
        place = unsigned(cache.slots[slot] - 1)
        while cache.slots[slot] and (
            cache.groups[place].who != kind.who or cache.groups[place].what != kind.what
        ):
            slot = (slot + 1) & (_SLOTS - 1)
            place = unsigned(cache.slots[slot] - 1)
        if not cache.slots[slot]:
            place = unsigned(used)
            cache.slots[slot] = cache.used[0] = used + 1
            group = cache.groups[place]
            group.slot = slot
            _begin_group(group, kind, packet, by_ip)
            # Often these headers were seen already, with other flags or in an earlier stretch.
            changes = -1 if is_news(sets, _digest(kind, packet)) else 1 << CONVERSATIONS
        else:
            group, before = cache.groups[place], cache.latest[place]
            changes = _changes(packet, before)
            if changes & 3 << IPS or kind.service != group.service:
                _end_run(sets, group, before, False)
                group.service, changes = kind.service, changes | 1 << CONVERSATIONS
        if changes:
            cache.latest[place] = packet
            _note_values(sets, group, packet, changes)
        group.run += 1
        measure(group, packet, gaps_ns[at])
    return len(packets)
