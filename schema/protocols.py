"""Protocol names, from the EtherType, IP protocol or server port: payloads are not dissected.

A protocol's code is its place in `PROTOCOLS`. Models embed these codes, so only append.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np


class PortClass(IntEnum):
    NONE = 0
    CONTROL = 1
    TELEMETRY = 2
    WEB = 3
    SHELL = 4
    MEDIA = 5
    FILES = 6
    HOUSEKEEPING = 7
    OTHER_SYSTEM = 8  # below 1024
    OTHER = 9


class Protocol(NamedTuple):
    name: str  # as Wireshark spells it
    port_class: PortClass = PortClass.NONE
    ports: tuple[int, ...] = ()
    ip_protocols: tuple[int, ...] = ()
    ether_types: tuple[int, ...] = ()


PROTOCOLS = (
    Protocol("none"),
    Protocol("eth"),
    Protocol("ip"),
    Protocol("tcp"),  # a segment with no payload
    Protocol("udp"),
    Protocol("data"),  # a payload on an unknown port, or a later fragment
    Protocol("llc", ether_types=(0,)),
    Protocol("arp", ether_types=(0x0806,)),
    Protocol("lldp", ether_types=(0x88CC,)),
    Protocol("eapol", ether_types=(0x888E,)),
    Protocol("pn_rt", ether_types=(0x8892,)),
    Protocol("goose", ether_types=(0x88B8,)),
    Protocol("ecat", ether_types=(0x88A4,)),
    Protocol("icmp", ip_protocols=(1,)),
    Protocol("icmpv6", ip_protocols=(58,)),
    Protocol("igmp", ip_protocols=(2,)),
    Protocol("modbus", PortClass.CONTROL, (502,)),
    Protocol("s7comm", PortClass.CONTROL, (102,)),
    Protocol("dnp3", PortClass.CONTROL, (20000,)),
    Protocol("enip", PortClass.CONTROL, (44818, 2222)),
    Protocol("iec60870_104", PortClass.CONTROL, (2404,)),
    Protocol("opcua", PortClass.CONTROL, (4840,)),
    Protocol("bacnet", PortClass.CONTROL, (47808,)),
    Protocol("mqtt", PortClass.TELEMETRY, (1883, 8883)),
    Protocol("coap", PortClass.TELEMETRY, (5683,)),
    Protocol("http", PortClass.WEB, (80, 8000, 8080)),
    Protocol("tls", PortClass.WEB, (443, 8443)),
    Protocol("ssh", PortClass.SHELL, (22,)),
    Protocol("telnet", PortClass.SHELL, (23, 2323)),
    Protocol("rdp", PortClass.SHELL, (3389,)),
    Protocol("vnc", PortClass.SHELL, (5900,)),
    Protocol("rtsp", PortClass.MEDIA, (554, 8554)),
    Protocol("ftp", PortClass.FILES, (20, 21)),
    Protocol("tftp", PortClass.FILES, (69,)),
    Protocol("smb", PortClass.FILES, (139, 445)),
    Protocol("dns", PortClass.HOUSEKEEPING, (53,)),
    Protocol("dhcp", PortClass.HOUSEKEEPING, (67, 68, 546, 547)),
    Protocol("ntp", PortClass.HOUSEKEEPING, (123,)),
    Protocol("ptp", PortClass.HOUSEKEEPING, (319, 320), ether_types=(0x88F7,)),
    Protocol("nbns", PortClass.HOUSEKEEPING, (137, 138)),
    Protocol("snmp", PortClass.HOUSEKEEPING, (161, 162)),
    Protocol("syslog", PortClass.HOUSEKEEPING, (514,)),
    Protocol("ssdp", PortClass.HOUSEKEEPING, (1900,)),
    Protocol("mdns", PortClass.HOUSEKEEPING, (5353,)),
    Protocol("llmnr", PortClass.HOUSEKEEPING, (5355,)),
)
PROTOCOL_CODES = {protocol.name: code for code, protocol in enumerate(PROTOCOLS)}
PROTOCOL_OF_PORT = {port: protocol for protocol in PROTOCOLS for port in protocol.ports}

PORT_CLASSES = np.full(1 << 16, PortClass.OTHER, np.uint8)
"""By port."""
PORT_CLASSES[:1024], PORT_CLASSES[0] = PortClass.OTHER_SYSTEM, PortClass.NONE
PORT_CLASSES[list(PROTOCOL_OF_PORT)] = [each.port_class for each in PROTOCOL_OF_PORT.values()]
