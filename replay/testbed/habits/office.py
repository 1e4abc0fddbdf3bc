"""People and servers: web pages, remote logins, file shares, databases and backups."""

import numpy as np

from ..dice import Span, trains
from ..hosts import Host
from ..plant import WEB_PORTS
from ..tcp import Session, dial
from ..traffic import Traffic


def do_office_work(traffic: Traffic) -> None:
    plant, dice, span = traffic.plant, traffic.dice, traffic.span
    computers = plant.of_kind("workstation", "hmi", "server", "historian", "broker")
    for client in computers:
        others = [host for host in plant.devices if host is not client]
        sites = [(h, port) for h in others for port in h.services if port in WEB_PORTS]
        shells = [(h, port) for h in others for port in h.services if port in (22, 23, 3389)]
        if plant.is_online:
            sites += [(plant.add_outsider(), 443) for _ in range(3)]
        idle = 500 if client.kind == "workstation" else 4000  # seconds between a person's errands
        for visit in dice.episodes(span, idle, 10, 200) if sites else ():
            _browse(traffic, client, *dice.pick(sites), visit)
        for visit in dice.episodes(span, idle * 1.5, 15, 400) if shells else ():
            _log_in(traffic, client, *dice.pick(shells), visit)
        for check in dice.episodes(span, idle * 4, 3, 5):
            traffic.ping(dice.ticks(check, 1), client, dice.pick(others), dice.pick((32, 56)))
        if sites and dice.chance(0.3):
            _call_api(traffic, client, *dice.pick(sites))
        server = dice.pick(computers)
        if server is not client and dice.chance(0.5):
            _use_share(traffic, client, server)
        if server is not client and dice.chance(0.3):
            _back_up(traffic, client, server)


def _browse(traffic: Traffic, client: Host, server: Host, port: int, visit: Span) -> None:
    dice = traffic.dice
    clicks = np.append(visit.start, dice.arrivals(visit, 1 / dice.scale(8, 40)))
    links, ready = dial(traffic, client, server, port, trains(clicks, dice.count(1, 6), 0.02))
    if port == 443:
        ready = links.greet_tls(ready)
    for _ in range(dice.count(1, 4)):
        requests, replies = dice.sizes(450, 0.2, len(ready)), dice.sizes(4000, 1.5, len(ready))
        ready = links.ask(ready, requests, replies, dice.scale(0.002, 0.2))
    links.close(ready + dice.pick((0, 5, 15)), reset=dice.chance(0.15))


def _log_in(traffic: Traffic, client: Host, server: Host, port: int, visit: Span) -> None:
    dice = traffic.dice
    session = Session(traffic, client, server, port, visit)
    ready, key = session.opened, 1 if port == 23 else dice.pick((36, 44, 64))
    for request, reply in (
        ((24, 12), (9, 20)) if port == 23 else ((40, 40), (1400, 1080), (48, 500))
    ):
        ready = session.links.ask(ready, request, reply)
    commands = dice.arrivals(visit, 1 / dice.scale(4, 30))
    links, strokes = session.at(trains(commands, dice.count(3, 15), 0.17))
    links.ask(strokes, key, key)
    links, answers = session.at(commands + 2.6)
    links.back.tell(answers, dice.sizes(20_000 if port == 3389 else 400, 1.2, len(answers)))
    session.links.close(session.ends - session.SETTLING / 2)


def _call_api(traffic: Traffic, client: Host, server: Host, port: int) -> None:
    dice = traffic.dice
    calls = dice.ticks(traffic.span, dice.scale(0.7, 60))
    request, typical, spread = dice.count(90, 900), dice.scale(150, 6000), dice.scale(0.001, 0.3)
    if dice.chance(0.5):
        links, calls = Session(traffic, client, server, port).at(calls)
        links.ask(calls, request, dice.sizes(typical, spread, len(calls)), 0.01)
    else:
        links, ready = dial(traffic, client, server, port, calls)
        links.close(links.ask(ready, request, dice.sizes(typical, spread, len(ready)), 0.01))


def _use_share(traffic: Traffic, client: Host, server: Host) -> None:
    dice = traffic.dice
    session = Session(traffic, client, server, dice.pick((445, 445, 139, 135, 1433, 5432)))
    uses = trains(dice.arrivals(traffic.span, 1 / dice.scale(10, 400)), dice.count(1, 20), 0.03)
    links, uses = session.at(uses)
    links.ask(uses, dice.sizes(140, 0.5, len(uses)), dice.sizes(200, 1, len(uses)))
    links, beats = session.at(dice.ticks(traffic.span, dice.scale(30, 120)))
    links.tell(beats, dice.pick((1, 4, 53)))


def _back_up(traffic: Traffic, client: Host, server: Host) -> None:
    dice = traffic.dice
    starts = dice.ticks(traffic.span, dice.scale(600, 4000))
    links, ready = dial(traffic, client, server, dice.pick((22, 445, 873, 443, 2049)), starts)
    speaker = links if dice.chance(0.6) else links.back
    sizes = dice.sizes(dice.scale(3e5, 2e7), 0.3, len(ready))
    links.close(speaker.tell(links.greet_tls(ready), sizes, gap=dice.scale(0.0002, 0.01)))
