"""Captures to batches."""

from collections.abc import Generator, Sequence
from contextlib import closing

import numpy as np

from ...schema.messages import PacketBatch
from ...schema.packets import PACKET
from ...schema.tally import Reason
from ..files import Source
from .frames import Frames, count_aside
from .headers import MALFORMED, SEGMENT, decode_headers
from .links import link_name
from .merge import merged_frames
from .mqtt import PublishReader

CHUNK_BYTES = 1 << 20


def read_captures(
    sources: Sequence[Source], chunk_bytes: int = CHUNK_BYTES
) -> Generator[PacketBatch, None, None]:
    """The frames of all the sources, merged by time. What a pipe brings is yielded at once."""
    mqtt = PublishReader()
    with closing(merged_frames(sources, chunk_bytes)) as chunks:
        for frames in chunks:
            yield _decoded(frames, mqtt)


def _decoded(frames: Frames, mqtt: PublishReader) -> PacketBatch:
    data, index, tally = frames
    packets, segments = np.empty(len(index), PACKET), np.empty(len(index), SEGMENT)
    aside = np.empty(len(index), np.int64)
    packet_count, segment_count = decode_headers(data, index, packets, segments, aside)
    if packet_count < len(index):
        links, counts = np.unique(aside[: len(index) - packet_count], return_counts=True)
        for link, count in zip(links.tolist(), counts.tolist(), strict=True):
            unknown = f"{Reason.UNKNOWN_LINK_TYPE}: {link_name(link)}"
            count_aside(tally, Reason.MALFORMED if link == MALFORMED else unknown, count)
    packets = packets[:packet_count]
    return PacketBatch(packets, mqtt.read(data, segments[:segment_count], packets, tally), tally)
