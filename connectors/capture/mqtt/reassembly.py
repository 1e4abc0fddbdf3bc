"""One direction of a TCP connection, cut into MQTT messages.

A run is a stretch of the stream that has been seen without a gap. Bytes within a run are repeats
and are passed over. Bytes after a gap open a new run at once, since what a capture dropped never
comes; if the gap is filled after all, the two runs join. A run is read from the first segment
that begins with a message, and keeps the bytes before that for the join.

Unfinished messages are held in a ring that all connections share, and are lost when it laps them.
"""

import numpy as np

from ....schema.compiled import Record, signed, step
from ....schema.limits import MAX_RECORD_BYTES
from ..octets import Bytes, copy, u8
from .publishes import Flow, read_publish
from .state import (
    CUT_SHORT,
    IN_READING,
    MALFORMED,
    MAX_UNSYNCED_BYTES,
    OVERSIZED,
    SYNCED,
    UNSYNCED,
    State,
)
from .syntax import CONNECT, INVALID, PUBLISH, begins_message, connect_version, fixed_header

_SEQUENCE_MASK = (1 << 32) - 1
_LONGEST_RUN = 1 << 30  # so that sequence numbers may wrap
_ALL_UNREAD = -1


@step
def accept(
    state: State, flow: Flow, runs: np.ndarray, sequence: int, captured: Bytes, wire_bytes: int
) -> None:
    at = 0
    while at < wire_bytes:
        run = runs[_run_at(state, runs, sequence + at)]
        run["used_at"] = state.segments
        at += _distance(sequence + at, run["end"])
        if at >= wire_bytes:
            return
        size, following = wire_bytes - at, -1
        for place in range(len(runs)):
            gap = _distance(run["end"], runs[place]["end"] - runs[place]["length"])
            if runs[place]["used_at"] and 0 < gap <= size:
                size, following = gap, place
        fresh = captured[at : at + size]
        _feed(state, flow, run, fresh)
        _miss(state, run, size - len(fresh))
        if following >= 0:
            _join(state, flow, run, runs[following])
        at += size


@step
def _distance(start: int, end: int) -> int:
    return (signed(end) - signed(start)) & _SEQUENCE_MASK


@step
def _extend(run: Record, size: int) -> None:
    run["end"] = (run["end"] + size) & _SEQUENCE_MASK
    run["length"] = min(run["length"] + size, _LONGEST_RUN)


@step
def _run_at(state: State, runs: np.ndarray, sequence: int) -> int:
    """The run that holds this byte or ends before it, or else a new one in the stalest's place."""
    stalest = 0
    for place in range(len(runs)):
        run = runs[place]
        if run["used_at"] and _distance(sequence, run["end"]) <= run["length"]:
            return place
        if run["used_at"] < runs[stalest]["used_at"]:
            stalest = place
    run = runs[stalest]
    abandon(state, run)
    run["end"], run["length"], run["unread_bytes"] = sequence & _SEQUENCE_MASK, 0, _ALL_UNREAD
    return stalest


@step
def _join(state: State, flow: Flow, run: Record, following: Record) -> None:
    has_been_read = following["unread_bytes"] != _ALL_UNREAD
    _keep_head(following, following["length"], following["held_bytes"])
    head = state.ring[_in_ring(state, following["head_at"], following["head_bytes"])]
    _miss(state, run, following["unread_bytes"] - len(head))
    _feed(state, flow, run, head)
    if has_been_read:
        _keep_head(run, run["length"], run["held_bytes"])
        abandon(state, run)
        run["synced"], run["skip_bytes"] = following["synced"], following["skip_bytes"]
        run["held_at"], run["held_room"] = following["held_at"], following["held_room"]
        run["held_bytes"] = following["held_bytes"]
        _extend(run, following["length"] - following["unread_bytes"])
    following["used_at"] = following["synced"] = 0


@step
def _keep_head(run: Record, unread_bytes: int, head_bytes: int) -> None:
    """What precedes a run's first message is kept, in case the gap before the run is filled."""
    if run["unread_bytes"] == _ALL_UNREAD:
        run["unread_bytes"] = unread_bytes
        run["head_at"], run["head_bytes"] = run["held_at"], head_bytes


@step
def abandon(state: State, run: Record) -> None:
    """Forgets where the next message begins, and counts a reading that was under way."""
    if run["synced"] == IN_READING:
        state.aside[CUT_SHORT] += 1
    run["synced"] = UNSYNCED
    run["held_bytes"] = run["held_room"] = run["skip_bytes"] = 0


@step
def _miss(state: State, run: Record, size: int) -> None:
    """The stream goes on for `size` bytes that the capture lacks."""
    _extend(run, size)
    if size <= run["skip_bytes"]:
        run["skip_bytes"] -= size
    else:
        abandon(state, run)


@step
def _feed(state: State, flow: Flow, run: Record, fresh: Bytes) -> None:
    _extend(run, len(fresh))
    skipped = min(signed(run["skip_bytes"]), len(fresh))
    run["skip_bytes"] -= skipped
    fresh = fresh[skipped:]
    if not len(fresh):
        return
    if run["held_bytes"] and _is_lapped(state, run["held_at"]):
        abandon(state, run)
    if not run["synced"] and begins_message(fresh):
        _keep_head(run, run["length"] - len(fresh), run["held_bytes"])
        run["synced"], run["held_bytes"] = SYNCED, 0
    if not run["synced"] and run["held_bytes"] + len(fresh) > MAX_UNSYNCED_BYTES:
        abandon(state, run)
        return
    counted_bytes = run["held_bytes"] if run["synced"] else 0
    if run["held_bytes"] or not run["synced"]:
        _hold(state, run, fresh)
        fresh = state.ring[_in_ring(state, run["held_at"], run["held_bytes"])]
        if not (run["synced"] or begins_message(fresh)):
            return
        _keep_head(run, run["length"] - len(fresh), 0)
    _read_messages(state, flow, run, fresh, counted_bytes)


@step
def _read_messages(state: State, flow: Flow, run: Record, data: Bytes, counted_bytes: int) -> None:
    """`data` begins with a message, and is all that the run holds if it holds anything."""
    connection, packet, _, to_broker = flow
    at, is_reading = 0, False
    while at < len(data):
        rest = data[at:]
        header_bytes, size = fixed_header(rest, connection["version"])
        if header_bytes == INVALID:
            state.aside[MALFORMED] += to_broker and u8(rest, 0) >> 4 == PUBLISH
            run["synced"] = UNSYNCED
            abandon(state, run)
            return
        kind = u8(rest, 0) >> 4
        if at >= counted_bytes and kind == PUBLISH:
            packet["mqtt_publishes"] = min(packet["mqtt_publishes"] + 1, 255)
        elif at >= counted_bytes and kind == CONNECT:
            packet["mqtt_connects"] = min(packet["mqtt_connects"] + 1, 255)
        is_reading = to_broker and kind == PUBLISH
        is_wanted = is_reading or (to_broker and kind == CONNECT)
        if not header_bytes or (is_wanted and len(rest) < size <= MAX_RECORD_BYTES):
            break
        if size > MAX_RECORD_BYTES:
            state.aside[OVERSIZED] += is_reading
        elif is_reading:
            read_publish(state, flow, rest[:size], header_bytes)
        elif is_wanted:
            connection["version"] = connect_version(rest[:size])
        at += size
    run["synced"] = IN_READING if is_reading and at < len(data) else SYNCED
    run["skip_bytes"] = max(at - len(data), 0)
    if at >= len(data):
        run["held_bytes"] = run["held_room"] = 0
    elif run["held_bytes"]:
        run["held_at"] += at
        run["held_bytes"] -= at
        run["held_room"] -= at
    else:
        _hold(state, run, data[at:])


@step
def _is_lapped(state: State, at: int) -> bool:
    # The margin keeps bytes whole while they are copied elsewhere in the ring.
    return state.ring_end - at > len(state.ring) // 2


@step
def _in_ring(state: State, at: int, size: int) -> slice:
    start = at & (len(state.ring) - 1)
    return slice(start, start + (0 if _is_lapped(state, at) else size))


@step
def _hold(state: State, run: Record, more: Bytes) -> None:
    ring = state.ring
    held = ring[_in_ring(state, run["held_at"], run["held_bytes"])]
    size = len(held) + len(more)
    if not len(held) or size > run["held_room"]:
        room = size + len(held) + 32  # doubling, so that a slow drip is copied only so often
        left = len(ring) - (state.ring_end & (len(ring) - 1))
        run["held_at"] = state.ring_end + (left if left < room else 0)
        run["held_room"], state.ring_end = room, run["held_at"] + room
        copy(ring[run["held_at"] & (len(ring) - 1) :], held)
    copy(ring[(run["held_at"] & (len(ring) - 1)) + len(held) :], more)
    run["held_bytes"] = size
