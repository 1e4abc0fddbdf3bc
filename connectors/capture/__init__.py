"""Capture files and pipes, as batches of header records and MQTT readings.

    files ─► container ─► merge ─► headers ─► mqtt ─► PacketBatch
             (pcap, pcapng)

Each stage works on a chunk of frames in compiled code, and the result does not depend on where
the chunks are cut.
"""

from .container import is_capture
from .reader import compile_kernels, read_captures, read_pipe

__all__ = ["compile_kernels", "is_capture", "read_captures", "read_pipe"]
