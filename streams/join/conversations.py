"""Who talks to whom: the site's memory of conversations, and each window's evidence from it."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct, field

from ...schema.compiled import kernel
from ...schema.limits import HISTORY_WINDOWS
from ...schema.protocols import PORT_CLASSES, PortClass
from ...schema.windows import CONVERSATION, Device
from .callers import Spells, describe_callers
from .distinct import REQUESTS, SETS, Sets
from .kernels import mix, text_key
from .kinds import SERVING

_MOST_REMEMBERED = 1 << 18
_BUSIEST, _NEWEST = 8, 8  # conversations that a window shows for each device
# Where a device has many new conversations, as in a flood, only the real ones are remembered.
_MANY_NEW, _REAL_PACKETS = 64, 4
_KEY, _FIRST, _LAST, _AGE, _ACTIVE, _ABSENT_BEFORE = range(6)  # rows of the table


class KnownConversations(Struct):
    table: np.ndarray = field(default_factory=lambda: np.zeros((6, 0), np.int64))
    """Sorted keys, the first and the last window of each, then its latest spell's `Spells`."""
    first_window: int | None = None

    def review(
        self, sets: Sets, devices: Sequence[Device], window: int, cyber: np.ndarray
    ) -> np.ndarray:
        """Fills `cyber`'s conversation columns, and returns the window's CONVERSATION evidence."""
        members, exchanges = sets.conversations()
        device, service = members["set"] // SETS, members["service"].astype(np.int64)
        name_keys = np.array([text_key(each.name) for each in devices], np.int64)
        keys = mix(mix(name_keys[device] + service, members["high"]), members["low"])

        order = keys.argsort()
        device, packets = device[order], members["packets"][order]
        recalled = self._recall(keys[order], device, packets, window)
        busiest_first = np.lexsort((-packets, device))
        order, (ages, *spells) = order[busiest_first], recalled.take(busiest_first, axis=1)

        members, exchanges = members.take(order), exchanges.take(order)
        device, service = device[busiest_first], service[order]
        talks = np.zeros(len(members), CONVERSATION)
        talks["peer_ip_high"], talks["peer_ip_low"] = members["high"], members["low"]
        talks["packets"], talks["peer_device"] = members["packets"], members["peer"]
        talks["requests"] = exchanges["messages"][:, REQUESTS]
        talks["device"], talks["serving"] = device, service & SERVING != 0
        talks["port"], talks["ip_protocol"] = service & 0xFFFF, (service >> 16) & 0xFF
        talks["age_windows"] = ages
        describe_callers(talks, exchanges, Spells(*spells), cyber)

        shown = _ranks(device) < _BUSIEST
        if len(others := np.flatnonzero((ages == 0) & ~shown)):
            is_control = PORT_CLASSES[talks["port"][others]] == PortClass.CONTROL
            others = others[np.lexsort((~is_control, device[others]))]
            shown[others[_ranks(device[others]) < _NEWEST]] = True
        return talks.compress(shown)

    def _recall(
        self, keys: np.ndarray, device: np.ndarray, packets: np.ndarray, window: int
    ) -> np.ndarray:
        """The age of each of these sorted keys, then its `Spells`, with this window in it."""
        if self.first_window is None or window < self.first_window:
            self.first_window = window if len(keys) else None
        watched = window - (self.first_window or window)
        places = self.table[_KEY].searchsorted(keys)
        columns, known = np.zeros((len(self.table), len(keys)), int), np.empty(len(keys), bool)
        _carry_on(self.table, keys, places, window, watched, columns, known)

        if not known.all():
            crowded = np.bincount(device, ~known)[device] > _MANY_NEW
            learned = np.flatnonzero(~known & (~crowded | (packets >= _REAL_PACKETS)))
            learned = learned[np.unique(keys[learned], return_index=True)[1]]
            if len(learned):
                self.table = np.insert(self.table, places[learned], columns[:, learned], axis=1)
        if self.table.shape[1] > _MOST_REMEMBERED:
            first, last = self.table[_FIRST], self.table[_LAST]
            worth = np.lexsort((last, last > first))  # those that recurred, then the recent
            self.table = self.table.take(np.sort(worth[-_MOST_REMEMBERED * 3 // 4 :]), axis=1)
        return np.vstack((np.maximum(window - columns[_FIRST], known), columns[_AGE:]))


def _ranks(sorted_groups: np.ndarray) -> np.ndarray:
    """Each element's place within its run of equal values."""
    return np.arange(len(sorted_groups)) - sorted_groups.searchsorted(sorted_groups)


@kernel
def _carry_on(
    table: np.ndarray,
    keys: np.ndarray,
    places: np.ndarray,
    window: int,
    watched: int,
    columns: np.ndarray,
    known: np.ndarray,
) -> None:
    """Gives each key its column as of this window, and updates those that `table` has."""
    for at in range(len(keys)):
        place, now = places[at], columns[:, at]
        known[at] = place < table.shape[1] and table[_KEY, place] == keys[at]
        now[_KEY], now[_FIRST], now[_LAST] = keys[at], window, window
        now[_ACTIVE], now[_ABSENT_BEFORE] = 1, min(watched, HISTORY_WINDOWS)
        if known[at]:
            before = table[:, place]
            away, now[_FIRST] = window - before[_LAST], before[_FIRST]
            if 0 <= away <= HISTORY_WINDOWS:
                now[_AGE], now[_ACTIVE] = before[_AGE] + away, before[_ACTIVE] + 1
                now[_ABSENT_BEFORE] = before[_ABSENT_BEFORE]
            else:
                now[_ABSENT_BEFORE] = HISTORY_WINDOWS if away > 0 else 0
            for row in range(len(now)):
                before[row] = now[row]
