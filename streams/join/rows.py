"""Builds a window's rows from what the two feeds sealed for it."""

from collections.abc import Sequence
from functools import cached_property
from typing import get_args

import numpy as np
from msgspec import Struct, field

from ...schema.arrays import join_records
from ...schema.classes import Label, Part
from ...schema.features import CYBER, CYBER_INDEX, PHYSICAL
from ...schema.inventory import Inventory
from ...schema.limits import WINDOW_NS
from ...schema.messages import Begin
from ...schema.readings import Readings
from ...schema.tally import Reason, Tally
from ...schema.windows import LISTED, Device, Window
from .packet_feed import PacketWindow
from .physical import describe
from .reading_feed import ReadingWindow
from .roster import Roster
from .topics import Topics

_INTRUSIONS = CYBER_INDEX["network_topic-intrusions_count"]


class RowBuilder(Struct, dict=True):
    listing: bool = False
    devices: list[Device] = []  # as the last packet window had them
    topics: Topics = field(default_factory=Topics)
    main_topics: dict[str, str] = {}  # by device name, where the inventory gives none
    has_seen_publishes: bool = False
    sequence: int = 0

    def build(
        self, begin: Begin, packets: PacketWindow | None, logged: ReadingWindow | None, tally: Tally
    ) -> Window:
        either = packets or logged
        assert either is not None
        index = either.index
        if packets:
            self.devices = packets.devices
            self.has_seen_publishes |= len(packets.publishes.rows) > 0
            if begin.readings_from == "packets" and self.has_seen_publishes:
                logged = ReadingWindow(index, packets.state, packets.publishes)
        roster = self._current_roster(begin.inventory)
        intrusions = self.topics.learn(packets.publishes, roster, index) if packets else {}

        readings = logged.readings if logged else Readings()
        extra, channel_rows = self.topics.attribute(readings, roster, index)
        devices = self.devices + extra if extra else self.devices
        if (channel_rows < 0).any():
            known = readings.take(channel_rows[readings.rows["channel"]] >= 0)
            tally.put_aside(Reason.UNKNOWN_DEVICE, readings.messages - known.messages)
            readings, channel_rows = known, channel_rows[channel_rows >= 0]

        window = Window(
            sequence=self.sequence,
            index=index,
            packet_feed=packets.state if packets else "absent",
            reading_feed=logged.state if logged else "absent",
            belated=bool(packets and packets.belated),
            devices=devices,
            cyber=np.full((len(devices), len(CYBER)), np.nan),
            physical=np.zeros((len(devices), len(PHYSICAL))),
            truth=None if begin.truth is None else _labels_at(begin.truth, index, devices),
            tally=tally,
        )
        self.sequence += 1
        if packets and packets.state == "up":
            # A sensor with no address cannot be seen on the wire, so its cyber row stays unknown.
            window.cyber[: len(packets.cyber)] = packets.cyber
            window.conversations, window.listed = packets.conversations, packets.listed
            for suspect, count in intrusions.items():
                window.cyber[suspect.device, _INTRUSIONS] += count
            window.suspects = list(dict.fromkeys([*packets.suspects, *intrusions]))
        if window.reading_feed != "up":
            window.physical[:] = np.nan
        elif len(readings.rows):
            main_topics = self._main_topics(readings, channel_rows, devices, roster)
            physical = describe(readings, channel_rows, len(devices), main_topics)
            window.physical, window.sensors, window.sensor_names, listed = physical
            if self.listing:
                parts = [listed] if window.listed is None else [window.listed, listed]
                window.listed = join_records(parts, LISTED)
        return window

    @cached_property
    def _roster(self) -> Roster:
        return Roster([], ())

    def _current_roster(self, inventory: Inventory) -> Roster:
        if self._roster.devices is not self.devices or self._roster.inventory is not inventory:
            self._roster = Roster(self.devices, inventory)
        return self._roster

    def _main_topics(
        self,
        readings: Readings,
        channel_rows: np.ndarray,
        devices: Sequence[Device],
        roster: Roster,
    ) -> dict[int, str]:
        """The inventory's, or else the first in alphabetical order when the device first spoke."""
        if len(self.main_topics) > len(devices):
            names = {device.name for device in devices}
            self.main_topics = {name: t for name, t in self.main_topics.items() if name in names}
        main_topics: dict[int, str] = {}
        for row, channel in zip(channel_rows.tolist(), readings.channels, strict=True):
            if row not in main_topics:
                listed = roster.main_topics.get(row)
                main_topics[row] = listed or self.main_topics.setdefault(
                    devices[row].name, channel.topic
                )
        return main_topics


def _labels_at(truth: Sequence[Label], window: int, devices: Sequence[Device]) -> dict[str, Label]:
    """By device name. A device that plays several parts is first of all a target."""
    current = [it for it in truth if it.start_ns // WINDOW_NS <= window <= it.end_ns // WINDOW_NS]
    if not current:
        return {}
    names = {alias: d.name for d in devices for alias in (d.ip, d.mac, d.name) if alias}
    current.sort(key=lambda label: -get_args(Part).index(label.part))
    return {names[label.device]: label for label in current if label.device in names}
