"""Mamba's short convolution and selective scan for CPUs, forward and backward, in float32.

Channels are the last axis of every array and the innermost loop, which LLVM vectorises.
The backward pass recomputes one sequence's states, so that a batch's are never stored.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

_kernel = njit(cache=True, fastmath=True, nogil=True, error_model="numpy")

_LOG2_E = np.float32(math.log2(math.e))
_LOWEST_EXPONENT = np.float32(-60)  # far enough from subnormal numbers, which are slow
_ZERO, _HALF, _ONE, _TWO = np.array([0, 0.5, 1, 2], np.float32)
_TAYLOR = tuple(np.float32(math.log(2) ** power / math.factorial(power)) for power in range(7))
_ATANH = tuple(np.float32(2 / power) for power in range(1, 15, 2))


def _lower_power_of_two(_typing: Any, _whole: Any) -> Any:
    def lower(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        int32 = ir.IntType(32)
        exponent = builder.add(builder.fptosi(arguments[0], int32), int32(127))
        return builder.bitcast(builder.shl(exponent, int32(23)), ir.FloatType())

    return types.float32(types.float32), lower


_power_of_two: Any = intrinsic(_lower_power_of_two)


@_kernel
def _exp(x: np.float32) -> np.float32:
    """For x <= 0, to 2e-7. A call to libm would stop the loop around it from vectorising."""
    x = max(x * _LOG2_E, _LOWEST_EXPONENT)
    whole = np.floor(x + _HALF)
    f = x - whole
    c0, c1, c2, c3, c4, c5, c6 = _TAYLOR
    return _power_of_two(whole) * (
        c0 + f * (c1 + f * (c2 + f * (c3 + f * (c4 + f * (c5 + f * c6)))))
    )


@_kernel
def _sigmoid(x: np.float32) -> np.float32:
    small = _exp(-abs(x))
    return (_ONE if x > 0 else small) / (_ONE + small)


@_kernel
def _softplus(values: np.ndarray, out: np.ndarray) -> None:
    """By log(1 + z) = 2 atanh(z / (2 + z)), whose series is short for z <= 1."""
    c0, c1, c2, c3, c4, c5, c6 = _ATANH
    values, out = values.ravel(), out.ravel()
    for place in range(len(values)):
        z = _exp(-abs(values[place]))
        w = z / (_TWO + z)
        q = w * w
        series = c0 + q * (c1 + q * (c2 + q * (c3 + q * (c4 + q * (c5 + q * c6)))))
        out[place] = max(values[place], _ZERO) + w * series


@_kernel
def _convolve(
    x: np.ndarray, taps: np.ndarray, bias: np.ndarray, reverse: bool, out: np.ndarray
) -> None:
    length, channels = x.shape
    for t in range(length):
        for e in range(channels):
            out[t, e] = bias[e]
        for lag in range(min(len(taps), length - t if reverse else t + 1)):
            source = t + lag if reverse else t - lag
            for e in range(channels):
                out[t, e] += taps[lag, e] * x[source, e]


@_kernel
def mix_forward(x: np.ndarray, taps: np.ndarray, bias: np.ndarray, reverse: bool) -> np.ndarray:
    u = np.empty(x.shape, np.float32)
    for s in range(len(x)):
        _convolve(x[s], taps, bias, reverse, u[s])
        values = u[s].ravel()
        for place in range(len(values)):
            values[place] *= _sigmoid(values[place])
    return u


@_kernel
def mix_backward(
    x: np.ndarray, taps: np.ndarray, bias: np.ndarray, reverse: bool, du: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The gradients of x, taps and bias."""
    batch, length, channels = x.shape
    dx, dtaps = np.zeros(x.shape, np.float32), np.zeros(taps.shape, np.float32)
    dbias, mixed = np.zeros(bias.shape, np.float32), np.empty((length, channels), np.float32)
    for s in range(batch):
        _convolve(x[s], taps, bias, reverse, mixed)
        for t in range(length):
            for e in range(channels):
                gate = _sigmoid(mixed[t, e])
                mixed[t, e] = du[s, t, e] * gate * (_ONE + mixed[t, e] * (_ONE - gate))
                dbias[e] += mixed[t, e]
            for lag in range(min(len(taps), length - t if reverse else t + 1)):
                source = t + lag if reverse else t - lag
                for e in range(channels):
                    dx[s, source, e] += mixed[t, e] * taps[lag, e]
                    dtaps[lag, e] += mixed[t, e] * x[s, source, e]
    return dx, dtaps, dbias


@_kernel
def scan_forward(
    u: np.ndarray, raw: np.ndarray, a: np.ndarray, b: np.ndarray, c: np.ndarray, reverse: bool
) -> np.ndarray:
    batch, length, channels = u.shape
    y, delta = np.zeros(u.shape, np.float32), np.empty((length, channels), np.float32)
    for s in range(batch):
        _softplus(raw[s], delta)
        h = np.zeros(a.shape, np.float32)
        for step in range(length):
            t = length - 1 - step if reverse else step
            for n in range(len(a)):
                b_t, c_t = b[s, t, n], c[s, t, n]
                for e in range(channels):
                    dt = delta[t, e]
                    state = _exp(dt * a[n, e]) * h[n, e] + dt * u[s, t, e] * b_t
                    h[n, e] = state
                    y[s, t, e] += state * c_t
    return y


@_kernel
def scan_backward(
    u: np.ndarray,
    raw: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    c: np.ndarray,
    reverse: bool,
    dy: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """The gradients of u, raw, a, b and c."""
    batch, length, channels = u.shape
    states = len(a)
    du, draw = np.zeros(u.shape, np.float32), np.zeros(u.shape, np.float32)
    da = np.zeros(a.shape, np.float32)
    db, dc = np.zeros(b.shape, np.float32), np.zeros(b.shape, np.float32)
    h = np.zeros((length + 1, states, channels), np.float32)  # h[step] is the state before it
    decay = np.zeros((length, states, channels), np.float32)
    delta = np.empty((length, channels), np.float32)
    for s in range(batch):
        _softplus(raw[s], delta)
        for step in range(length):
            t = length - 1 - step if reverse else step
            for n in range(states):
                b_t = b[s, t, n]
                for e in range(channels):
                    dt = delta[t, e]
                    kept = _exp(dt * a[n, e])
                    decay[step, n, e] = kept
                    h[step + 1, n, e] = kept * h[step, n, e] + dt * u[s, t, e] * b_t
        dh = np.zeros(a.shape, np.float32)
        for step in range(length - 1, -1, -1):
            t = length - 1 - step if reverse else step
            for n in range(states):
                b_t, c_t = b[s, t, n], c[s, t, n]
                db_t = dc_t = _ZERO
                for e in range(channels):
                    dt, u_t, dy_t = delta[t, e], u[s, t, e], dy[s, t, e]
                    dstate = dh[n, e] + dy_t * c_t
                    dbefore = dstate * decay[step, n, e]
                    dexponent = dbefore * h[step, n, e]
                    dh[n, e] = dbefore
                    da[n, e] += dexponent * dt
                    du[s, t, e] += dstate * dt * b_t
                    draw[s, t, e] += dexponent * a[n, e] + dstate * u_t * b_t
                    db_t += dstate * dt * u_t
                    dc_t += dy_t * h[step + 1, n, e]
                db[s, t, n], dc[s, t, n] = db_t, dc_t
            for e in range(channels):
                draw[s, t, e] *= _sigmoid(raw[s, t, e])
    return du, draw, da, db, dc
