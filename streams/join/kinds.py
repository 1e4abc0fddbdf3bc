"""What kind each packet is. Those of one kind differ only in sizes, addresses and ports."""

from typing import Any

import numpy as np

from ...schema.addresses import GROUP_MAC_BIT
from ...schema.compiled import Record, Records, inlined, kernel, signed
from ...schema.packets import ARP_REQUEST, HAS_IP, IS_ARP
from ...schema.protocols import PORT_CLASSES
from ...schema.windows import NO_DEVICE
from .addresses import is_host_address, is_private
from .kernels import mix
from .ports import goes_to_server, protocol_code
from .survey import has_macs

SERVING = 1 << 24
"""A service is `SERVING | ip_protocol << 16 | server_port`; the bit is for the server's side."""

KIND = np.dtype(
    [
        ("who", "<i8"),  # with `what`, all that the packets of a kind have in common
        ("what", "<i8"),
        ("hash", "<u4"),  # of those two
        ("service", "<i4"),  # of this packet alone
        ("protocol", "u1"),
        ("port_class", "u1"),
        ("external", "?"),
        ("broadcast", "?"),
        ("self_addressed", "?"),
    ],
    align=True,
)


@inlined
def _station(mac: int, owner: int, overflow: int) -> int:
    if mac == 0 or mac & GROUP_MAC_BIT:
        return NO_DEVICE
    return overflow if owner == NO_DEVICE else owner


@inlined
def _is_public(high: int, low: int) -> bool:
    return is_host_address(high, low) & (not is_private(high, low))


@inlined
def _pack(word: int, value: Any, bits: int) -> int:
    return word << bits | signed(value) & ((1 << bits) - 1)


@inlined
def devices_of(kind: Record) -> tuple[int, int, int, int]:
    """The sender by MAC and by IP address, then the receiver likewise."""
    return kind.who >> 48, kind.who << 16 >> 48, kind.who << 32 >> 48, kind.who << 48 >> 48


@kernel
def classify(packets: Records, owners: Records, overflow: int, kinds: Records) -> None:
    for at in range(len(packets)):
        packet, owner, kind = packets[at], owners[at], kinds[at]
        src_high, src_low = packet.src_ip_high, packet.src_ip_low
        dst_high, dst_low = packet.dst_ip_high, packet.dst_ip_low
        linked, addressed = has_macs(packet), packet.traits & (HAS_IP | IS_ARP) != 0
        sender = _station(packet.src_mac * (linked or not addressed), owner.src_mac, overflow)
        receiver = _station(packet.dst_mac * linked, owner.dst_mac, overflow)
        unknown = not linked and addressed and owner.src_ip == NO_DEVICE
        source = overflow if unknown else owner.src_ip

        inbound = goes_to_server(packet)
        port = signed(packet.dst_port if inbound else packet.src_port)
        service = SERVING * inbound + (signed(packet.ip_protocol) << 16) + port
        protocol, port_class = protocol_code(packet, port), PORT_CLASSES[port]
        arp_operation = min(signed(packet.operation), 3) if packet.traits & IS_ARP else 0
        external = _is_public(src_high, src_low) | _is_public(dst_high, dst_low)
        self_addressed = addressed and src_low == dst_low and src_high == dst_high
        if linked:
            broadcast = packet.dst_mac & GROUP_MAC_BIT != 0
        else:
            broadcast = arp_operation == ARP_REQUEST or not is_host_address(dst_high, dst_low)

        who = _pack(_pack(_pack(sender, source, 16), receiver, 16), owner.dst_ip, 16)
        what = _pack(_pack(signed(packet.tcp_flags), packet.ttl, 8), packet.ip_flags, 3)
        what = _pack(_pack(what, packet.ip_header_bytes, 8), packet.ip_protocol, 8)
        what = _pack(_pack(_pack(what, packet.traits, 6), protocol, 7), port_class, 4)
        what = _pack(_pack(_pack(what, arp_operation, 2), linked, 1), external, 1)
        what = _pack(_pack(what, self_addressed, 1), broadcast, 1)

        kind.who, kind.what, kind.hash, kind.service = who, what, mix(who, what), service
        kind.protocol, kind.port_class, kind.external = protocol, port_class, external
        kind.self_addressed, kind.broadcast = self_addressed, broadcast
