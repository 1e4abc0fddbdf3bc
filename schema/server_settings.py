"""How to reach Kafka and Elasticsearch, and how the services run."""

from .section import Section


class KafkaSettings(Section):
    bootstrap_servers: str = "localhost:9092"
    """Brokers, as `host:port` separated by commas."""


class ElasticsearchSettings(Section):
    url: str = "http://localhost:9200"
    """The search server."""


class FilebeatSettings(Section):
    topics: tuple[str, ...] = ("filebeat",)
    """The topics that Filebeat writes to."""


class ServiceSettings(Section):
    feed_silence_s: float = 60
    """How long an input may be silent before its feed counts as down."""
