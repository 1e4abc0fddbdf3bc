"""Drives the join from files, with no broker."""

from collections.abc import Iterator

from ..connectors.recording import Recording
from ..schema.messages import End, JoinOutput
from .join import Join


def joined(recording: Recording, *, listing: bool = False) -> Iterator[JoinOutput]:
    """Every window, then the run's end. It reads whichever input is behind, so little waits."""
    if recording.is_table:
        yield from recording.table_windows(listing)
        return
    join = Join(listing)
    join.on_packets(recording.begin)
    packets, readings = recording.packet_batches(), recording.reading_batches()
    while not join.finished:
        if join.waits_for_readings and (join.lead > 0 or join.packets.ended):
            yield from join.on_readings(next(readings, End()))
        else:
            yield from join.on_packets(next(packets, End()))
