"""What the join's kernels share: compiler options, hashing and an address table."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit
from numba.extending import register_jitable

from ...schema.addresses import IPV4_PREFIX

Function = TypeVar("Function", bound=Callable[..., Any])

# `_nrt` is numba's undocumented switch for reference counting, which would otherwise cost more
# than the work in each call that passes an array. Without it a kernel cannot allocate.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}


def kernel(function: Function) -> Function:
    """Compiled, cached on disk, and called from Python."""
    return cast(Function, njit(cache=True, nogil=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Compiled into the kernels that call it. Python can call it too."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


@inlined
def mix(first: Any, second: Any) -> Any:
    """A 64-bit hash of two integers, or of two int64 arrays."""
    mixed = (first * 0x2545F4914F6CDD1D + second) * 0x5851F42D4C957F2D
    mixed = (mixed ^ ((mixed >> 32) & 0xFFFFFFFF)) * 0x14057B7EF767814F
    return mixed ^ ((mixed >> 32) & 0xFFFFFFFF)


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
    last = len(table) - 1
    slot = (((high + low) * 0x5851F42D4C957F2D) >> 40) & last
    while table[slot, VALUE] != VACANT and (table[slot, LOW] != low or table[slot, HIGH] != high):
        slot = (slot + 1) & last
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


@inlined
def is_ipv4(high: int, low: int) -> bool:
    return high == 0 and low >> 32 == IPV4_PREFIX >> 32


@inlined
def is_host_address(high: int, low: int) -> bool:
    """Not unspecified, multicast or broadcast."""
    if is_ipv4(high, low):
        return 0 < (low >> 24) & 0xFF < 224
    return (high != 0 or low != 0) and (high >> 56) & 0xFF != 0xFF


@inlined
def is_private(high: int, low: int) -> bool:
    """Private-use, shared, link-local or loopback."""
    if is_ipv4(high, low):
        prefix = (low >> 16) & 0xFFFF
        return (
            prefix == 0xC0A8  # 192.168/16
            or prefix >> 8 == 10
            or prefix >> 4 == 0xAC1  # 172.16/12
            or prefix >> 6 == 0x191  # 100.64/10
            or prefix == 0xA9FE  # 169.254/16
            or prefix >> 8 == 127
        )
    prefix = (high >> 48) & 0xFFFF
    return prefix >> 9 == 0x7E or prefix >> 6 == 0x3FA or (high == 0 and low == 1)
