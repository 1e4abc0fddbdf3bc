"""Which end of a packet is the server, and which protocol it speaks."""

from collections.abc import Callable, Iterable

import numpy as np

from ...schema.compiled import Record, inlined
from ...schema.packets import (
    ACK,
    ARP_REQUEST,
    HAS_IP,
    HAS_TCP,
    HAS_UDP,
    IP_ICMP,
    IP_ICMPV6,
    IS_ARP,
    IS_FRAGMENT,
    SYN,
)
from ...schema.protocols import PROTOCOL_CODES, PROTOCOLS, Protocol

_ETH, _IP, _TCP, _UDP, _DATA = (PROTOCOL_CODES[n] for n in ("eth", "ip", "tcp", "udp", "data"))
_ICMP_QUESTIONS = (8, 13, 15, 17)  # echo, timestamp, information, address mask
_ICMPV6_QUESTIONS = (128, 133, 135)  # echo, router and neighbour solicitation
_FIRST_EPHEMERAL_PORT = 32768
_OLD_EPHEMERAL_PORTS = (1024, 5000)  # Windows before Vista, and many controllers


def _codes(size: int, default: int, keys: Callable[[Protocol], Iterable[int]]) -> np.ndarray:
    table = np.full(size, default, np.uint8)
    for code, protocol in enumerate(PROTOCOLS):
        table[list(keys(protocol))] = code
    return table


_BY_PORT = _codes(1 << 16, _DATA, lambda protocol: protocol.ports)
_BY_ETHER_TYPE = _codes(1 << 16, _ETH, lambda protocol: protocol.ether_types)
_BY_IP_PROTOCOL = _codes(1 << 8, _IP, lambda protocol: protocol.ip_protocols)


@inlined
def goes_to_server(packet: Record) -> bool:
    if packet.traits & (HAS_TCP | HAS_UDP) == 0:
        if packet.traits & IS_ARP:
            return packet.operation == ARP_REQUEST
        if packet.ip_protocol == IP_ICMP:
            return packet.operation in _ICMP_QUESTIONS or packet.traits & IS_FRAGMENT != 0
        return packet.ip_protocol != IP_ICMPV6 or packet.operation in _ICMPV6_QUESTIONS
    if packet.tcp_flags & SYN:
        return packet.tcp_flags & ACK == 0
    lower, higher = min(packet.src_port, packet.dst_port), max(packet.src_port, packet.dst_port)
    drawn = _OLD_EPHEMERAL_PORTS[0] <= lower <= _OLD_EPHEMERAL_PORTS[1]
    if _BY_PORT[higher] != _DATA:
        # A client can draw a known port, such as EtherNet/IP's 44818, by chance.
        serves = drawn or higher < _FIRST_EPHEMERAL_PORT or lower >= _FIRST_EPHEMERAL_PORT
    else:
        never_drawn = _OLD_EPHEMERAL_PORTS[1] < higher < _FIRST_EPHEMERAL_PORT
        serves = drawn and never_drawn and packet.traits & HAS_TCP != 0
    server = higher if serves and _BY_PORT[lower] == _DATA else lower
    return packet.dst_port == server


@inlined
def protocol_code(packet: Record, server_port: int) -> int:
    if packet.traits & (HAS_TCP | HAS_UDP):
        if packet.payload_bytes:
            return int(_BY_PORT[server_port])
        return _TCP if packet.traits & HAS_TCP else _UDP
    if packet.traits & HAS_IP == 0:
        return int(_BY_ETHER_TYPE[packet.ether_type])
    code = int(_BY_IP_PROTOCOL[packet.ip_protocol])
    return _DATA if code == _IP and packet.traits & IS_FRAGMENT else code
