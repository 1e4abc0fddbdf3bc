"""The frames of one recording, and the primitives that add to them.

Each primitive takes an array of times and makes that many frames or exchanges at once. A field
is one value for them all, or an array with one for each.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from . import frames as f
from .dice import Dice, Span
from .hosts import Host
from .plant import Plant

Field = int | np.ndarray
FRAGMENT_BYTES = 1480
UNREACHABLES_PER_SECOND = 2  # stacks limit their ICMP errors


class Messages(NamedTuple):
    """Payloads that are really stored, as opposed to filler."""

    content: np.ndarray
    length: np.ndarray

    def take(self, which: np.ndarray) -> "Messages":
        return Messages(self.content[which], self.length[which])


class Published(NamedTuple):
    """Readings that reached the broker on one of a sensor's topics, whoever sent them."""

    sensor: Host
    topic: str
    qos: int
    times: np.ndarray
    texts: list[str]
    messages: Messages
    attack: int


class Traffic:
    def __init__(self, plant: Plant, dice: Dice, span: Span) -> None:
        self.plant, self.dice, self.span = plant, dice, span
        self.parts: list[np.ndarray] = []
        self.published: list[Published] = []
        self.contents = bytearray(1)  # offset zero means filler
        self.connections = 1  # stream zero means none
        self.attack = 0  # stamped on all that is sent

    def store(self, payloads: Sequence[bytes]) -> Messages:
        lengths = np.fromiter(map(len, payloads), np.int64, len(payloads))
        offsets = len(self.contents) + np.cumsum(lengths) - lengths
        self.contents += b"".join(payloads)
        return Messages(offsets, lengths)

    def send(self, times: np.ndarray, sender: Host, receiver: Host, **fields: Field) -> None:
        """Adds the frames that would pass the tap. They are IPv4 unless `ether_type` is given."""
        link_only = "ether_type" in fields or receiver.kind == "group"
        if link_only and not (self.plant.has_macs and sender.is_local and receiver.is_local):
            return
        if not len(times) or not (sender.is_local or receiver.is_local):
            return
        usual = {
            "sender": sender.index,
            "receiver": receiver.index,
            "attack": self.attack,
            "ether_type": f.IPV4,
            "source_ip": sender.ip,
            "destination_ip": receiver.ip,
            "ttl": sender.stack.ttl,
            "fragment": f.DONT_FRAGMENT * sender.stack.dont_fragment,
        }
        frames = np.zeros(len(times), f.FRAME)
        frames["time"] = times
        for name, value in (usual | fields).items():
            frames[name] = value
        if sender.hops:
            frames["ttl"] -= sender.hops
        # An overwhelmed host still answers some of the flood, but does none of its own work.
        silenced = sender.outages and not self.attack
        self.parts.append(frames[sender.is_up(times)] if silenced else frames)

    def ports(self, host: Host, count: int) -> np.ndarray:
        """Successive ephemeral ports."""
        low, high = host.stack.ports
        return low + (self.dice.integer(0, high - low) + np.arange(count)) % (high - low)

    def port(self, host: Host) -> int:
        return self.dice.integer(*host.stack.ports)

    def arp(self, times: np.ndarray, asker: Host, owner: Host, *, broadcast: bool = True) -> None:
        self.send(
            times, asker, owner, ether_type=f.ARP, flags=f.ARP_REQUEST, broadcast=int(broadcast)
        )
        asked = times[asker.is_up(times)]
        self.send(asked + owner.latency, owner, asker, ether_type=f.ARP, flags=f.ARP_REPLY)

    def arp_unanswered(self, times: np.ndarray, asker: Host, addresses: Field) -> None:
        question = {"ether_type": f.ARP, "flags": f.ARP_REQUEST, "destination_ip": addresses}
        self.send(times, asker, self.plant.everyone, **question)

    def ping(
        self, times: np.ndarray, client: Host, server: Host, length: int, **odd: Field
    ) -> None:
        echo = {"protocol": f.ICMP, "flags": f.ECHO} | odd
        self.datagrams(times, client, server, length, FRAGMENT_BYTES, **echo)
        answers = times[client.is_up(times)] + server.latency
        self.datagrams(answers, server, client, length, protocol=f.ICMP, flags=f.ECHO_REPLY)

    def udp(
        self,
        times: np.ndarray,
        sender: Host,
        receiver: Host,
        ports: tuple[Field, Field],
        **fields: Field,
    ) -> None:
        header = {"protocol": f.UDP, "source_port": ports[0], "destination_port": ports[1]}
        self.send(times, sender, receiver, **header, **fields)

    def query(
        self, times: np.ndarray, client: Host, server: Host, port: int, sizes: tuple[int, int]
    ) -> None:
        """A UDP question and its answer."""
        times = times[client.is_up(times)]
        own = self.ports(client, len(times)) if self.dice.chance(0.6) else self.port(client)
        self.udp(times, client, server, (own, port), length=sizes[0])
        self.udp(times + server.latency, server, client, (port, own), length=sizes[1])

    def refuse_udp(self, times: np.ndarray, server: Host, client: Host, length: int) -> None:
        """ICMP's answer to datagrams for a closed port, which quotes the start of each."""
        if server.filtered:
            return
        _, allowed = np.unique((times * UNREACHABLES_PER_SECOND).astype(int), return_index=True)
        quoted = 28 + (min(length, 520) if server.stack.dont_fragment else 0)
        error = {"protocol": f.ICMP, "flags": f.UNREACHABLE, "length": quoted, "fragment": 0}
        self.send(times[allowed] + server.latency, server, client, **error)

    def datagrams(
        self,
        times: np.ndarray,
        sender: Host,
        receiver: Host,
        length: int,
        piece: int = FRAGMENT_BYTES,
        **fields: Field,
    ) -> None:
        """Like `send`, but in fragments of `piece` bytes where one frame cannot hold `length`."""
        header = 20 if fields["protocol"] == f.TCP else 8
        whole = header + length
        if whole <= piece:
            self.send(times, sender, receiver, length=length, **fields)
            return
        fields["datagram"] = (self.dice.integer(0, 0xFFFF) + np.arange(len(times))) % 0xFFFF + 1
        for number, offset in enumerate(range(0, whole, piece)):
            remainder = max(whole - offset - piece, 0)
            fields["fragment"] = offset // 8 | (f.MORE_FRAGMENTS if remainder else 0)
            fields["length"] = whole - remainder - (offset or header)
            self.send(times + number * 1e-5, sender, receiver, remainder=remainder, **fields)

    def answer_probes(
        self,
        times: np.ndarray,
        client: Host,
        server: Host,
        ports: tuple[Field, Field],
        flags: int,
        *,
        client_resets: bool = True,
        **reply: Field,
    ) -> None:
        """What RFC 9293 has a server do with segments that belong to no connection."""
        if flags & f.RST:
            return
        own, asked = (np.broadcast_to(port, len(times)) for port in ports)
        is_open = np.isin(asked, server.services)

        def answer(which: np.ndarray, **fields: Field) -> None:
            fields |= {"source_port": asked[which], "destination_port": own[which]}
            fields |= {name: np.broadcast_to(v, len(times))[which] for name, v in reply.items()}
            self.send(times[which] + server.latency, server, client, protocol=f.TCP, **fields)

        if flags & f.ACK:
            answer(is_open | (not server.filtered), flags=f.RST)
            return
        if not server.filtered:
            # Small stacks announce their window even in a reset.
            window = 0 if server.stack.syn_options > 4 else server.stack.window
            answer(~is_open, flags=f.RST | f.ACK, window=window)
        if flags & f.SYN:
            stack = server.stack
            answer(is_open, flags=f.SYN | f.ACK, window=stack.syn_window, mss=stack.mss, options=4)
            if client_resets:
                reset = {"source_port": own[is_open], "destination_port": asked[is_open]}
                late = times[is_open] + server.latency + client.latency
                self.send(late, client, server, protocol=f.TCP, flags=f.RST, **reset)
