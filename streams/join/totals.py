"""Each device's running totals for one window, and how a group of like packets adds to them.

Every total is a sum, minimum or maximum of whole numbers, so no order or batching changes it.
"""

from typing import Any

import numpy as np

from ...schema.features import CYBER, CYBER_INDEX, HEADER_FIELDS, TCP_FLAGS
from ...schema.packets import (
    ACK,
    ARP_REPLY,
    ARP_REQUEST,
    HAS_IP,
    HAS_TCP,
    IP_ICMP,
    IP_ICMPV6,
    IP_TCP,
    IP_UDP,
    IS_ARP,
    MORE_FRAGMENTS,
    RST,
    SYN,
)
from ...schema.protocols import PROTOCOLS, PortClass
from ...schema.windows import NO_DEVICE
from .kernels import inlined, kernel


def _fields(*names: str) -> tuple[int, ...]:
    order = [field.name for field in HEADER_FIELDS]
    return tuple(order.index(f"network_{name}") for name in names)


def _columns(*names: str) -> tuple[int, ...]:
    return tuple(CYBER_INDEX[f"network_{name}"] for name in names)


def _counts(*stems: str) -> tuple[int, ...]:
    return _columns(*(f"{stem}_count" for stem in stems))


GAP, FRAME, IP_LENGTH, PAYLOAD = _fields("time-delta", "packet-size", "ip-length", "payload-length")
HEADER, TTL, IP_FLAGS = _fields("header-length", "ttl", "ip-flags")
FLAG_WORD, WINDOW, MSS = _fields("tcp-flags", "window-size", "mss")
COUNT, SUM, SQUARES, MIN, MAX = range(5)
GAP_REMAINDER = len(HEADER_FIELDS)
"""Squared nanoseconds outgrow a float, so their low bits are summed apart, in this extra row."""
MOMENTS = (len(HEADER_FIELDS) + 1, 5)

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
        ("columns", "<f8", len(CYBER)),  # the features that are plain counts
        ("moments", "<f8", MOMENTS),
        ("protocols", "<i8", (2, len(PROTOCOLS))),  # packets sent, and received
        ("first_ns", "<i8"),
        ("last_ns", "<i8"),
        ("impostor", "<i8"),  # one more than the device that used its IP address, or zero
    ],
    align=True,
)

GROUP = np.dtype(
    [
        ("packets", "<i8"),
        ("who", "<i8"),  # with `what`, all that its packets have in common
        ("what", "<i8"),
        ("newest", "<i8"),  # the place of its newest packet
        ("run", "<i8"),  # packets in that one's conversation that are not yet counted there
        ("service", "<i8"),
        ("first_ns", "<i8"),
        ("last_ns", "<i8"),
        ("publishes", "<i8"),
        ("connects", "<i8"),
        ("moments", "<f8", MOMENTS),
        ("ends", "<i4", 4),  # the sender by MAC and by IP address, then the receiver likewise
        ("claimed", "<i4"),  # the device whose IP address the sender forged
        ("asked", "<i4"),  # the device whose address an ARP request is for
        ("protocol", "u1"),
        ("port_class", "u1"),
        ("external", "?"),
        ("broadcast", "?"),
        ("self_addressed", "?"),
    ],
    align=True,
)


@inlined
def observe(moments: np.ndarray, field: int, value: float, square: float, times: float) -> None:
    first = moments[field, COUNT] == 0
    moments[field, COUNT] += times
    moments[field, SUM] += value * times
    moments[field, SQUARES] += square * times
    moments[field, MIN] = value if first else min(moments[field, MIN], value)
    moments[field, MAX] = value if first else max(moments[field, MAX], value)


@inlined
def is_first_mention(ends: np.ndarray, end: int) -> bool:
    """A device that is at several ends of a packet counts it once."""
    first = ends[end] != NO_DEVICE
    for earlier in range(end):
        first &= ends[earlier] != ends[end]
    return first


@inlined
def _merge(into: np.ndarray, moments: np.ndarray) -> None:
    for field in range(len(moments)):
        if moments[field, COUNT]:
            first = into[field, COUNT] == 0
            low, high = moments[field, MIN], moments[field, MAX]
            into[field, MIN] = low if first else min(into[field, MIN], low)
            into[field, MAX] = high if first else max(into[field, MAX], high)
        for moment in (COUNT, SUM, SQUARES):
            into[field, moment] += moments[field, moment]


@inlined
def _add_either_way(total: Any, group: Any, packet: Any) -> None:
    columns, packets = total.columns, group.packets
    first = columns[PACKETS] == 0
    total.first_ns = group.first_ns if first else min(total.first_ns, group.first_ns)
    total.last_ns = group.last_ns if first else max(total.last_ns, group.last_ns)
    _merge(total.moments, group.moments)
    columns[PACKETS] += packets
    columns[FRAGMENTED] += packets * (packet.ip_flags & MORE_FRAGMENTS != 0)
    for bit, column in enumerate(FLAG_COUNTS):
        columns[column] += packets * (packet.tcp_flags & (1 << bit) != 0)
    columns[TCP] += packets * (packet.ip_protocol == IP_TCP)
    columns[UDP] += packets * (packet.ip_protocol == IP_UDP)
    columns[ICMP] += packets * (packet.ip_protocol in (IP_ICMP, IP_ICMPV6))
    columns[CONTROL] += packets * (group.port_class == PortClass.CONTROL.value)
    columns[TELEMETRY] += packets * (group.port_class == PortClass.TELEMETRY.value)
    columns[WEB] += packets * (group.port_class == PortClass.WEB.value)
    columns[SHELL] += packets * (group.port_class == PortClass.SHELL.value)
    columns[EXTERNAL] += packets * group.external
    columns[SELF_ADDRESSED] += packets * group.self_addressed
    columns[PUBLISHES] += group.publishes
    columns[CONNECTS] += group.connects


@kernel
def add_group(totals: np.ndarray, group: Any, packet: Any) -> None:
    """`packet` is any of the group's: it stands for the header fields that they share."""
    packets, ends = group.packets, group.ends
    for field, value, needs in (
        (HEADER, float(packet.ip_header_bytes), HAS_IP),
        (TTL, float(packet.ttl), HAS_IP),
        (IP_FLAGS, float(packet.ip_flags), HAS_IP),
        (FLAG_WORD, float(packet.tcp_flags), HAS_TCP),
    ):
        if packet.traits & needs:
            observe(group.moments, field, value, value * value, packets)

    ip_bytes = group.moments[IP_LENGTH, SUM]
    opens = packets * (packet.tcp_flags & (SYN | ACK) == SYN)
    arp_operation = packet.operation if packet.traits & IS_ARP else 0
    replies = packets * (arp_operation == ARP_REPLY)
    forged = packets * (group.claimed != NO_DEVICE)
    for end in range(4):
        if ends[end] == NO_DEVICE:
            continue
        total = totals[ends[end]]
        columns = total.columns
        if is_first_mention(ends, end):
            _add_either_way(total, group, packet)
        total.protocols[end // 2, group.protocol] += packets
        if end < 2:
            columns[SENT] += packets
            columns[BYTES_SENT] += ip_bytes
            columns[BROADCAST] += packets * group.broadcast
            columns[OPENS_SENT] += opens
            columns[RESETS_SENT] += packets * (packet.tcp_flags & RST != 0)
            columns[ASKING] += packets * (arp_operation == ARP_REQUEST)
            columns[ANSWERING] += replies
            columns[FORGING] += forged
        else:
            columns[RECEIVED] += packets
            columns[BYTES_RECEIVED] += ip_bytes
            columns[OPENS_RECEIVED] += opens
            columns[ANSWERED] += replies
            columns[DECEIVED] += forged

    if group.asked != NO_DEVICE:
        totals[group.asked].columns[ASKED] += packets
    if forged:
        victim = totals[group.claimed]
        victim.columns[IMPERSONATED] += packets
        victim.impostor = max(victim.impostor, ends[0] + 1)
