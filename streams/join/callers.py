"""Features of a device's conversations. Most show new callers apart from the background."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from ...schema.compiled import Record, Records, inlined, kernel
from ...schema.features import CYBER, YOUNG_MISSED_WINDOWS
from ...schema.limits import HISTORY_WINDOWS
from ...schema.packets import IP_ICMP, IP_UDP
from ...schema.protocols import PORT_CLASSES
from .addresses import address_table, file_address
from .distinct import REPLIES, REQUESTS
from .kernels import mix

_YOUNG_WINDOWS = 360
_PACKETS_PER_OPEN = 4  # when choosing the lead, connections count for more than volume
_HEAVY, _YOUNG = range(2)  # sorts of caller

_ROW = np.dtype([(feature.name.removeprefix("network_"), "<f8") for feature in CYBER])


class Spells(NamedTuple):
    """By conversation, in windows. A spell ends with a silence as long as a model's history."""

    age: np.ndarray
    active: np.ndarray  # those of its windows that had packets
    absent_before: np.ndarray  # at most a history's length


def describe_callers(
    talks: np.ndarray, exchanges: np.ndarray, spells: Spells, cyber: np.ndarray
) -> None:
    """`talks` is sorted by device, and then with the busiest first."""
    starts = talks["device"].searchsorted(np.arange(len(cyber) + 1, dtype=np.int32))
    callers = address_table(2 * int(talks["serving"].sum()))
    _describe(talks, exchanges, spells, starts, callers, cyber.reshape(-1).view(_ROW))


@inlined
def _duty(spells: Spells, at: int) -> float:
    return spells.active[at] / (spells.age[at] + 1)


@inlined
def _missed(spells: Spells, at: int) -> float:
    """How often it would have been seen before it began, had it been going at its rhythm."""
    return spells.absent_before[at] * _duty(spells, at) * (spells.age[at] <= _YOUNG_WINDOWS)


@inlined
def _is_new_caller(callers: np.ndarray, sort: int, talk: Record) -> bool:
    return file_address(
        callers, mix(talk.peer_ip_high, 2 * talk.device + sort), talk.peer_ip_low, 0
    )


@inlined
def _count(row: Record, talk: Record) -> None:
    if talk.serving:
        row["served_count"] += 1
        row["new-served_count"] += talk.age_windows == 0
    else:
        row["requested_count"] += 1
        row["new-requested_count"] += talk.age_windows == 0


@inlined
def _count_young(row: Record, talk: Record, exchange: Record) -> None:
    if talk.serving:
        row["young-served_count"] += 1
        row["young-served-packets_count"] += talk.packets
        row["young-opens_count"] += exchange.opens
        row["young-requests_count"] += exchange.messages[REQUESTS]
    else:
        row["young-requested_count"] += 1
        row["young-requested-packets_count"] += talk.packets
    row["young-arp_count"] += talk.packets * (talk.ip_protocol == 0)
    row["young-icmp_count"] += talk.packets * (talk.ip_protocol == IP_ICMP)
    row["young-udp_count"] += talk.packets * (talk.ip_protocol == IP_UDP)


@inlined
def _lengths(exchange: Record, side: int) -> tuple[float, float]:
    """Their mean and deviation."""
    messages = max(exchange.messages[side], 1)
    mean = exchange.bytes[side] / messages
    return mean, sqrt(max(exchange.squares[side] / messages - mean * mean, 0))


@inlined
def _describe_lead(row: Record, talk: Record, exchange: Record, spells: Spells, at: int) -> None:
    requests, replies = _lengths(exchange, REQUESTS), _lengths(exchange, REPLIES)
    row["lead-packets_count"], row["lead-opens_count"] = talk.packets, exchange.opens
    row["lead-requests_count"] = exchange.messages[REQUESTS]
    row["lead-replies_count"] = exchange.messages[REPLIES]
    row["lead-request-length_avg"], row["lead-request-length_std_deviation"] = requests
    row["lead-reply-length_avg"], row["lead-reply-length_std_deviation"] = replies
    row["lead-age"] = min(spells.age[at], HISTORY_WINDOWS)
    row["lead-duty"], row["lead-missed"] = _duty(spells, at), _missed(spells, at)
    row["lead-port-class"] = PORT_CLASSES[talk.port]


@kernel
def _describe(
    talks: Records,
    exchanges: Records,
    spells: Spells,
    starts: np.ndarray,
    callers: np.ndarray,
    rows: Records,
) -> None:
    for device in range(len(rows)):
        row, busiest, lead, lead_rank = rows[device], 0, -1, (False, -1)
        for at in range(starts[device], starts[device + 1]):
            talk, exchange = talks[at], exchanges[at]
            young = _missed(spells, at) >= YOUNG_MISSED_WINDOWS
            if at == starts[device]:
                row["top-conversation_share"] = talk.packets / row["packets_all_count"]
                row["top-port-class"] = PORT_CLASSES[talk.port]
            _count(row, talk)
            if young:
                _count_young(row, talk, exchange)
            if talk.serving and talk.ip_protocol:
                busiest = max(busiest, talk.packets)
                heavy = 3 * talk.packets >= busiest
                row["heavy-callers_count"] += heavy and _is_new_caller(callers, _HEAVY, talk)
                row["young-callers_count"] += young and _is_new_caller(callers, _YOUNG, talk)
                rank = young, _PACKETS_PER_OPEN * exchange.opens + exchange.messages[REQUESTS]
                if rank > lead_rank:
                    lead, lead_rank = at, rank
        if lead >= 0:
            _describe_lead(row, talks[lead], exchanges[lead], spells, lead)

    # A caller's own row is complete only now.
    for at in range(len(talks)):
        talk = talks[at]
        if talk.serving and talk.peer_device >= 0 and _missed(spells, at) >= YOUNG_MISSED_WINDOWS:
            row, its = rows[talk.device], rows[talk.peer_device]
            row["young-callers_reach"] = max(
                row["young-callers_reach"], its["young-requested_count"]
            )
            row["young-callers_arp"] = max(row["young-callers_arp"], its["arp-requests_src_count"])
