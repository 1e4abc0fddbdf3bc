"""Creates our topics, and checks that they are as the services need them."""

import time
from collections.abc import Iterable, Iterator

from confluent_kafka import Consumer, KafkaError, Producer
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,  # pyright: ignore[reportPrivateImportUsage]
    ConfigEntry,  # pyright: ignore[reportPrivateImportUsage]
    ConfigResource,  # pyright: ignore[reportPrivateImportUsage]
)
from confluent_kafka.cimpl import NewPartitions, NewTopic

from ...schema.errors import ServerError
from ...schema.settings import Settings
from .clients import REQUEST_TIMEOUT_S, connect
from .refusals import explained
from .topics import Topics

REPLAY_FILEBEAT_PARTITIONS = 3
_MINUTE_MS = 60_000


def partition_counts(
    client: Producer | Consumer | AdminClient, topics: Iterable[str]
) -> dict[str, int]:
    """Zero for a topic that does not exist."""
    counts = {}
    for topic in topics:
        found = client.list_topics(topic, timeout=REQUEST_TIMEOUT_S).topics[topic]
        if found.error and found.error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            raise ServerError(f"Kafka denies us the topic {topic}; grant our user access to it")
        counts[topic] = len(found.partitions)
    return counts


def require_layout(client: Producer | AdminClient, topics: Topics) -> dict[str, int]:
    """The partition counts of our topics, if the services can work with them."""
    with explained("describe our topics"):
        counts = partition_counts(client, topics.ours)
    if missing := [topic for topic in topics.ours if not counts[topic]]:
        raise ServerError(f"Kafka has no topic {missing[0]}; run `cpsnet setup`")
    fewest = min(topics.by_site, key=counts.__getitem__)
    most = max(topics.by_site, key=counts.__getitem__)
    if counts[fewest] < counts[most]:
        raise ServerError(
            f"{fewest} has {counts[fewest]} partitions and {most} has {counts[most]}, "
            "but they must be equal; run `cpsnet setup`"
        )
    if counts[fewest] < topics.partitions:
        raise ServerError(
            f"{fewest} has {counts[fewest]} partitions, but the sites need {topics.partitions}; "
            "run `cpsnet setup`"
        )
    return counts


@explained("describe our topics")
def create_topics(settings: Settings) -> list[str]:
    """Creates what is missing and adds partitions for new sites. Says what it changed."""
    topics = Topics(settings)
    admin = connect(AdminClient, settings.kafka, {})
    counts = partition_counts(admin, topics.ours)
    width = max(topics.partitions, *(counts[topic] for topic in topics.by_site))
    wanted = dict.fromkeys(topics.by_site, width)
    wanted |= {topics.replay_filebeat: REPLAY_FILEBEAT_PARTITIONS, topics.dead_letters: 1}
    brokers = len(admin.list_topics(topics.packets, timeout=REQUEST_TIMEOUT_S).brokers)
    replicas = settings.kafka.replication_factor or min(3, brokers)

    changes = []
    for topic, partitions in wanted.items():
        if not counts[topic]:
            config = _config(settings, compacted=topic in topics.checkpoints)
            done = admin.create_topics([NewTopic(topic, partitions, replicas, config=config)])
        elif counts[topic] < partitions:
            done = admin.create_partitions([NewPartitions(topic, partitions)])
        else:
            continue
        with explained(f"create {topic}"):
            done[topic].result()
        changes.append(f"{'grew' if counts[topic] else 'created'} topic {topic}")

    # Left at its default, it must not undo what a broker's administrator has chosen since.
    if "retention_hours" in settings.kafka.model_fields_set:
        older = [topic for topic in wanted if counts[topic] and topic not in topics.checkpoints]
        changes += _apply_retention(admin, older, settings.kafka.retention_hours)

    # Brokers hear of a change a moment after the controller has made it.
    deadline = time.monotonic() + REQUEST_TIMEOUT_S
    while time.monotonic() < deadline and any(
        count < wanted[topic] for topic, count in partition_counts(admin, wanted).items()
    ):
        time.sleep(0.1)
    return changes


def _apply_retention(admin: AdminClient, topics: list[str], hours: int) -> Iterator[str]:
    wanted = str(hours * 60 * _MINUTE_MS)
    for topic in topics:
        entry = ConfigEntry("retention.ms", wanted, incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource("topic", topic, incremental_configs=[entry])
        with explained(f"set the retention of {topic}"):
            if admin.describe_configs([resource])[resource].result()[entry.name].value != wanted:
                admin.incremental_alter_configs([resource])[resource].result()
                yield f"topic {topic} now keeps messages for {hours} hours"


def _config(settings: Settings, *, compacted: bool) -> dict[str, str]:
    if compacted:
        # A restart reads all that is not yet compacted, so segments close early.
        config = {
            "cleanup.policy": "compact",
            "segment.ms": 10 * _MINUTE_MS,
            "segment.bytes": 64 << 20,
            "delete.retention.ms": 60 * _MINUTE_MS,
            "min.cleanable.dirty.ratio": 0.1,
        }
    else:
        config = {
            "cleanup.policy": "delete",
            "retention.ms": settings.kafka.retention_hours * 60 * _MINUTE_MS,
            "segment.ms": 6 * 60 * _MINUTE_MS,
        }
    config["max.message.bytes"] = 1 << 20
    # By a writer's clock, Kafka 4 refuses a record from an hour ahead, and an old one expires.
    config["message.timestamp.type"] = "LogAppendTime"
    return {name: str(value) for name, value in config.items()}
