"""Mirai, as section 3.5.6 of the DataSense paper tells it.

Devices of the plant are infected over Telnet, report to their controller, look for more victims
and flood one. As in DataSense, the infected devices are targets too.
"""

import numpy as np

from .. import frames as f
from ..dice import Span
from ..hosts import Host
from ..tcp import Session, connections, dial
from .break_ins import guess_passwords
from .run import Run

INFECTABLE = ("camera", "server", "broker", "access-point", "plug", "controller", "sensor")


def syn_flood(run: Run) -> None:
    _spread_and_flood(run, f.TCP)


def udp_flood(run: Run) -> None:
    _spread_and_flood(run, f.UDP)


def _spread_and_flood(run: Run, protocol: int) -> None:
    dice, traffic, victim = run.dice, run.traffic, run.target
    exposed = [host for host in run.free if host.kind in INFECTABLE and host.is_local]
    bots = dice.some([host for host in exposed if host not in run.attackers], dice.count(1, 3))
    run.targets += bots
    rate = run.pace(8, 500, 6000)
    infection = run.span.first(dice.pick((0, min(run.span.seconds / 3, dice.between(3, 15)))))
    flood = Span(infection.end, run.span.end)
    search = dice.pick((_search_the_internet, _search_the_plant, _search_the_plant, None))
    port = dice.pick((0, 0, *victim.services[:2]))
    length, one_socket = dice.pick((512, 512, dice.count(32, 1400))), dice.chance(0.3)
    for bot in bots:
        if infection.seconds:
            _infect(run, bot, infection)
        _obey(run, bot)
        if search:
            search(run, bot, min(rate, dice.scale(2, 160)))
    for bot in bots or run.attackers:
        times = dice.arrivals(flood, rate / max(len(bots), 1))
        own, aimed = (dice.integers(1, 65_535, len(times)) for _ in range(2))
        ports = own, port or aimed
        if protocol == f.UDP:
            ports = (traffic.port(bot), port or 80) if one_socket else ports
            traffic.udp(times, bot, victim, ports, length=length, ttl=64, fragment=0)
            traffic.refuse_udp(times, victim, bot, length)
            continue
        # Its SYNs copy the options of a real stack, with an MSS that is slightly off.
        syn = {"protocol": f.TCP, "flags": f.SYN, "options": 20, "mss": dice.integer(1400, 1415)}
        syn |= {"source_port": own, "destination_port": ports[1], "fragment": f.DONT_FRAGMENT}
        traffic.send(times, bot, victim, ttl=64, **syn)
        traffic.answer_probes(times, bot, victim, ports, f.SYN)
    if rate > victim.stack.capacity and victim.kind != "router":
        run.stall(victim)


def _infect(run: Run, bot: Host, span: Span) -> None:
    links, ready = dial(run.traffic, run.attacker, bot, 23, np.array([span.start]))
    inside = guess_passwords(run, links, ready, 3, span.seconds / 5)
    download, ready = dial(run.traffic, bot, run.attacker, 80, inside)
    done = download.ask(ready, 90, run.dice.integer(50_000, 120_000))
    download.close(done)
    links.close(done)


def _obey(run: Run, bot: Host) -> None:
    session = Session(run.traffic, bot, run.attacker, 23, run.span)
    session.links.tell(session.opened, 4)
    if run.dice.chance(0.5):  # it keeps looking up the names of its controller and its reporter
        lookups = run.dice.arrivals(run.span, run.dice.scale(0.1, 5))
        run.traffic.query(lookups, bot, run.traffic.plant.router, 53, (34, 50))
    links, beats = session.at(run.dice.ticks(run.span, run.dice.pick((10, 60))))
    links.ask(beats, 2, 2)


def _search_the_internet(run: Run, bot: Host, per_second: float) -> None:
    """Bare SYNs to Telnet's ports at random addresses, which leave through the router."""
    dice = run.dice
    times = run.times(per_second)
    probe = {
        "destination_ip": dice.integers(11 << 24, 100 << 24, len(times)),
        "source_port": dice.integer(1024, 65_535),
        "destination_port": np.where(dice.chances(0.1, len(times)), 2323, 23),
        "window": dice.integer(0, 65_535),
    }
    router = run.traffic.plant.router
    run.traffic.send(times, bot, router, protocol=f.TCP, flags=f.SYN, ttl=64, fragment=0, **probe)


def _search_the_plant(run: Run, bot: Host, per_second: float) -> None:
    """The same on the local network: most addresses are vacant, and an open Telnet is attacked."""
    dice, traffic = run.dice, run.traffic
    times = run.times(per_second)
    traffic.arp_unanswered(times, bot, dice.picks(traffic.plant.vacant_addresses(), len(times)))
    each = per_second * dice.scale(1, 6) / 254
    for host in run.free:
        tries = dice.arrivals(run.span, each * (host is not bot))
        traffic.arp(tries[::4] - 0.02, bot, host)
        if 23 in host.services:
            links, ready = dial(traffic, bot, host, 23, tries[tries < run.span.end - 4])
            links.close(guess_passwords(run, links, ready, 1, dice.between(0.2, 3)))
        else:
            connections(traffic, bot, host, 23, len(tries)).fail(tries)
