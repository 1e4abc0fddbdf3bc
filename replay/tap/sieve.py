"""What a tap keeps to itself: its own traffic to Kafka, and values that the site does not use."""

import socket
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ...schema.addresses import ip_words
from ...schema.messages import PacketBatch
from ...schema.packets import IP_TCP
from ...schema.readings import Channel, Readings
from ...schema.tally import Tally


class Route(NamedTuple):
    """From this host to a broker. Others' traffic to that broker is still watched."""

    own_ip: str
    broker_ip: str
    broker_port: int


def routes_to(brokers: Iterable[tuple[str, int]]) -> frozenset[Route]:
    routes = set()
    for host, port in brokers:
        with suppress(socket.gaierror):  # then we cannot be talking to it either
            for family, kind, _, _, address in socket.getaddrinfo(host, port, 0, socket.SOCK_DGRAM):
                with suppress(OSError), socket.socket(family, kind) as probe:
                    probe.connect(address)  # sends nothing, but picks our address for the route
                    routes.add(Route(probe.getsockname()[0], probe.getpeername()[0], port))
    return frozenset(routes)


def without_own_traffic(packets: np.ndarray, routes: Iterable[Route]) -> np.ndarray:
    own = np.zeros(len(packets), bool)
    for route in routes:
        for ours, theirs in (("src", "dst"), ("dst", "src")):
            found = np.flatnonzero(packets[f"{theirs}_port"] == route.broker_port)
            near = packets.take(found)
            own[found] |= (
                (near["ip_protocol"] == IP_TCP)
                & _is_at(near, ours, route.own_ip)
                & _is_at(near, theirs, route.broker_ip)
            )
    return packets.take(np.flatnonzero(~own)) if own.any() else packets


def _is_at(packets: np.ndarray, side: str, ip: str) -> np.ndarray:
    high, low = ip_words(ip)
    return (packets[f"{side}_ip_high"] == high) & (packets[f"{side}_ip_low"] == low)


def without_values(batch: PacketBatch) -> PacketBatch:
    """Keeps who published on which topic, and when. Filebeat brings, and counts, the readings."""
    firsts = batch.publishes.take(batch.publishes.rows["position"] == 0)
    firsts.rows["value"] = np.nan
    channels = [Channel(channel.topic, "", channel.mac, channel.ip) for channel in firsts.channels]
    frames_aside = {
        reason: count for reason, count in batch.tally.set_aside.items() if ": MQTT " not in reason
    }
    tally = Tally(batch.tally.packets, 0, frames_aside)
    return PacketBatch(batch.packets, Readings(channels, firsts.rows), tally)
