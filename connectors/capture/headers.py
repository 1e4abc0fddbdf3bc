"""Frames to `PACKET` records.

Each function reads one header at the start of its bytes, fills in the record and returns what
comes next: a layer, and the offset at which it begins. A layer is an EtherType or one of the
constants below. A header that is cut short or makes no sense ends the frame; what was read before
it stands.
"""

import numpy as np

from ...schema.addresses import IPV4_PREFIX
from ...schema.compiled import Record, inlined, kernel, signed, step
from ...schema.packets import (
    ETHER_ARP,
    ETHER_IPV4,
    ETHER_IPV6,
    HAS_IP,
    HAS_MSS,
    HAS_TCP,
    HAS_UDP,
    IP_ICMP,
    IP_ICMPV6,
    IP_TCP,
    IP_UDP,
    IS_ARP,
    IS_FRAGMENT,
    MORE_FRAGMENTS,
    PACKET,
    SYN,
)
from .links import DONE, ETHERNET, RUNT, UNKNOWN_LINK, ethernet, link_header, shim
from .octets import Bytes, be16, be32, be64, u8
from .tunnels import gre, udp_tunnel

SEGMENT = np.dtype(
    [("packet", "<i8"), ("start", "<i8"), ("captured_bytes", "<i8"), ("sequence", "<i8")]
)
"""Where a TCP segment's payload lies in the chunk. Bare acknowledgements have none."""

MALFORMED = -1
"""In place of the link type of a frame that is set aside, if that type is known."""

_BLANK = np.zeros(1, PACKET)
_MAX_TUNNELS = 4
_IP_GRE = 47
_HOP_BY_HOP, _ROUTING, _FRAGMENT, _AUTHENTICATION, _NO_NEXT_HEADER, _OPTIONS = 0, 43, 44, 51, 59, 60
_END_OF_OPTIONS, _NO_OPERATION, _MSS = 0, 1, 2


@kernel
def decode_headers(
    data: Bytes, frames: np.ndarray, packets: np.ndarray, segments: np.ndarray, aside: np.ndarray
) -> tuple[int, int]:
    """Returns how many packets and segments it wrote. Each other frame is noted in `aside`."""
    packet_count = segment_count = 0
    for number in range(len(frames)):
        frame, segment = frames[number], segments[segment_count]
        captured = data[frame["start"] : frame["start"] + frame["captured_bytes"]]
        packets[packet_count] = _BLANK[0]
        packet = packets[packet_count]
        layer, at = link_header(captured, frame["link_type"], packet)
        if layer in (RUNT, UNKNOWN_LINK):
            aside[number - packet_count] = MALFORMED if layer == RUNT else frame["link_type"]
            continue
        wire_bytes = signed(frame["wire_bytes"])
        packet["frame_bytes"] = wire_bytes
        for depth in range(_MAX_TUNNELS + 1):
            layer, at = _network(captured, layer, at, wire_bytes, packet, segment)
            if layer == DONE or depth == _MAX_TUNNELS:
                break
            packets[packet_count] = _BLANK[0]
            packet["frame_bytes"] = wire_bytes - at
            if layer == ETHERNET:
                layer, size = ethernet(captured[at:], packet)
                at += size
        packet["time_ns"] = frame["time_ns"]
        if packet["traits"] & HAS_TCP and (packet["payload_bytes"] or packet["tcp_flags"] & SYN):
            start = min(at, len(captured))
            segment["packet"], segment["start"] = packet_count, frame["start"] + start
            segment["captured_bytes"] = min(signed(packet["payload_bytes"]), len(captured) - start)
            segment_count += 1
        packet_count += 1
    return packet_count, segment_count


@inlined
def _network(
    frame: Bytes, layer: int, at: int, wire_bytes: int, packet: Record, segment: Record
) -> tuple[int, int]:
    """All above the link header. Any layer that it returns begins a tunnelled frame."""
    while layer != ETHER_IPV4:
        inner, size = shim(frame[at:], layer)
        if not size:
            break
        layer, at = inner, at + size
    if layer == ETHERNET:
        return layer, at
    packet["ether_type"] = layer if layer >= 0x600 else 0
    size = 0
    if layer == ETHER_IPV4:
        size = _ipv4(frame[at:], wire_bytes - at, packet)
    elif layer == ETHER_IPV6:
        size = _ipv6(frame[at:], wire_bytes - at, packet)
    elif layer == ETHER_ARP:
        _arp(frame[at:], packet)
    if not size:
        return DONE, at
    body = frame[at + size : at + packet["ip_bytes"]]  # without the link's padding
    layer, header_bytes = _transport(body, signed(packet["ip_bytes"]) - size, packet, segment)
    return layer, at + size + header_bytes


@step
def _arp(data: Bytes, packet: Record) -> None:
    if len(data) < 8:
        return
    packet["traits"] = IS_ARP
    packet["operation"] = min(be16(data, 6), 255)
    hardware_bytes = u8(data, 4)
    if be16(data, 2) == ETHER_IPV4 and u8(data, 5) == 4 and len(data) >= 16 + 2 * hardware_bytes:
        packet["src_ip_low"] = IPV4_PREFIX | be32(data, 8 + hardware_bytes)
        packet["dst_ip_low"] = IPV4_PREFIX | be32(data, 12 + 2 * hardware_bytes)


@inlined
def _ipv4(data: Bytes, wire_bytes: int, packet: Record) -> int:
    """Returns where the transport header begins, or zero if there is none."""
    if len(data) < 20 or not 0x45 <= u8(data, 0) <= 0x4F:
        return 0
    header_bytes = (u8(data, 0) & 15) * 4
    fragment = be16(data, 6)
    packet["traits"] = HAS_IP | (IS_FRAGMENT if fragment & 0x3FFF else 0)
    packet["ip_header_bytes"] = header_bytes
    packet["ip_bytes"] = be16(data, 2) or wire_bytes  # segmentation offload leaves it zero
    packet["ip_flags"] = fragment >> 13
    packet["ttl"] = u8(data, 8)
    packet["ip_protocol"] = u8(data, 9)
    packet["src_ip_low"] = IPV4_PREFIX | be32(data, 12)
    packet["dst_ip_low"] = IPV4_PREFIX | be32(data, 16)
    return 0 if fragment & 0x1FFF else header_bytes


@step
def _ipv6(data: Bytes, wire_bytes: int, packet: Record) -> int:
    """Returns where the transport header begins, or zero if there is none."""
    if len(data) < 40 or u8(data, 0) >> 4 != 6:
        return 0
    protocol, body_bytes = u8(data, 6), be16(data, 4)
    offloaded = body_bytes == 0 and protocol != _NO_NEXT_HEADER
    packet["traits"] = HAS_IP
    packet["ip_header_bytes"] = 40
    packet["ip_bytes"] = wire_bytes if offloaded else 40 + body_bytes
    packet["ip_protocol"] = protocol
    packet["ttl"] = u8(data, 7)
    packet["src_ip_high"], packet["src_ip_low"] = be64(data, 8), be64(data, 16)
    packet["dst_ip_high"], packet["dst_ip_low"] = be64(data, 24), be64(data, 32)
    at = 40
    while protocol in (_HOP_BY_HOP, _ROUTING, _FRAGMENT, _AUTHENTICATION, _OPTIONS):
        if at + 8 > len(data):
            return 0
        packet["ip_protocol"] = u8(data, at)
        if protocol == _FRAGMENT:
            fragment = be16(data, at + 2)
            packet["traits"] |= IS_FRAGMENT if fragment & 0xFFF9 else 0
            packet["ip_flags"] = fragment & MORE_FRAGMENTS
            if fragment >> 3:
                return 0
            size = 8
        else:
            size = 8 + u8(data, at + 1) * (4 if protocol == _AUTHENTICATION else 8)
        protocol, at = u8(data, at), at + size
    return at


@inlined
def _transport(data: Bytes, wire_bytes: int, packet: Record, segment: Record) -> tuple[int, int]:
    protocol = signed(packet["ip_protocol"])
    if protocol == IP_TCP and len(data) >= 16:  # the rest of the header is of no use here
        return DONE, _tcp(data, wire_bytes, packet, segment)
    if protocol == IP_UDP and len(data) >= 8:
        packet["traits"] |= HAS_UDP
        packet["src_port"], packet["dst_port"] = be16(data, 0), be16(data, 2)
        packet["payload_bytes"] = max((be16(data, 4) or wire_bytes) - 8, 0)
        return udp_tunnel(data)
    if protocol in (IP_ICMP, IP_ICMPV6) and len(data):
        packet["operation"] = u8(data, 0)
    elif protocol == _IP_GRE:
        return gre(data)
    return DONE, 0


@inlined
def _tcp(data: Bytes, wire_bytes: int, packet: Record, segment: Record) -> int:
    header_bytes = max((u8(data, 12) >> 4) * 4, 20)
    packet["traits"] |= HAS_TCP
    packet["src_port"], packet["dst_port"] = be16(data, 0), be16(data, 2)
    packet["tcp_flags"] = be16(data, 12) & 0xFFF
    packet["tcp_window"] = be16(data, 14)
    packet["payload_bytes"] = max(wire_bytes - header_bytes, 0)
    segment["sequence"] = be32(data, 4)
    at, end = 20, min(header_bytes, len(data))
    while at + 4 <= end and u8(data, at) != _END_OF_OPTIONS:
        if u8(data, at) == _MSS and u8(data, at + 1) == 4:
            packet["traits"] |= HAS_MSS
            packet["tcp_mss"] = be16(data, at + 2)
            break
        at += 1 if u8(data, at) == _NO_OPERATION else max(u8(data, at + 1), 2)
    return header_bytes
