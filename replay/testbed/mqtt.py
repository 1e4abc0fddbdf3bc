"""MQTT 3.1.1, really framed, so that the publishes in a capture agree with the log."""

import numpy as np

from .dice import Span
from .hosts import Host
from .plant import MQTT_PORT
from .tcp import Connections, Session
from .traffic import Messages, Published, Traffic

PACKET_ID = b"\x00\x01"  # one message is in flight at a time, so one number serves
CONNACK = b"\x20\x02\x00\x00"
PUBACK = b"\x40\x02" + PACKET_ID
SUBACK = b"\x90\x03" + PACKET_ID + b"\x01"
PINGREQ, PINGRESP, DISCONNECT = b"\xc0\x00", b"\xd0\x00", b"\xe0\x00"


def _packet(first_byte: int, body: bytes) -> bytes:
    """Two length bytes reach 16,383, which is more than is ever sent here."""
    high, low = divmod(len(body), 128)
    return bytes((first_byte, low | 128, high) if high else (first_byte, low)) + body


def _string(text: str) -> bytes:
    return len(text).to_bytes(2) + text.encode()


def publishes(topic: str, qos: int, texts: list[str]) -> list[bytes]:
    head = _string(topic) + PACKET_ID * qos
    return [_packet(0x30 | qos << 1, head + text.encode()) for text in texts]


def log_in(links: Connections, times: np.ndarray) -> np.ndarray:
    connect = _packet(0x10, _string("MQTT") + b"\x04\x02\x00\x3c" + _string(links.client.name))
    return exchange(links, times, connect, CONNACK)


def exchange(links: Connections, times: np.ndarray, request: bytes, reply: bytes) -> np.ndarray:
    return links.ask(times, links.traffic.store([request]), links.traffic.store([reply]))


def deliver(links: Connections, times: np.ndarray, messages: Messages, qos: int) -> np.ndarray:
    if qos:
        return links.ask(times, messages, links.traffic.store([PUBACK]))
    return links.tell(times, messages)


def join_broker(traffic: Traffic, client: Host, broker: Host, span: Span | None = None) -> Session:
    session = Session(traffic, client, broker, MQTT_PORT, span)
    session.opened = log_in(session.links, session.opened)
    if traffic.dice.chance(0.6):
        pings = traffic.dice.ticks(traffic.span, traffic.dice.pick((15, 15, 30, 60, 60)))
        exchange(*session.at(pings), PINGREQ, PINGRESP)
    return session


def record(
    traffic: Traffic, sensor: Host, topic: str, qos: int, times: np.ndarray, texts: list[str]
) -> Messages:
    """Frames readings for the wire, and keeps them for the log and for subscribers."""
    messages = traffic.store(publishes(topic, qos, texts))
    traffic.published.append(Published(sensor, topic, qos, times, texts, messages, traffic.attack))
    return messages


def subscribe(
    traffic: Traffic, client: Host, broker: Host, span: Span | None, share: float
) -> None:
    """Has the broker forward `share` of the topics. It comes after all publishing."""
    session = join_broker(traffic, client, broker, span)
    exchange(
        session.links, session.opened, _packet(0x82, PACKET_ID + _string("#") + b"\x01"), SUBACK
    )
    topics = sorted({published.topic for published in traffic.published})
    wanted = traffic.dice.some(topics, max(1, round(share * len(topics))))
    for published in traffic.published:
        if published.topic in wanted:
            times = published.times + broker.latency + 0.001
            messages = published.messages.take(session.holds(times))
            links, times = session.at(times)
            traffic.attack = published.attack  # a subscriber relays a forged reading
            deliver(links.back, times, messages, published.qos)
    traffic.attack = 0
    if span:
        session.links.close(session.ends - session.SETTLING / 2)
