"""Who talks to whom: the site's memory of conversations, and each window's evidence from it."""

from collections.abc import Sequence
from functools import lru_cache
from hashlib import blake2b

import numpy as np
from msgspec import Struct, field

from ...schema.features import CYBER_INDEX
from ...schema.limits import HISTORY_WINDOWS
from ...schema.protocols import PortClass
from ...schema.windows import CONVERSATION, Device
from .callers import Spells, describe_callers, ranks
from .distinct import REQUESTS, SETS, Sets
from .kernels import mix
from .kinds import SERVING
from .services import PORT_CLASSES

_MOST_REMEMBERED = 1 << 18
_BUSIEST, _NEWEST = 8, 8  # conversations that a window shows for each device
# Where a device has many new conversations, as in a flood, only the real ones are remembered.
_MANY_NEW, _REAL_PACKETS = 64, 4


@lru_cache(maxsize=1 << 16)
def text_key(text: str) -> int:
    """A 64-bit hash that is the same in every process."""
    return int.from_bytes(
        blake2b(text.encode(errors="replace"), digest_size=8).digest(), signed=True
    )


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

        order = np.lexsort((keys, -members["packets"], device))
        members, exchanges = members.take(order), exchanges.take(order)
        device, service, keys = device[order], service[order], keys[order]
        talks = np.zeros(len(members), CONVERSATION)
        talks["peer_ip_high"], talks["peer_ip_low"] = members["high"], members["low"]
        talks["packets"], talks["peer_device"] = members["packets"], members["peer"]
        talks["requests"] = exchanges["messages"][:, REQUESTS]
        talks["device"], talks["serving"] = device, service & SERVING != 0
        talks["port"], talks["ip_protocol"] = service & 0xFFFF, (service >> 16) & 0xFF
        talks["age_windows"], spells = self._recall(keys, talks, window)

        new, serving, rank = talks["age_windows"] == 0, talks["serving"], ranks(device)
        for stem, which in (
            ("served", serving),
            ("requested", ~serving),
            ("new-served", new & serving),
            ("new-requested", new & ~serving),
        ):
            cyber[:, CYBER_INDEX[f"network_{stem}_count"]] = np.bincount(device, which, len(cyber))
        top, port_classes = rank == 0, PORT_CLASSES[talks["port"]]
        share = talks["packets"][top] / cyber[device[top], CYBER_INDEX["network_packets_all_count"]]
        cyber[device[top], CYBER_INDEX["network_top-conversation_share"]] = share
        cyber[device[top], CYBER_INDEX["network_top-port-class"]] = port_classes[top]

        describe_callers(talks, exchanges, spells, cyber)

        shown = rank < _BUSIEST
        others = np.flatnonzero(new & ~shown)
        others = others[np.lexsort((port_classes[others] != PortClass.CONTROL, device[others]))]
        shown[others[ranks(device[others]) < _NEWEST]] = True
        return talks.take(np.flatnonzero(shown))

    def _recall(
        self, keys: np.ndarray, talks: np.ndarray, window: int
    ) -> tuple[np.ndarray, Spells]:
        """The age of each of these conversations, and its spell, with this window in it."""
        if self.first_window is None or window < self.first_window:
            self.first_window = window if len(keys) else None
        watched = window - (self.first_window or window)
        places = np.searchsorted(self.table[0], keys)
        known = places < self.table.shape[1]
        known[known] = self.table[0, places[known]] == keys[known]
        columns = np.stack((keys, *np.full((2, len(keys)), window), *np.zeros((3, len(keys)), int)))
        columns[:, known] = self.table[:, places[known]]
        _, first, last, age, active, absent_before = columns
        away = np.where(known, window - last, watched)
        goes_on = known & (away >= 0) & (away <= HISTORY_WINDOWS)
        age[:], active[:] = (age + away) * goes_on, active * goes_on + 1
        absent_before[~goes_on], last[:] = away[~goes_on].clip(0, HISTORY_WINDOWS), window
        self.table[:, places[known]] = columns[:, known]

        crowded = np.bincount(talks["device"], ~known)[talks["device"]] > _MANY_NEW
        learned = np.flatnonzero(~known & (~crowded | (talks["packets"] >= _REAL_PACKETS)))
        if len(learned):
            learned = learned[np.unique(keys[learned], return_index=True)[1]]
            self.table = np.insert(self.table, places[learned], columns[:, learned], axis=1)
        if self.table.shape[1] > _MOST_REMEMBERED:
            _, first, last = self.table[:3]
            worth = np.lexsort((last, last > first))  # those that recurred, then the recent
            self.table = self.table[:, np.sort(worth[-_MOST_REMEMBERED * 3 // 4 :])]
        return np.maximum(window - first, known), Spells(age, active, absent_before)
