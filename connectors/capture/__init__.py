"""Capture files and pipes, as batches of header records and MQTT readings.

    files ─► container ─► merge ─► headers ─► mqtt ─► PacketBatch
             (pcap, pcapng)

Each stage works on a chunk of frames in compiled code, and the result does not depend on where
the chunks are cut.
"""

from .container import is_capture
from .merge import first_time_ns
from .reader import read_captures

__all__ = ["first_time_ns", "is_capture", "read_captures"]
