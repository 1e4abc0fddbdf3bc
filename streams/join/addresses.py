"""Addresses inside kernels: a hash table of them, and which are hosts' and private."""

from ipaddress import IPv4Network

import numpy as np

from ...schema.addresses import IPV4_PREFIX
from ...schema.compiled import inlined, kernel, unsigned

# An address table has open addressing and rows of (high word, low word, value).
HIGH, LOW, VALUE = 0, 1, 2
VACANT = -1
MAC_SPACE = -1
"""The high word under which MAC addresses are filed. As IPv6 it is multicast, so never a host."""


def address_table(capacity: int) -> np.ndarray:
    return np.full((2 << max(capacity, 8).bit_length(), 3), VACANT, np.int64)


@inlined
def slot_of(table: np.ndarray, high: int, low: int) -> int:
    """Where the address is, or would go."""
    last = unsigned(len(table) - 1)
    slot = unsigned(((high + low) * 0x5851F42D4C957F2D) >> 40) & last
    while table[slot, VALUE] != VACANT and (table[slot, LOW] != low or table[slot, HIGH] != high):
        slot = (slot + unsigned(1)) & last
    return slot


@inlined
def file_address(table: np.ndarray, high: int, low: int, value: int) -> bool:
    """Keeps the larger value, so that order does not matter. True if the address is new."""
    slot = slot_of(table, high, low)
    before = table[slot, VALUE]
    table[slot, HIGH], table[slot, LOW], table[slot, VALUE] = high, low, max(before, value)
    return before == VACANT


@kernel
def file_addresses(table: np.ndarray, rows: np.ndarray) -> None:
    for row in range(len(rows)):
        file_address(table, rows[row, HIGH], rows[row, LOW], rows[row, VALUE])


_PUBLIC, _PRIVATE, _NO_HOST = range(3)
_IPV4_SCOPES = np.full(1 << 16, _PUBLIC, np.uint8)  # by an address's first 16 bits
for _scope, _networks in {
    _PRIVATE: "10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.168.0.0/16",
    _NO_HOST: "0.0.0.0/8 224.0.0.0/3",
}.items():
    for _network in map(IPv4Network, _networks.split()):
        _IPV4_SCOPES[int(_network[0]) >> 16 : (int(_network[-1]) >> 16) + 1] = _scope


@inlined
def is_ipv4(high: int, low: int) -> bool:
    return high == 0 and low >> 32 == IPV4_PREFIX >> 32


@inlined
def is_host_address(high: int, low: int) -> bool:
    """Not unspecified, multicast or broadcast."""
    if is_ipv4(high, low):
        return _IPV4_SCOPES[(low >> 16) & 0xFFFF] != _NO_HOST
    return (high != 0 or low != 0) and (high >> 56) & 0xFF != 0xFF


@inlined
def is_private(high: int, low: int) -> bool:
    if is_ipv4(high, low):
        return _IPV4_SCOPES[(low >> 16) & 0xFFFF] == _PRIVATE
    prefix = (high >> 48) & 0xFFFF
    return prefix >> 9 == 0xFC00 >> 9 or prefix >> 6 == 0xFE80 >> 6 or (high == 0 and low == 1)
