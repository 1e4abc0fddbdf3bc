"""DataSense's network columns for one device and window, computed plainly from tshark's fields."""

from statistics import fmean, pstdev

from cpsnet.schema import packets as bits
from cpsnet.schema.addresses import ip_words, mac_number


def ip_of(frame, side):
    return frame[f"{side}_ip_high"], frame[f"{side}_ip_low"]


def is_at(frame, side, device):
    if device.origin == "mac" and frame[f"{side}_mac"]:
        return frame[f"{side}_mac"] == mac_number(device.name)
    if side == "dst" and frame["traits"] & bits.IS_ARP and frame["operation"] == bits.ARP_REQUEST:
        return False  # a broadcast
    return bool(device.ip) and ip_of(frame, side) == ip_words(device.ip)


def features(device, frames):
    """`frames` are those of the window, each with its `gap_s` to the capture's previous one."""
    sent = [frame for frame in frames if is_at(frame, "src", device)]
    received = [frame for frame in frames if is_at(frame, "dst", device)]
    own = [f for f in frames if is_at(f, "src", device) or is_at(f, "dst", device)]

    def having(traits):
        return [frame for frame in own if frame["traits"] & traits]

    ip, tcp, ported = having(bits.HAS_IP), having(bits.HAS_TCP), having(bits.HAS_TCP | bits.HAS_UDP)
    times = [frame["time_ns"] for frame in own]
    row = {
        "packets_src_count": len(sent),
        "packets_dst_count": len(received),
        "packets_all_count": len(own),
        "interval-packets": (max(times) - min(times)) / (len(own) - 1) / 1e6 if own[1:] else 0,
        "fragmented-packets": sum(frame["ip_flags"] & bits.MORE_FRAGMENTS for frame in ip),
        "mqtt-publishes_count": sum(frame["mqtt_publishes"] for frame in own),
        "mqtt-connects_count": sum(frame["mqtt_connects"] for frame in own),
    }
    for bit, flag in enumerate(("fin", "syn", "rst", "psh", "ack", "urg")):
        row[f"tcp-flags-{flag}_count"] = sum(frame["tcp_flags"] >> bit & 1 for frame in tcp)
    for stem, values_at in {
        "ips": lambda side: {ip_of(frame, side) for frame in own} - {(0, 0)},
        "macs": lambda side: {frame[f"{side}_mac"] for frame in own} - {0},
        "ports": lambda side: {frame[f"{side}_port"] for frame in ported},
    }.items():
        row[f"{stem}_src_count"] = len(values_at("src"))
        row[f"{stem}_dst_count"] = len(values_at("dst"))
        row[f"{stem}_all_count"] = len(values_at("src") | values_at("dst"))
    for stem, values in {
        "time-delta": [frame["gap_s"] for frame in own],
        "packet-size": [frame["frame_bytes"] for frame in own],
        "ip-length": [frame["ip_bytes"] for frame in ip],
        "header-length": [frame["ip_header_bytes"] for frame in ip],
        "ttl": [frame["ttl"] for frame in ip],
        "ip-flags": [frame["ip_flags"] for frame in ip],
        "payload-length": [f["payload_bytes"] + 8 * (f["ip_protocol"] == 17) for f in ported],
        "tcp-flags": [frame["tcp_flags"] for frame in tcp],
        "window-size": [frame["tcp_window"] for frame in tcp],
        "mss": [frame["tcp_mss"] for frame in having(bits.HAS_MSS)],
    }.items():
        for suffix, statistic in (("avg", fmean), ("max", max), ("min", min)):
            row[f"{stem}_{suffix}"] = statistic(values or [0])
        row[f"{stem}_std_deviation"] = pstdev(values or [0])
    return {f"network_{name}": value for name, value in row.items()}
