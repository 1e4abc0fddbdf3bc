"""Packets cut into slices that are short enough to pace and small enough for one Kafka message."""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

import numpy as np
from msgspec import msgpack
from numpy.lib.stride_tricks import sliding_window_view

from ..schema.messages import PacketBatch
from ..schema.packets import PACKET
from ..schema.tally import Tally

MAX_MESSAGE_BYTES = 900_000
_MOST_PACKETS = 800_000 // PACKET.itemsize
_NEIGHBOURS = 4  # on each side: so many stray times in a row are outvoted


def packet_slices(
    batches: Iterable[PacketBatch], step_ns: int
) -> Iterator[tuple[int | None, PacketBatch]]:
    """Each slice with the time when it is due, if any. Frames keep their order and publishes."""
    before = np.full(_NEIGHBOURS, np.iinfo(np.int64).min)
    for batch, following in _with_next(batches):
        times = batch.packets["time_ns"]
        if not len(times):
            yield None, batch
            continue
        after = np.full(_NEIGHBOURS, np.iinfo(np.int64).max)
        after[: len(following.packets)] = following.packets["time_ns"][:_NEIGHBOURS]
        around = np.concatenate((before, times, after))
        before, due = around[-2 * _NEIGHBOURS : -_NEIGHBOURS], _without_strays(around)
        frames = _frames_of_publishes(batch)
        steps = np.flatnonzero(np.diff(due // step_ns)) + 1
        tally = batch.tally
        cuts = np.union1d(steps, [*range(0, len(due), _MOST_PACKETS), len(due)])
        for start, stop in pairwise(cuts.tolist()):
            due_ns = int(due[stop - 1])
            for piece in _fitting(batch, frames, start, stop):
                piece.tally, tally = tally, Tally()
                yield due_ns, piece


def _with_next(batches: Iterable[PacketBatch]) -> Iterator[tuple[PacketBatch, PacketBatch]]:
    """A batch that was read whole is still sent when the next one cannot be."""
    held = None
    try:
        for batch in chain(batches, [PacketBatch()]):
            if held:
                yield held, batch
            held = batch
    except Exception:
        if held:
            yield held, PacketBatch()
        raise


def _without_strays(around: np.ndarray) -> np.ndarray:
    """A running median, which leaves ordered times as they are."""
    if (around[1:] >= around[:-1]).all():
        return around[_NEIGHBOURS:-_NEIGHBOURS]
    windows = sliding_window_view(around, 2 * _NEIGHBOURS + 1)
    return np.partition(windows, _NEIGHBOURS, axis=1)[:, _NEIGHBOURS]


def _frames_of_publishes(batch: PacketBatch) -> np.ndarray:
    """For each row of the publishes, the last frame with its time."""
    times, stamps = batch.packets["time_ns"], batch.publishes.rows["time_ns"]
    if not len(stamps):
        return np.empty(0, np.int64)
    order = np.argsort(times, kind="stable")
    return order[np.maximum(np.searchsorted(times[order], stamps, "right") - 1, 0)]


def _fitting(
    batch: PacketBatch, frames: np.ndarray, start: int, stop: int
) -> Iterator[PacketBatch]:
    piece = PacketBatch(batch.packets[start:stop])
    if len(frames):
        piece.publishes = batch.publishes.take((start <= frames) & (frames < stop))
    if stop - start == 1 or _size(piece) <= MAX_MESSAGE_BYTES:
        yield piece
    else:
        yield from _fitting(batch, frames, start, (start + stop) // 2)
        yield from _fitting(batch, frames, (start + stop) // 2, stop)


def _size(piece: PacketBatch) -> int:
    names = len(msgpack.encode(piece.publishes.channels))
    return piece.packets.nbytes + piece.publishes.rows.nbytes + names + 4096
