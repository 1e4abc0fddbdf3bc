"""The router, the join and the scorer: the state machines, driven from Kafka."""
