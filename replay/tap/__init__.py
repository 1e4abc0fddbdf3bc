"""Live traffic into the packet topic.

    capture ─► reading thread ─► outbox ─► sending thread ─► Kafka

The reading thread never waits for Kafka, so an outage costs counted frames at the outbox and not
uncounted ones in the kernel.
"""
