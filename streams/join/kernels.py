"""What the join's kernels share: compiler options, prefetching, hashing and an address table."""

from collections.abc import Callable
from ipaddress import IPv4Network
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core.cgutils import get_or_insert_function, int32_t, voidptr_t
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic, register_jitable

from ...schema.addresses import IPV4_PREFIX

Function = TypeVar("Function", bound=Callable[..., Any])

# `_nrt` is numba's undocumented switch for reference counting, which would otherwise cost more
# than the work in each call that passes an array. Without it a kernel cannot allocate.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}

_CACHE_LINE_BYTES = 64

# A structured array. Inside a kernel its elements' fields are attributes, which pyright cannot see.
if TYPE_CHECKING:
    Records = Any
else:
    Records = np.ndarray

wide: Callable[[Any], int] = cast(Any, np.int64)
"""Numba keeps a narrow unsigned field unsigned, and mixing that with int64 gives a float."""

unsigned: Callable[[Any], int] = cast(Any, np.uint64)
"""An index that cannot be negative spares each access a check for counting from the end."""

lowest_bit: Callable[[int], int] = cast(Any, trailing_zeros)


def kernel(function: Function) -> Function:
    """Compiled, cached on disk, and called from Python."""
    return cast(Function, njit(cache=True, nogil=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Compiled into the kernels that call it. Python can call it too."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


@intrinsic
def _prefetch(_: Any, array: Any, row: Any) -> Any:
    """Numba has no prefetch of its own, so this emits LLVM's."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        first = context.make_array(array)(context, builder, arguments[0]).data
        start = builder.bitcast(builder.gep(first, [arguments[1]]), voidptr_t)
        signature = ir.FunctionType(ir.VoidType(), [voidptr_t, int32_t, int32_t, int32_t])
        hint = get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        to_read, to_keep, as_data = map(int32_t, (0, 3, 1))
        for offset in range(0, context.get_abi_sizeof(first.type.pointee), _CACHE_LINE_BYTES):
            builder.call(hint, [builder.gep(start, [int32_t(offset)]), to_read, to_keep, as_data])

    return types.void(array, types.int64), generate


prefetch: Callable[[np.ndarray, int], None] = cast(Any, _prefetch)
"""Starts loading an element into the CPU's cache. It reads nothing, so any index is safe."""

AHEAD = 8
"""The turns of a loop that a prefetch is given to arrive."""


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
