"""What the join's kernels share: compiler options, prefetching and hashing."""

from collections.abc import Callable
from functools import lru_cache
from hashlib import blake2b
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core.cgutils import get_or_insert_function, int32_t, voidptr_t
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic, register_jitable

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


@lru_cache(maxsize=1 << 16)
def text_key(text: str) -> int:
    """A 64-bit hash that is the same in every process."""
    return int.from_bytes(
        blake2b(text.encode(errors="replace"), digest_size=8).digest(), signed=True
    )
