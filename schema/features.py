"""The feature catalogue. Kernels, tables, model inputs and docs all derive from it.

A device's row is a cyber vector in `CYBER` order and a physical vector in `PHYSICAL` order.
A quiet device has zeros, as in DataSense. NaN means not observed: the feed was away, or the
table that the row came from lacks the column.
"""

from typing import NamedTuple

from .protocols import PROTOCOLS, PortClass
from .readings import ValueType


class Feature(NamedTuple):
    name: str
    unit: str
    meaning: str
    released: bool = True  # a column of DataSense's tables
    for_models: bool = True  # False where it gives away the capture rig
    categories: int = 0  # how many codes it has, if it is a code and not a quantity


STATISTICS = {"avg": "mean", "max": "largest", "min": "smallest", "std_deviation": "deviation of"}

HEADER_FIELDS = (
    Feature("network_time-delta", "s", "gap to the capture's previous frame", for_models=False),
    Feature("network_packet-size", "bytes", "frame length", for_models=False),
    Feature("network_ip-length", "bytes", "IP packet length"),
    Feature("network_header-length", "bytes", "IP header length"),
    Feature("network_ttl", "hops", "time to live"),
    Feature("network_ip-flags", "", "IP flags"),
    Feature("network_payload-length", "bytes", "TCP payload or UDP datagram length"),
    Feature("network_tcp-flags", "", "TCP flag word"),
    Feature("network_window-size", "bytes", "TCP window"),
    Feature("network_mss", "bytes", "maximum segment size"),
)
SIDES = ("src", "dst", "all")
YOUNG_MISSED_WINDOWS = 3
"""A conversation is young if, at its rhythm, it was missed so often before it began."""
TCP_FLAGS = ("fin", "syn", "rst", "psh", "ack", "urg")  # lowest bit first


def _statistics(of: Feature) -> list[Feature]:
    return [
        of._replace(name=f"{of.name}_{suffix}", meaning=f"{word} {of.meaning}")
        for suffix, word in STATISTICS.items()
    ]


def _distinct(stem: str, unit: str, meanings: tuple[str, str, str]) -> list[Feature]:
    return [
        Feature(f"network_{stem}_{side}_count", unit, meaning)
        for side, meaning in zip(SIDES, meanings, strict=True)
    ]


def _header_values(stem: str, unit: str, what: str) -> list[Feature]:
    return _distinct(stem, unit, (f"source {what}", f"destination {what}", f"distinct {what}"))


def _added(name: str, unit: str, meaning: str, categories: int = 0) -> Feature:
    return Feature(name, unit, meaning, released=False, categories=categories)


def _packets(stem: str, meaning: str) -> Feature:
    return _added(f"network_{stem}_count", "packets", meaning)


CYBER = (
    _added("network_present", "", "whether the device sent or received anything"),
    *_distinct("packets", "packets", ("packets sent", "packets received", "packets")),
    Feature("network_interval-packets", "ms", "mean gap between packets"),
    *_header_values("ips", "addresses", "IP addresses"),
    *_header_values("macs", "addresses", "MAC addresses"),
    *_header_values("ports", "ports", "ports"),
    *_distinct("protocols", "protocols", ("protocols sent", "protocols received", "protocols")),
    Feature("network_fragmented-packets", "packets", "fragments with more to follow"),
    Feature("network_fragmentation-score", "", "ln(fragmented packets) + 1.9", for_models=False),
    *(
        Feature(f"network_tcp-flags-{flag}_count", "packets", f"segments with {flag.upper()}")
        for flag in TCP_FLAGS
    ),
    *(statistic for field in HEADER_FIELDS for statistic in _statistics(field)),
    _added("network_bytes_src", "bytes", "IP bytes sent"),
    _added("network_bytes_dst", "bytes", "IP bytes received"),
    _packets("tcp", "TCP packets"),
    _packets("udp", "UDP packets"),
    _packets("icmp", "ICMP packets"),
    _packets("control", "packets of control protocols"),
    _packets("telemetry", "MQTT and CoAP packets"),
    _packets("web", "web packets"),
    _packets("shell", "remote login packets"),
    _packets("external", "packets to or from public addresses"),
    _packets("broadcast_src", "broadcasts and multicasts sent"),
    _packets("opens_src", "TCP connections attempted"),
    _packets("opens_dst", "TCP connection attempts received"),
    _packets("resets_src", "TCP resets sent"),
    _packets("arp-requests_src", "ARP requests sent"),
    _packets("arp-requests_dst", "ARP requests for the device's address"),
    _packets("arp-replies_src", "ARP replies sent"),
    _packets("arp-replies_dst", "ARP replies received"),
    _packets("forged_src", "packets sent under another device's IP address"),
    _packets("forged_dst", "packets received under an IP address that is not their sender's"),
    _packets("impersonated", "packets forged under its IP address"),
    _packets("self-addressed", "packets whose source and destination IP address are equal"),
    _added("network_mqtt-publishes_count", "messages", "MQTT publishes sent or received"),
    _added("network_mqtt-connects_count", "messages", "MQTT connects sent or received"),
    _added("network_topic-intrusions_count", "messages", "others' publishes on its topics"),
    _added("network_served_count", "conversations", "conversations in which it is the server"),
    _added("network_requested_count", "conversations", "conversations in which it is the client"),
    _added("network_new-served_count", "conversations", "new conversations as the server"),
    _added("network_new-requested_count", "conversations", "new conversations as the client"),
    _added("network_top-conversation_share", "", "share of packets in its busiest conversation"),
    _added("network_top-protocol", "", "its commonest protocol", len(PROTOCOLS)),
    _added("network_top-port-class", "", "its busiest conversation's port class", len(PortClass)),
    _added("network_heavy-callers_count", "addresses", "clients nearly as busy as its busiest"),
    _added("network_young-served_count", "conversations", "young conversations as the server"),
    _added("network_young-requested_count", "conversations", "young conversations as the client"),
    _added("network_young-callers_count", "addresses", "clients in its young conversations"),
    _added("network_young-callers_reach", "conversations", "young conversations of such a client"),
    _added("network_young-callers_arp", "packets", "ARP requests sent by such a client"),
    _packets("young-served-packets", "packets in young conversations as the server"),
    _packets("young-requested-packets", "packets in young conversations as the client"),
    _packets("young-arp", "ARP packets in young conversations"),
    _packets("young-icmp", "ICMP packets in young conversations"),
    _packets("young-udp", "UDP packets in young conversations"),
    _packets("young-opens", "TCP connection attempts received in young conversations"),
    _packets("young-requests", "packets with a payload received in young served conversations"),
    _packets("lead-packets", "packets in its lead conversation"),
    _packets("lead-opens", "TCP connection attempts in that"),
    _packets("lead-requests", "packets with a payload from that client"),
    _packets("lead-replies", "packets with a payload to that client"),
    *(
        _added(f"network_lead-{kind}-length_{suffix}", "bytes", f"{word} {kind} length in that")
        for kind in ("request", "reply")
        for suffix, word in STATISTICS.items()
        if suffix in ("avg", "std_deviation")
    ),
    _added("network_lead-age", "windows", "how long its spell has lasted, at most 128"),
    _added("network_lead-duty", "", "share of those windows in which it had packets"),
    _added("network_lead-missed", "windows", "how often it was missed before, at that duty"),
    _added("network_lead-port-class", "", "its port class", len(PortClass)),
)

PHYSICAL = (
    _added("log_present", "", "whether the device reported anything"),
    Feature("log_messages_count", "messages", "messages on all its topics"),
    Feature("log_interval-messages", "ms", "mean gap between messages on its main topic"),
    Feature("log_data-types_count", "types", "types of value"),
    *_statistics(Feature("log_data-ranges", "", "value on its main topic")),
    _added("log_topics_count", "topics", "topics with messages"),
    _added("log_payload-length_avg", "bytes", "mean message length"),
    _added("log_top-type", "", "its commonest type of value", len(ValueType)),
)

CYBER_INDEX = {feature.name: index for index, feature in enumerate(CYBER)}
PHYSICAL_INDEX = {feature.name: index for index, feature in enumerate(PHYSICAL)}

LIST_COLUMNS = (
    "log_data-types",
    *(f"network_{stem}_{side}" for stem in ("ips", "macs", "ports", "protocols") for side in SIDES),
)
"""The 13 released columns that list values. They are written to tables; no model sees them."""
