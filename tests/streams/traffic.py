"""Small made-up traffic for the join's tests."""

import numpy as np
from msgspec.structs import replace

from cpsnet.schema import packets as p
from cpsnet.schema import wire
from cpsnet.schema.addresses import ip_words, mac_number
from cpsnet.schema.arrays import join_records
from cpsnet.schema.features import CYBER_INDEX, PHYSICAL_INDEX
from cpsnet.schema.limits import SECOND_NS
from cpsnet.schema.messages import Begin, End, PacketBatch, ReadingBatch
from cpsnet.schema.readings import READING, Channel, Readings, ValueType
from cpsnet.schema.tally import Tally
from cpsnet.schema.windows import Window
from cpsnet.streams.join import Join

START_S = 1_800_000_000
BROADCAST = ("ff:ff:ff:ff:ff:ff", "255.255.255.255")


def host(number):
    return f"02:00:00:00:{number >> 8:02x}:{number & 255:02x}", f"10.0.{number >> 8}.{number & 255}"


def at(seconds):
    return START_S * SECOND_NS + np.rint(np.asarray(seconds) * 1e6).astype(np.int64) * 1000


def frames(seconds, source, destination, **fields):
    """TCP segments to port 502, unless `fields` say otherwise."""
    times_ns = np.atleast_1d(at(seconds))
    records = np.zeros(len(times_ns), p.PACKET)
    records["time_ns"] = times_ns
    for side, (mac, ip) in (("src", source), ("dst", destination)):
        records[f"{side}_mac"] = mac_number(mac)
        records[f"{side}_ip_high"], records[f"{side}_ip_low"] = ip_words(ip)
    usual = {
        "frame_bytes": 66, "ip_bytes": 52, "payload_bytes": 12, "src_port": 40000, "dst_port": 502,
        "tcp_window": 512, "tcp_flags": p.PSH | p.ACK, "ether_type": p.ETHER_IPV4, "ttl": 64,
        "ip_header_bytes": 20, "ip_protocol": p.IP_TCP, "traits": p.HAS_IP | p.HAS_TCP,
    }  # fmt: skip
    if fields.get("traits") == p.IS_ARP:
        usual = {"frame_bytes": 60, "ether_type": p.ETHER_ARP}
    for name, value in (usual | fields).items():
        records[name] = value
    return records


def arp_reply(seconds, source, destination):
    return frames(seconds, source, destination, traits=p.IS_ARP, operation=p.ARP_REPLY)


def in_order(*parts):
    packets = join_records(parts, p.PACKET)
    return packets.take(np.argsort(packets["time_ns"], kind="stable"))


def readings(seconds, topic, values=1.0, publisher=("", ""), **fields):
    times_ns = np.atleast_1d(at(seconds))
    rows = np.zeros(len(times_ns), READING)
    rows["time_ns"], rows["value"], rows["value_type"] = times_ns, values, ValueType.NUMERIC
    for name, value in fields.items():
        rows[name] = value
    return Readings([Channel(topic, "", *publisher)], rows)


def merged(*parts):
    whole = Readings.concatenate(parts)
    return whole.take(np.argsort(whole.rows["time_ns"], kind="stable"))


def run(packets, logged=None, *, publishes=None, inventory=()):
    """The windows and the tally of a whole run."""
    join = Join()
    output = join.on_packets(Begin("packets" if logged is None else "filebeat", inventory))
    output += join.on_packets(PacketBatch(packets, publishes or Readings()))
    output += join.on_readings(ReadingBatch(logged or Readings()))
    output += join.on_packets(End()) + join.on_readings(End())
    assert join.finished
    return split(output)


def split(output):
    tally = Tally()
    for item in output:
        tally.add(item.tally)
    return [item for item in output if isinstance(item, Window)], tally


def content(windows):
    """Which window carries a count depends on batching; only the totals are promised."""
    return [wire.encode(replace(window, tally=Tally())) for window in windows]


def names(window):
    return [device.name for device in window.devices]


def feature(window, device, name):
    row = names(window).index(device)
    if name.startswith("log_"):
        return window.physical[row, PHYSICAL_INDEX[name]]
    return window.cyber[row, CYBER_INDEX[f"network_{name}"]]
