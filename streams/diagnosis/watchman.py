"""Findings about the site itself: dead feeds, gaps in time, new devices, too many devices."""

import numpy as np
from msgspec import Struct

from ...models.baseline import SensorBaseline
from ...schema.documents import Evidence
from ...schema.features import CYBER_INDEX
from ...schema.limits import HISTORY_WINDOWS, WINDOW_NS, WINDOW_S
from ...schema.windows import Window
from .attribution import is_errand
from .findings import Cause, Clue, Finding

_PUBLISHES = CYBER_INDEX["network_mqtt-publishes_count"]
_SENT = CYBER_INDEX["network_packets_src_count"]
_LONGEST_QUIET = 360  # windows, where no sensor's rhythm is known
_LONGEST_UNHEARD = 36  # the same, counting those with publishes on the wire
_DISCOVERY_WINDOWS = 30
_SETTLED_WINDOWS = 8_640  # by then, even a device that seldom speaks has been met
_MOST_NEWCOMERS = 1_000
_MOST_ERRANDS = 100  # packets in a window


class Watchman(Struct):
    windows: int = 0
    index: int | None = None  # of the latest window that was not belated
    from_packets: bool = False  # a feature table, whose gaps are no news, has no conversations
    packets_until_ns: int | None = None  # the end of the last window with the feed up
    readings_until_ns: int | None = None
    silence: int = 0  # windows since the last reading
    unheard: int = 0  # those of them with publishes on the wire
    wire_shows_publishes: bool = False
    readings_dead: bool = False
    lurkers: dict[str, None] = {}  # new devices that have only run errands so far

    def jumps(self, window: Window) -> bool:
        if self.index is None or window.belated:
            return False
        return not 0 < window.index - self.index <= HISTORY_WINDOWS

    def watch_feeds(self, window: Window, sensors: SensorBaseline) -> list[Finding]:
        findings = []
        if self.jumps(window) and self.from_packets and self.index is not None:
            jump_s = float((window.index - self.index - 1) * WINDOW_S)
            clue = Clue(1, Evidence("", "clock", "jump in time", "s", jump_s, 0.0, 0.0, 0.0))
            since_ns = min(self.index + 1, window.index) * WINDOW_NS
            findings.append(Finding("feed", Cause.GAP, 1, clues=[clue], since_ns=since_ns))
        self.windows += 1
        self.from_packets |= bool(len(window.conversations)) or window.packet_feed != "up"

        if window.packet_feed == "up":
            self.packets_until_ns = window.start_ns + WINDOW_NS
        elif window.packet_feed == "down" and self.packets_until_ns is not None:
            findings.append(Finding("feed", Cause.PACKET_FEED, 1, since_ns=self.packets_until_ns))
        if not window.belated:
            self.index = window.index
        elif window.reading_feed != "up":
            return findings  # its readings were judged the first time
        self._listen(window, sensors)
        if self.readings_dead:
            findings.append(Finding("feed", Cause.READING_FEED, 1, since_ns=self.readings_until_ns))
        return findings

    def hearing(self, window: Window) -> bool:
        """Whether a sensor that says nothing in this window is itself silent."""
        return window.reading_feed != "absent" and not self.readings_dead

    def watch_devices(self, window: Window, newcomers: np.ndarray) -> list[Finding]:
        """At first every device is new. Until the site has settled, so are the shy ones."""
        findings = []
        for row in np.flatnonzero(newcomers).tolist():
            device = window.devices[row]
            if device.origin == "overflow":
                findings.append(Finding("new_device", Cause.OVERFLOW, 1, device))
            elif device.origin == "inventory" or self.windows <= _DISCOVERY_WINDOWS:
                continue
            elif self.windows > _SETTLED_WINDOWS:
                findings.append(Finding("new_device", Cause.NEW_DEVICE, 1, device))
            elif len(self.lurkers) < _MOST_NEWCOMERS:
                self.lurkers[device.name] = None
        if self.lurkers:
            talks = window.conversations
            busy = window.cyber[:, _SENT] > _MOST_ERRANDS
            busy[talks["device"][~talks["serving"] & ~is_errand(talks)]] = True
            for row in np.flatnonzero(busy).tolist():
                if (device := window.devices[row]).name in self.lurkers:
                    del self.lurkers[device.name]
                    findings.append(Finding("new_device", Cause.NEW_DEVICE, 1, device))
        return findings

    def _listen(self, window: Window, sensors: SensorBaseline) -> None:
        """A reading feed goes `down` whenever its sensors pause, which need not be its fault."""
        published = bool((window.cyber[:, _PUBLISHES] > 0).any())
        if (window.physical[:, 0] > 0).any():
            self.readings_until_ns = window.start_ns + WINDOW_NS
            self.wire_shows_publishes |= published
            self.silence, self.unheard, self.readings_dead = 0, 0, False
            return
        if window.reading_feed == "absent" or self.readings_until_ns is None:
            self.readings_dead = False
            return
        self.silence += 1
        self.unheard += published and self.silence > 1
        if np.isfinite(patience := sensors.patience()):
            overdue = self.silence > patience
        else:
            overdue = self.silence > _LONGEST_QUIET or self.unheard > _LONGEST_UNHEARD
        wire_is_quiet = (
            window.packet_feed == "up" and self.wire_shows_publishes and not self.unheard
        )
        self.readings_dead |= window.reading_feed == "down" and overdue and not wire_is_quiet
