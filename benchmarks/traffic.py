"""Made-up captures of any size: 74-byte TCP frames among a plant's devices."""

from pathlib import Path

import numpy as np

_RECORD = np.dtype(
    [
        ("seconds", "<u4"), ("microseconds", "<u4"), ("captured", "<u4"), ("length", "<u4"),
        ("dst_vendor", ">u2"), ("dst_mac", ">u4"), ("src_vendor", ">u2"), ("src_mac", ">u4"),
        ("ether_type", ">u2"), ("version", ">u2"), ("ip_length", ">u2"), ("id", ">u2"),
        ("fragment", ">u2"), ("ttl", "u1"), ("protocol", "u1"), ("ip_checksum", ">u2"),
        ("src_ip", ">u4"), ("dst_ip", ">u4"), ("src_port", ">u2"), ("dst_port", ">u2"),
        ("sequence", ">u4"), ("acknowledged", ">u4"), ("flags", ">u2"), ("window", ">u2"),
        ("tcp_checksum", ">u4"), ("payload", "V20"),
    ]
)  # fmt: skip
_FILE_HEADER = np.array([0xA1B2C3D4, 0x00040002, 0, 0, 65535, 1], "<u4").tobytes()
_SERVICES = (502, 102, 44818, 4840, 80, 443)
_CONNECTIONS_PER_DEVICE = 10
_CHUNK = 500_000
START_S = 1_750_000_000


def write_capture(
    path: Path, packets: int, *, devices: int = 40, rate: float = 100_000, forged: float = 0
) -> Path:
    """`forged` is the share of SYNs to one device from random addresses and ports."""
    rng = np.random.default_rng(0)
    connections = devices * _CONNECTIONS_PER_DEVICE
    hosts = rng.integers(1, devices + 1, (2, connections))
    ports = np.stack((rng.integers(49152, 65536, connections), rng.choice(_SERVICES, connections)))
    with path.open("wb") as file:
        file.write(_FILE_HEADER)
        for first in range(0, packets, _CHUNK):
            size = min(_CHUNK, packets - first)
            frames = np.zeros(size, _RECORD)
            microseconds = ((first + np.arange(size)) * 1e6 / rate).astype(np.int64)
            frames["seconds"], frames["microseconds"] = divmod(
                START_S * 10**6 + microseconds, 10**6
            )
            frames["captured"] = frames["length"] = 74
            frames["ether_type"], frames["version"], frames["ip_length"] = 0x0800, 0x4500, 60
            frames["fragment"], frames["ttl"], frames["protocol"] = 0x4000, 64, 6
            frames["flags"] = rng.choice((0x5010, 0x5018), size)
            frames["window"] = rng.integers(500, 65536, size)
            connection, sender = rng.integers(0, connections, size), rng.integers(0, 2, size)
            for side, end in (("src", sender), ("dst", 1 - sender)):
                frames[f"{side}_vendor"], frames[f"{side}_mac"] = 0x0200, hosts[end, connection]
                frames[f"{side}_ip"] = 0x0A000000 + hosts[end, connection]
                frames[f"{side}_port"] = ports[end, connection]
            flood = np.flatnonzero(rng.random(size) < forged)
            for name, value in {
                "src_mac": 2, "dst_mac": 1, "dst_ip": 0x0A000001, "dst_port": 80, "flags": 0x5002,
                "src_ip": rng.integers(1 << 24, 224 << 24, len(flood)),
                "src_port": rng.integers(1024, 65536, len(flood)),
            }.items():  # fmt: skip
                frames[name][flood] = value
            file.write(frames.tobytes())
    return path
