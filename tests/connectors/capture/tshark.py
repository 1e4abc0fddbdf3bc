"""A capture's frames as tshark dissects them, under the names of our packet record."""

import subprocess
from decimal import Decimal
from functools import cache
from itertools import pairwise
from xml.etree import ElementTree

from cpsnet.schema import packets as bits
from cpsnet.schema.addresses import ip_words, mac_number
from cpsnet.schema.packets import PACKET
from tests.connectors.capture.loopback import require

LAYERS = "frame eth sll null vlan ieee8021ad mpls arp ip ipv6 ah tcp udp icmp icmpv6 mqtt"
SETTINGS = (
    "ip.defragment:FALSE",
    "ipv6.defragment:FALSE",
    "tcp.analyze_sequence_numbers:FALSE",  # it takes some reordered segments for repeats
)
TUNNELS = {"gre", "erspan", "vxlan", "geneve", "pwethcw"}


def tshark(path, *arguments):
    require("tshark")
    settings = [word for setting in SETTINGS for word in ("-o", setting)]
    command = ["tshark", "-n", "-r", path, *settings, "-d", "mpls.label==17,pwethcw", *arguments]
    return subprocess.run(command, capture_output=True, check=True).stdout


@cache
def dissected(path):
    """`time_ns` is None where tshark has no time that could be true."""
    frames, segments = [], set()
    for packet in ElementTree.fromstring(tshark(path, "-T", "pdml", "-J", LAYERS)):
        layers = [(layer.get("name"), _fields(layer)) for layer in packet.findall("proto")]
        if "frame.encap_type" in dict(layers)["frame"]:  # custom blocks are listed too
            frames.append(record := _record(layers))
            if "mqtt" in dict(layers):
                segment = record["src_port"], record["dst_port"], dict(layers)["tcp"]["tcp.seq_raw"]
                if segment in segments:
                    record["mqtt_publishes"] = record["mqtt_connects"] = 0
                segments.add(segment)
    return frames


def _fields(layer):
    fields = {"position": layer.get("pos"), "next": []}
    for field in layer.iter("field"):
        fields.setdefault(field.get("name"), field.get("show"))
        if field.get("name").endswith((".nxt", "ah.next_header")):
            fields["next"].append(int(field.get("show")))
    return fields


def _record(layers):
    frame, start = dict(layers)["frame"], 0
    for place, ((outer, _), (inner, fields)) in enumerate(pairwise(layers), 1):
        if outer in TUNNELS and inner in ("eth", "ip", "ipv6"):
            start, offset = place, int(fields["position"])
    time_s = Decimal(frame.get("frame.time_epoch", -1))
    record = dict.fromkeys(PACKET.names, 0)
    record["time_ns"] = int(time_s * 10**9) if 0 <= time_s < 2**32 else None
    record["frame_bytes"] = int(frame["frame.len"]) - (offset if start else 0)
    for name, fields in layers[start:]:
        if name in READERS:
            READERS[name](record, fields)
    return record


def _ether_type(record, fields, *names):
    number = next((int(fields[name], 0) for name in names if name in fields), 0)
    record["ether_type"] = number if number >= 0x600 else 0


def _ips(record, source, destination):
    record["src_ip_high"], record["src_ip_low"] = ip_words(source)
    record["dst_ip_high"], record["dst_ip_low"] = ip_words(destination)


def _eth(record, eth):
    record["src_mac"], record["dst_mac"] = mac_number(eth["eth.src"]), mac_number(eth["eth.dst"])
    _ether_type(record, eth, "eth.type")


def _sll(record, sll):
    record["src_mac"] = mac_number(sll.get("sll.src.eth", ""))
    _ether_type(record, sll, "sll.etype")


def _arp(record, arp):
    record.update(ether_type=bits.ETHER_ARP, traits=bits.IS_ARP, operation=int(arp["arp.opcode"]))
    _ips(record, arp["arp.src.proto_ipv4"], arp["arp.dst.proto_ipv4"])


def _ip(record, ip):
    _ips(record, ip["ip.src"], ip["ip.dst"])
    is_fragment = ip["ip.flags.mf"] in ("1", "True") or ip["ip.frag_offset"] != "0"
    record.update(
        ether_type=bits.ETHER_IPV4,
        traits=bits.HAS_IP | bits.IS_FRAGMENT * is_fragment,
        ip_bytes=int(ip["ip.len"]),
        ip_header_bytes=int(ip["ip.hdr_len"]),
        ip_protocol=int(ip["ip.proto"]),
        ip_flags=int(ip["ip.flags"], 0),
        ttl=int(ip["ip.ttl"]),
    )


def _ipv6(record, ip):
    _ips(record, ip["ipv6.src"], ip["ipv6.dst"])
    more = ip.get("ipv6.fraghdr.more") in ("1", "True")
    is_fragment = more or ip.get("ipv6.fraghdr.offset", "0") != "0"
    record.update(
        ether_type=bits.ETHER_IPV6,
        traits=bits.HAS_IP | bits.IS_FRAGMENT * is_fragment,
        ip_bytes=40 + int(ip["ipv6.plen"]),
        ip_header_bytes=40,
        ip_protocol=ip["next"][-1],
        ip_flags=int(more),
        ttl=int(ip["ipv6.hlim"]),
    )


def _tcp(record, tcp):
    record["traits"] |= bits.HAS_TCP | bits.HAS_MSS * ("tcp.options.mss_val" in tcp)
    record.update(
        src_port=int(tcp["tcp.srcport"]),
        dst_port=int(tcp["tcp.dstport"]),
        payload_bytes=int(tcp["tcp.len"]),
        tcp_flags=int(tcp["tcp.flags"], 0),
        tcp_window=int(tcp["tcp.window_size_value"]),
        tcp_mss=int(tcp.get("tcp.options.mss_val", 0)),
    )


def _udp(record, udp):
    record["traits"] |= bits.HAS_UDP
    record.update(src_port=int(udp["udp.srcport"]), dst_port=int(udp["udp.dstport"]))
    record["payload_bytes"] = int(udp["udp.length"]) - 8


def _mqtt(record, mqtt):
    record["mqtt_connects"] += mqtt.get("mqtt.msgtype") == "1"
    record["mqtt_publishes"] += mqtt.get("mqtt.msgtype") == "3"


READERS = {
    "eth": _eth,
    "sll": _sll,
    "vlan": lambda record, vlan: _ether_type(record, vlan, "vlan.etype"),
    "arp": _arp,
    "ip": _ip,
    "ipv6": _ipv6,
    "tcp": _tcp,
    "udp": _udp,
    "icmp": lambda record, icmp: record.update(operation=int(icmp["icmp.type"])),
    "icmpv6": lambda record, icmp: record.update(operation=int(icmp["icmpv6.type"])),
    "mqtt": _mqtt,
}
