"""The event-time join: packets and readings in, one row for each device and window out."""

from .join import Join

__all__ = ["Join"]
