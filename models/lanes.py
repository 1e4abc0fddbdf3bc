"""A SIMD vector of float32 for numba kernels: arithmetic, loads and stores, and activations.

LLVM's own vectoriser spends a narrow model's time on remainders and overlap checks, and keeps no
sums in registers. So kernels step through channels `LANES` at a time, and say so. Indices are
tuples, are never negative, and are not checked; an array's last axis must be contiguous.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import njit, types
from numba.core import cgutils, config
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_FEATURES = getattr(config, "CPU_FEATURES", None) or binding.get_host_cpu_features().flatten()
LANES = 32 if "+avx512f" in _FEATURES else 16
"""Two of x86's registers, so that each operation has a twin to overlap with."""

LOG2_E = math.log2(math.e)

Lanes = Any
_jit: Any = njit
kernel = _jit(cache=True, nogil=True, error_model="numpy")
inlined = _jit(forceinline=True, error_model="numpy", no_cpython_wrapper=True)

_INT, _FLOAT = ir.IntType(32), ir.FloatType()
_INTS, _FLOATS = ir.VectorType(_INT, LANES), ir.VectorType(_FLOAT, LANES)


class _LanesType(types.Type):
    pass


_LANES = _LanesType(f"float32x{LANES}")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _repeat(builder: Any, scalar: Any) -> Any:
    vector = ir.VectorType(scalar.type, LANES)(ir.Undefined)
    first = builder.insert_element(vector, scalar, _INT(0))
    return builder.shuffle_vector(first, vector, _INTS(None))


def _operation(function: Callable[..., Any], emit: Callable[..., Any]) -> None:
    """Defines a function of two operands, either of which may be a number."""

    def typer(left: Any, right: Any) -> Any:
        return _LANES if _LANES in (left, right) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = (
            value
            if kind == _LANES
            else _repeat(builder, context.cast(builder, value, kind, types.float32))
            for value, kind in zip(values, signature.args, strict=True)
        )
        return emit(builder, *operands)

    type_callable(function)(lambda _context: typer)
    for kinds in ((_LANES, _LANES), (_LANES, types.Number), (types.Number, _LANES)):
        lower_builtin(function, *kinds)(lower)


for _name, _functions in {
    "fadd": (operator.add, operator.iadd),
    "fsub": (operator.sub,),
    "fmul": (operator.mul, operator.imul),
    "fdiv": (operator.truediv,),
}.items():
    for _function in _functions:
        # Fused multiply-adds, but no reordering: `exp2` depends on how a sum rounds.
        _operation(
            _function, lambda b, x, y, name=_name: getattr(b, name)(x, y, flags=["contract"])
        )


def at_least(x: Lanes, bound: Lanes | float) -> Lanes: ...
def at_most(x: Lanes, bound: Lanes | float) -> Lanes: ...
def or_else(x: Lanes, for_nan: Lanes | float) -> Lanes: ...


_operation(at_least, lambda b, x, bound: b.select(b.fcmp_ordered("<", x, bound), bound, x))
_operation(at_most, lambda b, x, bound: b.select(b.fcmp_ordered(">", x, bound), bound, x))
_operation(or_else, lambda b, x, for_nan: b.select(b.fcmp_ordered("==", x, x), x, for_nan))


def _llvm(builder: Any, name: str, result: Any, *arguments: Any, **options: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}")
    return builder.call(function, arguments, **options)


def _locate(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, Any]:
    """The address of array[index], and how many values its row has from there on."""
    kind, index_kinds = signature.args[:2]
    array = context.make_array(kind)(context, builder, values[0])
    index = [
        context.cast(builder, value, index_kind, types.intp)
        for value, index_kind in zip(
            cgutils.unpack_tuple(builder, values[1]), index_kinds, strict=True
        )
    ]
    left = builder.sub(cgutils.unpack_tuple(builder, array.shape)[-1], index[-1])
    return cgutils.get_item_pointer(context, builder, kind, array, index), left


def _access(builder: Any, address: Any, left: Any | None, stored: Any | None) -> Any:
    """Loads or stores. With `left`, lanes past the row's end read as zero and are not written."""
    address = builder.bitcast(address, _FLOATS.as_pointer())
    if left is None:
        return builder.store(stored, address, 4) if stored else builder.load(address, align=4)
    found = cgutils.alloca_once(builder, _FLOATS)
    with builder.if_else(builder.icmp_signed(">=", left, left.type(LANES)), True) as (whole, part):
        with whole:
            value = _access(builder, address, None, stored)
            builder.store(stored or value, found)
        with part:
            places = _INTS([_INT(place) for place in range(LANES)])
            mask = builder.icmp_signed("<", places, _repeat(builder, builder.trunc(left, _INT)))
            name, where = f"v{LANES}f32.p0", (address, _INT(4), mask)
            if stored:
                _llvm(builder, f"masked.store.{name}", ir.VoidType(), stored, *where)
            else:
                value = _llvm(builder, f"masked.load.{name}", _FLOATS, *where, _FLOATS(None))
                builder.store(value, found)
    return builder.load(found)


def _accessors(bounded: bool) -> tuple[Any, Any]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, left = _locate(context, builder, signature, values)
        stored = values[2] if len(values) > 2 else None
        found = _access(builder, address, left if bounded else None, stored)
        return context.get_dummy_value() if stored else found

    def load(_typing: Any, array: Any, index: Any) -> Any:
        return _LANES(array, index), lower

    def store(_typing: Any, array: Any, index: Any, lanes: Any) -> Any:
        return types.none(array, index, lanes), lower

    return intrinsic(load), intrinsic(store)


load, store = _accessors(bounded=True)
load_whole, store_whole = _accessors(bounded=False)  # for rows that are a multiple of LANES


def _spread(_typing: Any, array: Any, index: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _repeat(builder, builder.load(_locate(context, builder, signature, values)[0]))

    return _LANES(array, index), lower


def _zeros(_typing: Any) -> Any:
    return _LANES(), lambda *_: _FLOATS(None)


def _unary(result: Any, emit: Callable[[Any, Any], Any]) -> Any:
    def typed(_typing: Any, _lanes: Any) -> Any:
        return result(_LANES), lambda _context, builder, _signature, values: emit(builder, *values)

    return intrinsic(typed)


spread: Any = intrinsic(_spread)
"""array[index] in every lane."""
zeros: Any = intrinsic(_zeros)
total = _unary(
    types.float32,
    lambda b, x: _llvm(
        b, f"vector.reduce.fadd.v{LANES}f32", _FLOAT, _FLOAT(-0.0), x, fastmath=["reassoc"]
    ),
)
_low_bits_as_exponent = _unary(
    _LANES, lambda b, x: b.bitcast(b.shl(b.bitcast(x, _INTS), _repeat(b, _INT(23))), _FLOATS)
)

_EXPONENT_LIMIT = 60.0  # far enough from subnormal numbers, which are slow
_ROUNDER = (
    1.5 * 2**23 + 127
)  # adding it leaves a whole number, with float32's bias, in the low bits
_LINE_FLOATS = 16
_ATANH = tuple(2 / power for power in range(1, 15, 2))


def _fit_powers_of_two() -> tuple[float, ...]:
    """(2^f - 1) / f for |f| <= 1/2, so that decays near one, which compound, are the most exact."""
    nodes = np.polynomial.chebyshev.chebpts1(64) / 2
    fitted = np.polynomial.polynomial.polyfit(nodes, (2**nodes - 1) / nodes, 4, w=abs(nodes))
    return tuple(fitted.tolist())


_POWERS = _fit_powers_of_two()


@inlined
def exp2(x: Lanes) -> Lanes:
    """For x <= 60, to 3e-7."""
    x = at_least(x, -_EXPONENT_LIMIT)
    rounded = x + _ROUNDER
    f = x - (rounded - _ROUNDER)
    c1, c2, c3, c4, c5 = _POWERS
    return _low_bits_as_exponent(rounded) * (1 + f * (c1 + f * (c2 + f * (c3 + f * (c4 + f * c5)))))


@inlined
def sigmoid(x: Lanes) -> Lanes:
    return 1 / (1 + exp2(at_most(x * -LOG2_E, _EXPONENT_LIMIT)))


@inlined
def softplus(x: Lanes) -> Lanes:
    """By log(1 + z) = 2 atanh(z / (2 + z)), whose series is short for z <= 1."""
    z = exp2(at_most(x, 0 - x) * LOG2_E)
    w = z / (2 + z)
    q = w * w
    c0, c1, c2, c3, c4, c5, c6 = _ATANH
    return at_least(x, 0) + w * (c0 + q * (c1 + q * (c2 + q * (c3 + q * (c4 + q * (c5 + q * c6))))))


@kernel
def scratch(rows: int, columns: int) -> np.ndarray:
    """Unfilled, and starting on a cache line: a store that straddles two is slow to read back."""
    room = np.empty(rows * columns + _LINE_FLOATS, np.float32)
    start = -(np.int64(room.ctypes.data) // 4) % _LINE_FLOATS
    return room[start : start + rows * columns].reshape(rows, columns)
