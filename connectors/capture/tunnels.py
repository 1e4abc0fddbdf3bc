"""The wrappers in which switches, hypervisors and clouds deliver mirrored traffic.

Each function returns the inner layer and its offset, or `DONE` where the inner header is not
there to be read; the frame then counts as the tunnel's own.
"""

from ...schema.compiled import inlined, step
from ...schema.packets import ETHER_IPV4, ETHER_IPV6
from .links import DONE, ETHERNET
from .octets import Bytes, be16, u8

_BRIDGED_ETHERNET, _ERSPAN, _ERSPAN_III = 0x6558, 0x88BE, 0x22EB
_HAS_CHECKSUM, _HAS_ROUTING, _HAS_KEY, _HAS_SEQUENCE, _VERSION = 0x8000, 0x4000, 0x2000, 0x1000, 7
_VXLAN_PORTS, _GENEVE_PORT = (4789, 8472), 6081  # Linux keeps the port from before the standard
_VXLAN_HAS_ID = 0x08
_UDP_BYTES = 8


@step
def gre(data: Bytes) -> tuple[int, int]:
    if len(data) < 4 or be16(data, 0) & (_HAS_ROUTING | _VERSION):
        return DONE, 0
    flags, carried = be16(data, 0), be16(data, 2)
    at = 4
    for field in (_HAS_CHECKSUM, _HAS_KEY, _HAS_SEQUENCE):
        at += 4 if flags & field else 0
    if carried == _ERSPAN:  # type I has no header and no sequence number
        return _inner(data, _BRIDGED_ETHERNET, at + (8 if flags & _HAS_SEQUENCE else 0))
    if carried == _ERSPAN_III and len(data) >= at + 12:
        frame_type, has_platform_header = u8(data, at + 10) >> 2 & 31, u8(data, at + 11) & 1
        at += 20 if has_platform_header else 12
        if frame_type == 0:
            return _inner(data, _BRIDGED_ETHERNET, at)
        if frame_type == 2 and at < len(data):
            return _inner(data, ETHER_IPV6 if u8(data, at) >> 4 == 6 else ETHER_IPV4, at)
    return _inner(data, carried, at)


@inlined
def udp_tunnel(data: Bytes) -> tuple[int, int]:
    """`data` begins with the UDP header."""
    port, at = be16(data, 2), _UDP_BYTES
    if port in _VXLAN_PORTS and len(data) >= at + 8 and u8(data, at) & _VXLAN_HAS_ID:
        return _inner(data, _BRIDGED_ETHERNET, at + 8)
    if port == _GENEVE_PORT and len(data) >= at + 8 and u8(data, at) < 64:  # version 0
        return _inner(data, be16(data, at + 2), at + 8 + 4 * u8(data, at))
    return DONE, 0


@step
def _inner(data: Bytes, carried: int, at: int) -> tuple[int, int]:
    if carried == _BRIDGED_ETHERNET and len(data) >= at + 14:
        return ETHERNET, at
    if carried == ETHER_IPV4 and len(data) >= at + 20 and 0x45 <= u8(data, at) <= 0x4F:
        return ETHER_IPV4, at
    if carried == ETHER_IPV6 and len(data) >= at + 40 and u8(data, at) >> 4 == 6:
        return ETHER_IPV6, at
    return DONE, 0
