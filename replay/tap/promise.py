"""What a heartbeat may promise: the time before which every frame has been read.

Frames vouch for their own times. On a silent link only the wall clock can, and only while the
pipe is empty and is known to carry the present.
"""

from ...schema.limits import SECOND_NS

CAPTURE_DELAY_NS = 2 * SECOND_NS
"""Twice the longest that tcpdump or dumpcap holds a frame back."""

_PRESENT_NS = 10 * SECOND_NS


class Promise:
    def __init__(self, *, is_local: bool) -> None:
        """`is_local` says that the frames are stamped by this host's clock, as they pass."""
        self._is_local = self._has_been_present = is_local
        self._newest_ns: int | None = None
        self._behind_ns = 0  # the frames' clock, and their way here, behind the wall clock
        self._idle_since_ns: int | None = None

    @property
    def is_live(self) -> bool:
        """False for a pipe that has carried only old frames, whose writer can be made to wait."""
        return self._has_been_present or self._newest_ns is None

    def read(self, frame_ns: int, now_ns: int) -> None:
        self._newest_ns = min(frame_ns, now_ns)
        self._has_been_present |= abs(now_ns - frame_ns) < _PRESENT_NS
        self._behind_ns = 0 if self._is_local else now_ns - self._newest_ns

    def idle(self, is_idle: bool, now_ns: int) -> None:
        self._idle_since_ns = now_ns if is_idle else None

    def woke(self, now_ns: int) -> None:
        """After the process was frozen, frames may be waiting that the reader has yet to notice."""
        self.idle(self._idle_since_ns is not None, now_ns)

    def clock_ns(self, now_ns: int) -> int | None:
        if not self.is_live:
            return None
        if self._idle_since_ns is not None and now_ns - self._idle_since_ns >= CAPTURE_DELAY_NS:
            self._newest_ns = None  # or a later promise could fall back on it
            return now_ns - self._behind_ns - CAPTURE_DELAY_NS
        return None if self._newest_ns is None else self._newest_ns - CAPTURE_DELAY_NS
