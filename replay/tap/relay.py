"""The two threads between a capture and Kafka."""

import time
from collections.abc import Callable, Iterable
from threading import Condition, Thread

from ...connectors.capture import read_pipe
from ...connectors.files import Source
from ...schema.limits import SECOND_NS
from ...schema.messages import FeedDown, PacketBatch, PacketInput
from ...schema.tally import Reason, Tally
from .outbox import MESSAGE_PACKETS, Outbox
from .promise import CAPTURE_DELAY_NS, Promise
from .sieve import Route, without_own_traffic, without_values

SEND_INTERVAL_S = 0.5
_FROZEN_NS = 3 * SECOND_NS // 2  # between turns of the sender
OUTBOX_BYTES = 128 << 20
DROPPED = f"{Reason.DROPPED}: by the capture"


class Relay:
    """Starts at once. Both threads are daemons, since neither a pipe nor Kafka can be hurried."""

    def __init__(
        self,
        source: Source,
        send: Callable[[PacketInput], None],
        *,
        routes: Iterable[Route],
        sends_values: bool,
        is_local: bool,
        outbox_bytes: int = OUTBOX_BYTES,
    ) -> None:
        self.routes = routes
        self.has_link = True
        self.sent = Tally()
        """All that was handed to `send`, and all that was set aside."""
        self.fault: Exception | None = None
        self.outbox = Outbox(sends_values, outbox_bytes)
        if is_local:  # a restart may be too quick for the join to notice the silence
            self.outbox.mark_blind(time.time_ns() - CAPTURE_DELAY_NS)
        self._source, self._send, self._sends_values = source, send, sends_values
        self._promise = Promise(is_local=is_local)
        self._changed = Condition()
        self._dropped, self._turn_ns = 0, time.time_ns()
        self._closed = False
        self.reader = Thread(target=self._guarded, args=(self._read,), daemon=True)
        self.sender = Thread(target=self._guarded, args=(self._forward,), daemon=True)
        self.reader.start()
        self.sender.start()

    def note_dropped(self, so_far: int) -> None:
        with self._changed:
            more, self._dropped = so_far - self._dropped, so_far
            self.outbox.tally.packets += more
            self.outbox.tally.put_aside(DROPPED, more)

    def close(self) -> None:
        """The sender ends once it has passed on all that has been read by now."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _guarded(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:
            self.fault = self.fault or error

    def _read(self) -> None:
        for batch in read_pipe(self._source, self._on_idle):
            newest_ns = int(batch.packets["time_ns"][-1]) if len(batch.packets) else None
            batch.packets = without_own_traffic(batch.packets, self.routes)
            if not self._sends_values:
                batch = without_values(batch)
            with self._changed:
                self._changed.wait_for(lambda: self._promise.is_live or not self.outbox.is_full)
                if self._closed:
                    return
                if newest_ns is not None:
                    self._promise.read(newest_ns, time.time_ns())
                self.outbox.put(batch)
                if self.outbox.packets >= MESSAGE_PACKETS:
                    self._changed.notify_all()

    def _on_idle(self, is_idle: bool) -> None:
        with self._changed:
            self._promise.idle(is_idle, time.time_ns())

    def _forward(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(self._is_pressing, SEND_INTERVAL_S)
                closed = self._closed
                message = self.outbox.take(None) if closed else self._next_message()
                self._changed.notify_all()
            if message is not None:
                self._send(message)
                self._count(message)
            elif closed:
                return

    def _next_message(self) -> PacketBatch | FeedDown | None:
        before_ns, self._turn_ns = self._turn_ns, time.time_ns()
        if self._turn_ns - before_ns > _FROZEN_NS:
            self._promise.woke(self._turn_ns)
        clock_ns = self._promise.clock_ns(self._turn_ns)
        if self.has_link or clock_ns is None:
            return self.outbox.take(clock_ns)
        # A heartbeat would say that all is quiet.
        return self.outbox.take(None) or FeedDown(clock_ns, by_tap=True)

    def _is_pressing(self) -> bool:
        return self._closed or self.outbox.is_full or self.outbox.packets >= MESSAGE_PACKETS

    def _count(self, message: PacketBatch | FeedDown) -> None:
        if isinstance(message, PacketBatch):
            sent = Tally(len(message.packets), message.publishes.messages * self._sends_values)
            sent.add(message.tally)
            sent.add(self.sent)
            self.sent = sent  # whole, since another thread reads it
