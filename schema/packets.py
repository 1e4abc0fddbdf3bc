"""One frame's headers as a fixed-width record. No payload byte is kept.

A field that the frame does not have is zero. For mirrored or tunnelled traffic, the fields are
those of the innermost frame.
"""

import numpy as np

PACKET = np.dtype(
    [
        ("time_ns", "<i8"),
        ("src_mac", "<i8"),
        ("dst_mac", "<i8"),  # zero on links that do not record it, such as SLL
        ("src_ip_high", "<i8"),  # for ARP, the sender and target protocol addresses
        ("src_ip_low", "<i8"),
        ("dst_ip_high", "<i8"),
        ("dst_ip_low", "<i8"),
        ("frame_bytes", "<u4"),  # on the wire, however much was captured
        ("ip_bytes", "<u4"),  # header included, for IPv6 too
        ("payload_bytes", "<u4"),  # after the TCP or UDP header
        ("src_port", "<u2"),
        ("dst_port", "<u2"),
        ("tcp_window", "<u2"),  # unscaled
        ("tcp_mss", "<u2"),
        ("tcp_flags", "<u2"),
        ("ether_type", "<u2"),  # after any tags; zero for 802.3/LLC
        ("ip_header_bytes", "u1"),
        ("ip_protocol", "u1"),  # after any IPv6 extension headers
        ("ip_flags", "u1"),
        ("ttl", "u1"),
        ("operation", "u1"),  # the ARP operation or the ICMP type
        ("traits", "u1"),
        ("mqtt_publishes", "u1"),  # in either direction, that begin in this segment
        ("mqtt_connects", "u1"),
    ],
    align=True,
)

# Bits of `traits`.
HAS_IP = 1  # a whole IPv4 or IPv6 header
HAS_TCP = 2  # a TCP header, which later fragments lack
HAS_UDP = 4
HAS_MSS = 8
IS_ARP = 16
IS_FRAGMENT = 32  # any piece of a fragmented datagram, the last included

# Bits of `ip_flags`. An IPv6 fragment header's M flag sets MORE_FRAGMENTS.
MORE_FRAGMENTS = 1
DONT_FRAGMENT = 2

# Bits of `tcp_flags`.
FIN, SYN, RST, PSH, ACK, URG = 1, 2, 4, 8, 16, 32

ARP_REQUEST, ARP_REPLY = 1, 2
ETHER_IPV4, ETHER_ARP, ETHER_IPV6 = 0x0800, 0x0806, 0x86DD
IP_ICMP, IP_TCP, IP_UDP, IP_ICMPV6 = 1, 6, 17, 58
