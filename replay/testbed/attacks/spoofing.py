"""Attacks that pretend to be one of the plant's own devices."""

import numpy as np

from .. import frames as f
from .. import mqtt
from ..plant import MQTT_PORT
from ..tcp import dial
from .floods import answered, strength
from .run import Run


def arp_spoofing(run: Run) -> None:
    """Each of two partners is told that the other's address is the attacker's.

    ettercap says so five times and then every ten seconds, arpspoof every two, bettercap every one.
    """
    dice, traffic, attacker = run.dice, run.traffic, run.attacker
    period = dice.pick((1, 2, 2, 9.99, dice.scale(0.2, 8)))
    times = np.arange(*run.span, period)
    if period > 9:
        times = np.union1d(times, run.span.start + np.arange(5))
    for told, claimed in (run.targets, run.targets[::-1]):
        traffic.arp(times[:1] - 0.05, attacker, told)
        traffic.send(
            times, attacker, told, ether_type=f.ARP, flags=f.ARP_REPLY, source_ip=claimed.ip
        )
    run.diverts = True
    if not run.is_showcase and dice.chance(0.2):  # the attacker does not forward
        run.stall(run.target)


def ip_spoofing(run: Run) -> None:
    """Packets to the first target in the second one's name, which then gets the answers."""
    dice, traffic = run.dice, run.traffic
    target, claimed = run.targets
    rate = strength(run, slowest=2)
    times, kind = run.times(rate), dice.pick((f.TCP, f.TCP, f.TCP, f.ICMP, f.UDP))
    heard = dice.chances(answered(run, rate), len(times))
    forged = {"source_ip": claimed.ip, "ttl": 64, "fragment": 0, "protocol": kind}
    forged["length"] = length = dice.pick((0, 0, 120, dice.count(8, 1400)))
    if kind == f.ICMP:
        traffic.send(times, run.attacker, target, flags=f.ECHO, **forged)
        replies = times[heard] + target.latency
        traffic.send(replies, target, claimed, protocol=kind, flags=f.ECHO_REPLY, length=length)
        return
    own, port = (2000 + np.arange(len(times))) % 65_536, dice.pick((*target.services, 80))
    forged |= {"source_port": own, "destination_port": port}
    if kind == f.UDP:
        traffic.send(times, run.attacker, target, **forged)
        traffic.refuse_udp(times, target, claimed, length)
    else:
        traffic.send(times, run.attacker, target, flags=f.SYN, window=512, **forged)
        ports, resets = (own[heard], port), rate < claimed.stack.capacity
        traffic.answer_probes(times[heard], claimed, target, ports, f.SYN, client_resets=resets)


def impersonation(run: Run) -> None:
    """Wrong readings on a sensor's topic, beside the true ones or in their place."""
    dice, traffic, sensor = run.dice, run.traffic, run.target
    assert sensor.peer
    true = sensor.signals[0]
    error = dice.pick((-1, 1)) * dice.scale(4, 200) * true.swing
    false = true._replace(level=true.level + error, shape=dice.pick(("steady", "noise", "drift")))
    if dice.chance(0.2):
        false = false._replace(form="word")
    clients, qos = dice.count(1, 5), int(dice.chance(0.5))
    times = run.times(run.pace(0.5, 30, 1500))
    starts = run.span.start + dice.uniform(0, 0.1, clients)
    links, ready = dial(traffic, run.attacker, sensor.peer, MQTT_PORT, starts)
    times = times[times > mqtt.log_in(links, ready).max()]
    messages = mqtt.record(traffic, sensor, true.topic, qos, times, false.texts(dice, times))
    mqtt.deliver(links[dice.integers(0, clients - 1, len(times))], times, messages, qos)
    if not run.is_showcase and dice.chance(0.25):  # the broker drops the first client of that name
        run.stall(sensor)
