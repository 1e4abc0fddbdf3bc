"""The record that stands for one frame until it is written."""

import numpy as np

LLC, IPV4, ARP, IPV6, PROFINET, LLDP, PTP = 0, 0x0800, 0x0806, 0x86DD, 0x8892, 0x88CC, 0x88F7
ICMP, IGMP, TCP, UDP, ICMPV6 = 1, 2, 6, 17, 58
FIN, SYN, RST, PSH, ACK, URG, ECE, CWR = (1 << bit for bit in range(8))
ARP_REQUEST, ARP_REPLY = 1, 2
ECHO_REPLY, UNREACHABLE, ECHO, TIMESTAMP, TIMESTAMP_REPLY = 0, 3, 8, 13, 14
MEMBERSHIP_REPORT, ROUTER_SOLICITATION, NEIGHBOUR_SOLICITATION = 0x16, 133, 135
DONT_FRAGMENT, MORE_FRAGMENTS, FRAGMENT_OFFSET = 0x4000, 0x2000, 0x1FFF

FRAME = np.dtype(
    [
        ("time", "<f8"),  # seconds into the recording
        ("source_ip", "<u4"),
        ("destination_ip", "<u4"),
        ("stream", "<u4"),  # twice its TCP connection's number, plus one from the server; or zero
        ("content", "<u4"),  # where its payload is stored; zero for filler
        ("sender", "<u2"),  # the host that really sent it, whatever `source_ip` claims
        ("receiver", "<u2"),
        ("attack", "<u2"),  # the number of the attack that caused it; zero if none did
        ("ether_type", "<u2"),
        ("source_port", "<u2"),
        ("destination_port", "<u2"),
        ("length", "<u2"),  # of the payload
        ("window", "<u2"),
        ("mss", "<u2"),
        ("fragment", "<u2"),  # IPv4's flags and offset
        ("datagram", "<u2"),  # the same in all fragments of one datagram
        ("remainder", "<u2"),  # payload bytes that later fragments carry
        ("protocol", "u1"),
        ("flags", "u1"),  # TCP's flags, ICMP's or IGMP's type, or ARP's operation
        ("ttl", "u1"),
        ("options", "u1"),  # bytes of TCP options: 0, 4, 12 or 20
        ("broadcast", "?"),  # meant for `receiver`, but sent to every MAC address
        ("repeat", "?"),  # a second sighting of the last frame of its stream
    ],
    align=True,
)
