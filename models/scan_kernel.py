"""Mamba's short convolution and selective scan for CPUs, forward and backward, in float32.

The backward pass recomputes one sequence's states, so that a batch's are never stored.
"""

import numpy as np

from .lanes import (
    LANES,
    LOG2_E,
    Lanes,
    exp2,
    inlined,
    kernel,
    load,
    load_whole,
    scratch,
    sigmoid,
    softplus,
    spread,
    store,
    store_whole,
    total,
    zeros,
)


@inlined
def _convolve(
    x: np.ndarray, taps: np.ndarray, bias: np.ndarray, reverse: bool, t: int, e: int
) -> Lanes:
    mixed = load(bias, (e,))
    for lag in range(min(len(taps), len(x) - t if reverse else t + 1)):
        mixed += load(taps, (lag, e)) * load(x, (t + lag if reverse else t - lag, e))
    return mixed


@kernel
def mix_sequence(
    x: np.ndarray, taps: np.ndarray, bias: np.ndarray, reverse: bool, u: np.ndarray
) -> None:
    for e in range(0, x.shape[1], LANES):
        for t in range(len(x)):
            store(u, (t, e), _convolve(x, taps, bias, reverse, t, e))
        for t in range(len(x)):
            mixed = load(u, (t, e))
            store(u, (t, e), mixed * sigmoid(mixed))


@kernel
def mix_forward(x: np.ndarray, taps: np.ndarray, bias: np.ndarray, reverse: bool) -> np.ndarray:
    u = np.empty(x.shape, np.float32)
    for s in range(len(x)):
        mix_sequence(x[s], taps, bias, reverse, u[s])
    return u


@kernel
def mix_backward(
    x: np.ndarray, taps: np.ndarray, bias: np.ndarray, reverse: bool, du: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The gradients of x, taps and bias."""
    batch, length, channels = x.shape
    dx, dtaps = np.zeros(x.shape, np.float32), np.zeros(taps.shape, np.float32)
    dbias, dmixed = np.zeros(bias.shape, np.float32), scratch(length, LANES)
    for s in range(batch):
        sequence = x[s]
        for e in range(0, channels, LANES):
            dbias_s = zeros()
            for t in range(length):
                mixed = _convolve(sequence, taps, bias, reverse, t, e)
                gate = sigmoid(mixed)
                dmixed_t = load(du, (s, t, e)) * gate * (1 + mixed * (1 - gate))
                store_whole(dmixed, (t, 0), dmixed_t)
                dbias_s += dmixed_t
            store(dbias, (e,), load(dbias, (e,)) + dbias_s)
            for lag in range(len(taps)):
                tap, dtap = load(taps, (lag, e)), zeros()
                for earlier in range(length - lag):
                    t, source = (earlier, earlier + lag) if reverse else (earlier + lag, earlier)
                    dmixed_t = load_whole(dmixed, (t, 0))
                    store(dx, (s, source, e), load(dx, (s, source, e)) + dmixed_t * tap)
                    dtap += dmixed_t * load(x, (s, source, e))
                store(dtaps, (lag, e), load(dtaps, (lag, e)) + dtap)
    return dx, dtaps, dbias


@kernel
def scan_sequence(
    u: np.ndarray,
    raw: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    c: np.ndarray,
    reverse: bool,
    y: np.ndarray,
) -> None:
    """Adds one sequence's output to y. Of b and c, only each row's first `states` are read."""
    (length, channels), states = u.shape, len(a)
    h, rates, delta = scratch(states, LANES), scratch(states, LANES), scratch(length, LANES)
    for e in range(0, channels, LANES):
        for n in range(states):
            store_whole(h, (n, 0), zeros())
            store_whole(rates, (n, 0), load(a, (n, e)) * LOG2_E)
        for t in range(length):
            store_whole(delta, (t, 0), softplus(load(raw, (t, e))))
        for step in range(length):
            t = length - 1 - step if reverse else step
            dt, y_t = load_whole(delta, (t, 0)), load(y, (t, e))
            drive = dt * load(u, (t, e))
            for n in range(states):
                decay = exp2(dt * load_whole(rates, (n, 0)))
                state = decay * load_whole(h, (n, 0)) + drive * spread(b, (t, n))
                store_whole(h, (n, 0), state)
                y_t += state * spread(c, (t, n))
            store(y, (t, e), y_t)


@kernel
def scan_forward(
    u: np.ndarray, raw: np.ndarray, a: np.ndarray, b: np.ndarray, c: np.ndarray, reverse: bool
) -> np.ndarray:
    y = np.zeros(u.shape, np.float32)
    for s in range(len(u)):
        scan_sequence(u[s], raw[s], a, b[s], c[s], reverse, y[s])
    return y


@kernel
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
    (batch, length, channels), states = u.shape, len(a)
    du, draw = np.zeros(u.shape, np.float32), np.zeros(u.shape, np.float32)
    db, dc = np.zeros(b.shape, np.float32), np.zeros(b.shape, np.float32)
    da, delta = np.zeros(a.shape, np.float32), scratch(length, LANES)
    h, decays = scratch(length + 1, LANES), scratch(length, LANES)
    store_whole(h, (0, 0), zeros())  # h[step] is one state before that step
    for s in range(batch):
        for e in range(0, channels, LANES):
            for t in range(length):
                store_whole(delta, (t, 0), softplus(load(raw, (s, t, e))))
            # A state at a time, so that its whole past stays in the first-level cache.
            for n in range(states):
                a_n, state = load(a, (n, e)), zeros()
                for step in range(length):
                    t = length - 1 - step if reverse else step
                    dt = load_whole(delta, (t, 0))
                    decay = exp2(dt * (a_n * LOG2_E))
                    state = decay * state + dt * load(u, (s, t, e)) * spread(b, (s, t, n))
                    store_whole(decays, (step, 0), decay)
                    store_whole(h, (step + 1, 0), state)
                dh, da_n = zeros(), zeros()
                for step in range(length - 1, -1, -1):
                    t = length - 1 - step if reverse else step
                    at = (s, t, e)
                    dt, u_t, dy_t = load_whole(delta, (t, 0)), load(u, at), load(dy, at)
                    dstate = dh + dy_t * spread(c, (s, t, n))
                    dh = dstate * load_whole(decays, (step, 0))
                    dexponent = dh * load_whole(h, (step, 0))
                    ddrive = dstate * spread(b, (s, t, n))
                    da_n += dexponent * dt
                    store(du, at, load(du, at) + ddrive * dt)
                    store(draw, at, load(draw, at) + dexponent * a_n + ddrive * u_t)
                    db[s, t, n] += total(dstate * dt * u_t)
                    dc[s, t, n] += total(dy_t * load_whole(h, (step + 1, 0)))
                store(da, (n, e), load(da, (n, e)) + da_n)
            for t in range(length):
                store(draw, (s, t, e), load(draw, (s, t, e)) * sigmoid(load(raw, (s, t, e))))
    return du, draw, da, db, dc
