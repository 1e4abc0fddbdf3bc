"""Cameras, plugs and other consumer gear: beacons, a line to the maker's cloud, and video."""

import numpy as np

from ..dice import trains
from ..frames import UDP
from ..hosts import Host
from ..tcp import Session, dial
from ..traffic import Traffic


def run_appliances(traffic: Traffic) -> None:
    plant, dice = traffic.plant, traffic.dice
    for host in plant.of_kind("plug", "camera", "access-point"):
        if dice.chance(0.4 if host.kind == "camera" else 0.9):
            _beacon(traffic, host)
        if plant.is_online and host.kind != "access-point" and dice.chance(0.9):
            _call_home(traffic, host)
    for guest in plant.of_kind("guest"):
        _visit(traffic, guest)
    for camera in plant.of_kind("camera"):
        _send_video(traffic, camera)
        if dice.chance(0.3):
            _browse_neighbour(traffic, camera, dice.pick(plant.of_kind("switch", "router")))


def _beacon(traffic: Traffic, host: Host) -> None:
    dice = traffic.dice
    times = dice.ticks(traffic.span, dice.scale(2.5, 12))
    length = dice.count(100, 300) if host.kind == "plug" else dice.count(100, 1200)
    own = traffic.port(host) + (times // dice.pick((240, 1e9))).astype(int) % 5 - 5
    ports = own, dice.pick((6666, 6667, dice.integer(10_000, 32_000)))
    traffic.udp(times, host, traffic.plant.everyone, ports, length=length)


def _call_home(traffic: Traffic, host: Host) -> None:
    dice, span, plant = traffic.dice, traffic.span, traffic.plant
    is_camera = host.kind == "camera"
    for _ in range(dice.count(1, 3) if is_camera else 1):
        port = dice.pick((443, 8883, 8886, dice.integer(10_000, 60_000)))
        session = Session(traffic, host, plant.add_outsider(), port)
        session.links.greet_tls(session.opened)
        links, beats = session.at(dice.ticks(span, dice.scale(4 if is_camera else 25, 120)))
        links.ask(beats, dice.count(30, 130), dice.count(30, 130), acked=dice.chance(0.8))
    if is_camera and dice.chance(0.4):  # holes punched for viewers
        beats = dice.ticks(span, dice.scale(10, 60))
        for _ in range(dice.integer(1, 3)):
            traffic.query(beats, host, plant.add_outsider(), 32100, (dice.count(4, 90), 20))
    for _ in range(dice.count(1, 3)):
        calls = dice.arrivals(span, 1 / dice.scale(100 if is_camera else 500, 2000))
        traffic.query(calls - 0.1, host, plant.router, 53, (35, dice.integer(60, 200)))
        links, ready = dial(traffic, host, plant.add_outsider(), dice.pick((443, 443, 80)), calls)
        most = 4000 if is_camera else 700
        done = links.ask(links.greet_tls(ready), dice.count(100, most), dice.count(100, most), 0.05)
        links.close(done, reset=dice.chance(0.4))


def _send_video(traffic: Traffic, camera: Host) -> None:
    dice, span, plant = traffic.dice, traffic.span, traffic.plant
    recorders = plant.of_kind("server", "hmi", "workstation")
    if plant.is_online and dice.chance(0.7):  # a clip, whenever something moves
        clips, cloud = dice.arrivals(span, 1 / dice.scale(200, 2000)), plant.add_outsider()
        for _ in range(dice.integer(0, 5)):  # it tells the maker's other servers first
            server, calls = plant.add_outsider(), clips - dice.between(0, 4)
            traffic.query(calls - 0.1, camera, plant.router, 53, (40, 150))
            if dice.chance(0.3):
                traffic.ping(calls, camera, server, 56)
            links, ready = dial(traffic, camera, server, dice.pick((80, 443)), calls)
            links.close(links.ask(ready, dice.count(200, 1500), dice.count(200, 6000), 0.05))
        links, ready = dial(traffic, camera, cloud, 443, clips)
        sizes = dice.sizes(dice.scale(2e4, 1.5e6), 0.7, len(ready))
        links.close(links.tell(links.greet_tls(ready), sizes, gap=dice.scale(0.004, 0.06)))
    if not recorders or dice.chance(0.65):
        return
    viewer, over_udp = dice.pick(recorders), dice.chance(0.6)
    always = dice.chance(0.2)
    for viewing in [span] if always else dice.episodes(span, 900, 10, 120):
        session = Session(traffic, viewer, camera, 554, None if always else viewing)
        session.links.ask(session.opened, 180, 600)
        links, pictures = session.at(dice.ticks(viewing, 1 / dice.scale(2, 10 if always else 60)))
        if over_udp:
            ports, length = (
                (traffic.port(camera), traffic.port(viewer)),
                dice.pick((1200, 1400, 4000)),
            )
            header = {"protocol": UDP, "source_port": ports[0], "destination_port": ports[1]}
            traffic.datagrams(pictures, camera, viewer, length, **header)
        else:
            links.back.tell(pictures, dice.sizes(1800, 0.6, len(pictures)))


def _visit(traffic: Traffic, guest: Host) -> None:
    """A phone wakes now and then, looks up and calls many sites, and may stream or open an app."""
    dice, plant = traffic.dice, traffic.plant
    if not plant.is_online or dice.chance(0.6):
        return
    _call_home(traffic, guest)
    sites = [plant.add_outsider() for _ in range(12)]
    for awake in dice.episodes(traffic.span, 1200, 3, 40):
        traffic.query(dice.arrivals(awake, dice.scale(0.3, 8)), guest, plant.router, 53, (40, 120))
        for site in dice.some(sites, dice.count(1, 8)):
            links, ready = dial(traffic, guest, site, 443, dice.arrivals(awake, 0.2))
            pages = dice.sizes(5000, 1.3, len(ready))
            links.close(links.ask(links.greet_tls(ready), 700, pages, 0.03))
        if dice.chance(0.3):  # QUIC
            times, own = dice.arrivals(awake, dice.scale(10, 200)), traffic.port(guest)
            traffic.udp(times, sites[0], guest, (443, own), length=1250)
            traffic.udp(times[::5] + 0.001, guest, sites[0], (own, 443), length=35)
        gadget = dice.pick(plant.of_kind("plug", "camera", "router"))
        if gadget.services and dice.chance(0.3):
            traffic.arp(np.array([awake.start]), guest, gadget)
            links, ready = dial(
                traffic, guest, gadget, gadget.services[0], np.array([awake.start + 0.1])
            )
            links.close(links.ask(ready, dice.count(60, 400), dice.count(60, 3000)))


def _browse_neighbour(traffic: Traffic, host: Host, neighbour: Host) -> None:
    """UPnP: a search is answered, and then a description is fetched."""
    dice = traffic.dice
    searches, own = dice.ticks(traffic.span, dice.scale(30, 200)), traffic.port(host)
    answers = trains(searches, dice.count(1, 8), 0.4)
    traffic.udp(answers, neighbour, host, (1900, own), length=dice.integer(280, 420))
    if dice.chance(0.5):
        traffic.refuse_udp(answers, host, neighbour, 330)
    links, ready = dial(traffic, host, neighbour, dice.pick((80, 1900, 5000)), searches + 0.5)
    links.close(links.ask(ready, dice.integer(100, 700), dice.count(400, 4000), 0.005))
