"""The event-time join: packets and readings in, one row for each device and window out."""

from .join import MAX_LEAD, Join

__all__ = ["MAX_LEAD", "Join"]
