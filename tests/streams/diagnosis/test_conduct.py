"""What the baseline alone makes of new clients, under a model that names nothing."""

import numpy as np
import pytest

from cpsnet.schema import packets as p
from tests.streams.diagnosis.plant import (
    INTRUDER,
    MASTER,
    FixedModel,
    command,
    exchange,
    outcome,
    polling,
    windows_of,
)
from tests.streams.traffic import arp_reply, frames, host, in_order

PLC = host(10)


def judged(*packets, seconds=400):
    present = arp_reply(1, INTRUDER, MASTER)  # so that it is no new device
    return outcome(windows_of(polling(seconds), present, *packets), FixedModel())


def knocks(seconds, ports, client=INTRUDER, server=PLC, flags=p.SYN):
    return frames(seconds, client, server, tcp_flags=flags, payload_bytes=0, dst_port=ports)


def resets(seconds, port):
    ports = {"src_port": port, "dst_port": 40000}
    return frames(seconds, PLC, INTRUDER, tcp_flags=p.RST, payload_bytes=0, **ports)


def requests(seconds, port, sizes, reply=500):
    return in_order(
        frames(seconds, INTRUDER, PLC, dst_port=port, payload_bytes=sizes),
        frames(seconds + 0.01, PLC, INTRUDER, src_port=port, dst_port=40000, payload_bytes=reply),
    )


def every(step, start=60, length=60):
    return np.arange(start, start + length, step, float)


def varied(seconds):
    return 300 + np.arange(len(seconds)) % 7 * 20


MISCONDUCT = {
    "ports tried": [knocks(every(2), np.resize([21, 25, 80, 443, 445], 30))],
    "stray TCP": [knocks(every(5), 80, flags=p.ACK), resets(every(5) + 0.01, 80)],
    "logins": [knocks(every(10), 22), requests(every(3) + 0.5, 22, 64)],
    "web requests": [requests(every(1), 80, varied(every(1)))],
}


@pytest.mark.parametrize("evidence", MISCONDUCT)
def test_a_quiet_attack_by_a_new_client_is_one_incident_even_in_the_first_minutes(evidence):
    (incident,) = judged(*MISCONDUCT[evidence]).incidents
    assert (incident["source"]["ip"], incident["host"]["ip"]) == (INTRUDER[1], [PLC[1]])
    assert evidence in incident["message"]


def test_an_attacker_that_comes_back_is_reported_again():
    both = np.append(every(1, 300), every(1, 900))
    assert judged(requests(both, 80, varied(both)), seconds=1_000).causes == ["traffic"] * 2


ORDINARY = {
    "a login": [knocks(300, 22), requests(every(0.5, 301), 22, 64)],
    "a port check": [knocks(every(5, 300), 80)],
    "a slow goodbye": [
        requests(every(1, 300, 3), 80, 200),
        knocks([315, 325], 80, flags=p.FIN | p.ACK),
        resets(np.array([315.1, 325.1]), 80),
    ],
    "a poller": [knocks(every(1, 300), 80), requests(every(1, 300) + 0.1, 80, 200)],
    "a browser": [
        knocks(every(1, 300), 80),
        requests(every(1, 300) + 0.1, 80, varied(every(1)), reply=20_000),
    ],
    "a handshake with a controller": [
        knocks([300, 300.1, 300.2], 502, flags=[p.SYN, p.ACK, p.FIN])
    ],
}


@pytest.mark.parametrize("name", ORDINARY)
def test_what_people_and_pollers_do_is_no_incident(name):
    assert judged(*ORDINARY[name]).incidents == []


def test_a_client_that_always_did_so_is_no_incident():
    always = every(1, 0, 400)
    assert judged(requests(always, 80, varied(always))).incidents == []


def test_a_stranger_that_connects_and_waits_is_reported_when_it_speaks():
    connected = knocks([250, 250.1, 250.2], 502, flags=[p.SYN, p.ACK, p.ACK])
    assert judged(connected, exchange([350], INTRUDER, PLC)).causes == ["control_client"]


def test_known_clients_that_call_again_are_excused_though_a_new_one_is_among_them():
    server, clients = host(50), [host(60 + n) for n in range(8)]
    sessions = [exchange(every(5, 0, 300), each, server, dst_port=1883) for each in clients]
    retries = [knocks(every(1, 300), 1883, each, server) for each in clients]
    late = knocks(every(2, 300), 1883, INTRUDER, server)
    assert judged(*sessions, *retries, late).incidents == []


def test_the_hosts_that_an_address_sweep_finds_are_its_targets():
    asking = {"traits": p.IS_ARP, "operation": p.ARP_REQUEST}
    absent = [("ff:ff:ff:ff:ff:ff", f"10.0.1.{n}") for n in range(250)]
    found = [host(10), host(11)]
    sweep = [frames(300 + n / 100, INTRUDER, to, **asking) for n, to in enumerate(absent + found)]
    (incident,) = judged(*sweep).incidents
    assert incident["source"]["ip"] == INTRUDER[1]
    assert set(incident["related"]["ip"]) == {ip for _, ip in (INTRUDER, *found)}


@pytest.mark.parametrize(("pause_s", "causes"), [(150, []), (400, ["silent"])])
def test_a_controller_that_stops_answering_for_longer_than_a_reboot_is_an_incident(pause_s, causes):
    plc, polls = host(30), every(2, 0, 900)
    away = (polls > 300) & (polls < 300 + pause_s)
    packets = exchange(polls[~away], MASTER, plc), frames(polls[away], MASTER, plc)
    result = judged(command(0, MASTER, plc), *packets, seconds=900)
    assert result.causes == causes
    assert [each["host"]["ip"] for each in result.incidents] == [[plc[1]]] * len(causes)
