"""MQTT publishes out of TCP segments.

    connections ─► reassembly ─► syntax ─► publishes ─► readings

All but the last are compiled, and work in tables of fixed size.
"""

from .readings import PublishReader

__all__ = ["PublishReader"]
