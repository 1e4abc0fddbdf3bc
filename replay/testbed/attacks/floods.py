"""Denial of service. One attacker makes it `dos`, and several make it `ddos`.

The raw floods have the headers that hping3 documents, with its options drawn at random.
"""

from collections.abc import Callable, Iterator

import numpy as np

from .. import frames as f
from .. import mqtt
from ..hosts import Host
from ..plant import MQTT_PORT, WEB_PORTS
from ..tcp import connections, dial
from ..traffic import FRAGMENT_BYTES, Field
from .run import Run

PACKET_BUDGET = 6000
FULL_SPEED_SHARE, FULL_SPEED_BUDGET = 0.05, 300_000


def strength(run: Run, packets_per_event: float = 1, slowest: float = 30) -> float:
    """Events per second. Floods at the speed of the wire are dear to store, so rare and short."""
    dice = run.dice
    if not run.is_showcase and not run.is_long and dice.chance(FULL_SPEED_SHARE):
        packets = dice.scale(3000, 130_000)
        run.span = run.span.first(FULL_SPEED_BUDGET * dice.scale(0.3, 2) / packets)
    else:
        packets = run.pace(slowest, 2000, PACKET_BUDGET)
    if packets > run.target.stack.capacity * dice.scale(0.1, 1) and run.target.kind != "router":
        run.stall(run.target)
    return packets / packets_per_event


def shares(run: Run, per_second: float) -> Iterator[tuple[Host, np.ndarray]]:
    """Each attacker with its own times. They do not start at quite the same moment."""
    for attacker in run.attackers:
        times = run.times(per_second / len(run.attackers) * run.dice.between(0.8, 1.2))
        late = run.dice.between(0, 0.5) * (attacker is not run.attacker)
        yield attacker, times[times >= run.span.start + late]


def answered(run: Run, per_second: float) -> float:
    """The share of a flood that the target answers."""
    dice = run.dice
    return min(1, run.target.stack.capacity / per_second) * dice.pick((1, 1, dice.scale(0.01, 1)))


def _service(run: Run) -> int:
    """Mostly a port that is open, but attackers also guess."""
    dice, services = run.dice, run.target.services
    return dice.pick(
        services if services and dice.chance(0.6) else (80, 80, 1883, 443, 22, 23, 554)
    )


def _crafted(run: Run) -> dict[str, Field]:
    dice = run.dice
    return {
        "ttl": dice.pick((64,) * 6 + (128, 255)),
        "fragment": f.DONT_FRAGMENT * dice.chance(0.1),
    }


def _counting_ports(run: Run, count: int) -> np.ndarray:
    return (run.dice.integer(1024, 3000) + np.arange(count)) % 65_536


def _forged_sources(run: Run, attacker: Host, count: int, wanted: bool) -> dict[str, Field]:
    """Random source addresses. From outside, they would make one attacker look like many."""
    if wanted and attacker.is_local and run.traffic.plant.has_macs:
        return {"source_ip": run.dice.integers(11 << 24, 100 << 24, count)}
    return {}


def segments(*choices: int, self_addressed: bool = False) -> Callable[[Run], None]:
    """A flood of TCP segments that have one of these sets of flags."""

    def play(run: Run) -> None:
        dice, traffic, target = run.dice, run.traffic, run.target
        rate, flags, port = strength(run), dice.pick(choices), _service(run)
        share, forges, resets = answered(run, rate), dice.chance(0.15), dice.chance(0.8)
        header = _crafted(run) | {"protocol": f.TCP, "flags": flags, "destination_port": port}
        header["window"] = dice.pick((512,) * 6 + (64, 8192, dice.integer(0, 65_535)))
        header["length"] = dice.pick((0, 0, 0, 120, dice.count(16, 1460)))
        for attacker, times in shares(run, rate):
            ports = _counting_ports(run, len(times))
            source = _forged_sources(run, attacker, len(times), forges)
            if self_addressed:
                source = {"source_ip": target.ip}
            traffic.send(times, attacker, target, source_port=ports, **header, **source)
            if self_addressed:
                continue
            heard = dice.chances(share, len(times))
            asked = times[heard], traffic.plant.router if source else attacker, target
            reply = {"destination_ip": np.asarray(source["source_ip"])[heard]} if source else {}
            pair = ports[heard], port
            traffic.answer_probes(*asked, pair, flags, client_resets=resets and not source, **reply)

    return play


def udp(run: Run) -> None:
    dice, traffic = run.dice, run.traffic
    rate, length = strength(run), dice.pick((0, 0, 512, 1024, 1400, dice.count(8, 1472)))
    port, forges = dice.pick((0, 0, 80, 1883, dice.integer(1024, 65_535))), dice.chance(0.15)
    one_socket = dice.chance(0.3)  # a script on an ordinary socket, which often sprays all ports
    header = {} if one_socket else _crafted(run)
    for attacker, times in shares(run, rate):
        own = traffic.port(attacker) if one_socket else _counting_ports(run, len(times))
        ports = own, port or (dice.integers(1, 65_535, len(times)) if one_socket else 0)
        source = _forged_sources(run, attacker, len(times), forges and not one_socket)
        traffic.udp(times, attacker, run.target, ports, length=length, **header, **source)
        if not source:
            traffic.refuse_udp(times, run.target, attacker, length)


def _echoes(run: Run, rate: float, length: int, piece: int) -> None:
    dice, traffic, target = run.dice, run.traffic, run.target
    share, header = answered(run, rate) * (not target.filtered), _crafted(run)
    for attacker, times in shares(run, rate):
        echo = {"protocol": f.ICMP, "flags": f.ECHO}
        traffic.datagrams(times, attacker, target, length, piece, **echo, **header)
        replies = times[dice.chances(share, len(times))] + target.latency
        reply = {"protocol": f.ICMP, "flags": f.ECHO_REPLY, "fragment": 0}
        traffic.datagrams(replies, target, attacker, length, **reply)


def icmp(run: Run) -> None:
    length = run.dice.pick((0, 0, 0, 56, 120, run.dice.count(8, 1472)))
    _echoes(run, strength(run), length, FRAGMENT_BYTES)


def fragments(protocol: int) -> Callable[[Run], None]:
    """A flood of datagrams that are too large for one frame, or are split although they fit."""

    def play(run: Run) -> None:
        dice, traffic, target = run.dice, run.traffic, run.target
        piece = dice.pick((FRAGMENT_BYTES,) * 5 + (8 * dice.count(8, 180),))
        length = int(piece * dice.scale(1.05, dice.pick((4, 40))))
        rate = strength(run, packets_per_event=-(-length // piece))
        if protocol == f.ICMP:
            _echoes(run, rate, length, piece)
            return
        port, share = _service(run), answered(run, rate)
        header = _crafted(run) | {"protocol": protocol, "destination_port": port}
        if protocol == f.TCP:
            header |= {"flags": f.ACK, "window": 512}
        for attacker, times in shares(run, rate):
            ports = _counting_ports(run, len(times))
            traffic.datagrams(times, attacker, target, length, piece, source_port=ports, **header)
            heard = dice.chances(share, len(times))
            if protocol == f.TCP:
                traffic.answer_probes(times[heard], attacker, target, (ports[heard], port), f.ACK)
            else:
                traffic.refuse_udp(times[heard], target, attacker, length)

    return play


def _open_port(run: Run) -> int:
    """A web server's port if there is one; else the tools are pointed at whatever listens."""
    web = [port for port in run.target.services if port in WEB_PORTS]
    return run.dice.pick(web if web and run.dice.chance(0.8) else run.target.services or (80,))


def http(run: Run) -> None:
    dice, target, port = run.dice, run.target, _open_port(run)
    if port not in target.services:
        for attacker, times in shares(run, strength(run, 2)):
            connections(run.traffic, attacker, target, port, len(times)).fail(times)
        return
    requests, size = dice.pick((1, 1, dice.count(2, 100))), dice.count(60, 600)
    reply, reset = dice.count(150, 4000), dice.chance(0.5)
    for attacker, times in shares(run, strength(run, 5 + 4 * requests, slowest=150)):
        links, ready = dial(run.traffic, attacker, target, port, times)
        asked = links[np.repeat(np.arange(len(ready)), requests)]
        sent = (ready[:, None] + 0.004 * np.arange(requests)).ravel()
        sizes = dice.sizes(size, 0.1, len(sent))  # the tools vary their headers
        done = asked.ask(sent, sizes, reply) if port in WEB_PORTS else asked.tell(sent, sizes)
        (links.back if reset else links).close(done[requests - 1 :: requests], reset=reset)


def slowloris(run: Run) -> None:
    """Many connections, each kept alive by one more header line now and then."""
    dice, port = run.dice, _open_port(run)
    period = dice.pick((15, dice.between(2, 10), dice.between(2, 10)))
    sockets = run.pace(4, 60, 2000) * period / len(run.attackers) ** 0.5
    dropped = dice.pick((0, dice.between(0.1, 1)))  # the share that the server closes each round
    if dice.chance(0.3):
        run.stall(run.target)
    for attacker in run.attackers:
        opening = np.sort(dice.uniform(0, dice.scale(0.2, 3), int(sockets) + 1))
        rounds = np.arange(run.span.start + dice.between(0, 0.5), run.span.end, period)
        links = connections(run.traffic, attacker, run.target, port, len(opening))
        stale = np.ones(len(opening), bool)
        for start in rounds:
            times = start + opening
            fresh, ready = dial(run.traffic, attacker, run.target, port, times[stale])
            fresh.tell(fresh.tell(ready, 20), dice.sizes(170, 0.1, len(ready)))
            links.client_ports[stale], links.streams[stale] = fresh.client_ports, fresh.streams
            done = links[~stale].tell(times[~stale], dice.integers(8, 12, (~stale).sum()))
            closed = dice.chances(dropped, len(done))
            links[~stale][closed].back.close(done[closed])
            lost = np.flatnonzero(~stale)[closed]
            stale = np.isin(np.arange(len(opening)), lost)


def mqtt_connects(run: Run) -> None:
    closes = run.dice.chance(0.7)
    for attacker, times in shares(run, strength(run, 9, slowest=40)):
        links, ready = dial(run.traffic, attacker, run.target, MQTT_PORT, times)
        done = mqtt.log_in(links, ready)
        if closes:
            links.close(links.tell(done, run.traffic.store([mqtt.DISCONNECT]), acked=False))


def mqtt_publishes(run: Run) -> None:
    """On a topic of the attacker's own, which the plant's log does not follow."""
    dice, traffic = run.dice, run.traffic
    qos, clients = int(dice.chance(0.6)), dice.count(1, 30)
    filler = "x" * dice.pick((100, dice.count(4, 300)))
    message = traffic.store(mqtt.publishes("load/test", qos, [filler]))
    for attacker, times in shares(run, strength(run, 2 + qos, slowest=40)):
        starts = run.span.start + dice.uniform(0, 0.1, clients)
        links, ready = dial(traffic, attacker, run.target, MQTT_PORT, starts)
        times = times[times > mqtt.log_in(links, ready).max()]
        mqtt.deliver(links[dice.integers(0, clients - 1, len(times))], times, message, qos)
