"""`python -m tests.servers` keeps a broker and a search server up, for test runs to share."""

import signal
import sys
from contextlib import suppress

from tests.servers.provide import KAFKA_VARIABLE, SEARCH_VARIABLE, kafka_server, search_server

signal.signal(signal.SIGTERM, lambda *_: sys.exit())
with suppress(KeyboardInterrupt), kafka_server() as kafka, search_server() as search:
    print(f"export {KAFKA_VARIABLE}={kafka} {SEARCH_VARIABLE}={search}", flush=True)
    signal.pause()
