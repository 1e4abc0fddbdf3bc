"""Frames and capture files, made byte by byte, and what the reader makes of them."""

import io
import struct
from contextlib import nullcontext
from ipaddress import ip_address
from typing import NamedTuple

import numpy as np

from cpsnet.connectors.capture import read_captures
from cpsnet.connectors.files import Source
from cpsnet.schema.arrays import join_records
from cpsnet.schema.packets import ACK, PACKET, PSH
from cpsnet.schema.readings import Readings
from cpsnet.schema.tally import Tally

START_NS = 1_700_000_000 * 10**9
SENSOR_MAC, BROKER_MAC = "02:00:00:00:00:0a", "02:00:00:00:00:01"
SENSOR, BROKER = "10.0.0.10", "10.0.0.1"


def mac(text):
    return bytes.fromhex(text.replace(":", ""))


def ethernet(body, ether_type=0x0800, src=SENSOR_MAC, dst=BROKER_MAC):
    return mac(dst) + mac(src) + struct.pack("!H", ether_type) + body


def ipv4(body, protocol=6, src=SENSOR, dst=BROKER, *, fragment=0x4000, options=b"", length=None):
    size = 20 + len(options)
    total = size + len(body) if length is None else length
    header = struct.pack("!BxHHHBBxx", 0x40 + size // 4, total, 1, fragment, 64, protocol)
    return header + ip_address(src).packed + ip_address(dst).packed + options + body


def ipv6(body, protocol=6, src="fd00::a", dst="fd00::1", *, length=None):
    header = struct.pack("!IHBB", 6 << 28, len(body) if length is None else length, protocol, 63)
    return header + ip_address(src).packed + ip_address(dst).packed + body


def tcp(body=b"", src=40000, dst=502, *, sequence=1, flags=PSH | ACK, options=b""):
    word = (5 + len(options) // 4) << 12 | flags
    return struct.pack("!HHIIHHI", src, dst, sequence % 2**32, 1, word, 1024, 0) + options + body


def udp(body=b"", src=40000, dst=9):
    return struct.pack("!HHHH", src, dst, 8 + len(body), 0) + body


def variable(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + variable(number >> 7)


def text(value):
    return struct.pack("!H", len(value.encode())) + value.encode()


def message(first_byte, body=b""):
    return bytes([first_byte]) + variable(len(body)) + body


def connect(version=4):
    name = text("MQIsdp" if version == 3 else "MQTT")
    return message(0x10, name + bytes([version, 2, 0, 60]) + b"\0" * (version == 5) + text("id"))


CONNACK = message(0x20, b"\0\0")


def publish(topic, payload, *, packet_id=None, properties=None, flags=0):
    body = text(topic) + (struct.pack("!H", packet_id) if packet_id else b"")
    body += b"" if properties is None else variable(len(properties)) + properties
    return message(0x30 | flags | (2 if packet_id else 0), body + payload)


class Connection:
    """A client's TCP connection. Each call gives the next frame of its direction."""

    def __init__(self, client=SENSOR, port=40000, broker_port=1883, sequence=1000):
        self.client, self.ports = client, (port, broker_port)
        self.sent = self.received = sequence

    def send(self, payload, flags=PSH | ACK):
        segment = tcp(payload, *self.ports, sequence=self.sent, flags=flags)
        self.sent += len(payload) + (flags >> 1 & 1)
        return ethernet(ipv4(segment, src=self.client))

    def receive(self, payload):
        segment = tcp(payload, *reversed(self.ports), sequence=self.received)
        self.received += len(payload)
        return ethernet(ipv4(segment, src=BROKER, dst=self.client), src=BROKER_MAC, dst=SENSOR_MAC)


def pcap(frames, link=1, *, times=None, order="<", tick_ns=1000, snap=1 << 30):
    """Frames are a millisecond apart unless `times` says otherwise."""
    magic = 0xA1B2C3D4 if tick_ns == 1000 else 0xA1B23C4D
    parts = [struct.pack(f"{order}IHHIIII", magic, 2, 4, 0, 0, min(snap, 262144), link)]
    for number, frame in enumerate(frames):
        seconds, rest = divmod(START_NS + number * 10**6 if times is None else times[number], 10**9)
        kept = frame[:snap]
        parts += struct.pack(f"{order}IIII", seconds, rest // tick_ns, len(kept), len(frame)), kept
    return b"".join(parts)


def block(kind, body, order="<"):
    body += bytes(-len(body) % 4)
    length = struct.pack(f"{order}I", len(body) + 12)
    return struct.pack(f"{order}I", kind) + length + body + length


def section(order="<"):
    return block(0x0A0D0D0A, struct.pack(f"{order}IHHq", 0x1A2B3C4D, 1, 0, -1), order)


def interface(link=1, *, resolution=None, offset_s=None, order="<"):
    body = struct.pack(f"{order}HxxI", link, 0)
    body += b"" if resolution is None else struct.pack(f"{order}HHBxxx", 9, 1, resolution)
    body += b"" if offset_s is None else struct.pack(f"{order}HHq", 14, 8, offset_s)
    return block(1, body, order)


def packet_block(frame, ticks=START_NS // 1000, number=0, order="<"):
    fields = number, ticks >> 32, ticks % 2**32, len(frame), len(frame)
    return block(6, struct.pack(f"{order}5I", *fields) + frame, order)


def simple_block(frame):
    return block(3, struct.pack("<I", len(frame)) + frame)


def source(content, name="test.pcap"):
    return Source(name, lambda: nullcontext(io.BytesIO(content)))


class Read(NamedTuple):
    packets: np.ndarray
    readings: Readings
    tally: Tally

    @property
    def values(self):
        """(topic, value) of each row."""
        rows = self.readings.rows[["channel", "value"]].tolist()
        return [(self.readings.channels[channel].topic, value) for channel, value in rows]

    @property
    def content(self):
        """Equal for equal results."""
        rows = [repr(row) for row in self.readings.rows.tolist()]
        return self.packets.tolist(), self.readings.channels, rows, self.tally


def gathered(batches):
    batches, tally = list(batches), Tally()
    for batch in batches:
        tally.add(batch.tally)
    packets = join_records([batch.packets for batch in batches], PACKET)
    return Read(packets, Readings.concatenate([batch.publishes for batch in batches]), tally)


def read(*captures, **options):
    """Each capture is a file's bytes or a source."""
    sources = [
        source(capture, f"{place}.pcap") if isinstance(capture, bytes) else capture
        for place, capture in enumerate(captures)
    ]
    return gathered(read_captures(sources, **options))
