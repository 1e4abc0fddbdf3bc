"""Who sent a frame and who received it, and the first pass that looks for newcomers."""

from typing import NamedTuple

import numpy as np

from ...schema.addresses import GROUP_MAC_BIT
from ...schema.compiled import Record, Records, inlined, kernel
from ...schema.packets import HAS_IP, IS_ARP
from ...schema.windows import NO_DEVICE
from .addresses import MAC_SPACE, VALUE, file_address, is_host_address, is_ipv4, is_private, slot_of

# A time to live tells a host's own packets from those that it forwards.
_FRESH_TTL = np.isin(np.arange(256), (30, 32, 60, 64, 100, 128, 200, 255))
_ROUTED_TTL = ~_FRESH_TTL & np.isin(
    np.arange(256), [start - hops for start in (30, 64, 128, 255) for hops in range(1, 9)]
)

# The values of sighted addresses. A MAC address that speaks for device d has SPEAKS_FOR + d.
PASSER_BY, NEWCOMER, SPEAKS_FOR = 0, 1, 2

CLAIM = np.dtype(
    [
        ("by_arp", "<i8", 2),  # the lowest and highest free IPv4 address that it used as its own
        ("by_ip", "<i8", 2),
        ("kept_its_own", "?"),
        ("sent", "?"),
        ("sent_by_mac", "?"),
    ],
    align=True,
)

OWNERS = np.dtype([(address, "<i2") for address in ("src_mac", "src_ip", "dst_mac", "dst_ip")])
"""The device that has each of a packet's addresses, or NO_DEVICE."""


class Lookup(NamedTuple):
    """The directory, as kernels read it."""

    addresses: np.ndarray  # an address table of devices
    ranges: np.ndarray  # rows of (high, low, high mask, low mask, device), narrowest first
    by_ip: np.ndarray  # by device: its MAC address does not show on this link
    holds_ip: np.ndarray  # by device: nobody else may take its IP address
    overflow: int  # the device that stands for unknown hosts once the site is full


@inlined
def has_macs(packet: Record) -> bool:
    return packet.src_mac != 0 and packet.dst_mac != 0


@inlined
def was_routed(packet: Record) -> bool:
    return packet.traits & HAS_IP != 0 and bool(_ROUTED_TTL[packet.ttl])


@inlined
def _device_of_mac(lookup: Lookup, mac: int) -> int:
    return lookup.addresses[slot_of(lookup.addresses, MAC_SPACE, mac), VALUE]


@inlined
def _device_of_ip(lookup: Lookup, high: int, low: int) -> int:
    if high == MAC_SPACE:
        return NO_DEVICE
    device = lookup.addresses[slot_of(lookup.addresses, high, low), VALUE]
    if device == NO_DEVICE and is_host_address(high, low):
        ranges = lookup.ranges
        for row in range(len(ranges)):
            if high & ranges[row, 2] == ranges[row, 0] and low & ranges[row, 3] == ranges[row, 1]:
                return ranges[row, 4]
    return device


@kernel
def find_owners(packets: Records, lookup: Lookup, owners: Records) -> None:
    for at in range(len(packets)):
        packet, owner = packets[at], owners[at]
        owner.src_mac = _device_of_mac(lookup, packet.src_mac)
        owner.dst_mac = _device_of_mac(lookup, packet.dst_mac)
        owner.src_ip = _device_of_ip(lookup, packet.src_ip_high, packet.src_ip_low)
        owner.dst_ip = _device_of_ip(lookup, packet.dst_ip_high, packet.dst_ip_low)


@inlined
def _uses_own_address(packet: Record) -> bool:
    high, low = packet.src_ip_high, packet.src_ip_low
    if not is_host_address(high, low):
        return False
    # Sixty is also what is left of 64 after four hops through the internet.
    fresh = bool(_FRESH_TTL[packet.ttl]) and (packet.ttl % 10 != 0 or is_private(high, low))
    return packet.traits & IS_ARP != 0 or fresh


@inlined
def _claim(bounds: np.ndarray, address: int) -> None:
    bounds[0] = min(bounds[0], address) if bounds[0] else address
    bounds[1] = max(bounds[1], address)


@kernel
def survey(
    packets: Records,
    owners: Records,
    lookup: Lookup,
    claims: Records,
    macs: np.ndarray,
    ips: np.ndarray,
    sighted: np.ndarray,
) -> None:
    """Files unknown addresses in `macs` and `ips`, until each is half full, and notes claims."""
    for at in range(len(packets)):
        packet = packets[at]
        high, low = packet.src_ip_high, packet.src_ip_low
        sender, owner = owners[at].src_mac, owners[at].src_ip
        linked = has_macs(packet)
        bare = packet.traits & (HAS_IP | IS_ARP) == 0

        if owner != NO_DEVICE:
            if not linked or lookup.by_ip[owner]:
                claims[owner].sent = True
        elif 2 * sighted[1] < len(ips) and is_host_address(high, low):
            if not linked:
                outsider = not is_private(high, low) and is_private(
                    packet.dst_ip_high, packet.dst_ip_low
                )
                sighted[1] += file_address(ips, high, low, PASSER_BY if outsider else NEWCOMER)
            elif not _uses_own_address(packet):
                remote = was_routed(packet) and is_private(high, low)
                sighted[1] += file_address(ips, high, low, NEWCOMER if remote else PASSER_BY)

        if not (linked or (bare and packet.src_mac != 0)):
            continue
        own = _uses_own_address(packet)
        if sender != NO_DEVICE:
            claim = claims[sender]
            claim.sent = claim.sent_by_mac = True
            if own and owner == sender:
                claim.kept_its_own = True
            elif own and is_ipv4(high, low) and (owner == NO_DEVICE or not lookup.holds_ip[owner]):
                _claim(claim.by_arp if packet.traits & IS_ARP else claim.by_ip, low)
        elif 2 * sighted[0] < len(macs) and packet.src_mac & GROUP_MAC_BIT == 0:
            value = SPEAKS_FOR + owner if own and owner != NO_DEVICE else NEWCOMER
            sighted[0] += file_address(macs, MAC_SPACE, packet.src_mac, value)

        # Until it sends, a MAC address may be a known device's as well as a router's.
        unknown = owners[at].dst_mac == NO_DEVICE and owners[at].dst_ip == NO_DEVICE
        if (
            unknown
            and linked
            and packet.dst_mac & GROUP_MAC_BIT == 0
            and 2 * sighted[0] < len(macs)
        ):
            sighted[0] += file_address(macs, MAC_SPACE, packet.dst_mac, NEWCOMER)
