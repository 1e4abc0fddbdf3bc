"""The pcapng format: sections of blocks. Python reads the rare ones that describe the rest."""

import struct
from collections.abc import Iterator

import numpy as np

from ...schema.compiled import Record, inlined, kernel, signed
from ...schema.limits import MAX_RECORD_BYTES, SECOND_NS
from .frames import NO_TIME, DamageError, Scanned
from .octets import Bytes, u16, u32

MAGIC = b"\n\r\r\n"
BYTE_ORDERS = {b"\x1a\x2b\x3c\x4d": ">", b"\x4d\x3c\x2b\x1a": "<"}

_INTERFACE_BLOCK, _OLD_PACKET_BLOCK, _SIMPLE_PACKET_BLOCK, _PACKET_BLOCK = 1, 2, 3, 6
_SECTION_BLOCK = int.from_bytes(MAGIC)
_PACKET_BLOCKS = (_OLD_PACKET_BLOCK, _SIMPLE_PACKET_BLOCK, _PACKET_BLOCK)
_LENGTH, _INTERFACE, _TICKS_HIGH, _TICKS_LOW, _CAPTURED, _WIRE, _FRAME = 4, 8, 12, 16, 20, 24, 28
_SIMPLE_WIRE, _SIMPLE_FRAME = 8, 12
_MAJOR_VERSION = 12
_EMPTY_BLOCK_BYTES = 12
_LONGEST_BLOCK = MAX_RECORD_BYTES + (1 << 16)  # a frame and its comments
_LONGEST_REAL_BLOCK = 1 << 28  # a longer one is damage, not a block to pass over
_RESOLUTION_OPTION, _OFFSET_OPTION = 9, 14
_MAX_INTERFACES = 1 << 16
_LAST_SECOND = (1 << 32) - 1

_INTERFACE_RECORD = np.dtype(
    [
        ("link_type", "<i8"),
        ("snap_bytes", "<i8"),
        ("ticks_per_s", "<u8"),
        ("offset_s", "<i8"),
    ]
)


class Pcapng:
    def __init__(self) -> None:
        self._order = "<"
        self._interfaces = np.empty(_MAX_INTERFACES, _INTERFACE_RECORD)
        self._interface_count = 0

    def scan(self, data: Bytes, room: np.ndarray) -> Scanned:
        """Indexes the whole frames that `data` begins with, as far as `room` goes."""
        interfaces = self._interfaces[: self._interface_count]
        count, end = _index_frames(data, room, self._order == ">", interfaces)
        if end:
            return Scanned(room[:count], end)
        if len(data) < _EMPTY_BLOCK_BYTES:
            return Scanned(room[:0], 0, _EMPTY_BLOCK_BYTES)
        return self._unusual_block(data, room[:0])

    def _unusual_block(self, data: Bytes, no_frames: np.ndarray) -> Scanned:
        if data[:4].tobytes() == MAGIC:
            if (order := BYTE_ORDERS.get(data[8:12].tobytes())) is None:
                raise DamageError("its section header has no byte order")
            self._order, self._interface_count = order, 0
        kind, length = struct.unpack_from(f"{self._order}II", data.data)
        if length % 4 or not _EMPTY_BLOCK_BYTES <= length <= _LONGEST_REAL_BLOCK:
            raise DamageError(f"a block claims to hold {length:,} bytes")
        if length > _LONGEST_BLOCK and kind != _INTERFACE_BLOCK:
            return Scanned(no_frames, length, oversized_frames=kind in _PACKET_BLOCKS)
        if len(data) < length <= _LONGEST_BLOCK:
            return Scanned(no_frames, 0, length)
        if length > _LONGEST_BLOCK or data[4:8].tobytes() != data[length - 4 : length].tobytes():
            raise DamageError("a block does not end where its length says")
        if kind == _SECTION_BLOCK:
            (major,) = struct.unpack_from(f"{self._order}H", data.data, _MAJOR_VERSION)
            if major != 1:
                raise DamageError(f"its format's version is {major}, not 1")
        elif kind == _INTERFACE_BLOCK:
            self._add_interface(data[8 : length - 4].tobytes())
        elif kind in _PACKET_BLOCKS and length <= MAX_RECORD_BYTES:
            raise DamageError("a frame is longer than its block, or its interface is not described")
        return Scanned(no_frames, length, oversized_frames=kind in _PACKET_BLOCKS)

    def _add_interface(self, body: bytes) -> None:
        if len(body) < 8 or self._interface_count == _MAX_INTERFACES:
            raise DamageError("an interface's description is too short, or is one too many")
        link_type, snap_bytes = struct.unpack_from(f"{self._order}HxxI", body)
        ticks_per_s, offset_s = 10**6, 0
        for code, value in self._options(body[8:]):
            if code == _RESOLUTION_OPTION and value:
                ticks_per_s = (2 if value[0] & 0x80 else 10) ** (value[0] & 0x7F)
            elif code == _OFFSET_OPTION and len(value) == 8:
                (offset_s,) = struct.unpack(f"{self._order}q", value)
        if ticks_per_s >= 1 << 64:
            raise DamageError("an interface's clock is finer than a timestamp can hold")
        self._interfaces[self._interface_count] = link_type, snap_bytes, ticks_per_s, offset_s
        self._interface_count += 1

    def _options(self, options: bytes) -> Iterator[tuple[int, bytes]]:
        at = 0
        while at + 4 <= len(options):
            code, length = struct.unpack_from(f"{self._order}HH", options, at)
            if code == 0:
                return
            yield code, options[at + 4 : at + 4 + length]
            at += 4 + length + -length % 4


@kernel
def _index_frames(
    data: Bytes, room: np.ndarray, big_endian: bool, interfaces: np.ndarray
) -> tuple[int, int]:
    """Stops before a block that is incomplete, is faulty or describes later ones."""
    count = at = 0
    while count < len(room) and at + _EMPTY_BLOCK_BYTES <= len(data):
        kind, length = u32(data, at, big_endian), u32(data, at + _LENGTH, big_endian)
        if kind in (_SECTION_BLOCK, _INTERFACE_BLOCK):
            break
        if length & 3 or not _EMPTY_BLOCK_BYTES <= length <= min(len(data) - at, _LONGEST_BLOCK):
            break
        block = data[at : at + length]
        if u32(block, length - 4, big_endian) != length:
            break
        if kind in _PACKET_BLOCKS:
            if not _index_frame(block, kind, big_endian, interfaces, room[count]):
                break
            room[count]["start"] += at
            count += 1
        at += length
    return count, at


@inlined
def _index_frame(
    block: Bytes, kind: int, big_endian: bool, interfaces: np.ndarray, frame: Record
) -> bool:
    start = _SIMPLE_FRAME if kind == _SIMPLE_PACKET_BLOCK else _FRAME
    space = len(block) - 4 - start
    if space < 0:
        return False
    if kind == _PACKET_BLOCK:
        number = u32(block, _INTERFACE, big_endian)
    else:
        number = u16(block, _INTERFACE, big_endian) if kind == _OLD_PACKET_BLOCK else 0
    if number >= len(interfaces):
        return False
    interface = interfaces[number]
    if kind == _SIMPLE_PACKET_BLOCK:
        wire = u32(block, _SIMPLE_WIRE, big_endian)
        captured = min(wire, space, interface["snap_bytes"] or space)
        frame["time_ns"] = NO_TIME
    else:
        wire, captured = u32(block, _WIRE, big_endian), u32(block, _CAPTURED, big_endian)
        ticks = u32(block, _TICKS_HIGH, big_endian) << 32 | u32(block, _TICKS_LOW, big_endian)
        frame["time_ns"] = _time_ns(ticks, interface)
    frame["start"] = start
    frame["captured_bytes"] = captured
    frame["wire_bytes"] = max(captured, wire)
    frame["link_type"] = interface["link_type"]
    return captured <= min(space, MAX_RECORD_BYTES)


@inlined
def _time_ns(ticks: int, interface: Record) -> int:
    ticks_per_s = interface["ticks_per_s"]
    whole, rest = divmod(np.uint64(ticks), ticks_per_s)
    if not 0 <= float(whole) + interface["offset_s"] <= _LAST_SECOND or signed(whole) < 0:
        return NO_TIME
    if ticks_per_s < 1 << 33:
        fraction_ns = signed(rest) * SECOND_NS // signed(ticks_per_s)
    elif ticks_per_s % np.uint64(SECOND_NS) == 0:
        fraction_ns = signed(rest // (ticks_per_s // np.uint64(SECOND_NS)))
    else:  # a power of two, by which floats divide exactly
        fraction_ns = signed(rest / ticks_per_s * SECOND_NS)
    return (signed(whole) + interface["offset_s"]) * SECOND_NS + fraction_ns
