"""Who talks to whom: the site's memory of conversations, and each window's evidence from it."""

from collections.abc import Sequence
from functools import lru_cache
from hashlib import blake2b

import numpy as np
from msgspec import Struct, field

from ...schema.features import CYBER_INDEX
from ...schema.packets import IP_ICMP, IP_UDP
from ...schema.protocols import PortClass
from ...schema.windows import CONVERSATION, Device
from .accumulate import SERVING
from .distinct import CONVERSATIONS, SETS
from .kernels import mix
from .services import PORT_CLASSES
from .totals import PACKETS

_MOST_REMEMBERED = 1 << 18
_YOUNG_WINDOWS = 128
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
    table: np.ndarray = field(default_factory=lambda: np.zeros((3, 0), np.int64))
    """Sorted keys, then the first and the last window of each."""

    def review(
        self, members: np.ndarray, devices: Sequence[Device], window: int, cyber: np.ndarray
    ) -> np.ndarray:
        """Fills `cyber`'s conversation columns, and returns the window's CONVERSATION evidence."""
        members = members.take(np.flatnonzero(members["set"] % SETS == CONVERSATIONS))
        device, service = members["set"] // SETS, members["service"].astype(np.int64)
        name_keys = np.array([text_key(each.name) for each in devices], np.int64)
        keys = mix(mix(name_keys[device] + service, members["high"]), members["low"])

        order = np.lexsort((keys, -members["packets"], device))
        members, device, service, keys = (
            members.take(order),
            device[order],
            service[order],
            keys[order],
        )
        talks = np.zeros(len(members), CONVERSATION)
        talks["peer_ip_high"], talks["peer_ip_low"] = members["high"], members["low"]
        talks["packets"], talks["peer_device"] = members["packets"], members["peer"]
        talks["device"], talks["serving"] = device, service & SERVING != 0
        talks["port"], talks["ip_protocol"] = service & 0xFFFF, (service >> 16) & 0xFF
        talks["age_windows"] = self._ages(keys, talks, window)

        new, serving, rank = talks["age_windows"] == 0, talks["serving"], _ranks(device)
        for stem, which in (
            ("served", serving),
            ("requested", ~serving),
            ("new-served", new & serving),
            ("new-requested", new & ~serving),
        ):
            cyber[:, CYBER_INDEX[f"network_{stem}_count"]] = np.bincount(device, which, len(cyber))
        top, port_classes = rank == 0, PORT_CLASSES[talks["port"]]
        share = talks["packets"][top] / cyber[device[top], PACKETS]
        cyber[device[top], CYBER_INDEX["network_top-conversation_share"]] = share
        cyber[device[top], CYBER_INDEX["network_top-port-class"]] = port_classes[top]

        if len(talks):
            watched = window - int(self.table[1].min(initial=window))
            _describe_young(talks, talks["age_windows"] <= min(watched // 2, _YOUNG_WINDOWS), cyber)

        shown = rank < _BUSIEST
        others = np.flatnonzero(new & ~shown)
        others = others[np.lexsort((port_classes[others] != PortClass.CONTROL, device[others]))]
        shown[others[_ranks(device[others]) < _NEWEST]] = True
        return talks.take(np.flatnonzero(shown))

    def _ages(self, keys: np.ndarray, talks: np.ndarray, window: int) -> np.ndarray:
        known_keys, first, last = self.table
        places = np.searchsorted(known_keys, keys)
        known = places < len(known_keys)
        known[known] = known_keys[places[known]] == keys[known]
        ages = np.zeros(len(keys), np.int64)
        ages[known] = np.maximum(window - first[places[known]], 1)
        last[places[known]] = window

        crowded = np.bincount(talks["device"], ~known)[talks["device"]] > _MANY_NEW
        learned = np.unique(keys[~known & (~crowded | (talks["packets"] >= _REAL_PACKETS))])
        if len(learned):
            columns = np.stack((learned, *np.full((2, len(learned)), window)))
            self.table = np.insert(
                self.table, np.searchsorted(known_keys, learned), columns, axis=1
            )
        if self.table.shape[1] > _MOST_REMEMBERED:
            _, first, last = self.table
            worth = np.lexsort((last, last > first))  # those that recurred, then the recent
            self.table = self.table[:, np.sort(worth[-_MOST_REMEMBERED * 3 // 4 :])]
        return ages


def _describe_young(talks: np.ndarray, young: np.ndarray, cyber: np.ndarray) -> None:
    """An attack's conversations are seldom old, so these columns show it without its background.

    `talks` is sorted by device, and then with the busiest first.
    """
    device, packets, serving, protocol, peer = (
        talks[name] for name in ("device", "packets", "serving", "ip_protocol", "peer_device")
    )

    def column(stem: str) -> np.ndarray:
        return cyber[:, CYBER_INDEX[f"network_{stem}"]]

    def total(which: np.ndarray, weights: np.ndarray | int = 1) -> np.ndarray:
        return np.bincount(device, which * weights, len(cyber))

    def callers(which: np.ndarray) -> np.ndarray:
        places = np.flatnonzero(which)
        keys = mix(
            mix(talks["peer_ip_high"][places], device[places].astype(np.int64)),
            talks["peer_ip_low"][places],
        )
        firsts = places[np.unique(keys, return_index=True)[1]]
        return np.bincount(device[firsts], minlength=len(cyber))

    served, by_ip = young & serving, protocol != 0
    busiest = np.zeros(len(cyber), np.int64)
    np.maximum.at(busiest, device, packets * (serving & by_ip))
    column("heavy-callers_count")[:] = callers(serving & by_ip & (3 * packets >= busiest[device]))
    column("young-served_count")[:] = total(served)
    column("young-callers_count")[:] = callers(served & by_ip)
    for stem, which in (
        ("served-packets", served),
        ("requested-packets", young & ~serving),
        ("arp", young & ~by_ip),
        ("icmp", young & (protocol == IP_ICMP)),
        ("udp", young & (protocol == IP_UDP)),
    ):
        column(f"young-{stem}_count")[:] = total(which, packets)
    known = served & (peer >= 0)
    for stem, of_peer in (
        ("reach", total(young & ~serving)),
        ("arp", column("arp-requests_src_count")),
    ):
        np.maximum.at(column(f"young-callers_{stem}"), device[known], of_peer[peer[known]])
    places = np.flatnonzero(young & by_ip)
    top = places[_ranks(device[places]) == 0]
    column("young-port-class")[device[top]] = PORT_CLASSES[talks["port"][top]]


def _ranks(sorted_groups: np.ndarray) -> np.ndarray:
    """Each element's place within its run of equal values."""
    return np.arange(len(sorted_groups)) - np.searchsorted(sorted_groups, sorted_groups)
