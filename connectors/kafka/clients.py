"""One set of settings as each client library wants it, and a first contact that explains itself."""

import logging
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from ...schema.errors import ServerError
from ...schema.server_settings import KafkaSettings, reveal
from ..tls import tls_context
from .refusals import explained

REQUEST_TIMEOUT_S = 15
MAX_POLL_INTERVAL_MS = 600_000  # a worker that is stuck for longer leaves its group
_REFUSALS_FOR_S = 3  # a refused connection is retried this long before it is reported

Client = TypeVar("Client", Producer, Consumer, AdminClient)
log = logging.getLogger(__name__)


def aiokafka_options(kafka: KafkaSettings) -> dict[str, Any]:
    return {
        "bootstrap_servers": kafka.bootstrap_servers.split(","),
        "client_id": "cpsnet",
        "security_protocol": _protocol(kafka),
        "ssl_context": tls_context(kafka) if _uses_tls(kafka) else None,
        "sasl_mechanism": kafka.sasl_mechanism,
        "sasl_plain_username": kafka.username,
        "sasl_plain_password": reveal(kafka.password, kafka.password_file),
    }


def librdkafka_options(kafka: KafkaSettings) -> dict[str, Any]:
    options = {
        "bootstrap.servers": kafka.bootstrap_servers,
        "client.id": "cpsnet",
        "security.protocol": _protocol(kafka),
        "log_level": 0,  # errors reach our log through a callback
        "allow.auto.create.topics": False,
        "enable.metrics.push": False,
        "topic.metadata.refresh.interval.ms": 30_000,  # how soon a new site's partition is noticed
        "reconnect.backoff.max.ms": 2000,
        "socket.keepalive.enable": True,
    }
    if _uses_tls(kafka):
        tls_context(kafka)  # for its messages about unusable files
        options["ssl.ca.location"] = str(kafka.ca_file or "probe")
    if kafka.certificate_file:
        options["ssl.certificate.location"] = str(kafka.certificate_file)
        options["ssl.key.location"] = str(kafka.key_file)
    if kafka.username:
        options["sasl.mechanism"] = kafka.sasl_mechanism
        options["sasl.username"] = kafka.username
        options["sasl.password"] = reveal(kafka.password, kafka.password_file)
    return options


def connect(
    kind: Callable[[dict[str, Any]], Client], kafka: KafkaSettings, options: dict[str, Any]
) -> Client:
    """A client that has spoken to a broker, or a `ServerError` within seconds."""
    errors: list[KafkaError] = []
    connected = False

    def on_error(error: KafkaError) -> None:
        if connected:
            log.warning("Kafka: %s", error.str())
        else:
            errors.append(error)

    client = kind(librdkafka_options(kafka) | options | {"error_cb": on_error})
    started = time.monotonic()
    while True:
        try:
            client.cluster_id(timeout=0.5)
        except KafkaException:
            client.poll(0)
            if time.monotonic() - started > (_REFUSALS_FOR_S if errors else REQUEST_TIMEOUT_S):
                raise ServerError(_explain(kafka, errors)) from None
        else:
            connected = True
            _require_advertised(client, kafka)
            return client


def _require_advertised(client: Producer | Consumer | AdminClient, kafka: KafkaSettings) -> None:
    """Only metadata comes from the given address. Records go where the brokers say they are."""
    with explained("list its brokers"):
        brokers = list(client.list_topics(timeout=REQUEST_TIMEOUT_S).brokers.values())
    for broker in brokers:
        with suppress(OSError), socket.create_connection((broker.host, broker.port), 5):
            return
    raise ServerError(
        f"Kafka at {kafka.bootstrap_servers} sends us on to "
        f"{', '.join(f'{broker.host}:{broker.port}' for broker in brokers)}, which we cannot "
        "reach; correct its advertised.listeners, or the names and firewalls in between"
    )


def _explain(kafka: KafkaSettings, errors: list[KafkaError]) -> str:
    where = f"Kafka at {kafka.bootstrap_servers}"
    codes = {error.code() for error in errors}
    said = " ".join(error.str() for error in errors).lower()
    if KafkaError._AUTHENTICATION in codes:
        return (
            f"{where} refused the login of {kafka.username}; "
            "check kafka.username, kafka.password and kafka.sasl_mechanism"
        )
    if "certificate verify failed" in said:
        return (
            f"{where} has a certificate that is untrusted or names another host; "
            "set kafka.ca_file to the authority that signed it"
        )
    if "alert" in said and "certificate" in said:
        return f"{where} wants a client certificate that it trusts; check kafka.certificate_file"
    if KafkaError._RESOLVE in codes:
        return f"{where} has a name that does not resolve; check kafka.bootstrap_servers"
    if errors and "connect to" not in said:
        return f"{where} hung up; check whether it expects kafka.tls or kafka.username"
    return f"{where} does not answer; start it, or set CPSNET_KAFKA__BOOTSTRAP_SERVERS"


def _uses_tls(kafka: KafkaSettings) -> bool:
    return bool(kafka.tls or kafka.ca_file or kafka.certificate_file)


def _protocol(kafka: KafkaSettings) -> str:
    return ("SASL_" if kafka.username else "") + ("SSL" if _uses_tls(kafka) else "PLAINTEXT")
