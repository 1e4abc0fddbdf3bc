"""Each device's running totals for one window, and how a group of like packets adds to them.

Every total is a sum, minimum or maximum of whole numbers, so no order or batching changes it.
"""

from typing import Any

import numpy as np

from ...schema.compiled import Record, Records, inlined, signed
from ...schema.features import CYBER_INDEX, HEADER_FIELDS, TCP_FLAGS
from ...schema.packets import (
    ACK,
    ARP_REPLY,
    ARP_REQUEST,
    HAS_IP,
    HAS_MSS,
    HAS_TCP,
    HAS_UDP,
    IP_ICMP,
    IP_ICMPV6,
    IP_TCP,
    IP_UDP,
    IS_ARP,
    MORE_FRAGMENTS,
    RST,
    SYN,
)
from ...schema.protocols import PortClass
from ...schema.windows import NO_DEVICE


def _fields(*names: str) -> tuple[int, ...]:
    order = [field.name for field in HEADER_FIELDS]
    return tuple(order.index(f"network_{name}") for name in names)


COUNTED: list[int] = []
"""The place in CYBER of each of a device's counts."""


def _columns(*names: str) -> tuple[int, ...]:
    COUNTED.extend(CYBER_INDEX[f"network_{name}"] for name in names)
    return tuple(range(len(COUNTED) - len(names), len(COUNTED)))


def _counts(*stems: str) -> tuple[int, ...]:
    return _columns(*(f"{stem}_count" for stem in stems))


GAP, FRAME, IP_LENGTH, PAYLOAD = _fields("time-delta", "packet-size", "ip-length", "payload-length")
HEADER, TTL, IP_FLAGS = _fields("header-length", "ttl", "ip-flags")
FLAG_WORD, WINDOW, MSS = _fields("tcp-flags", "window-size", "mss")
SUM, SQUARES, MIN, MAX, COUNT = range(5)
GAP_SQUARE_UNIT, GAP_REMAINDER = float(1 << 32), len(HEADER_FIELDS)
"""Squared nanoseconds outgrow 64 bits, so what is below this unit is summed in an extra row."""
MOMENTS = (len(HEADER_FIELDS) + 1, 5)
_HUGE = 1 << 62
_UDP_HEADER_BYTES = 8

SENT, RECEIVED, PACKETS = _counts("packets_src", "packets_dst", "packets_all")
BYTES_SENT, BYTES_RECEIVED = _columns("bytes_src", "bytes_dst")
(FRAGMENTED,) = _columns("fragmented-packets")
FLAG_COUNTS = _counts(*(f"tcp-flags-{flag}" for flag in TCP_FLAGS))
TCP, UDP, ICMP, EXTERNAL, BROADCAST = _counts("tcp", "udp", "icmp", "external", "broadcast_src")
CONTROL, TELEMETRY, WEB, SHELL = _counts("control", "telemetry", "web", "shell")
OPENS_SENT, OPENS_RECEIVED, RESETS_SENT = _counts("opens_src", "opens_dst", "resets_src")
ASKING, ASKED = _counts("arp-requests_src", "arp-requests_dst")
ANSWERING, ANSWERED = _counts("arp-replies_src", "arp-replies_dst")
FORGING, DECEIVED, IMPERSONATED = _counts("forged_src", "forged_dst", "impersonated")
SELF_ADDRESSED, PUBLISHES, CONNECTS = _counts("self-addressed", "mqtt-publishes", "mqtt-connects")

TOTALS = np.dtype(
    [
        ("counts", "<i8", len(COUNTED)),
        ("moments", "<i8", MOMENTS),
        ("first_ns", "<i8"),
        ("last_ns", "<i8"),
        ("impostor", "<i8"),  # one more than the device that used its IP address, or zero
    ],
    align=True,
)

_SPREAD = ("<i8", 4)  # indexed by SUM, SQUARES, MIN and MAX
GROUP = np.dtype(
    [
        ("who", "<i8"),  # with `what`, all that its packets have in common
        ("what", "<i8"),
        ("service", "<i8"),
        ("run", "<i8"),  # its latest packets, all of one conversation and not yet counted there
        ("before_run", "<i8", 2),  # the SUM and SQUARES of `payload` when that run began
        ("packets", "<i8"),
        ("first_ns", "<i8"),
        ("last_ns", "<i8"),
        ("publishes", "<i8"),
        ("connects", "<i8"),
        ("gap_remainder", "<i8"),
        ("gap", *_SPREAD),
        ("frame", *_SPREAD),
        ("ip_length", *_SPREAD),
        ("payload", *_SPREAD),
        ("window", *_SPREAD),
        ("mss", *_SPREAD),
        ("ends", "<i4", 4),  # the sender by MAC and by IP address, then the receiver likewise
        ("claimed", "<i4"),  # the device whose IP address the sender forged
        ("asked", "<i4"),  # the device whose address an ARP request is for
        ("slot", "<i4"),
        ("parties", "<i4"),  # how many devices are among `ends`
        ("party_ends", "i1", 4),  # where each is first mentioned
        ("protocol", "u1"),
        ("port_class", "u1"),
        ("external", "?"),
        ("broadcast", "?"),
        ("self_addressed", "?"),
    ],
    align=True,
)


@inlined
def is_opening(packet: Record) -> bool:
    return packet.tcp_flags & (SYN | ACK) == SYN


@inlined
def begin_measuring(group: Record) -> None:
    group.packets = group.publishes = group.connects = group.gap_remainder = 0
    group.run = group.before_run[SUM] = group.before_run[SQUARES] = 0
    group.first_ns, group.last_ns = _HUGE, -_HUGE
    for spread in (group.gap, group.frame, group.ip_length, group.payload, group.window, group.mss):
        spread[SUM], spread[SQUARES], spread[MIN], spread[MAX] = 0, 0, _HUGE, -_HUGE


@inlined
def _observe(spread: np.ndarray, value: int, square: int) -> None:
    spread[SUM] += value
    spread[SQUARES] += square
    spread[MIN] = min(spread[MIN], value)
    spread[MAX] = max(spread[MAX], value)


@inlined
def _sample(spread: np.ndarray, field: Any) -> None:
    _observe(spread, signed(field), signed(field) * signed(field))


@inlined
def measure(group: Record, packet: Record, gap_ns: int) -> None:
    """Measures fields that the packet lacks too, as zeros; `add_group` leaves those out."""
    square = float(gap_ns) * float(gap_ns)
    whole_units = signed(square / GAP_SQUARE_UNIT)
    _observe(group.gap, gap_ns, whole_units)
    group.gap_remainder += signed(square - whole_units * GAP_SQUARE_UNIT)
    _sample(group.frame, packet.frame_bytes)
    _sample(group.ip_length, packet.ip_bytes)
    _sample(
        group.payload, packet.payload_bytes + _UDP_HEADER_BYTES * (packet.traits & HAS_UDP != 0)
    )
    _sample(group.window, packet.tcp_window)
    _sample(group.mss, packet.tcp_mss)
    group.packets += 1
    group.publishes += packet.mqtt_publishes
    group.connects += packet.mqtt_connects
    group.first_ns = min(group.first_ns, packet.time_ns)
    group.last_ns = max(group.last_ns, packet.time_ns)


@inlined
def _merge(into: np.ndarray, field: int, packets: int, spread: tuple[int, int, int, int]) -> None:
    first = into[field, COUNT] == 0
    into[field, COUNT] += packets
    into[field, SUM] += spread[SUM]
    into[field, SQUARES] += spread[SQUARES]
    into[field, MIN] = spread[MIN] if first else min(into[field, MIN], spread[MIN])
    into[field, MAX] = spread[MAX] if first else max(into[field, MAX], spread[MAX])


@inlined
def _add_moments(into: np.ndarray, group: Record, packet: Record) -> None:
    packets, has = group.packets, packet.traits
    for field, spread, present in (
        (GAP, group.gap, True),
        (FRAME, group.frame, True),
        (IP_LENGTH, group.ip_length, has & HAS_IP != 0),
        (PAYLOAD, group.payload, has & (HAS_TCP | HAS_UDP) != 0),
        (WINDOW, group.window, has & HAS_TCP != 0),
        (MSS, group.mss, has & HAS_MSS != 0),
    ):
        if present:
            _merge(into, field, packets, (spread[SUM], spread[SQUARES], spread[MIN], spread[MAX]))
    into[GAP_REMAINDER, SQUARES] += group.gap_remainder
    for field, value, needs in (
        (HEADER, signed(packet.ip_header_bytes), HAS_IP),
        (TTL, signed(packet.ttl), HAS_IP),
        (IP_FLAGS, signed(packet.ip_flags), HAS_IP),
        (FLAG_WORD, signed(packet.tcp_flags), HAS_TCP),
    ):
        if has & needs:
            _merge(into, field, packets, (value * packets, value * value * packets, value, value))


@inlined
def _add_either_way(total: Record, group: Record, packet: Record) -> None:
    counts, packets = total.counts, group.packets
    first = counts[PACKETS] == 0
    total.first_ns = group.first_ns if first else min(total.first_ns, group.first_ns)
    total.last_ns = group.last_ns if first else max(total.last_ns, group.last_ns)
    _add_moments(total.moments, group, packet)
    counts[PACKETS] += packets
    counts[FRAGMENTED] += packets * (packet.ip_flags & MORE_FRAGMENTS != 0)
    for bit, place in enumerate(FLAG_COUNTS):
        counts[place] += packets * (packet.tcp_flags & (1 << bit) != 0)
    counts[TCP] += packets * (packet.ip_protocol == IP_TCP)
    counts[UDP] += packets * (packet.ip_protocol == IP_UDP)
    counts[ICMP] += packets * (packet.ip_protocol in (IP_ICMP, IP_ICMPV6))
    counts[CONTROL] += packets * (group.port_class == PortClass.CONTROL.value)
    counts[TELEMETRY] += packets * (group.port_class == PortClass.TELEMETRY.value)
    counts[WEB] += packets * (group.port_class == PortClass.WEB.value)
    counts[SHELL] += packets * (group.port_class == PortClass.SHELL.value)
    counts[EXTERNAL] += packets * group.external
    counts[SELF_ADDRESSED] += packets * group.self_addressed
    counts[PUBLISHES] += group.publishes
    counts[CONNECTS] += group.connects


@inlined
def add_group(totals: Records, protocols: np.ndarray, group: Record, packet: Record) -> None:
    """`packet` is any of the group's: it stands for the header fields that they share."""
    packets, ends = group.packets, group.ends
    for party in range(group.parties):
        _add_either_way(totals[ends[group.party_ends[party]]], group, packet)

    ip_bytes = group.ip_length[SUM]
    opens = packets * is_opening(packet)
    arp_operation = packet.operation if packet.traits & IS_ARP else 0
    replies = packets * (arp_operation == ARP_REPLY)
    forged = packets * (group.claimed != NO_DEVICE)
    for end in range(4):
        if ends[end] == NO_DEVICE:
            continue
        counts = totals[ends[end]].counts
        protocols[ends[end], end // 2, group.protocol] += packets
        if end < 2:
            counts[SENT] += packets
            counts[BYTES_SENT] += ip_bytes
            counts[BROADCAST] += packets * group.broadcast
            counts[OPENS_SENT] += opens
            counts[RESETS_SENT] += packets * (packet.tcp_flags & RST != 0)
            counts[ASKING] += packets * (arp_operation == ARP_REQUEST)
            counts[ANSWERING] += replies
            counts[FORGING] += forged
        else:
            counts[RECEIVED] += packets
            counts[BYTES_RECEIVED] += ip_bytes
            counts[OPENS_RECEIVED] += opens
            counts[ANSWERED] += replies
            counts[DECEIVED] += forged

    if group.asked != NO_DEVICE:
        totals[group.asked].counts[ASKED] += packets
    if forged:
        victim = totals[group.claimed]
        victim.counts[IMPERSONATED] += packets
        victim.impostor = max(victim.impostor, ends[0] + 1)
