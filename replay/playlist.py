"""What a replay sends: recordings as they are, or laid end to end in the recent past."""

import time
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from ..connectors.recording import Recording
from ..connectors.table_windows import grid_index
from ..schema.classes import Label
from ..schema.errors import InputError
from ..schema.limits import WINDOW_NS
from ..schema.messages import Begin, JoinOutput
from ..schema.windows import Window


class Track(NamedTuple):
    recording: Recording
    shift_ns: int = 0  # whole windows, so that no feature changes


class Playlist(NamedTuple):
    tracks: Sequence[Track]
    ends_at: int | None = None  # a table's windows are closed up to end just before this one

    @property
    def is_table(self) -> bool:
        return self.tracks[0].recording.is_table

    def begin(self) -> Begin:
        begins = [track.recording.begin for track in self.tracks]
        truth = tuple(
            _shifted(label, track.shift_ns)
            for track, begin in zip(self.tracks, begins, strict=True)
            for label in begin.truth or ()
        )
        return Begin(
            "filebeat" if any(begin.readings_from == "filebeat" for begin in begins) else "packets",
            begins[0].inventory,
            None if any(begin.truth is None for begin in begins) else truth,
        )

    def windows(self) -> Iterator[JoinOutput]:
        recording = self.tracks[0].recording
        if self.ends_at is None:
            yield from recording.table_windows()
            return
        first = self.ends_at - sum(1 for _ in groupby(map(grid_index, recording.table_starts())))
        for output in recording.table_windows():
            if isinstance(output, Window):
                shift_ns = (first + output.sequence - output.index) * WINDOW_NS
                output.index = first + output.sequence
                if output.truth:
                    output.truth = {name: _shifted(x, shift_ns) for name, x in output.truth.items()}
            yield output

    def progress(self) -> float:
        weighted = [(track.recording.size, track.recording.progress()) for track in self.tracks]
        return sum(size * done for size, done in weighted) / max(1, sum(s for s, _ in weighted))


def as_recorded(recording: Recording) -> Playlist:
    return Playlist([Track(recording)])


def end_to_end(
    recordings: Sequence[Recording],
    *,
    keep_time: bool = False,
    now_ns: Callable[[], int] = time.time_ns,
    on_progress: Callable[[float], None] = lambda share: None,
) -> Playlist:
    """In the order of their times, with the last window over before the replay starts.

    So no speed can take a replay ahead of the clock. It reads the files through to measure them.
    """
    _require_one_site(recordings)
    if recordings[0].is_table:
        return Playlist([Track(recordings[0])], None if keep_time else now_ns() // WINDOW_NS)
    if keep_time and len(recordings) == 1:
        return as_recorded(recordings[0])
    measured: list[tuple[int, int, Recording]] = []
    for number, recording in enumerate(recordings, 1):
        if any(capture.is_pipe for capture in recording.captures):
            raise InputError("a pipe cannot be measured before it is sent; use --keep-time")
        first_ns, last_ns = recording.span() or (0, -1)
        measured.append((first_ns // WINDOW_NS, last_ns // WINDOW_NS + 1, recording))
        if len(recordings) > 1:
            recording.release()
        on_progress(number / len(recordings))
    measured.sort(key=lambda item: item[:2])
    place = now_ns() // WINDOW_NS - sum(stop - first for first, stop, _ in measured)
    tracks: list[Track] = []
    for first, stop, recording in measured:
        tracks.append(Track(recording, 0 if keep_time else (place - first) * WINDOW_NS))
        place += stop - first
    return Playlist(tracks)


def _require_one_site(recordings: Sequence[Recording]) -> None:
    if len({recording.inventory for recording in recordings}) > 1:
        raise InputError(
            "these recordings are of different sites, each with its own devices.csv; "
            "replay one at a time"
        )


def _shifted(label: Label, shift_ns: int) -> Label:
    return replace(label, start_ns=label.start_ns + shift_ns, end_ns=label.end_ns + shift_ns)
