"""Features that show a device's new callers apart from its background, which would hide them."""

from typing import NamedTuple

import numpy as np

from ...schema.features import CYBER_INDEX
from ...schema.limits import HISTORY_WINDOWS
from ...schema.packets import IP_ICMP, IP_UDP
from .distinct import REPLIES, REQUESTS
from .kernels import mix
from .services import PORT_CLASSES

_YOUNG_WINDOWS = 360
_MISSED_WINDOWS = 3
_PACKETS_PER_OPEN = 4  # when choosing the lead, connections count for more than volume


class Spells(NamedTuple):
    """By conversation, in windows. A spell ends with a silence as long as a model's history."""

    age: np.ndarray
    active: np.ndarray  # those of its windows that had packets
    absent_before: np.ndarray  # at most a history's length

    @property
    def duty(self) -> np.ndarray:
        return self.active / (self.age + 1)

    @property
    def missed(self) -> np.ndarray:
        """How often it would have been seen before it began, had it been going at its rhythm."""
        return self.absent_before * self.duty


def describe_callers(
    talks: np.ndarray, exchanges: np.ndarray, spells: Spells, cyber: np.ndarray
) -> None:
    """`talks` is sorted by device, and then with the busiest first."""
    young = (spells.missed >= _MISSED_WINDOWS) & (spells.age <= _YOUNG_WINDOWS)
    _describe_young(talks, exchanges, young, cyber)
    places = np.flatnonzero(talks["serving"] & (talks["ip_protocol"] != 0))
    effort = _PACKETS_PER_OPEN * exchanges["opens"] + exchanges["messages"][:, REQUESTS]
    places = places[np.lexsort((-effort[places], ~young[places], talks["device"][places]))]
    leads = places[ranks(talks["device"][places]) == 0]
    spell = Spells(*(each[leads] for each in spells))
    _describe_leads(talks.take(leads), exchanges.take(leads), spell, cyber)


def ranks(sorted_groups: np.ndarray) -> np.ndarray:
    """Each element's place within its run of equal values."""
    return np.arange(len(sorted_groups)) - np.searchsorted(sorted_groups, sorted_groups)


def _column(cyber: np.ndarray, stem: str) -> np.ndarray:
    return cyber[:, CYBER_INDEX[f"network_{stem}"]]


def _describe_leads(
    talks: np.ndarray, exchanges: np.ndarray, spells: Spells, cyber: np.ndarray
) -> None:
    messages = exchanges["messages"]
    mean = exchanges["bytes"] / np.maximum(messages, 1)
    deviation = np.sqrt(np.maximum(exchanges["squares"] / np.maximum(messages, 1) - mean**2, 0))
    for stem, values in {
        "packets_count": talks["packets"],
        "opens_count": exchanges["opens"],
        "requests_count": messages[:, REQUESTS],
        "replies_count": messages[:, REPLIES],
        "request-length_avg": mean[:, REQUESTS],
        "request-length_std_deviation": deviation[:, REQUESTS],
        "reply-length_avg": mean[:, REPLIES],
        "reply-length_std_deviation": deviation[:, REPLIES],
        "age": np.minimum(spells.age, HISTORY_WINDOWS),
        "duty": spells.duty,
        "missed": spells.missed * (spells.age <= _YOUNG_WINDOWS),
        "port-class": PORT_CLASSES[talks["port"]],
    }.items():
        _column(cyber, f"lead-{stem}")[talks["device"]] = values


def _describe_young(
    talks: np.ndarray, exchanges: np.ndarray, young: np.ndarray, cyber: np.ndarray
) -> None:
    device, packets, serving, protocol, peer = (
        talks[name] for name in ("device", "packets", "serving", "ip_protocol", "peer_device")
    )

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

    served, requested, by_ip = young & serving, young & ~serving, protocol != 0
    busiest = np.zeros(len(cyber), np.int64)
    np.maximum.at(busiest, device, packets * (serving & by_ip))
    for stem, values in {
        "heavy-callers": callers(serving & by_ip & (3 * packets >= busiest[device])),
        "young-served": total(served),
        "young-requested": total(requested),
        "young-callers": callers(served & by_ip),
        "young-served-packets": total(served, packets),
        "young-requested-packets": total(requested, packets),
        "young-opens": total(served, exchanges["opens"]),
        "young-requests": total(served, exchanges["messages"][:, REQUESTS]),
        "young-arp": total(young & ~by_ip, packets),
        "young-icmp": total(young & (protocol == IP_ICMP), packets),
        "young-udp": total(young & (protocol == IP_UDP), packets),
    }.items():
        _column(cyber, f"{stem}_count")[:] = values
    known = served & (peer >= 0)
    for stem, of_peer in (("reach", "young-requested_count"), ("arp", "arp-requests_src_count")):
        theirs = _column(cyber, of_peer)[peer[known]]
        np.maximum.at(_column(cyber, f"young-callers_{stem}"), device[known], theirs)
