"""The classic pcap format: a file header, then a small header before each frame."""

import struct

import numpy as np

from ...schema.compiled import kernel
from ...schema.limits import MAX_RECORD_BYTES, SECOND_NS
from .frames import DamageError, Scanned
from .octets import Bytes, u32

_FILE_HEADER_BYTES = 24
_SECONDS, _FRACTION, _CAPTURED, _WIRE = 0, 4, 8, 12
_LONGEST_REAL_FRAME = 1 << 28  # a longer one is damage, not a frame to pass over

# The magic number gives nanoseconds per tick and the size of a frame's header.
_DIALECTS = {0xA1B2C3D4: (1000, 16), 0xA1B23C4D: (1, 16), 0xA1B2CD34: (1000, 24)}
MAGICS = frozenset(magic.to_bytes(4, order) for magic in _DIALECTS for order in ("big", "little"))
# Where `cat` has joined files, a magic number and version 2.4 stand in place of a frame's time.
_FILE_STARTS = frozenset(
    struct.pack(f"{order}IHH", magic, 2, 4) for magic in _DIALECTS for order in "<>"
)
_VERSIONS = 0x0002_0004, 0x0004_0002, 0x0200_0400, 0x0400_0200  # as they read in either order


class Pcap:
    def __init__(self) -> None:
        self._layout = False, 0, 16, 0  # byte order, dialect, link type
        self._has_begun = False

    def scan(self, data: Bytes, room: np.ndarray) -> Scanned:
        """Indexes the whole frames that `data` begins with, as far as `room` goes."""
        is_header = not self._has_begun or data[:8].tobytes() in _FILE_STARTS
        count, end = _index_frames(data, room[:0] if is_header else room, *self._layout)
        big_endian, _, header_bytes, _ = self._layout
        if count:
            return Scanned(room[:count], end)
        if is_header:
            return self._file_header(data, room)
        if len(data) < header_bytes:
            return Scanned(room[:0], 0, header_bytes)
        captured, wire = data[_CAPTURED : _WIRE + 4].view(">u4" if big_endian else "<u4").tolist()
        if captured <= MAX_RECORD_BYTES:
            return Scanned(room[:0], 0, header_bytes + captured)
        if captured > min(wire, _LONGEST_REAL_FRAME):
            raise DamageError(f"it claims to hold {captured:,} bytes")
        return Scanned(room[:0], header_bytes + captured, oversized_frames=1)

    def _file_header(self, data: Bytes, room: np.ndarray) -> Scanned:
        if len(data) < _FILE_HEADER_BYTES:
            return Scanned(room[:0], 0, _FILE_HEADER_BYTES)
        big_endian = bool(data[0] == 0xA1)
        magic, major, link = struct.unpack_from(">IH14xI" if big_endian else "<IH14xI", data.data)
        if major != 2:
            raise DamageError(f"its format's version is {major}, not 2")
        self._layout = big_endian, *_DIALECTS[magic], link & 0xFFFF  # the rest describes the FCS
        self._has_begun = True
        return Scanned(room[:0], _FILE_HEADER_BYTES)


@kernel
def _index_frames(
    data: Bytes, room: np.ndarray, big_endian: bool, tick_ns: int, header_bytes: int, link_type: int
) -> tuple[int, int]:
    """Stops before a frame that is incomplete or too long, or that may be the next file's start."""
    count = at = 0
    while count < len(room) and at + header_bytes <= len(data):
        seconds = u32(data, at + _SECONDS, big_endian)
        fraction = u32(data, at + _FRACTION, big_endian)
        captured = u32(data, at + _CAPTURED, big_endian)
        end = at + header_bytes + captured
        if captured > MAX_RECORD_BYTES or end > len(data) or (fraction in _VERSIONS and count):
            break
        frame = room[count]
        frame["time_ns"] = seconds * SECOND_NS + fraction * tick_ns
        frame["start"] = at + header_bytes
        frame["captured_bytes"] = captured
        frame["wire_bytes"] = max(captured, u32(data, at + _WIRE, big_endian))
        frame["link_type"] = link_type
        count, at = count + 1, end
    return count, at
