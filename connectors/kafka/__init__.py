"""Kafka: our topics, the messages on them, checkpoints, and the loops that read them."""
