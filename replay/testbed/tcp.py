"""TCP connections between one client and one server, many at a time.

Each step takes a time for every connection and returns the times at which it is over, so a
script reads as one conversation does: `links.close(links.ask(links.open(times), 300, 5000))`.
"""

from dataclasses import dataclass, replace

import numpy as np

from . import frames as f
from .dice import Span
from .hosts import Host, shared_uptime
from .traffic import Field, Messages, Traffic

SEGMENT_BYTES = 1448
SEGMENT_GAP = 0.0004  # seconds, within one message


@dataclass
class Connections:
    traffic: Traffic
    client: Host
    server: Host
    port: Field
    client_ports: np.ndarray
    streams: np.ndarray  # of what the client sends
    from_client: bool = True

    def __getitem__(self, which: np.ndarray) -> "Connections":
        return replace(self, client_ports=self.client_ports[which], streams=self.streams[which])

    @property
    def back(self) -> "Connections":
        """The same connections, with the other end speaking."""
        return replace(self, from_client=not self.from_client)

    @property
    def speaker(self) -> Host:
        return self.client if self.from_client else self.server

    def segments(self, times: np.ndarray, flags: Field, **fields: Field) -> np.ndarray:
        """One segment on each connection. Returns when the other end can answer it."""
        listener = self.server if self.from_client else self.client
        stack, ports = self.speaker.stack, (self.client_ports, self.port)
        # An unscaled window shrinks with the bytes that wait to be read.
        waiting = self.traffic.dice.integers(0, 130, len(times)) if stack.window > 1024 else 0
        usual = {
            "protocol": f.TCP,
            "source_port": ports[not self.from_client],
            "destination_port": ports[self.from_client],
            "stream": self.streams + (not self.from_client),
            "window": stack.window - waiting,
            "options": 12 * (stack.timestamps and listener.stack.timestamps),
        }
        self.traffic.send(times, self.speaker, listener, flags=flags, **(usual | fields))
        return times + listener.latency

    def knock(self, times: np.ndarray, flags: int = f.SYN) -> np.ndarray:
        stack = self.speaker.stack
        if self.from_client and self.client.asks_for_ecn:
            flags |= f.ECE | f.CWR
        options = min(stack.syn_options, self.client.stack.syn_options)
        return self.segments(times, flags, window=stack.syn_window, mss=stack.mss, options=options)

    def open(self, times: np.ndarray) -> np.ndarray:
        accepted = self.back.knock(self.knock(times), f.SYN | f.ACK)
        self.segments(accepted, f.ACK)
        return accepted + 1e-4

    def fail(self, times: np.ndarray) -> None:
        """Attempts on a port that is closed."""
        heard = self.knock(times)
        if not self.server.filtered:
            self.back.segments(heard, f.RST | f.ACK, window=0, options=0)

    def tell(
        self,
        times: np.ndarray,
        what: Field | Messages,
        *,
        acked: bool = True,
        gap: float = SEGMENT_GAP,
    ) -> np.ndarray:
        """One message on each connection: stored payloads, or that many bytes of filler."""
        largest = SEGMENT_BYTES * self.traffic.plant.merged_segments
        if isinstance(what, Messages):
            heard = self.segments(times, f.PSH | f.ACK, content=what.content, length=what.length)
        else:
            full, last = np.divmod(np.broadcast_to(what, len(times)) - 1, largest)
            if full.any():
                owner = np.repeat(np.arange(len(times)), full)
                place = np.arange(len(owner)) - (np.cumsum(full) - full)[owner]
                heard = self[owner].segments(times[owner] + place * gap, f.ACK, length=largest)
                second = place % 2 == 1
                self[owner[second]].back.segments(heard[second], f.ACK)
            heard = self.segments(times + full * gap, f.PSH | f.ACK, length=last + 1)
        if acked:
            self.back.segments(heard, f.ACK)
        return heard + 1e-4

    def ask(
        self,
        times: np.ndarray,
        request: Field | Messages,
        reply: Field | Messages,
        delay: float | np.ndarray = 0,
        *,
        acked: bool = True,
    ) -> np.ndarray:
        """A request and its reply. A prompt reply is its own acknowledgement."""
        heard = self.tell(times, request, acked=bool(np.any(delay)))
        return self.back.tell(heard + delay, reply, acked=acked)

    def greet_tls(self, times: np.ndarray) -> np.ndarray:
        dice = self.traffic.dice
        hello = self.ask(times, dice.integer(150, 600), dice.count(100, 5500), 0.002)
        return self.ask(hello, dice.integer(60, 350), dice.integer(50, 300), acked=False)

    def close(self, times: np.ndarray, *, reset: bool = False) -> None:
        if reset:
            self.segments(times, f.RST | f.ACK)
        else:
            last = f.FIN | f.ACK | f.PSH * self.traffic.dice.chance(0.1)
            finished = self.back.segments(self.segments(times, last), f.FIN | f.ACK)
            self.segments(finished, f.ACK)


def connections(
    traffic: Traffic, client: Host, server: Host, port: Field, count: int
) -> Connections:
    streams = 2 * (traffic.connections + np.arange(count))
    traffic.connections += count
    return Connections(traffic, client, server, port, traffic.ports(client, count), streams)


def dial(
    traffic: Traffic, client: Host, server: Host, port: Field, times: np.ndarray
) -> tuple[Connections, np.ndarray]:
    """A connection opened at each time, and when each is ready. Hosts that are down open none."""
    if not traffic.attack:
        times = times[client.is_up(times) & server.is_up(times)]
    links = connections(traffic, client, server, port, len(times))
    return links, links.open(times)


class Session:
    """A connection that is kept open, and opened again after either end has been down."""

    SETTLING = 1.0  # seconds that it stays silent after opening, and before it is lost

    def __init__(
        self, traffic: Traffic, client: Host, server: Host, port: int, span: Span | None = None
    ) -> None:
        dice = traffic.dice
        # Most sessions are older than the recording, so that their opening is not in it.
        span = span or Span(-60 if dice.chance(0.9) else dice.between(0, 3), traffic.span.end)
        spells = np.array(shared_uptime(span, client, server)).reshape(-1, 2)
        self.starts, self.ends = spells[:, 0] + dice.uniform(0, 1, len(spells)), spells[:, 1]
        self.links = connections(traffic, client, server, port, len(spells))
        self.opened = self.links.open(self.starts)
        for outage in server.outages:
            retries = dice.ticks(outage, dice.scale(1, 10))
            retries = retries[span.holds(retries)]
            connections(traffic, client, server, port, len(retries)).knock(retries)

    def holds(self, times: np.ndarray) -> np.ndarray:
        settled = times[:, None] > self.starts + self.SETTLING
        return (settled & (times[:, None] < self.ends - self.SETTLING)).sum(axis=1) > 0

    def at(self, times: np.ndarray) -> tuple[Connections, np.ndarray]:
        """The connection that is open at each time, and the times at which there is one."""
        times = times[self.holds(times)]
        return self.links[np.searchsorted(self.starts, times) - 1], times
