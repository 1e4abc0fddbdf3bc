"""What makes a process a service: logs, probes, metrics, and a prompt end on a signal."""

import logging
import math
import os
import signal
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread, Timer

import structlog
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from ...schema.errors import InputError
from ...schema.server_settings import ServiceSettings

STOP_WITHIN_S = 8
_UNREADY_S = 30  # a stage that is blocked on a server cannot complain of it

log = structlog.get_logger(__name__)


class Health:
    """Alive while every stage makes progress; ready while none has a complaint."""

    def __init__(self, stall_s: float) -> None:
        self._stall_s = stall_s
        self._progress_at: dict[str, float] = {}
        self._complaints: dict[str, str] = {}

    def progress(self, stage: str) -> None:
        self._progress_at[stage] = time.monotonic()

    def complain(self, about: str, complaint: str | None) -> None:
        """None withdraws it."""
        if complaint:
            self._complaints[about] = complaint
        else:
            self._complaints.pop(about, None)

    def stalls(self, limit_s: float = math.inf) -> list[str]:
        return [
            f"{stage}: no progress for {idle_s:.0f} s"
            for stage, progress_at in self._progress_at.copy().items()
            if (idle_s := time.monotonic() - progress_at) > min(limit_s, self._stall_s)
        ]

    def complaints(self) -> list[str]:
        return self.stalls(_UNREADY_S) + [
            f"{about}: {why}" for about, why in self._complaints.copy().items()
        ]


@contextmanager
def service(name: str, settings: ServiceSettings) -> Iterator[tuple[Health, Event]]:
    """Gives the health that the probes report, and an event that says when to stop."""
    _configure_logs(name, settings)
    stopping = Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: _stop_soon(stopping))
    health = Health(settings.stall_s)
    health.progress(name)  # so that one which never gets going is noticed too
    health.complain(name, "starting")
    server = _probe_server(settings, health)
    Thread(target=server.serve_forever, args=(60,), daemon=True).start()
    log.info("listening", host=settings.host, port=server.server_port)
    yield health, stopping
    log.info("stopped")


def _stop_soon(stopping: Event) -> None:
    def leave() -> None:
        log.warning("stopped without a last checkpoint; the work since the one before is redone")
        os._exit(0)

    stopping.set()
    timer = Timer(STOP_WITHIN_S, leave)
    timer.daemon = True
    timer.start()


def _probe_server(settings: ServiceSettings, health: Health) -> ThreadingHTTPServer:
    probes = {"/livez": health.stalls, "/readyz": health.complaints}

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                status, body = 200, generate_latest()
            elif path in probes:
                faults = probes[path]()
                status, body = 503 if faults else 200, "\n".join([*(faults or ["ok"]), ""]).encode()
            else:
                status, body = 404, b"try /metrics, /livez or /readyz\n"
            self.send_response(status)
            self.send_header("content-type", CONTENT_TYPE_PLAIN_0_0_4)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            """Probes would drown the log."""

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET

    try:
        return Server((settings.host, settings.port), Handler)
    except OSError as error:
        raise InputError(
            f"cannot listen on {settings.host} port {settings.port} ({error.strerror}); "
            "change service.host or service.port"
        ) from error


class _Repeats(logging.Filter):
    """Kafka's clients report an outage many times a second; twice a minute is enough."""

    def __init__(self) -> None:
        self._logged_at: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if isinstance(record.msg, dict):  # from structlog
            return True
        line = record.pathname, record.lineno
        if due := record.created - self._logged_at.get(line, 0) >= 30:
            self._logged_at[line] = record.created
        return due


def _configure_logs(name: str, settings: ServiceSettings) -> None:
    as_text = settings.log_format == "text" or (
        settings.log_format == "auto" and sys.stderr.isatty()
    )
    stamps = [
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper("iso"),
        lambda _, __, event: event | {"service": name},
        structlog.processors.format_exc_info,  # plain, since a richer traceback shows variables
    ]
    structlog.configure(
        [*stamps, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
    renderer = (
        structlog.dev.ConsoleRenderer(colors=sys.stderr.isatty(), repr_native_str=True)
        if as_text
        else structlog.processors.JSONRenderer()
    )
    handler = logging.StreamHandler()
    handler.addFilter(_Repeats())
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(processor=renderer, foreign_pre_chain=stamps)
    )
    # Libraries stay at warnings: below that, some of them log what they send, logins included.
    level = logging.getLevelNamesMapping()[settings.log_level.upper()]
    logging.basicConfig(handlers=[handler], level=max(level, logging.WARNING), force=True)
    logging.getLogger("cpsnet").setLevel(level)
    logging.getLogger("aiokafka.cluster").setLevel(logging.CRITICAL)  # we report its errors, once
