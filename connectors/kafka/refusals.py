"""Kafka's errors as sentences, and which of them waiting cannot cure."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import KafkaError, KafkaException

from ...schema.errors import ServerError

log = logging.getLogger(__name__)

_FIXES = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "grant our user that right to the topic",
    KafkaError.GROUP_AUTHORIZATION_FAILED: "grant our user that right to the group",
    KafkaError.INVALID_SESSION_TIMEOUT: "bring kafka.session_timeout_s within the brokers' limits",
    KafkaError.INVALID_REPLICATION_FACTOR: "check kafka.replication_factor",
}


def refusal(action: str, error: KafkaError, fix: str | None = None) -> ServerError:
    fix = fix or _FIXES.get(error.code())
    cause = f"Kafka could not {action}: {error.str().rstrip('.')}"
    return ServerError(f"{cause}; {fix}" if fix else cause)


@contextmanager
def explained(action: str, fix: str | None = None) -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise refusal(action, error.args[0], fix) from error


def raise_if_lasting(action: str, error: KafkaError) -> None:
    """Waiting cures most of Kafka's errors, and those are only logged."""
    if error.fatal() or error.code() in _FIXES:
        raise refusal(action, error)
    log.warning("%s; trying again", refusal(action, error))
