"""Reconnaissance, with the probes that nmap and fping document. A scan has one target or many."""

from collections.abc import Callable

import numpy as np

from .. import frames as f
from ..dice import Span, trains
from ..hosts import Host
from ..plant import WEB_PORTS
from ..tcp import connections, dial
from ..traffic import Field
from .run import Run

PROBE_BUDGET = 5000
COMMON_PORTS = (80, 443, 22, 23, 21, 25, 53, 135, 139, 445, 554, 3389, 8000, 8080, 1433, 3306)
FINGERPRINT_PROBES = (  # flags, window, MSS
    *((f.SYN, window, mss) for window, mss in ((1, 1460), (63, 1400), (4, 640), (16, 536))),
    *((f.SYN, 512, 265), (f.SYN, 4, 1460), (f.SYN | f.ECE | f.CWR, 3, 1460)),
    *((0, 128, 265), (f.SYN | f.FIN | f.URG | f.PSH, 256, 265), (f.ACK, 1024, 265)),
    *((f.SYN, 31337, 265), (f.ACK, 32768, 265), (f.FIN | f.PSH | f.URG, 65535, 265)),
)


def _raw(run: Run, count: int) -> dict[str, Field]:
    """nmap draws each probe's time to live."""
    return {"ttl": run.dice.integers(37, 59, count), "fragment": 0}


def _probe(
    run: Run, target: Host, times: np.ndarray, ports: Field, flags: int, **odd: Field
) -> None:
    own = run.dice.integer(33_000, 65_000) + (target.filtered * np.arange(len(times)) % 2)
    header = {"protocol": f.TCP, "source_port": own, "destination_port": ports, "flags": flags}
    header |= {"window": 1024} | ({"mss": 1460, "options": 4} if flags == f.SYN else {}) | odd
    run.traffic.send(times, run.attacker, target, **_raw(run, len(times)), **header)
    run.traffic.answer_probes(times, run.attacker, target, (own, ports), flags)


def _probe_udp(run: Run, target: Host, times: np.ndarray, ports: Field, length: int) -> None:
    pair = run.dice.integer(33_000, 65_000), ports
    run.traffic.udp(times, run.attacker, target, pair, length=length, **_raw(run, len(times)))
    run.traffic.refuse_udp(times, target, run.attacker, length)


def _connect(run: Run, target: Host, times: np.ndarray, ports: np.ndarray) -> None:
    """A scan without privileges, through the attacker's own stack."""
    is_open = np.isin(ports, target.services)
    closed = connections(run.traffic, run.attacker, target, ports[~is_open], (~is_open).sum())
    closed.fail(times[~is_open])
    links, ready = dial(run.traffic, run.attacker, target, ports[is_open], times[is_open])
    links.close(ready, reset=True)


def _port_list(run: Run, count: int, choices: int) -> np.ndarray:
    """`count` probes that go round a shuffled list of the likeliest `choices` ports."""
    rest = 1 + run.dice.generator.choice(max(choices, 10_000), choices, replace=False)
    ports = np.append(COMMON_PORTS, rest)[:choices]
    return np.resize(run.dice.generator.permutation(ports), count)


def _rounds(run: Run, span: Span, shortest: float = 1) -> np.ndarray:
    """A script runs the tool over and over. On a local network, each round begins with ARP."""
    dice = run.dice
    rounds = np.arange(span.start, span.end, dice.scale(shortest, 9))
    if len(run.targets) > 1:
        swept = rounds[:: max(1, len(rounds) // 4)]
        absent = run.traffic.plant.vacant_addresses()
        asked = trains(swept, len(absent), 0.004)
        run.traffic.arp_unanswered(asked, run.attacker, np.tile(absent, len(swept)))
    return rounds


def _look_up(run: Run, target: Host, rounds: np.ndarray) -> np.ndarray:
    times = rounds + run.dice.between(0, 0.8)
    run.traffic.arp(times, run.attacker, target)
    return times + 0.05


def _scan_pace(run: Run, slowest: float) -> float:
    """Probes per second and target."""
    crowd = len(run.targets)
    if crowd == 1 and not run.is_showcase and not run.is_long and run.dice.chance(0.2):
        return run.pace(300, 2500, 2 * PROBE_BUDGET)  # all 65,535 ports, at full speed
    return run.pace(slowest, 300 / crowd**0.6, PROBE_BUDGET / crowd)


def _syn_scan(run: Run, span: Span, rate: float, choices: int = 1000) -> None:
    for target in run.targets:
        times = run.dice.arrivals(span, rate * run.dice.scale(0.6, 1.5))
        _probe(run, target, times, _port_list(run, len(times), max(choices, int(rate * 20))), f.SYN)


def discovery(ask: Callable[[Run, Host, np.ndarray, np.ndarray], None]) -> Callable[[Run], None]:
    """Host discovery. Unless told otherwise, nmap goes on to scan the hosts that it found."""

    def play(run: Run) -> None:
        dice = run.dice
        if dice.chance(0.2):
            rate = _scan_pace(run, 5)
            _syn_scan(run, Span(run.span.start + run.span.seconds / 3, run.span.end), rate)
        ports = np.array(COMMON_PORTS[: dice.count(1, 8)])
        rounds = _rounds(run, run.span)
        for target in run.targets:
            times = trains(_look_up(run, target, rounds), len(ports), 0.002)
            ask(run, target, times, np.tile(ports, len(rounds)))

    return play


@discovery
def arp_ping(run: Run, target: Host, times: np.ndarray, ports: np.ndarray) -> None:
    run.traffic.arp(times[ports == ports[0]] + 0.2, run.attacker, target)


@discovery
def ack_ping(run: Run, target: Host, times: np.ndarray, ports: np.ndarray) -> None:
    _probe(run, target, times, ports, f.ACK)


@discovery
def syn_ping(run: Run, target: Host, times: np.ndarray, ports: np.ndarray) -> None:
    _probe(run, target, times, ports, f.SYN)


@discovery
def udp_ping(run: Run, target: Host, times: np.ndarray, ports: np.ndarray) -> None:
    _probe_udp(run, target, times, 40_045 + ports, 0)


def syn_stealth(run: Run) -> None:
    """Half-open probes of the commonest ports."""
    ports = run.dice.pick((20, 100, 100, 1000))
    rate = run.pace(2, ports / 5, PROBE_BUDGET / len(run.targets))
    rounds = _rounds(run, run.span, 5)
    for target in run.targets:
        _look_up(run, target, rounds)
    _syn_scan(run, run.span, rate, ports)


def ping_sweep(run: Run) -> None:
    dice, traffic = run.dice, run.traffic
    rounds, with_nmap = _rounds(run, run.span), dice.chance(0.4)
    for target in run.targets:
        if with_nmap:
            times = _look_up(run, target, rounds)
            traffic.ping(times, run.attacker, target, 0, **_raw(run, len(times)))
            for kind, ends in (
                (f.TIMESTAMP, (run.attacker, target)),
                (f.TIMESTAMP_REPLY, (target, run.attacker)),
            ):
                traffic.send(times + kind / 1e3, *ends, protocol=f.ICMP, flags=kind, length=12)
        else:
            _look_up(run, target, rounds[::8])
            traffic.ping(rounds + dice.between(0.8, 1), run.attacker, target, 56)


def port_scan(run: Run) -> None:
    dice, rate = run.dice, _scan_pace(run, 8)
    method = dice.pick(("syn",) * 4 + ("connect",) * 3 + ("udp", "odd"))
    odd_flags = dice.pick((f.FIN, 0, f.FIN | f.PSH | f.URG))
    for target in run.targets:
        _look_up(run, target, np.array([run.span.start]))
        times = run.times(rate * dice.scale(0.6, 1.5))
        ports = _port_list(run, len(times), 65_535 if rate > 60 else 5000)
        if method == "connect":
            _connect(run, target, times, ports)
        elif method == "udp":
            _probe_udp(run, target, times, ports, 0)
        else:
            _probe(run, target, times, ports, f.SYN if method == "syn" else odd_flags)


def _scan_first(run: Run) -> Span:
    """The port scan that finds something to examine. Returns the time that is left."""
    rate = _scan_pace(run, 10)
    scan = run.span.first(min(1000 / rate, run.span.seconds * run.dice.between(0.1, 0.5), 30))
    _syn_scan(run, scan, rate)
    return Span(scan.end, run.span.end)


def os_scan(run: Run) -> None:
    rounds = _rounds(run, _scan_first(run), 2)
    for target in run.targets:
        times = _look_up(run, target, rounds)
        for number, (flags, window, mss) in enumerate(FINGERPRINT_PROBES):
            port = target.services[0] if target.services and number < 10 else 1
            odd = {"window": window, "mss": mss, "options": 20}
            _probe(run, target, times + number * 0.06, port, flags, **odd)
        for length in (120, 150):
            run.traffic.ping(times + length / 200, run.attacker, target, length)
        _probe_udp(run, target, times + 0.8, run.dice.integer(30_000, 45_000), 300)


def vulnerability_scan(run: Run) -> None:
    """Version probes and scripts for each open port. With none open, the port scan starts over."""
    dice, rest = run.dice, _scan_first(run)
    rate = min(dice.scale(0.3, 6), PROBE_BUDGET / 20 / len(run.targets) / rest.seconds + 0.2)
    for target in run.targets:
        if not target.services:
            times = dice.arrivals(rest, 10 * rate)
            _probe(run, target, times, _port_list(run, len(times), 1000), f.SYN)
        for port in target.services:
            tries = dice.arrivals(rest, rate if port in WEB_PORTS else rate / 2)
            links, ready = dial(run.traffic, run.attacker, target, port, tries)
            probes = dice.sizes(160 if port in WEB_PORTS else 40, 0.9, len(ready))
            done = links.ask(ready, probes, dice.sizes(dice.scale(20, 900), 0.7, len(ready)), 0.01)
            links.close(done, reset=dice.chance(0.4))
