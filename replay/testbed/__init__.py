"""A simulated plant under attack, written as labelled files in DataSense's raw layout.

Nothing here opens a socket. Apart from MQTT readings, frames have headers and no payloads.
"""

from .recording import Summary, require_families, simulate, simulate_corpus

__all__ = ["Summary", "require_families", "simulate", "simulate_corpus"]
