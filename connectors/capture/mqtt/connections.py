"""Which segments are MQTT, and whose.

Those to or from port 1883 are. On another port, so are those of a connection that opened with a
CONNECT, and, once it has answered one, all those of that broker.
"""

import numpy as np

from ....schema.compiled import Record, inlined, kernel, signed
from ....schema.packets import ACK, SYN
from ..octets import Bytes, mix, u8
from .reassembly import abandon, accept
from .state import MAX_SEGMENT_BYTES, PUBLISHES_MARK, TEXT_MARK, State, claim, find
from .syntax import CONNACK, INVALID, begins_message, connect_version, fixed_header

_MQTT_PORT = 1883
_FIRST_PIECE_BYTES = 16  # small clients write a message's header by itself

# A connection that has spoken twice outlasts this many segments of those that have spoken once.
_LOYALTY = 1 << 26


@kernel
def read_segments(data: Bytes, segments: np.ndarray, packets: np.ndarray, state: State) -> int:
    """Returns how many it read before the output had to be collected."""
    for number in range(len(segments)):
        if state.publish_count >= PUBLISHES_MARK or state.text_bytes >= TEXT_MARK:
            return number
        segment = segments[number]
        packet: Record = packets[segment["packet"]]
        size = min(segment["captured_bytes"], MAX_SEGMENT_BYTES)
        payload = data[segment["start"] : segment["start"] + size]
        if connect_version(payload):
            state.ports[packet["dst_port"]] = True
        if _may_listen(state, packet["dst_port"]) or _may_listen(state, packet["src_port"]):
            _read_segment(state, packet, segment, payload)
    return len(segments)


@inlined
def _may_listen(state: State, port: int) -> bool:
    return port == _MQTT_PORT or state.ports[port] > 0


@inlined
def _is_broker(state: State, port: int, endpoint: int) -> bool:
    return port == _MQTT_PORT or (state.ports[port] > 0 and find(state.brokers, endpoint) >= 0)


@inlined
def _read_segment(state: State, packet: Record, segment: Record, payload: Bytes) -> None:
    source = mix(mix(mix(1, packet["src_ip_high"]), packet["src_ip_low"]), packet["src_port"])
    target = mix(mix(mix(1, packet["dst_ip_high"]), packet["dst_ip_low"]), packet["dst_port"])
    slots = state.connection_slots
    to_broker, slot = True, find(slots, _connection_key(source, target))
    if slot < 0 and _may_listen(state, packet["src_port"]):
        to_broker, slot = False, find(slots, _connection_key(target, source))
    if packet["tcp_flags"] & SYN:
        if slot >= 0 and not packet["tcp_flags"] & ACK:
            _reopen(state, slot)
        if not len(payload):
            return
    state.segments += 1
    now = state.segments
    if slot >= 0:
        slots.worth[slot] = now + _LOYALTY
    else:
        to_broker = connect_version(payload) > 0 or _is_broker(state, packet["dst_port"], target)
        if not (to_broker or _is_broker(state, packet["src_port"], source)) or not _opens(payload):
            return
        key = _connection_key(source, target) if to_broker else _connection_key(target, source)
        slot = claim(slots, key, now)
        _reopen(state, slot)
    if not to_broker and _is_connack(payload):
        claim(state.brokers, source, now)
    sequence = segment["sequence"] + (1 if packet["tcp_flags"] & SYN else 0)
    flow = (state.connections[slot], packet, segment["packet"], to_broker)
    runs = state.runs[slot, signed(to_broker)]
    accept(state, flow, runs, sequence, payload, signed(packet["payload_bytes"]))


@inlined
def _connection_key(client: int, broker: int) -> int:
    return mix(mix(2, client), broker)


@inlined
def _opens(payload: Bytes) -> bool:
    """Whether a connection's first payload earns it a slot, which a flood of noise does not."""
    if 0 < len(payload) < _FIRST_PIECE_BYTES:
        return fixed_header(payload)[0] != INVALID
    return len(payload) > 0 and begins_message(payload)


@inlined
def _is_connack(payload: Bytes) -> bool:
    return (
        len(payload) >= 4
        and u8(payload, 0) == CONNACK << 4
        and u8(payload, 2) <= 1
        and fixed_header(payload)[1] <= len(payload)
    )


@inlined
def _reopen(state: State, slot: int) -> None:
    connection = state.connections[slot]
    state.segments += 1  # so that no two sessions share a number, and with it their aliases
    connection["session"], connection["version"] = state.segments, 0
    for side in range(2):
        for run in state.runs[slot, side]:
            abandon(state, run)
            run["used_at"] = 0
