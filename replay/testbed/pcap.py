"""Records to a nanosecond pcap file.

Headers and stored payloads are written. Filler is not: its frames are cut short, as a small
snapshot length would cut them, and keep their true length.
"""

from pathlib import Path
from struct import pack

import numpy as np
from numba import njit

from ...schema.addresses import BROADCAST_MAC
from .frames import (
    ACK,
    ARP,
    ARP_REPLY,
    FIN,
    FRAGMENT_OFFSET,
    ICMPV6,
    IGMP,
    IPV4,
    IPV6,
    LLC,
    SYN,
    TCP,
    UDP,
    UNREACHABLE,
)
from .traffic import Traffic

NANOSECOND_MAGIC, ETHERNET, LINUX_SLL = 0xA1B23C4D, 1, 113
RECORD_HEADER, SHORTEST_FRAME, LONGEST_HEADERS = 16, 60, 128
FRAMES_AT_ONCE = 1 << 16


def write_pcap(
    path: Path, frames: np.ndarray, order: np.ndarray, traffic: Traffic, epoch_ns: int
) -> None:
    """Writes `frames[order]`, which must be in time order."""
    plant = traffic.plant
    macs = np.array([host.mac for host in plant.hosts], np.int64)
    contents = np.frombuffer(bytes(traffic.contents), np.uint8)
    sequences = traffic.dice.integers(0, 1 << 31, 2 * traffic.connections)
    shortest = SHORTEST_FRAME * plant.pads_frames
    stored = frames["length"] * (frames["content"] > 0)
    with path.open("wb") as file:
        link = ETHERNET if plant.has_macs else LINUX_SLL
        file.write(pack("<IHHiIII", NANOSECOND_MAGIC, 2, 4, 0, 0, 1 << 18, link))
        for first in range(0, len(order), FRAMES_AT_ONCE):
            chosen = order[first : first + FRAMES_AT_ONCE]
            out = np.zeros(len(chosen) * LONGEST_HEADERS + int(stored[chosen].sum()), np.uint8)
            used = _encode(
                out, frames, chosen, macs, contents, sequences, epoch_ns, plant.has_macs, shortest
            )
            file.write(out[:used].data)


@njit("int64(uint8[::1], int64, int64, int64)", cache=True)
def _put(out: np.ndarray, at: int, size: int, value: int) -> int:
    """Big-endian. Like all the functions below, it returns the next free place."""
    for place in range(size):
        out[at + place] = (value >> 8 * (size - 1 - place)) & 0xFF
    return at + size


@njit("void(uint8[::1], int64, int64, int64)", cache=True)
def _checksum(out: np.ndarray, start: int, end: int, at: int) -> None:
    total = 0
    for place in range(start, end, 2):
        total += out[place] * 256 + out[place + 1]
    _put(out, at, 2, 0xFFFF - ((total - 1) % 0xFFFF + 1 if total else 0))


@njit(cache=True)
def _arp(out: np.ndarray, at: int, frame: np.void, source_mac: int, destination_mac: int) -> int:
    at = _put(out, at, 8, 0x0001_0800_0604_0000 + frame["flags"])
    at = _put(out, _put(out, at, 6, source_mac), 4, frame["source_ip"])
    at = _put(out, at, 6, destination_mac if frame["flags"] == ARP_REPLY else 0)
    return _put(out, at, 4, frame["destination_ip"])


@njit(cache=True)
def _ipv4(out: np.ndarray, start: int, frame: np.void, carried: int, serial: int) -> int:
    at = _put(out, _put(out, start, 2, 0x4500), 2, 20 + carried)
    at = _put(out, at, 2, frame["datagram"] if frame["datagram"] else serial)
    at = _put(out, at, 2, frame["fragment"])
    at = _put(out, _put(out, at, 1, frame["ttl"]), 1, frame["protocol"]) + 2
    at = _put(out, _put(out, at, 4, frame["source_ip"]), 4, frame["destination_ip"])
    _checksum(out, start, at, start + 10)
    return at


@njit(cache=True)
def _ipv6(out: np.ndarray, at: int, frame: np.void, carried: int, source_mac: int) -> int:
    """From a link-local address to the link's group that `destination_ip` numbers."""
    at = _put(out, _put(out, at, 4, 0x6000_0000), 2, carried)
    at = _put(out, _put(out, at, 1, frame["protocol"]), 1, frame["ttl"])
    at = _put(out, _put(out, at, 2, 0xFE80) + 8, 6, source_mac)
    return _put(out, _put(out, at, 2, 0xFF02) + 10, 4, frame["destination_ip"])


@njit(cache=True)
def _tcp(out: np.ndarray, at: int, frame: np.void, sequences: np.ndarray) -> int:
    stream, flags, options = int(frame["stream"]), int(frame["flags"]), int(frame["options"])
    at = _put(out, _put(out, at, 2, frame["source_port"]), 2, frame["destination_port"])
    advance = frame["length"] + (flags & (SYN | FIN) != 0)
    if not frame["repeat"]:
        sequences[stream] += advance
    at = _put(out, at, 4, sequences[stream] - advance)
    at = _put(out, at, 4, sequences[stream ^ 1] if flags & ACK else 0)
    at = _put(out, at, 2, (20 + options) << 10 | flags)
    at = _put(out, at, 2, frame["window"]) + 4
    end = at + options
    if frame["mss"]:
        at = _put(out, at, 4, 0x0204_0000 + frame["mss"])
        if options >= 12:  # the window scale, and permission for selective acknowledgements
            at = _put(out, at, 4, 0x0103_0307)
            at = _put(out, at, 2, 0x0402) if options == 20 else _put(out, at, 4, 0x0101_0402)
    elif options:
        at = _put(out, at, 2, 0x0101)
    if at < end:  # a timestamp
        _put(out, _put(out, at, 2, 0x080A), 4, int(frame["time"] * 1000))
    return end


@njit(cache=True)
def _transport(out: np.ndarray, at: int, frame: np.void, sequences: np.ndarray) -> int:
    protocol, kind = frame["protocol"], frame["flags"]
    if protocol == TCP:
        return _tcp(out, at, frame, sequences)
    if protocol == UDP:
        _put(out, _put(out, at, 2, frame["source_port"]), 2, frame["destination_port"])
        _put(out, at + 4, 2, 8 + frame["length"] + frame["remainder"])
        _put(out, at + 6, 2, 0xFFFF if frame["ether_type"] == IPV6 else 0)  # IPv6 forbids none
    else:
        _put(out, _put(out, at, 1, kind), 1, 3 if kind == UNREACHABLE else 0)  # 3: a closed port
        if protocol == IGMP:
            _put(out, at + 4, 4, frame["destination_ip"])
        if protocol != ICMPV6:
            _checksum(out, at, at + 8, at + 2)
    return at + 8


@njit(cache=True)
def _encode(
    out: np.ndarray,
    frames: np.ndarray,
    chosen: np.ndarray,
    macs: np.ndarray,
    contents: np.ndarray,
    sequences: np.ndarray,
    epoch_ns: int,
    has_macs: bool,
    shortest: int,
) -> int:
    at = 0
    for index in chosen:
        frame: np.void = frames[int(index)]
        start = at + RECORD_HEADER
        ether_type, filler = int(frame["ether_type"]), int(frame["length"])
        source_mac = int(macs[frame["sender"]])
        destination_mac = BROADCAST_MAC if frame["broadcast"] else int(macs[frame["receiver"]])
        if has_macs:
            at = _put(out, _put(out, start, 6, destination_mac), 6, source_mac)
        else:
            at = _put(out, start, 6, 0x0000_0001_0006) + 8  # to us, on Ethernet, from six zeros
        at = _put(out, at, 2, 3 + filler if ether_type == LLC else ether_type)

        if ether_type == ARP:
            at = _arp(out, at, frame, source_mac, destination_mac)
        elif ether_type == LLC:
            at = _put(out, at, 3, 0x424203)  # spanning tree
        elif ether_type in (IPV4, IPV6):
            header = at
            at += 20 if ether_type == IPV4 else 40
            carried = at
            if not frame["fragment"] & FRAGMENT_OFFSET:
                at = _transport(out, at, frame, sequences)
            if ether_type == IPV4:
                _ipv4(out, header, frame, at - carried + filler, index)
            else:
                _ipv6(out, header, frame, at - carried + filler, source_mac)

        if frame["content"]:
            for place in range(filler):
                out[at + place] = contents[frame["content"] + place]
            at, filler = at + filler, 0
        length = max(at - start + filler, shortest)
        if not filler:
            at = start + length
        time_ns = epoch_ns + int(frame["time"] * 1e9)
        words = (time_ns // 10**9, time_ns % 10**9, at - start, length)
        for place in range(RECORD_HEADER):
            out[start - RECORD_HEADER + place] = (words[place // 4] >> 8 * (place % 4)) & 0xFF
    return at
