"""Captures to batches."""

from collections.abc import Generator, Sequence
from contextlib import closing

import numpy as np

from ...schema.messages import PacketBatch
from ...schema.packets import PACKET
from ...schema.tally import Reason, Tally
from ..files import Source
from .container import FrameChunks, OnIdle, read_frames
from .frames import FRAME, Frames, count_aside
from .headers import MALFORMED, SEGMENT, decode_headers
from .links import link_name
from .merge import merged_frames
from .mqtt import PublishReader
from .pcap import Pcap
from .pcapng import Pcapng

CHUNK_BYTES = 1 << 20


def read_captures(
    sources: Sequence[Source], chunk_bytes: int = CHUNK_BYTES
) -> Generator[PacketBatch, None, None]:
    """The frames of all the sources, merged by time. What a pipe brings is yielded at once."""
    if len(sources) == 1:
        return _batches(read_frames(sources[0], chunk_bytes))
    return _batches(merged_frames(sources, chunk_bytes))


def read_pipe(source: Source, on_idle: OnIdle) -> Generator[PacketBatch, None, None]:
    """Like `read_captures`, for a caller that must know when it has caught up with the writer."""
    return _batches(read_frames(source, CHUNK_BYTES, on_idle))


def compile_kernels() -> None:
    """Does at once what the first frames of each kind would wait for: seconds, unless cached."""
    data, packets = np.zeros(0, np.uint8), np.zeros(1, PACKET)
    Pcap().scan(data, np.empty(0, FRAME))
    Pcapng().scan(data, np.empty(0, FRAME))
    mqtt = PublishReader()
    _decoded(Frames.none(Tally()), mqtt)
    mqtt.read(data, np.zeros(1, SEGMENT), packets, Tally())


def _batches(chunks: FrameChunks) -> Generator[PacketBatch, None, None]:
    # Once glibc has freed a block this large, it keeps freed chunks for reuse. Otherwise it hands
    # each back to the kernel, and faulting them in again takes longer than decoding them.
    np.empty(16 * CHUNK_BYTES, np.uint8)
    mqtt = PublishReader()
    with closing(chunks):
        for frames in chunks:
            yield _decoded(frames, mqtt)
    if (unfinished := mqtt.unfinished()).readings:
        yield _decoded(Frames.none(unfinished), mqtt)


def _decoded(frames: Frames, mqtt: PublishReader) -> PacketBatch:
    data, table, tally = frames
    packets, segments = np.empty(len(table), PACKET), np.empty(len(table), SEGMENT)
    aside = np.empty(len(table), np.int64)
    packet_count, segment_count = decode_headers(data, table, packets, segments, aside)
    if packet_count < len(table):
        links, counts = np.unique(aside[: len(table) - packet_count], return_counts=True)
        for link, count in zip(links.tolist(), counts.tolist(), strict=True):
            unknown = f"{Reason.UNKNOWN_LINK_TYPE}: {link_name(link)}"
            count_aside(tally, Reason.MALFORMED if link == MALFORMED else unknown, count)
    packets = packets[:packet_count]
    return PacketBatch(packets, mqtt.read(data, segments[:segment_count], packets, tally), tally)
