"""A feature table's rows, gathered into the windows that the join would have made."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import numpy as np

from ..schema.classes import BENIGN, UNKNOWN, Label
from ..schema.inventory import Inventory
from ..schema.limits import MAX_DEVICES, WINDOW_NS
from ..schema.messages import JoinOutput
from ..schema.tally import Reason, Tally
from ..schema.windows import LISTED, Device, FeedState, RunEnd, Window
from .tables import TableRow


def grid_index(start_ns: int) -> int:
    """DataSense's windows start with their run. Each goes where most of it lies."""
    return (start_ns + WINDOW_NS // 2) // WINDOW_NS


def windows_of(
    rows: Iterable[TableRow], inventory: Inventory, tally: Tally
) -> Iterator[JoinOutput]:
    """`rows` are in time order. `tally` has what their reader set aside."""
    names = _Names(inventory)
    busy_until: dict[str, int] = {}
    sequence = 0
    for index, in_window in groupby(rows, lambda row: grid_index(row.start_ns)):
        busy_until = {name: ns for name, ns in busy_until.items() if ns > (index - 1) * WINDOW_NS}
        kept: dict[Device, TableRow] = {}
        for row in in_window:
            device = names.device(row)
            if row.start_ns < busy_until.get(device.name, 0):
                tally.put_aside(Reason.OVERLAPPING)
            elif len(kept) == MAX_DEVICES:
                tally.put_aside(Reason.OVERFLOW)
            else:
                kept[device] = row
                busy_until[device.name] = row.start_ns + WINDOW_NS
        if kept:
            yield _window(sequence, index, list(kept), list(kept.values()), tally)
            sequence, tally = sequence + 1, Tally()
    yield RunEnd(sequence, tally)


class _Names:
    def __init__(self, inventory: Inventory) -> None:
        self._entries = {key: entry for entry in inventory for key in (*entry.macs, entry.name)}

    def device(self, row: TableRow) -> Device:
        """A table names its devices, so none of them is news."""
        entry = self._entries.get(row.device) or self._entries.get(row.mac)
        if entry is None:
            return Device(row.device, "inventory", row.mac, row.ip)
        ip = next((network for network in entry.networks if "/" not in network), "")
        return Device(entry.name, "inventory", row.mac or "".join(entry.macs[:1]), row.ip or ip)


def _window(
    sequence: int, index: int, devices: list[Device], rows: Sequence[TableRow], tally: Tally
) -> Window:
    cyber, physical = np.stack([r.cyber for r in rows]), np.stack([r.physical for r in rows])
    truth = {
        device.name: _label(device.name, row, index)
        for device, row in zip(devices, rows, strict=True)
        if row.class_name != BENIGN
    }
    listed = np.frombuffer(bytearray().join(row.packed_lists for row in rows), LISTED)
    lengths = [len(row.packed_lists) // LISTED.itemsize for row in rows]
    listed["device"] = np.repeat(np.arange(len(rows)), lengths)
    return Window(
        sequence=sequence,
        index=index,
        packet_feed=_feed_state(cyber),
        reading_feed=_feed_state(physical),
        devices=devices,
        cyber=cyber,
        physical=physical,
        listed=listed,
        truth=truth if any(row.class_name for row in rows) else None,
        tally=tally,
    )


def _label(name: str, row: TableRow, index: int) -> Label:
    """Our tables leave an attacker's labels blank, and it must not pass for benign."""
    times_ns = index * WINDOW_NS, (index + 1) * WINDOW_NS - 1
    if row.class_name:
        return Label(name, row.class_name, *times_ns, capture=row.capture)
    return Label(name, UNKNOWN, *times_ns, "attacker")


def _feed_state(vectors: np.ndarray) -> FeedState:
    return "absent" if np.isnan(vectors).all() else "up"
