"""Kafka: the connection, the topics, the workers, and then each site's feeds."""

import time
from collections.abc import Iterator
from itertools import islice

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient, ConfigResource  # pyright: ignore

from ...connectors.kafka.clients import REQUEST_TIMEOUT_S, connect
from ...connectors.kafka.cluster import partition_counts, require_layout
from ...connectors.kafka.reader import Reader
from ...connectors.kafka.refusals import explained, refusal
from ...connectors.kafka.stage import Place
from ...connectors.kafka.topics import Topics
from ...schema.errors import ServerError
from ...schema.phrases import counted, span_text
from ...schema.settings import Settings
from .feeds import check_feeds
from .findings import Finding, examine

_RECENT_S = 3_600
_TOLERATED_WAIT_S = 300  # beyond the time between checkpoints, when offsets are committed


def check_kafka(settings: Settings, listen_s: float) -> Iterator[Finding]:
    topics, kafka = Topics(settings), settings.kafka
    admin = connect(AdminClient, kafka, {})
    login = f" as {kafka.username}" if kafka.username else ""
    yield Finding("ok", "Kafka", f"connected to {kafka.bootstrap_servers}{login}")
    yield (layout := examine("topics", lambda: _layout(admin, topics)))
    if layout.status != "ok":
        return
    yield from _compaction(admin, topics)
    if any(site.readings_from == "filebeat" for site in settings.sites):
        yield examine("Filebeat", lambda: _filebeat_topics(admin, topics))
    yield examine("join", lambda: _workers(admin, topics.join_group, "join"))
    yield examine("scorer", lambda: _workers(admin, topics.scorer_group, "score"))
    reader = Reader(kafka, topics.join_group)
    yield from check_feeds(settings, reader, listen_s)
    yield examine("scoring", lambda: _scoring(settings))
    yield _dead_letters(reader, topics.dead_letters)


@explained("describe our topics")
def _layout(admin: AdminClient, topics: Topics) -> str:
    counts = require_layout(admin, topics)
    for topic in topics.ours:
        found = admin.list_topics(topic, timeout=REQUEST_TIMEOUT_S).topics[topic]
        if leaderless := [number for number, each in found.partitions.items() if each.leader < 0]:
            raise ServerError(f"{topic} has no leader for partition {leaderless[0]}; check brokers")
    return (
        f"all {len(counts)} exist, with {counts[topics.packets]} partitions for sites and replays"
    )


def _compaction(admin: AdminClient, topics: Topics) -> Iterator[Finding]:
    """Topics that a broker made on first use, or that people made by hand, may lack it."""
    for topic in topics.checkpoints:
        resource = ConfigResource("topic", topic)
        try:
            policy = admin.describe_configs([resource])[resource].result()["cleanup.policy"].value
        except KafkaException as error:
            fix = "grant DescribeConfigs to have them checked"
            why = refusal(f"show the settings of {topic}", error.args[0], fix)
            yield Finding("warn", "topics", str(why))
            return
        if policy != "compact":
            text = f"{topic} would delete saved state; set its cleanup.policy to compact"
            yield Finding("fail", "topics", text)


@explained("describe Filebeat's topics")
def _filebeat_topics(admin: AdminClient, topics: Topics) -> str:
    counts = partition_counts(admin, topics.filebeat)
    if missing := [topic for topic, count in counts.items() if not count]:
        raise ServerError(
            f"Kafka has no topic {missing[0]}; create it, or set filebeat.topics to the topic of "
            "Filebeat's Kafka output, or the site's readings_from to packets"
        )
    if not counts:
        raise ServerError("filebeat.topics is empty; name a topic, or set readings_from to packets")
    return "writes to " + ", ".join(counts)


def _workers(admin: AdminClient, group: str, command: str) -> str:
    with explained(f"describe the group {group}", "grant our user Describe on it"):
        found = admin.describe_consumer_groups([group], request_timeout=REQUEST_TIMEOUT_S)
        members = found[group].result().members
    if not members:
        raise ServerError(f"no worker is in the group {group}; start `cpsnet {command}`")
    return f"{counted(len(members), 'worker')} in the group {group}"


def _scoring(settings: Settings) -> str:
    """A scorer whose writes are refused stays in its group, and holds its place."""
    topics = Topics(settings)
    reader = Reader(settings.kafka, topics.scorer_group)
    for place in reader.places([topics.windows]):
        for oldest in islice(reader.read(place, reader.committed(place) or 0), 1):
            waited_s = time.time() - oldest.timestamp()[1] / 1000
            if waited_s > settings.service.checkpoint_interval_s + _TOLERATED_WAIT_S:
                raise ServerError(
                    f"a window has waited {span_text(waited_s)} to be stored; "
                    "read the scorer's log for refused writes, or give it more CPU"
                )
    return "no window has waited long"


def _dead_letters(reader: Reader, topic: str) -> Finding:
    place = Place(topic, 0)
    for letter in reader.read(place, reader.extent(place)[1] - 1):
        if (age_s := time.time() - letter.timestamp()[1] / 1000) < _RECENT_S:
            headers = dict(letter.headers() or ())
            origin, reason = (str(headers.get(name))[1:200] for name in ("origin", "reason"))
            text = f"the newest, {span_text(age_s)} ago, came from {origin}: {reason}"
            return Finding("warn", "dead letters", f"{text}; correct its writer")
    return Finding("ok", "dead letters", "none in the last hour")
