"""Who is behind a finding in a feature table, which has no conversations.

Each row lists the first few addresses that sent to it. A sender is suspect if it is new to the
device, or if its own row stands out in the same window.
"""

from collections.abc import Mapping
from ipaddress import ip_address
from typing import NamedTuple

import numpy as np

from ...models.baseline.talkers import TalkerBaseline
from ...schema.addresses import ip_text
from ...schema.features import LIST_COLUMNS
from ...schema.windows import LISTED, Device, Window
from .findings import Finding, Role

_SENDERS = LIST_COLUMNS.index("network_ips_src")
_FEW, _CROWD = 8, 24  # new senders: no more than the first are named, and the second are forged
_FORGING = {"network_forged_src_count"}
_DECEIVED = {"network_forged_dst_count", "network_impersonated_count"}


class _Row(NamedTuple):
    device: Device
    role: Role
    attacked: bool  # by the model's word
    moved: set[str]
    heard: set[str]
    new: set[str]


def listed_senders(window: Window) -> np.ndarray:
    listed = np.empty(0, LISTED) if window.listed is None else window.listed
    return listed[listed["column"] == _SENDERS]


def name_peers(
    window: Window,
    findings: Mapping[int, Finding],
    slots: np.ndarray,
    talkers: TalkerBaseline,
    learned: np.ndarray,
) -> None:
    """Fills in each finding's role. No sender is new to a row that is not yet `learned`."""
    rows: dict[int, _Row] = {}
    for place, each in findings.items():
        if role := each.role:
            attacked = each.kind == "attack" and not role.acting
            moved = {clue.evidence.feature for clue in each.clues}
            rows[place] = _Row(window.devices[place], role, attacked, moved, set(), set())
    senders = listed_senders(window)
    senders = senders[np.isin(senders["device"], list(rows))]
    unheard = talkers.unheard(senders, slots) & learned[senders["device"]]
    columns = senders[["device", "high", "low"]].tolist()
    for (place, *words), is_new in zip(columns, unheard.tolist(), strict=True):
        if (ip := ip_text(*words)) not in ("", "0.0.0.0", rows[place].device.ip):
            rows[place].heard.add(ip)
            rows[place].new.update([ip] * is_new)
    by_ip = {device.ip: device for device in window.devices}
    targets = [row for row in rows.values() if row.attacked]
    suspects = [row for row in rows.values() if not row.attacked]
    for row in rows.values():
        peers = _unlisted_sources(row, suspects, by_ip) if row.attacked else []
        peers = peers or _listed_peers(row, suspects if row.attacked else targets, by_ip)
        if row.role.relaying:
            peers = _heard_by(row, targets) or _heard_by(row, suspects)
        row.role.peers = [(peer, 1 / len(peers)) for peer in peers]


def _unlisted_sources(row: _Row, suspects: list[_Row], by_ip: Mapping[str, Device]) -> list[Device]:
    """Those who hide behind another's address, or behind a router."""
    if row.moved & _DECEIVED:
        return [each.device for each in suspects if each.moved & _FORGING]
    # Strangers that are on a suspect's row too were made up by it, or passed through it.
    strangers = row.new - by_ip.keys()
    sharing = [each for each in suspects if strangers & each.heard]
    if len(strangers) >= _CROWD:
        row.role.forged = bool(sharing)
        return [each.device for each in sharing]
    row.role.carriers = {each.device.name for each in sharing}
    outsiders = {ip for each in sharing for ip in strangers & each.heard}
    return [Device(ip, "ip", ip=ip) for ip in sorted(outsiders)]


def _listed_peers(row: _Row, opposite: list[_Row], by_ip: Mapping[str, Device]) -> list[Device]:
    """Public addresses are left out, since those of cloud services change all the time."""
    ips = [ip for ip in sorted(row.new) if ip_address(ip).is_private]
    new = [by_ip.get(ip) or Device(ip, "ip", ip=ip) for ip in ips if len(ips) <= _FEW]
    met = _heard_by(row, opposite)
    return [each for each in met if each in new] or new or met


def _heard_by(row: _Row, others: list[_Row]) -> list[Device]:
    return [each.device for each in others if each.device.ip in row.heard]
