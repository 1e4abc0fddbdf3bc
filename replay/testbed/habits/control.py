"""Masters that poll controllers: Modbus, S7, EtherNet/IP, OPC UA, DNP3 and IEC 104."""

import numpy as np

from ..dice import trains
from ..hosts import Host
from ..tcp import Session, dial
from ..traffic import Traffic

SIZES = {  # ranges of a request's and of a reply's bytes
    502: ((12, 12), (10, 259)),
    102: ((31, 120), (26, 480)),
    44818: ((50, 140), (50, 550)),
    4840: ((90, 400), (70, 2500)),
    20000: ((18, 27), (17, 292)),
    2404: ((6, 16), (16, 255)),
}
CYCLIC_PORTS = (2222, 47808, 34964)


def run_process(traffic: Traffic, polls_per_second: float) -> None:
    plant, dice = traffic.plant, traffic.dice
    reconnects = polls_per_second < 15 and dice.chance(0.3)
    controllers = plant.of_kind("controller")
    for controller in controllers:
        if not controller.peer:
            continue
        rate = polls_per_second * dice.pick((1, 1, dice.scale(0.2, 1.5)))
        _poll(traffic, controller.peer, controller, rate, reconnects)
        for other in plant.of_kind("hmi", "historian", "broker"):
            if other is not controller.peer and dice.chance(0.4):
                _poll(traffic, other, controller, min(rate, dice.scale(0.02, 1)), dice.chance(0.2))
        partner = dice.pick(controllers)
        if partner is not controller and dice.chance(0.15):
            _poll(traffic, partner, controller, rate, reconnects=False)
        if dice.chance(0.1):
            _exchange_cyclically(traffic, controller, controller.peer, rate * dice.scale(1, 3))


def _poll(traffic: Traffic, master: Host, controller: Host, rate: float, reconnects: bool) -> None:
    dice, port = traffic.dice, controller.services[0]
    blocks = [[dice.count(*sizes) for sizes in SIZES[port]] for _ in range(dice.count(1, 4))]
    period = len(blocks) / rate
    cycles = dice.ticks(traffic.span, period, dice.scale(0.001, 0.09))
    times = trains(cycles, len(blocks), min(period / len(blocks), dice.scale(0.005, 0.3)))
    commands = dice.arrivals(traffic.span, dice.scale(0.001, 0.05))  # an operator's, in between
    requests, replies = np.tile(blocks, (len(cycles), 1)).T
    delay, acked = dice.pick((0, 0, min(0.004, period / 8))), dice.chance(0.6)
    if reconnects:
        reset = dice.chance(0.2)
        links, ready = dial(traffic, master, controller, port, np.append(times, commands))
        requests, replies = np.resize(blocks, (len(ready), 2)).T
        links.close(links.ask(ready, requests, replies, delay, acked=acked), reset=reset)
        return
    session = Session(traffic, master, controller, port)
    held = session.holds(times)
    links, times = session.at(times)
    if port in (2404, 20000) and dice.chance(0.5):  # the outstation reports unasked
        links.back.tell(times, replies[held])
    else:
        links.ask(times, requests[held], replies[held], delay, acked=acked)
    links, commands = session.at(commands)
    links.ask(commands, blocks[0][0] + dice.integer(0, 8), SIZES[port][1][0] + 2)


def _exchange_cyclically(traffic: Traffic, one: Host, other: Host, rate: float) -> None:
    dice = traffic.dice
    port = dice.pick(CYCLIC_PORTS)
    for sender, receiver in ((one, other), (other, one)):
        times = dice.ticks(traffic.span, 1 / rate, 0.002)
        traffic.udp(times, sender, receiver, (port, port), length=dice.count(90, 500))
