"""The outside world: captures, logs, tables, Kafka, Elasticsearch and the report."""
