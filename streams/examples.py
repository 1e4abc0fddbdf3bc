"""From labelled recordings to training examples, through the join that the stream uses."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from ..connectors.recording import Recording
from ..connectors.tables import TableRow
from ..models.encoding import raw_rows
from ..models.examples import FACTS, NO_ROW, Examples
from ..schema.classes import ATTACKS, BENIGN, CLASSES, UNKNOWN
from ..schema.errors import InputError
from ..schema.limits import SECOND_NS, WINDOW_S
from ..schema.windows import Window
from .offline import joined

_LABELS = {
    **{name: (place, 50) for place, name in enumerate(CLASSES)},
    **{family: (CLASSES.index(f"{family}_{names[0]}"), 8) for family, names in ATTACKS.items()},
    UNKNOWN: (1, 2),
}
"""A class that stands for each label, and the finest set of labels that it can then train."""


def read_examples(
    recordings: Sequence[Recording], on_progress: Callable[[float], None] = lambda share: None
) -> Examples:
    collector = Collector()
    for done, recording in enumerate(recordings):
        if recording.is_table:
            collector.add_table(recording.name, recording.table_rows())
        else:
            windows = watched_windows(
                recording, lambda share, done=done: on_progress((done + share) / len(recordings))
            )
            collector.add_windows(recording.name, windows)
        on_progress((done + 1) / len(recordings))
    return collector.examples()


def watched_windows(recording: Recording, on_progress: Callable[[float], None]) -> Iterator[Window]:
    for output in joined(recording):
        if isinstance(output, Window):
            yield output
            on_progress(recording.progress())


class Collector:
    def __init__(self) -> None:
        self._rows: list[np.ndarray] = []
        self._facts: list[tuple[int, int, int, int, int, bool]] = []
        self._runs: dict[str, int] = {}
        self._devices: dict[str, int] = {}
        self._finest = len(CLASSES)

    def add_windows(self, run: str, windows: Iterable[Window]) -> None:
        """As in the scorer, a history starts again after a gap or a jump of the clock."""
        latest: dict[str, int] = {}
        expected = None
        for window in windows:
            if window.truth is None:
                raise _unlabelled(run)
            before, latest = latest if window.index == expected else {}, {}
            expected = window.index + 1
            self._rows.append(raw_rows(window.cyber, window.physical))
            for name in (device.name for device in window.devices):
                truth = window.truth.get(name)
                latest[name] = self._add(
                    (window.index, before.get(name, NO_ROW)),
                    (run, name),
                    truth.class_name if truth else BENIGN,
                    accessory=truth is not None and truth.part != "target",
                )

    def add_table(self, table: str, rows: Iterable[TableRow]) -> None:
        """DataSense's attack windows overlap by half, so each capture gives two histories."""
        places: dict[tuple[str, int], int] = {}
        for row in filter(lambda row: row.class_name, rows):
            start_s = row.start_ns // SECOND_NS
            link = start_s // WINDOW_S, places.get((row.device, start_s - WINDOW_S), NO_ROW)
            names = row.capture or table, row.device
            places[row.device, start_s] = self._add(link, names, row.class_name)
            self._rows.append(raw_rows(row.cyber, row.physical))
        if not places:
            raise _unlabelled(table)

    def examples(self) -> Examples:
        if not self._facts:
            raise InputError("the inputs hold no windows; give labelled recordings or tables")
        rows, facts = np.vstack(self._rows), np.array(self._facts, FACTS)
        return Examples(rows, facts, list(self._runs), list(self._devices), self._finest)

    def _add(
        self, link: tuple[int, int], names: tuple[str, str], label: str, accessory: bool = False
    ) -> int:
        run, device = names
        if label not in _LABELS:
            raise InputError(f"{run}: {label} is none of DataSense's 50 classes; relabel it")
        places = (
            self._runs.setdefault(run, len(self._runs)),
            self._devices.setdefault(device, len(self._devices)),
        )
        place, finest = _LABELS[label]
        self._finest = min(self._finest, finest)
        self._facts.append((*link, *places, place, accessory))
        return len(self._facts) - 1


def _unlabelled(name: str) -> InputError:
    return InputError(
        f"{name} has no labels; give recordings in DataSense's layout, as `cpsnet simulate` "
        "writes them, or tables with its label columns"
    )
