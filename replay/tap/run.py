"""A tap from start to stop."""

import logging
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from threading import Event, Thread

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from ...connectors.capture import compile_kernels
from ...connectors.capture.program import CaptureProgram
from ...connectors.files import Source
from ...connectors.kafka.clients import connect
from ...connectors.kafka.producer import Producer
from ...connectors.kafka.topics import Topics
from ...schema.errors import ServerError
from ...schema.limits import SECOND_NS
from ...schema.messages import LIVE
from ...schema.settings import Settings
from ...schema.tally import Tally
from .promise import CAPTURE_DELAY_NS
from .relay import Relay
from .sieve import Route, routes_to

_TICK_S = 0.2
_DROPS_EVERY_S, _WARNINGS_EVERY_S, _ROUTES_EVERY_S = 1, 10, 300
_LAST_DELIVERY_S = 4
_FULL = "the buffer is full, since Kafka is away or too slow"
_NO_LINK = "the interface has no link; check its cable and the mirror port"

Report = Callable[[str | None], None]
"""Called several times a second, with what is amiss if anything is."""

log = logging.getLogger(__name__)


def run_tap(
    settings: Settings,
    site: str,
    capture: CaptureProgram | Source,
    stopping: Event,
    report: Report = lambda complaint: None,
) -> Tally:
    """Runs until `stopping` is set or a pipe ends. Returns what it read, once Kafka has it all."""
    topics = Topics(settings)
    sends_values = topics.sites[topics.partition_of(site, LIVE)].readings_from == "packets"
    producer = Producer(settings)
    find_routes = partial(_routes, settings, connect(AdminClient, settings.kafka, {}))
    routes = find_routes()
    compile_kernels()  # now, and not while the first frames wait

    program = capture if isinstance(capture, CaptureProgram) else None
    with program or nullcontext():
        relay = Relay(
            capture.source if isinstance(capture, CaptureProgram) else capture,
            partial(producer.send_packets, site, LIVE),
            routes=routes,
            sends_values=sends_values,
            is_local=program is not None,
        )
        Thread(target=_follow_brokers, args=(relay, find_routes, stopping), daemon=True).start()
        log.info("tapping into %s as site %s", topics.packets, site)
        _watch(relay, program, stopping, report)
        program_failed = not relay.reader.is_alive()
        if program:
            relay.reader.join(CAPTURE_DELAY_NS / SECOND_NS * 0.6)  # for the frames that it holds
            program.stop()
            relay.reader.join(1)
            relay.note_dropped(program.dropped)
    _deliver(relay, producer, stopping, report)
    if relay.fault:
        raise relay.fault
    if program and program_failed:
        raise program.failure()
    return relay.sent


def _watch(relay: Relay, program: CaptureProgram | None, stopping: Event, report: Report) -> None:
    asked_at = warned_at = time.monotonic()
    reported: dict[str, int] = {}
    while relay.reader.is_alive() and not relay.fault and not stopping.wait(_TICK_S):
        relay.has_link = program is None or program.has_link
        complaint = _FULL if relay.outbox.is_full else None if relay.has_link else _NO_LINK
        report(complaint)
        now = time.monotonic()
        if program and now - asked_at >= _DROPS_EVERY_S:
            asked_at = now
            relay.note_dropped(program.dropped)
            program.ask_for_drops()
        if now - warned_at >= _WARNINGS_EVERY_S:
            warned_at, set_aside = now, relay.sent.set_aside
            if complaint:
                log.warning(complaint)
            for reason, count in set_aside.items() - reported.items():
                log.warning("set aside so far, %s: %d", reason, count)
            reported = set_aside


def _deliver(relay: Relay, producer: Producer, stopping: Event, report: Report) -> None:
    """Waits for Kafka for as long as it takes, but only briefly once told to stop."""
    relay.close()
    flushed = Event()

    def flush() -> None:
        relay.sender.join()
        try:
            producer.flush()
        except ServerError as error:
            relay.fault = relay.fault or error
        flushed.set()

    Thread(target=flush, daemon=True).start()
    while not stopping.is_set() and not flushed.wait(_TICK_S):
        report("waiting for Kafka to take the last packets")
    if not flushed.wait(_LAST_DELIVERY_S):
        raise ServerError(
            "stopped before Kafka had taken the last packets, which are lost; check its brokers"
        )


def _routes(settings: Settings, admin: AdminClient) -> frozenset[Route]:
    """To the brokers that we were given, and to those that they name."""
    given = (server.rpartition(":") for server in settings.kafka.bootstrap_servers.split(","))
    brokers = [(host.strip("[]"), int(port)) for host, _, port in given]
    with suppress(KafkaException):
        admin.poll(0)
        named = admin.list_topics(Topics(settings).packets, timeout=5).brokers.values()
        brokers += [(broker.host, broker.port) for broker in named if broker.host]
    return routes_to(brokers)


def _follow_brokers(relay: Relay, find: Callable[[], frozenset[Route]], stopping: Event) -> None:
    while not stopping.wait(_ROUTES_EVERY_S):
        relay.routes = find().union(relay.routes)
