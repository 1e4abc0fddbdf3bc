"""Which device a reading belongs to.

In order: the inventory entry that names its topic; its publisher, where the reading says; the
one device that is seen publishing the topic. Failing these, it is a sensor of its own.
"""

from collections import Counter
from heapq import nlargest

import numpy as np
from msgspec import Struct, field

from ...schema.limits import DEVICE_IDLE_WINDOWS, MAX_DEVICES
from ...schema.readings import Channel, Readings
from ...schema.windows import OVERFLOW_DEVICE, Device, Suspect
from .kernels import text_key
from .probation import Probation
from .roster import Roster

_MOST_TOPICS = 100_000
_LONGEST_NAME = 200
_SHARED_WINDOWS = 64  # a topic stays shared for this long after a second publisher
_SETTLED_WINDOWS = 3  # of publishing, after which a second publisher is an intruder
_ACCEPTED_WINDOWS = 360  # after which it is a colleague
_REVIEW_WINDOWS = 360


class _Owner(Struct, array_like=True):
    name: str
    last: int  # the last window in which it published
    windows: int = 1
    rival_first: int = 0
    rival_last: int = 0

    def is_shared(self, window: int) -> bool:
        return abs(window - self.rival_last) <= _SHARED_WINDOWS


class _Sensor(Struct, array_like=True):
    device: Device
    last: int


class Topics(Struct):
    owners: dict[str, _Owner] = {}
    sensors: dict[str, _Sensor] = {}  # devices that only the readings show, by name
    newcomers: Probation = field(default_factory=Probation)

    def learn(self, publishes: Readings, roster: Roster, window: int) -> Counter[Suspect]:
        """Ties topics to their publishers, and counts publishes on another device's topic."""
        firsts = publishes.rows["channel"][publishes.rows["position"] == 0]
        counts = np.bincount(firsts, minlength=len(publishes.channels)).tolist()
        published: Counter[tuple[str, int]] = Counter()
        for channel, count in zip(publishes.channels, counts, strict=True):
            row = roster.by_address(channel.mac, channel.ip)
            if count and row is not None:
                published[_short(channel.topic), row] += count

        intrusions: Counter[Suspect] = Counter()
        # The inventory's owner goes first, so that it wins a topic that is new to both.
        for topic, row in sorted(published, key=lambda it: (roster.by_topic(it[0]) != it[1], it)):
            name, owner = roster.devices[row].name, self.owners.get(topic)
            if owner is None or _has_left(owner, name, roster, window):
                self.owners[topic] = _Owner(name, window)
            elif owner.name == name:
                owner.windows, owner.last = owner.windows + 1, window
            else:
                if not owner.is_shared(window):
                    listed = roster.by_topic(topic) == roster.by_name[owner.name]
                    owner.rival_first = window if listed or owner.windows >= _SETTLED_WINDOWS else 0
                owner.rival_last = window
                if window - owner.rival_first < _ACCEPTED_WINDOWS:
                    intrusions[Suspect(roster.by_name[owner.name], row)] += published[topic, row]

        if len(self.owners) > _MOST_TOPICS:
            kept = nlargest(
                _MOST_TOPICS // 2, self.owners.items(), key=lambda it: (it[1].windows, it[1].last)
            )
            self.owners = dict(kept)
        return intrusions

    def attribute(
        self, readings: Readings, roster: Roster, window: int
    ) -> tuple[list[Device], np.ndarray]:
        """The devices that follow the roster's in this window, and each channel's row."""
        if window % _REVIEW_WINDOWS == 0:
            idle_since = window - DEVICE_IDLE_WINDOWS
            self.sensors = {name: s for name, s in self.sensors.items() if s.last >= idle_since}
        rows = [self._row(channel, roster, window) for channel in readings.channels]
        names: dict[int, str] = {}
        strangers: dict[str, Device] = {}
        for place, (channel, row) in enumerate(zip(readings.channels, rows, strict=True)):
            if row is None:
                device = _stand_in(channel)
                names[place] = device.name
                if device.name not in self.sensors and device.name not in roster.by_name:
                    strangers.setdefault(device.name, device)
            elif self.sensors and not (channel.mac or channel.ip):
                self.sensors.pop(_short(channel.topic), None)  # its device is now known
        if strangers:
            self._admit(strangers, len(roster.devices), window)

        for name in self.sensors.keys() & roster.by_name.keys():
            del self.sensors[name]
        extra = {name: row for row, name in enumerate(self.sensors, len(roster.devices))}
        overflow = roster.by_name.get(OVERFLOW_DEVICE, extra.get(OVERFLOW_DEVICE, -1))
        for place, name in names.items():
            rows[place] = roster.by_name.get(name, extra.get(name, overflow))
            if name in extra:
                self.sensors[name].last = window
        return [sensor.device for sensor in self.sensors.values()], np.array(rows, np.int64)

    def _row(self, channel: Channel, roster: Roster, window: int) -> int | None:
        row = roster.by_topic(channel.topic)
        if row is not None:
            return row
        if channel.mac or channel.ip:
            return roster.by_address(channel.mac, channel.ip)
        owner = self.owners.get(_short(channel.topic))
        return None if owner is None or owner.is_shared(window) else roster.by_name.get(owner.name)

    def _admit(self, strangers: dict[str, Device], other_devices: int, window: int) -> None:
        keys = np.array([text_key(name) for name in strangers], np.int64)
        admitted = self.newcomers.admits(keys, window).tolist()
        for device in (d for d, admit in zip(strangers.values(), admitted, strict=True) if admit):
            if other_devices + len(self.sensors) >= MAX_DEVICES:
                device = Device(OVERFLOW_DEVICE, "overflow")
            self.sensors[device.name] = _Sensor(device, window)


def _has_left(owner: _Owner, publisher: str, roster: Roster, window: int) -> bool:
    replaced = owner.name != publisher and abs(window - owner.last) > _ACCEPTED_WINDOWS
    return replaced or owner.name not in roster.by_name


def _stand_in(channel: Channel) -> Device:
    if channel.mac:
        return Device(channel.mac, "mac", channel.mac, channel.ip)
    if channel.ip:
        return Device(channel.ip, "ip", ip=channel.ip)
    return Device(_short(channel.topic), "topic")


def _short(topic: str) -> str:
    """A topic can be 64 KiB long, which is too long to keep, or to name a device."""
    if len(topic) <= _LONGEST_NAME:
        return topic
    return f"{topic[: _LONGEST_NAME - 17]}~{text_key(topic) & (1 << 64) - 1:016x}"
