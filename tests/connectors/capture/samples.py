"""One frame of each form that the decoder knows, and the public captures by name."""

import struct

from tests.connectors.capture.build import BROKER_MAC, ethernet, ipv4, ipv6, mac, tcp, udp

SEGMENT = tcp(b"12345678", dst=9, options=b"\1\1\2\4\5\xb4\0\0")
DATAGRAM = ipv4(SEGMENT)
FRAME = ethernet(DATAGRAM)
ARP = struct.pack(
    "!HHBBH6s4s6s4s", 1, 0x800, 6, 4, 1, mac(BROKER_MAC), b"\n\0\0\1", b"", b"\n\0\0\2"
)


def tagged(*tags):
    body = b"".join(struct.pack("!HH", 5, inner) for inner in (*tags[1:], 0x0800))
    return ethernet(body + DATAGRAM, tags[0])


def mirrored(body, protocol=47):
    return ethernet(ipv4(body, protocol, "192.0.2.1", "192.0.2.2"), src="02:00:00:00:00:fe")


def gre(carried, body, flags=0):
    return struct.pack("!HH", flags, carried) + bytes(4 * flags.bit_count()) + body


def label(last, number=16):
    return struct.pack("!I", number << 12 | last << 8 | 64)


WRAPPED = {
    "802.1Q": tagged(0x8100),
    "QinQ": tagged(0x88A8, 0x8100),
    "old QinQ": tagged(0x9100, 0x8100),
    "MPLS": ethernet(label(0) + label(1) + DATAGRAM, 0x8847),
    "SNAP": ethernet(b"\xaa\xaa\3\0\0\0\x08\0" + DATAGRAM, 8 + len(DATAGRAM)),
    "PPPoE": ethernet(struct.pack("!HHHH", 0x1100, 1, 2 + len(DATAGRAM), 0x21) + DATAGRAM, 0x8864),
    "HSR": ethernet(struct.pack("!HHH", 6 + len(DATAGRAM), 1, 0x0800) + DATAGRAM, 0x892F),
    "padded": FRAME + bytes(10),
}
"""`DATAGRAM` between `FRAME`'s MAC addresses."""

TUNNELLED = {
    "ERSPAN I": mirrored(gre(0x88BE, FRAME)),
    "ERSPAN II": mirrored(gre(0x88BE, b"\x10" + bytes(7) + FRAME, 0x1000)),
    "ERSPAN III": mirrored(gre(0x22EB, b"\x20" + bytes(11) + FRAME, 0x1000)),
    "ERSPAN III, platform header": mirrored(
        gre(0x22EB, b"\x20" + bytes(10) + b"\1" + b"\x0c" + bytes(7) + FRAME, 0x1000)
    ),
    "GRE with key and checksum": mirrored(gre(0x6558, FRAME, 0xA000)),
    "GRE over IPv6": ethernet(ipv6(gre(0x6558, FRAME), 47), 0x86DD),
    "VXLAN": mirrored(udp(b"\x08" + bytes(7) + FRAME, dst=4789), 17),
    "Geneve": mirrored(udp(b"\1\0\x65\x58" + bytes(8) + FRAME, dst=6081), 17),
    "pseudowire": ethernet(label(1, 17) + bytes(4) + FRAME, 0x8847, src="02:00:00:00:00:fe"),
    "VXLAN in GRE": mirrored(gre(0x6558, mirrored(udp(b"\x08" + bytes(7) + FRAME, dst=4789), 17))),
}
"""`FRAME` itself, in a wrapper."""

OTHERS = {
    "IP in GRE": mirrored(gre(0x0800, DATAGRAM)),
    "ARP": ethernet(ARP, 0x0806),
    "spanning tree": ethernet(b"\x42\x42\3" + bytes(35), 38),
    "LLDP": ethernet(bytes(2), 0x88CC),
    "IP options": ethernet(ipv4(SEGMENT, options=b"\1\1\1\0")),
    "offloaded": ethernet(ipv4(tcp(bytes(3000), dst=9), length=0)),
    "first fragment": ethernet(ipv4(udp(bytes(3000))[:64], 17, fragment=0x2000)),
    "last fragment": ethernet(ipv4(bytes(64), 17, fragment=8)),
    "unreachable": ethernet(ipv4(b"\3\3" + bytes(6) + DATAGRAM, 1)),
    "IPv6 options": ethernet(ipv6(b"\x3c\0\1\4\0\0\0\0\6\0\1\4\0\0\0\0" + SEGMENT, 0), 0x86DD),
    "IPv6 fragment": ethernet(ipv6(b"\x11\0\0\1\0\0\0\1" + udp(bytes(99))[:16], 44), 0x86DD),
    "IPv6 last fragment": ethernet(ipv6(b"\x11\0\0\x10\0\0\0\1" + bytes(16), 44), 0x86DD),
    "ICMPv6": ethernet(ipv6(b"\x80" + bytes(7), 58), 0x86DD),
}

EVERY_FORM = [*WRAPPED.values(), *TUNNELLED.values(), *OTHERS.values()]


def public_captures(public_data):
    paths = sorted((public_data / "captures").iterdir())
    assert len(paths) > 30
    return paths
