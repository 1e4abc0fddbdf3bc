"""Link headers, and the tags and labels between them and the network layer."""

from ...schema.addresses import BROADCAST_MAC
from ...schema.compiled import Record, inlined, step
from ...schema.packets import ETHER_IPV4, ETHER_IPV6
from .octets import Bytes, be16, be32, be48, be64, u8

# Layers that are not EtherTypes.
DONE, ETHERNET, RUNT, UNKNOWN_LINK = -1, -2, -3, -4

_NULL, _EN10MB, _LOOP, _SLL, _SLL2 = 0, 1, 108, 113, 276
_RAW_IP = (12, 14, 101, 228, 229)

_VLAN_TAGS = (0x8100, 0x88A8, 0x9100, 0x9200)
_MPLS = (0x8847, 0x8848)
_HSR, _PPPOE = 0x892F, 0x8864
_PPP_IPV4, _PPP_IPV6 = 0x21, 0x57
_LONGEST_8023_FRAME = 1500
_SNAP = 0xAAAA03_000000  # with the organisation code that means an EtherType follows

_UNREAD_LINKS = {
    9: "PPP",
    104: "Cisco HDLC",
    105: "802.11",
    127: "802.11 radiotap",
    165: "BACnet MS/TP",
    187: "Bluetooth HCI",
    192: "PPI",
    195: "802.15.4",
    201: "Bluetooth HCI",
    220: "USB",
    227: "CAN",
    230: "802.15.4",
    239: "NFLOG",
    249: "USB",
    250: "RTAC serial",
    251: "Bluetooth LE",
    252: "Wireshark PDUs",
    253: "netlink",
    256: "Bluetooth LE",
    257: "PROFIBUS",
    258: "PKTAP",
    270: "LoRaTap",
    283: "802.15.4",
}


def link_name(link_type: int) -> str:
    name = _UNREAD_LINKS.get(link_type)
    return f"{name} ({link_type})" if name else str(link_type)


@inlined
def link_header(data: Bytes, link_type: int, packet: Record) -> tuple[int, int]:
    return ethernet(data, packet) if link_type == _EN10MB else _other_link(data, link_type, packet)


@inlined
def ethernet(data: Bytes, packet: Record) -> tuple[int, int]:
    if len(data) < 14:
        return RUNT, 0
    packet["dst_mac"] = be64(data, 0) >> 16 & BROADCAST_MAC  # one load each, unlike `be48`
    packet["src_mac"] = be64(data, 4) & BROADCAST_MAC
    return be16(data, 12), 14


@step
def _other_link(data: Bytes, link_type: int, packet: Record) -> tuple[int, int]:
    if link_type == _SLL:
        if len(data) < 16:
            return RUNT, 0
        packet["src_mac"] = be48(data, 6) if be16(data, 4) == 6 else 0
        return be16(data, 14), 16
    if link_type == _SLL2:
        if len(data) < 20:
            return RUNT, 0
        packet["src_mac"] = be48(data, 12) if u8(data, 11) == 6 else 0
        return be16(data, 0), 20
    if link_type in _RAW_IP:
        return (_ip_version(u8(data, 0)) if len(data) else RUNT), 0
    if link_type in (_NULL, _LOOP):
        # Systems differ in the header's codes and byte order; the IP header says it plainly.
        return (_ip_version(u8(data, 4)) if len(data) > 4 else RUNT), 4
    return UNKNOWN_LINK, 0


@step
def shim(data: Bytes, layer: int) -> tuple[int, int]:
    """The layer inside a tag or label, and the tag's size; zero if this is none."""
    if layer in _VLAN_TAGS and len(data) >= 4:
        return be16(data, 2), 4
    if layer == _HSR and len(data) >= 6:
        return be16(data, 4), 6
    if len(data) < 8:
        return layer, 0
    if 0 < layer <= _LONGEST_8023_FRAME and be48(data, 0) == _SNAP:
        return be16(data, 6), 8
    if layer == _PPPOE and be16(data, 6) in (_PPP_IPV4, _PPP_IPV6):
        return (ETHER_IPV4 if be16(data, 6) == _PPP_IPV4 else ETHER_IPV6), 8
    if layer in _MPLS:
        if not be32(data, 0) & 0x100:  # more labels follow
            return layer, 4
        if _ip_version(u8(data, 4)):
            return _ip_version(u8(data, 4)), 4
        if be16(data, 4) == 0 and len(data) >= 8 + 14:  # a pseudowire's control word
            return ETHERNET, 8
    return layer, 0


@inlined
def _ip_version(first_byte: int) -> int:
    if first_byte >> 4 == 6:
        return ETHER_IPV6
    return ETHER_IPV4 if first_byte >> 4 == 4 else 0
