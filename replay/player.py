"""Plays recordings into the topics as one run, as a tap and Filebeat would have sent them."""

import heapq
import math
import secrets
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import chain, count, groupby, islice
from typing import Protocol

from msgspec.structs import replace

from ..connectors.events import Event
from ..connectors.filebeat import end_marker, write_event
from ..connectors.recording import Recording
from ..schema.batches import batched
from ..schema.errors import ServerError
from ..schema.limits import WINDOW_NS
from ..schema.messages import End, JoinOutput, PacketBatch, PacketInput
from ..schema.tally import Reason, Tally
from ..schema.windows import RunEnd, Window
from .pacing import Pacer, WallClock
from .playlist import Playlist, Track, as_recorded
from .slices import MAX_MESSAGE_BYTES, packet_slices

_MOST_EVENTS = 1600  # Filebeat's own batch


class Sender(Protocol):
    """Bound to one site and run."""

    def packets(self, body: PacketInput) -> None: ...

    def events(self, events: list[bytes]) -> None:
        """Unkeyed, to the replay's own Filebeat topic."""

    def mark_events(self, marker: bytes) -> None:
        """To every partition of that topic, after all earlier events."""

    def windows(self, body: JoinOutput) -> None: ...


@dataclass
class Played:
    tally: Tally = field(default_factory=Tally)  # what was sent, and what the readers set aside
    windows: int = 0  # of a table
    span: tuple[int, int] | None = None  # as sent, in ns
    played_s: float = 0
    elapsed_s: float = 0
    fell_behind: bool = False

    def cover(self, first_ns: int, last_ns: int) -> None:
        first, last = self.span or (first_ns, last_ns)
        self.span = min(first, first_ns), max(last, last_ns)


def new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{secrets.token_hex(3)}"


def play(
    recording: Recording | Playlist,
    send: Sender,
    *,
    site: str,
    run: str,
    speed: float,
    on_progress: Callable[[float], None] | None = None,
    clock: WallClock | None = None,
    played: Played | None = None,
) -> Played:
    """`speed` may be infinite. A run that has begun is ended, whatever interrupts it.

    A caller that passes `played` learns what was sent even then.
    """
    playlist = recording if isinstance(recording, Playlist) else as_recorded(recording)
    played = played or Played()

    def heartbeat() -> None:
        if not playlist.is_table:
            send.packets(PacketBatch())

    def wait_for(time_ns: int) -> None:
        pacer.wait_for(time_ns)
        played.played_s, played.elapsed_s = pacer.played_s, pacer.elapsed_s
        played.fell_behind = pacer.fell_behind
        if on_progress:
            on_progress(playlist.progress())

    pacer = Pacer(speed, clock or WallClock(), heartbeat)
    player = _Player(send, site, run, played, pacer, wait_for)
    if playlist.is_table:
        player.play_table(playlist)
    else:
        player.play_raw(playlist)
    return played


@dataclass
class _Player:
    send: Sender
    site: str
    run: str
    played: Played
    pacer: Pacer
    wait_for: Callable[[int], None]
    numbers: Iterator[int] = field(default_factory=lambda: count(2, 2))  # fingerprints are odd

    def play_table(self, playlist: Playlist) -> None:
        played = self.played
        last_tally = Tally()

        def end() -> None:
            if played.windows:
                self.send.windows(RunEnd(played.windows, last_tally))

        with _ending(end):
            for output in playlist.windows():
                played.tally.add(output.tally)
                if isinstance(output, Window):
                    self.wait_for(output.start_ns)
                    self.send.windows(output)
                    played.windows += 1
                    played.cover(output.start_ns, output.start_ns + WINDOW_NS)
                else:
                    last_tally.add(output.tally)

    def play_raw(self, playlist: Playlist) -> None:
        begin = playlist.begin()
        from_filebeat = begin.readings_from == "filebeat"
        steps = chain.from_iterable(self._steps(track) for track in playlist.tracks)
        first = list(islice(steps, 1))  # most faults in the files show here, before a run exists

        def end() -> None:
            self.send.packets(End())
            if from_filebeat:
                self.send.mark_events(end_marker(self.site, self.run))

        with _ending(end):
            self.send.packets(begin)
            for due_ns, step in chain(first, steps):
                if due_ns is not None:
                    self.wait_for(due_ns)
                if isinstance(step, PacketBatch):
                    self._send_packets(step, counts_publishes=not from_filebeat)
                else:
                    self._send_events(step)

    def _steps(self, track: Track) -> Iterator[tuple[int | None, PacketBatch | list[Event]]]:
        events, set_aside = track.recording.events()
        batches = (_shifted(batch, track.shift_ns) for batch in track.recording.packet_batches())
        yield from heapq.merge(
            packet_slices(batches, self.pacer.step_ns),
            _event_slices(events, track.shift_ns, self.pacer.step_ns),
            key=lambda step: -math.inf if step[0] is None else step[0],
        )
        if set_aside.set_aside:
            yield None, PacketBatch(tally=set_aside)

    def _send_packets(self, batch: PacketBatch, *, counts_publishes: bool) -> None:
        self.send.packets(batch)
        self.pacer.sent_packets()
        self.played.tally.add(batch.tally)
        self.played.tally.packets += len(batch.packets)
        self.played.tally.readings += batch.publishes.messages if counts_publishes else 0
        if len(times := batch.packets["time_ns"]):
            self.played.cover(int(times.min()), int(times.max()))

    def _send_events(self, events: list[Event]) -> None:
        written = [write_event(event, self.site, self.run, next(self.numbers)) for event in events]
        fitting = [event for event in written if len(event) <= MAX_MESSAGE_BYTES]
        self.send.events(fitting)
        self.played.tally.readings += len(fitting)
        self.played.cover(events[0].time_ns, events[-1].time_ns)
        if too_long := len(written) - len(fitting):
            tally = Tally(readings=too_long, set_aside={Reason.OVERSIZED.value: too_long})
            self._send_packets(PacketBatch(tally=tally), counts_publishes=False)


@contextmanager
def _ending(end: Callable[[], None]) -> Generator[None]:
    """Ends the run on the way out, unless it is the server that has failed."""
    try:
        yield
    except ServerError:
        raise
    except BaseException:
        end()
        raise
    end()


def _shifted(batch: PacketBatch, shift_ns: int) -> PacketBatch:
    if shift_ns:
        batch.packets["time_ns"] += shift_ns
        batch.publishes.rows["time_ns"] += shift_ns
    return batch


def _event_slices(
    events: Iterable[Event], shift_ns: int, step_ns: int
) -> Iterator[tuple[int, list[Event]]]:
    shifted = (replace(e, time_ns=e.time_ns + shift_ns) for e in events) if shift_ns else events
    for _, in_step in groupby(shifted, lambda event: event.time_ns // step_ns):
        for batch in batched(in_step, _MOST_EVENTS):
            yield batch[-1].time_ns, batch
