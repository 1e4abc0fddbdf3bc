"""A simulated plant under attack, written as labelled files in DataSense's raw layout.

Nothing here opens a socket. Apart from MQTT readings, frames have headers and no payloads.
"""

from .campaign import USUAL_PER_MINUTE
from .recording import Summary, require_families, simulate, simulate_corpus

__all__ = ["USUAL_PER_MINUTE", "Summary", "require_families", "simulate", "simulate_corpus"]
