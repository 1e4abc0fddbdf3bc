"""Whom an incident names, where a device's own row would point at the wrong party."""

import numpy as np
import pytest

from cpsnet.schema import packets as p
from cpsnet.schema.addresses import IPV4_PREFIX
from cpsnet.schema.inventory import InventoryEntry
from tests.streams.diagnosis.plant import (
    INTRUDER,
    MASTER,
    RuleModel,
    exchange,
    flood,
    outcome,
    polling,
    port_scan,
    windows_of,
)
from tests.streams.traffic import arp_reply, frames, host, in_order

PLC, CAMERA, ROUTER = host(10), host(11), host(254)
OUTSIDER = ROUTER[0], "91.2.3.4"
ICMP = {"traits": p.HAS_IP, "ip_protocol": p.IP_ICMP, "tcp_flags": 0, "src_port": 0, "dst_port": 0}


class MiraiModel(RuleModel):
    """Like the real one, it names both a bot and its victim."""

    RULES = (
        ("packets_dst", 2_000, "malware_mirai-syn-flood"),
        ("opens_src", 500, "malware_mirai-syn-flood"),
    )


def plant(known_gateway=True):
    """The router shows itself for what it is only if something passes through it."""
    parts = [polling(500), arp_reply([2, 100], ROUTER, MASTER)]
    parts.append(exchange([5, 15], INTRUDER, MASTER, dst_port=80))
    if known_gateway:
        parts.append(exchange(np.arange(1, 500, 5), MASTER, (ROUTER[0], "52.1.2.3"), dst_port=443))
    return in_order(*parts)


def scattered(count):
    return IPV4_PREFIX | 0x2F00_0000 + 257 * np.arange(count)


def answers(packets, source, destination):
    """Resets, to whichever addresses the packets bore."""
    resets = frames(np.zeros(len(packets)), source, destination, tcp_flags=p.RST | p.ACK)
    resets["time_ns"], resets["dst_ip_low"] = packets["time_ns"] + 1_000, packets["src_ip_low"]
    resets["src_port"], resets["dst_port"] = packets["dst_port"], packets["src_port"]
    return resets


def forged_flood(start):
    packets = flood(start, start + 40, PLC)
    packets["src_ip_low"] = scattered(len(packets))
    return packets


def parties(result):
    """Sources and targets, as they stood at every write of the only incident."""
    assert len(result.incidents) == 1, [each["message"] for each in result.incidents]
    facts = (update["cpsnet"] for update in result.updates)
    (only,) = {(tuple(each["sources"]), tuple(each["targets"])) for each in facts}
    return only


@pytest.mark.parametrize("known_gateway", [True, False])
def test_answers_to_forged_addresses_are_no_attack_on_the_router(known_gateway):
    attack = forged_flood(300)
    result = outcome(windows_of(plant(known_gateway), attack, answers(attack, PLC, ROUTER)))
    assert parties(result) == ((INTRUDER[0],), (PLC[0],))
    assert set(result.facts(ROUTER, "part")) == {"relay", None}


def test_a_capture_that_begins_in_a_forged_flood_names_the_forger():
    (incident,) = outcome(windows_of(plant(), forged_flood(start=0))).incidents
    assert incident["cpsnet"]["sources"] == [INTRUDER[0]]


def test_a_scan_from_outside_is_not_blamed_on_a_router_that_had_relayed_nothing():
    scan = port_scan(300, PLC, source=OUTSIDER)
    scan["ttl"] = 50
    assert parties(outcome(windows_of(plant(False), scan))) == ((OUTSIDER[1],), (PLC[0],))


def test_a_router_that_is_flooded_itself_is_the_target():
    result = outcome(windows_of(plant(), flood(300, 340, ROUTER)))
    assert parties(result) == ((INTRUDER[0],), (ROUTER[0],))


def test_a_flood_of_a_device_behind_a_router_is_no_flood_of_the_router():
    remote = ROUTER[0], "10.0.9.9"
    usual = exchange(np.arange(1, 500, 2), MASTER, remote)
    usual["ttl"] = 63
    inventory = (InventoryEntry("pump", (), (remote[1],)),)
    windows = windows_of(plant(False), usual, flood(300, 340, remote), inventory=inventory)
    assert parties(outcome(windows)) == ((INTRUDER[0],), ("pump",))


def test_a_busy_client_from_before_is_not_among_the_flooders():
    client = exchange(np.arange(200, 500, 1 / 20), CAMERA, PLC, dst_port=443)
    result = outcome(windows_of(plant(), client, flood(300, 340, PLC)))
    assert result.incidents[-1]["cpsnet"]["sources"] == [INTRUDER[0]]


def test_where_each_of_two_ends_looks_like_the_source_neither_is_accused():
    times = np.arange(300, 340, 1 / 300)
    pieces = ICMP | {"traits": p.HAS_IP | p.IS_FRAGMENT}
    both_ways = frames(times, CAMERA, PLC, **pieces), frames(times + 1e-4, PLC, CAMERA, **pieces)
    sources, targets = parties(outcome(windows_of(plant(), *both_ways)))
    assert (sources, set(targets)) == ((), {PLC[0], CAMERA[0]})


def test_a_bots_targets_are_neither_the_addresses_it_tries_nor_who_infected_it():
    search = frames(np.arange(300, 340, 1 / 900), CAMERA, ROUTER, tcp_flags=p.SYN, dst_port=23)
    search["dst_ip_low"] = scattered(len(search))
    login = exchange(np.arange(300, 305, 0.02), INTRUDER, CAMERA, dst_port=23)
    download = exchange(np.arange(305, 309, 0.01), CAMERA, INTRUDER, dst_port=80)
    attack = flood(300, 340, PLC, source=CAMERA)
    result = outcome(windows_of(plant(), search, login, download, attack), MiraiModel())
    assert parties(result) == ((CAMERA[0],), (PLC[0],))


def test_a_forged_command_from_a_device_under_attack_is_still_reported():
    opening = frames(310, PLC, CAMERA, tcp_flags=p.SYN)
    command = exchange(310 + np.arange(1, 4) / 10, PLC, CAMERA)
    result = outcome(windows_of(plant(), flood(300, 340, PLC), opening, command))
    named = [(x["cpsnet"]["cause"], x["source"]["ip"], x["host"]["ip"]) for x in result.incidents]
    assert named == [("dos", INTRUDER[1], [PLC[1]]), ("control_client", PLC[1], [CAMERA[1]])]


def test_the_message_says_whose_count_it_quotes_where_there_are_several_targets():
    scans = [port_scan(300, host(10 + n), ports=100 + 100 * (n == 2)) for n in range(3)]
    (incident,) = outcome(windows_of(plant(), *scans)).incidents
    assert incident["message"] == (
        "Port scan: 10.0.0.200 is scanning 10.0.0.12 and 2 others, "
        "with 200 TCP connection attempts received in 10 s at 10.0.0.12 (usually 0)."
    )
