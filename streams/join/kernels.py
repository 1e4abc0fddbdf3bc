"""What the join's kernels share: prefetching and hashing."""

from collections.abc import Callable
from functools import lru_cache
from hashlib import blake2b
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function, int32_t, voidptr_t
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from ...schema.compiled import inlined

_CACHE_LINE_BYTES = 64

lowest_bit: Callable[[int], int] = cast(Any, trailing_zeros)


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
