"""Sensors, their broker, and those who read from it."""

import numpy as np

from .. import mqtt
from ..frames import ACK
from ..hosts import Host
from ..tcp import Session
from ..traffic import Traffic


def report_readings(traffic: Traffic) -> None:
    plant, dice, span = traffic.plant, traffic.dice, traffic.span
    usual_period = dice.pick((1, 1, dice.scale(0.5, 10), dice.scale(2, 120)))
    for broker in plant.of_kind("broker"):
        for sensor in plant.of_kind("sensor"):
            own = dice.scale(0.2, 2) if dice.chance(0.15) else dice.scale(2, 300)
            _publish(traffic, sensor, broker, usual_period if dice.chance(0.55) else own)
        readers = plant.of_kind("server", "hmi", "historian", "workstation")
        for reader in readers:
            if dice.chance(0.35):
                mqtt.subscribe(traffic, reader, broker, None, dice.scale(0.1, 1))
            elif dice.chance(0.6):
                for look in dice.episodes(span, dice.scale(200, 1500), 4, 30):
                    mqtt.subscribe(traffic, reader, broker, look, 1)
        if dice.chance(0.7) and (plant.is_online or readers):
            _ship_logs(traffic, broker, plant.add_outsider() if plant.is_online else readers[0])


def _publish(traffic: Traffic, sensor: Host, broker: Host, period: float) -> None:
    dice, span = traffic.dice, traffic.span
    session = mqtt.join_broker(traffic, sensor, broker)
    if period > 2 and dice.chance(0.2):
        times = dice.arrivals(span, 1 / period)
    else:
        times = dice.ticks(span, period * dice.between(1, 1.05), dice.scale(0.001, 0.09))
    if period > 2 and dice.chance(0.45):  # it reports far more often while something happens
        events, fast = dice.episodes(span, dice.scale(150, 1500), 2, 200), dice.scale(0.12, 1)
        times = np.sort(np.concatenate([times, *(dice.ticks(event, fast) for event in events)]))
    links, times = session.at(times[times >= 0])
    qos, stagger = int(dice.chance(0.25)), min(period / 10, dice.scale(0.002, 0.1))
    together = not qos and len(sensor.signals) > 1 and dice.chance(0.4)  # Nagle's algorithm
    waiting = []
    for number, signal in enumerate(sensor.signals):
        when = times + (0 if together else number * stagger)
        texts = signal.texts(dice, when)
        messages = mqtt.record(traffic, sensor, signal.topic, qos, when, texts)
        if together:
            waiting.append(mqtt.publishes(signal.topic, qos, texts))
        else:
            mqtt.deliver(links, when, messages, qos)
    if together:
        links.tell(times, traffic.store([b"".join(each) for each in zip(*waiting, strict=True)]))
    if dice.chance(0.15):  # a stack that acknowledges twice, the second time to open its window
        links.back.segments(times + 0.04, ACK)


def _ship_logs(traffic: Traffic, broker: Host, store: Host) -> None:
    dice = traffic.dice
    session = Session(traffic, broker, store, dice.pick((9200, 9200, 5044, 9092, 8086, 443)))
    links, posts = session.at(dice.ticks(traffic.span, dice.pick((1, dice.scale(0.5, 15))), 0.09))
    sizes = dice.sizes(dice.scale(500, 6000), dice.scale(0.05, 0.4), len(posts))
    links.ask(posts, sizes, dice.count(40, 700), 0.02)
