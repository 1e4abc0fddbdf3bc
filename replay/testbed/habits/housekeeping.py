"""The protocols that keep a network going: addresses, names, time, discovery, monitoring."""

import numpy as np

from .. import frames as f
from ..dice import trains
from ..hosts import Host
from ..tcp import connections, dial
from ..traffic import Traffic

MDNS = "224.0.0.251"


def keep_house(traffic: Traffic) -> None:
    plant, dice = traffic.plant, traffic.dice
    hosts = [host for host in plant.devices if host is not plant.router]
    router_checks_every = (
        dice.between(8, 15) if plant.of_kind("plug") and dice.chance(0.6) else dice.scale(5, 1200)
    )
    clock = plant.add_outsider() if plant.is_online else dice.pick(plant.devices)
    resolver = plant.add_outsider() if plant.is_online and dice.chance(0.5) else plant.router
    if dice.chance(0.3):  # it also asks after every address that it has ever leased
        for address in dice.some(plant.vacant_addresses(), dice.count(3, 40)):
            traffic.arp_unanswered(
                dice.ticks(traffic.span, router_checks_every), plant.router, address
            )
    for host in hosts:
        if host.kind == "attacker" and dice.chance(0.4):
            continue
        if dice.chance(0.93):
            checks = dice.ticks(traffic.span, router_checks_every)
            traffic.arp(checks, plant.router, host, broadcast=dice.chance(0.5))
        _find_neighbours(traffic, host)
        _use_services(traffic, host, clock, resolver)
        _announce(traffic, host)
        _start_up(traffic, host)
    if dice.chance(0.7 if plant.of_kind("plug") else 0.2):
        _ask_for_names(traffic, plant.router, hosts)
    _announce(traffic, plant.router)
    _find_neighbours(traffic, plant.router)
    for host in plant.of_kind("switch", "controller", "camera", "access-point"):
        _speak_to_the_link(traffic, host)
    if dice.chance(0.4):
        _monitor(traffic, dice.pick(plant.of_kind("router", "server", "hmi", "historian")))


def _ask_for_names(traffic: Traffic, router: Host, hosts: list[Host]) -> None:
    """A router refreshes its list of clients, from a new port for each question."""
    dice, group = traffic.dice, traffic.plant.add_group(MDNS)
    rounds, repeats = dice.ticks(traffic.span, dice.scale(200, 900)), dice.count(1, 3)
    seconds, also_mdns = dice.scale(1, 30), dice.chance(0.6)
    for host in hosts:
        asked = trains(rounds + dice.between(0, seconds), repeats, 0.5)
        traffic.udp(asked, router, host, (traffic.ports(router, len(asked)), 137), length=50)
        traffic.refuse_udp(asked, host, router, 50)
        if also_mdns:
            ports = traffic.ports(router, len(asked)), 5353
            traffic.udp(asked, router, group, ports, length=45, ttl=1)


def _find_neighbours(traffic: Traffic, host: Host) -> None:
    dice, span, plant = traffic.dice, traffic.span, traffic.plant
    partner = host.peer or plant.router
    for asker, owner in ((host, partner), (partner, host)):
        if asker is not owner and dice.chance(0.7):
            refreshes = dice.ticks(span, dice.scale(25, 600), 0.2)
            traffic.arp(refreshes, asker, owner, broadcast=dice.chance(0.5))
    if dice.chance(0.5 if host is plant.router else 0.12):  # hosts that were removed long ago
        for _ in range(dice.count(1, 12 if host is plant.router else 2)):
            tries = trains(dice.ticks(span, dice.scale(3, 200)), dice.pick((1, 3)), 1)
            traffic.arp_unanswered(tries, host, plant.network + dice.integer(2, 254))
    if dice.chance(0.15):
        traffic.arp_unanswered(dice.ticks(span, dice.scale(5, 120)), host, host.ip)
    if host.peer and dice.chance(0.06):  # a service that was switched off, and is still tried
        tries = dice.ticks(span, dice.scale(1, 60))
        port = dice.pick((80, 443, 502, 514, 1433, 8883, dice.integer(1024, 50_000)))
        client, server = dice.some((host, host.peer), 2)
        if port not in server.services:
            links = connections(traffic, client, server, port, len(tries))
            for attempt in range(dice.pick((1, 3))):
                links.fail(tries + attempt / 2)


def _use_services(traffic: Traffic, host: Host, clock: Host, resolver: Host) -> None:
    dice, span = traffic.dice, traffic.span
    if host is not clock and dice.chance(0.7):
        traffic.query(dice.ticks(span, dice.scale(30, 2000)), host, clock, 123, (48, 48))
    if dice.chance(0.6):
        lookups = trains(dice.arrivals(span, 1 / dice.scale(30, 2000)), dice.count(1, 4), 0.01)
        traffic.query(lookups, host, resolver, 53, (dice.integer(28, 60), dice.integer(60, 250)))
    if dice.chance(0.4):
        renewals = dice.ticks(span, dice.scale(300, 7200))
        traffic.udp(renewals, host, traffic.plant.router, (68, 67), length=300)
        traffic.udp(renewals + 0.01, traffic.plant.router, host, (67, 68), length=300)
    if dice.chance(0.06):
        pings = dice.ticks(span, dice.scale(1, 120))
        traffic.ping(pings, host, host.peer or resolver, dice.pick((32, 56, 56, 0)))
    if host.peer and dice.chance(0.05):
        notes = dice.arrivals(span, dice.scale(0.01, 1))
        lengths = dice.sizes(130, 0.4, len(notes))
        traffic.udp(notes, host, host.peer, (traffic.port(host), 514), length=lengths)


def _announce(traffic: Traffic, host: Host) -> None:
    dice, span, plant = traffic.dice, traffic.span, traffic.plant
    share = 0.04 if host.kind in ("sensor", "controller", "plug") else 0.35

    def times(shortest: float, longest: float, most: int) -> np.ndarray:
        starts = dice.ticks(span, dice.scale(shortest, longest))
        return trains(starts, dice.count(1, most), dice.scale(0.005, 1))

    for address, port, ttl in (
        (MDNS, 5353, 255),
        ("239.255.255.250", 1900, dice.pick((1, 2, 4, 64))),
        ("224.0.0.252", 5355, 1),
    ):
        if dice.chance(share):
            sent, group = times(15, 600, 12 if port == 1900 else 3), plant.add_group(address)
            lengths = dice.sizes(dice.scale(50, 400), 0.1, len(sent))
            own = port if dice.chance(0.5) else traffic.port(host)
            traffic.udp(sent, host, group, (own, port), length=lengths, ttl=ttl)
            if dice.chance(0.5):
                report = {"protocol": f.IGMP, "flags": f.MEMBERSHIP_REPORT, "ttl": 1}
                traffic.send(times(60, 250, 2), host, group, **report)
    if dice.chance(share):
        kind = dice.pick((f.ROUTER_SOLICITATION, f.NEIGHBOUR_SOLICITATION))
        routers = plant.add_group("0.0.0.2", 0x3333_0000_0002)
        solicitation = {"protocol": f.ICMPV6, "flags": kind, "length": 24, "ttl": 255}
        traffic.send(times(20, 900, 3), host, routers, ether_type=f.IPV6, **solicitation)
    if dice.chance(share / 2):
        servers = plant.add_group("0.1.0.2", 0x3333_0001_0002)
        solicit = {"ether_type": f.IPV6, "length": dice.integer(50, 110), "ttl": 1}
        traffic.udp(times(10, 300, 2), host, servers, (546, 547), **solicit)
    if host.stack.ttl == 128 and dice.chance(2 * share):  # Windows' names and browser elections
        subnet = {"destination_ip": plant.network + 255}
        traffic.udp(times(10, 400, 6), host, plant.everyone, (137, 137), length=50, **subnet)
        traffic.udp(times(60, 720, 2), host, plant.everyone, (138, 138), length=201, **subnet)


def _speak_to_the_link(traffic: Traffic, host: Host) -> None:
    dice, plant = traffic.dice, traffic.plant
    for ether_type, mac, share, period, length in (
        (f.LLDP, 0x0180_C200_000E, 0.5, dice.pick((1, 5, 5, 30)), dice.integer(46, 300)),
        (f.LLC, 0x0180_C200_0000, 0.4 * (host.kind == "switch"), 2, 36),
        (f.PTP, 0x011B_1900_0000, 0.12, dice.scale(0.25, 2), dice.integer(44, 64)),
        (f.PROFINET, 0x010E_CF00_0000, 0.08, dice.scale(0.2, 30), 46),
    ):
        if dice.chance(share if host.kind == "switch" else share / 2):
            times, group = dice.ticks(traffic.span, period, 0.001), plant.add_group("0.0.0.0", mac)
            traffic.send(times, host, group, ether_type=ether_type, length=length)


def _start_up(traffic: Traffic, host: Host) -> None:
    """After an outage a host asks for its address, checks that it is free, and finds its way."""
    plant, times = traffic.plant, np.array([outage.end for outage in host.outages])
    if len(times) and traffic.dice.chance(0.7):
        asked = trains(times, 2, 0.1)
        traffic.udp(asked, host, plant.everyone, (68, 67), length=300, source_ip=0)
        traffic.udp(asked + 0.02, plant.router, host, (67, 68), length=300)
        traffic.arp_unanswered(trains(times + 0.2, 3, 0.3), host, host.ip)
        traffic.arp(times + 0.25, host, host.peer or plant.router)


def _monitor(traffic: Traffic, station: Host) -> None:
    """A management station goes round the plant with pings, SNMP or test connections."""
    dice = traffic.dice
    rounds = dice.ticks(traffic.span, dice.scale(3, 300))
    length, repeats = dice.pick((32, 56, 56, 24, 2000)), dice.count(1, 5)
    pings, walks, connects = dice.chance(0.8), dice.chance(0.4), dice.chance(0.25)
    others = [host for host in traffic.plant.devices if host is not station]
    for host in dice.some(others, dice.integer(2, 40)):
        times = rounds + dice.between(0, 1)
        if pings:
            traffic.ping(trains(times, repeats, 0.2), station, host, length)
        if walks and dice.chance(0.5):
            traffic.query(trains(times, dice.count(1, 12), 0.03), station, host, 161, (45, 90))
        if connects and host.services:
            links, ready = dial(traffic, station, host, host.services[0], times)
            links.close(ready)
