import numpy as np
import pytest

from cpsnet.schema import packets as p
from cpsnet.schema.addresses import IPV4_PREFIX
from cpsnet.schema.documents import INCIDENTS
from cpsnet.schema.inventory import InventoryEntry
from tests.connectors.capture.build import pcap
from tests.connectors.capture.tshark import tshark
from tests.streams.diagnosis.plant import (
    INTRUDER,
    MASTER,
    FixedModel,
    command,
    date,
    exchange,
    flood,
    outcome,
    polling,
    port_scan,
    window,
    windows_of,
)
from tests.streams.traffic import BROADCAST, arp_reply, frames, host

PLC, OTHER_PLC = host(10), host(11)


@pytest.fixture(scope="module")
def flooded():
    return windows_of(polling(600), flood(300, 360, PLC))


def test_a_calm_plant_raises_nothing():
    result = outcome(windows_of(polling(600)))
    assert result.incidents == []
    assert {each["cpsnet"]["verdict"] for each in result.diagnoses} == {"benign"}


def test_a_ten_minute_flood_is_one_incident_from_its_first_window_to_its_last():
    result = outcome(windows_of(polling(1000), flood(300, 900, PLC)))
    (incident,) = result.incidents
    assert (incident["event"]["start"], incident["event"]["end"]) == (date(300), date(900))
    assert incident["source"] == {
        "address": INTRUDER[0],
        "ip": INTRUDER[1],
        "mac": "02-00-00-00-00-C8",
    }
    assert incident["host"]["ip"] == [PLC[1]]
    assert incident["message"].startswith("SYN flood: 10.0.0.200 is flooding 10.0.0.10, with 3,000")
    assert incident["threat"]["technique"]["id"] == ["T0814"]
    assert (incident["cpsnet"]["status"], incident["cpsnet"]["closure"]) == ("closed", "cleared")
    assert result.facts(PLC) == ["benign"] * 30 + ["attack"] * 60 + ["benign"] * 10
    assert set(result.facts(INTRUDER, "part")) <= {"attacker", None}


def test_evidence_is_seen_against_usual_in_real_units(flooded):
    (incident,) = outcome(flooded).incidents
    evidence = {each["feature"]: each for each in incident["cpsnet"]["evidence"]}
    attempts = evidence["network_opens_dst_count"]
    assert (attempts["seen"], attempts["usual"], attempts["unit"]) == (3_000, 0, "packets")
    assert attempts["device"] == PLC[0]


def test_an_incidents_writes_share_an_id_and_an_index_and_rise_in_version(flooded):
    writes = [each for each in outcome(flooded).documents if each.index.startswith(INCIDENTS)]
    assert {(each.id, each.index) for each in writes} == {
        (writes[0].id, "cpsnet-incidents-2027.01.15")
    }
    assert [each.version for each in writes] == [1, 2, 3, 4, 5, 6, 9]


@pytest.mark.parametrize("seconds_apart", [0.1, 4])
@pytest.mark.parametrize("model", [None, FixedModel()], ids=["named", "by the baseline"])
def test_a_scan_of_38_devices_is_one_incident_that_names_the_scanner(seconds_apart, model):
    scans = [port_scan(300 + n * seconds_apart, host(10 + n)) for n in range(38)]
    (incident,) = outcome(windows_of(polling(600, 38), *scans), model).incidents
    assert incident["cpsnet"]["kind"] == ("anomaly" if model else "attack")
    assert incident["source"]["ip"] == INTRUDER[1]
    assert incident["cpsnet"]["target_count"] == 38
    assert len(incident["related"]["ip"]) == 39


def test_two_attackers_on_two_targets_are_two_incidents():
    attacks = flood(300, 360, PLC), flood(310, 350, OTHER_PLC, source=host(201))
    incidents = outcome(windows_of(polling(500), *attacks)).incidents
    assert [(each["source"]["ip"], each["host"]["ip"]) for each in incidents] == [
        (INTRUDER[1], [PLC[1]]),
        ("10.0.0.201", [OTHER_PLC[1]]),
    ]


def test_a_flood_straight_after_a_scan_is_not_hidden_in_it():
    scans = [port_scan(start, PLC, ports=start - 200) for start in range(300, 350, 10)]
    for number, scan in enumerate(scans):
        scan["dst_port"] += 200 * number
    result = outcome(windows_of(polling(500), *scans, flood(350, 420, PLC)))
    assert result.causes == ["recon", "dos"]


@pytest.mark.parametrize(("pause_s", "incidents"), [(20, 1), (200, 1), (400, 2)])
def test_trouble_that_returns_soon_reopens_its_incident(pause_s, incidents):
    again = flood(330 + pause_s, 360 + pause_s, PLC)
    result = outcome(windows_of(polling(900), flood(300, 330, PLC), again))
    assert len(result.incidents) == incidents
    assert result.incidents[-1]["event"]["end"] == date(360 + pause_s)


def test_a_flood_from_forged_addresses_names_the_machine_that_sent_it():
    forged = flood(300, 340, PLC)
    forged["src_ip_low"] = IPV4_PREFIX | 0x2F00_0000 + 257 * np.arange(len(forged))
    known = exchange([5, 15], INTRUDER, MASTER, dst_port=80)
    (incident,) = outcome(windows_of(polling(500), known, forged)).incidents
    assert incident["source"]["ip"] == INTRUDER[1]
    assert "47." not in incident["cpsnet"]["wireshark_filter"]


def test_an_outsider_is_named_and_the_router_that_relays_it_is_not():
    router, cloud = host(254), (host(254)[0], "52.1.2.3")
    usual = exchange(np.arange(1, 500, 5), PLC, cloud, dst_port=443)
    usual["ttl"] = 50
    attack = flood(300, 360, PLC, source=(router[0], "91.2.3.4"))
    attack["ttl"] = 50
    own = arp_reply([2, 100], router, MASTER)
    (incident,) = outcome(windows_of(polling(500), usual, own, attack)).incidents
    assert incident["source"]["ip"] == "91.2.3.4"
    assert incident["cpsnet"]["targets"] == [PLC[0]]


def test_arp_spoofing_names_the_spoofer():
    known = exchange([5, 15], INTRUDER, MASTER, dst_port=80)
    poison = arp_reply(np.arange(300, 360, 1), (INTRUDER[0], PLC[1]), MASTER)
    (incident,) = outcome(windows_of(polling(500), known, poison)).incidents
    assert (incident["cpsnet"]["family"], incident["event"]["severity"]) == ("mitm", 99)
    assert incident["source"]["ip"] == INTRUDER[1]
    assert set(incident["cpsnet"]["targets"]) == {PLC[0], MASTER[0]}


@pytest.mark.parametrize("answer", ["benign", "recon_port-scan"])
def test_a_new_client_of_a_control_protocol_is_an_incident(answer):
    windows = windows_of(polling(500), command(289, OTHER_PLC, PLC))
    (incident,) = outcome(windows, FixedModel(answer)).incidents
    assert incident["message"] == (
        "10.0.0.11 sent Modbus requests to 10.0.0.10, which has not had that client before."
    )
    assert (incident["cpsnet"]["kind"], incident["source"]["ip"]) == ("anomaly", OTHER_PLC[1])


def test_a_forged_command_is_not_learned_by_being_sent_once():
    commands = [command(start, OTHER_PLC, PLC) for start in (300, 900)]
    assert outcome(windows_of(polling(1000), *commands)).causes == ["control_client"] * 2


def test_a_client_that_keeps_to_a_slow_schedule_is_learned_in_the_end():
    visits = [command(start, OTHER_PLC, PLC) for start in range(300, 3_000, 400)]
    result = outcome(windows_of(polling(3_000), *visits), new_normal_after_s=1_000)
    assert result.causes == ["control_client"] * 3


def test_a_masters_slow_poll_of_another_controller_is_no_news_in_the_first_hour():
    assert outcome(windows_of(polling(600), command(400, MASTER, host(50)))).incidents == []


def test_a_client_that_draws_a_control_port_by_chance_is_no_server():
    drawn = exchange([300, 301, 302], PLC, OTHER_PLC, src_port=4840, dst_port=4900)
    assert outcome(windows_of(polling(500), drawn)).incidents == []


def test_a_first_broadcast_or_time_sync_is_no_incident():
    udp = {"traits": p.HAS_IP | p.HAS_UDP, "ip_protocol": p.IP_UDP, "tcp_flags": 0}
    sync = frames(400, PLC, MASTER, src_port=123, dst_port=123, **udp)
    who_is = frames(410, PLC, BROADCAST, src_port=47808, dst_port=47808, **udp)
    shy_newcomer = frames(420, host(99), BROADCAST, src_port=138, dst_port=138, **udp)
    assert outcome(windows_of(polling(600), sync, who_is, shy_newcomer)).incidents == []


@pytest.mark.parametrize(
    ("start", "listed", "causes"), [(400, False, ["new_device"]), (100, False, []), (400, True, [])]
)
def test_a_new_device_is_reported_unless_it_is_listed_or_the_site_is_new(start, listed, causes):
    visit = exchange([start, start + 1, start + 100], host(99), MASTER, dst_port=443)
    inventory = (InventoryEntry("laptop", (host(99)[0],)),) if listed else ()
    assert outcome(windows_of(polling(600), visit, inventory=inventory)).causes == causes


def test_the_same_attack_on_many_rows_of_a_table_is_one_incident():
    def counts(number):
        return {f"d{n}": {"new-served": 200 * (30 <= number < 36)} for n in range(38)}

    (incident,) = outcome([window(n, counts(n)) for n in range(50)]).incidents
    assert incident["cpsnet"]["target_count"] == 38
    assert "source" not in incident


def test_an_incident_that_is_open_at_the_end_of_a_run_is_closed():
    (incident,) = outcome(windows_of(polling(360), flood(300, 360, PLC))).incidents
    assert incident["cpsnet"]["closure"] == "run_ended"


@pytest.mark.parametrize(
    ("rule", "suppressed"),
    [
        ({}, True),
        ({"until": date(300)}, False),
        ({"start": date(400)}, False),
        ({"site": "elsewhere"}, False),
        ({"sources": ["10.0.0.192/26"]}, True),
        ({"sources": ["10.0.0.1"]}, False),
        ({"devices": ["02-00-00-00-00-0A"], "families": ["dos"]}, True),
        ({"devices": ["02:*"], "kinds": ["attack"]}, True),
        ({"devices": ["10.0.0.11"]}, False),
        ({"families": ["recon"]}, False),
    ],
)
def test_a_suppression_hides_only_what_fits_all_its_conditions(flooded, rule, suppressed):
    result = outcome(flooded, suppressions=[{"until": date(600)} | rule])
    assert len(result.incidents) == result.summaries[0]["cpsnet"]["incidents"] == 1 - suppressed
    assert result.facts(PLC).count("attack") == 6
    assert result.facts(PLC, "suppressed").count(True) == 6 * suppressed


def test_an_attack_that_outlasts_maintenance_opens_when_it_expires(flooded):
    result = outcome(flooded, maintenance=[{"start": date(200), "until": date(330)}])
    assert result.updates[0]["event"]["end"] == date(340)
    assert result.updates[0]["event"]["start"] == date(300)


def test_maintenance_that_begins_closes_what_it_covers(flooded):
    result = outcome(flooded, maintenance=[{"start": date(330), "until": date(600)}])
    assert [each["cpsnet"].get("closure") for each in result.updates] == [None] * 3 + ["suppressed"]


def test_replays_are_marked_and_never_share_an_id_with_live_traffic(flooded):
    live, replayed = outcome(flooded), outcome(flooded, run="r1")
    for result, mark in ((live, (False, None)), (replayed, (True, "r1"))):
        facts = [each["cpsnet"] for each in (*result.diagnoses, *result.updates)]
        assert {(each["replay"], each.get("run")) for each in facts} == {mark}
    assert {each.id for each in live.documents}.isdisjoint(each.id for each in replayed.documents)


def test_names_stay_out_of_the_filter_and_on_one_line_in_the_message():
    inventory = (InventoryEntry('x" || frame\n\x1b[2J', (PLC[0],), (PLC[1],)),)
    windows = windows_of(polling(400), flood(300, 330, PLC), inventory=inventory)
    (incident,) = outcome(windows).incidents
    assert incident["message"].isprintable()
    assert '"' not in incident["cpsnet"]["wireshark_filter"]


def test_wireshark_accepts_a_filter_with_many_addresses(tmp_path):
    floods = [flood(300, 330, PLC, source=host(200 + n)) for n in range(3)]
    (incident,) = outcome(windows_of(polling(400), *floods)).incidents
    text = incident["cpsnet"]["wireshark_filter"]
    assert " in {" in text
    empty = tmp_path / "empty.pcap"
    empty.write_bytes(pcap([]))
    tshark(empty, "-Y", text)  # raises if it refuses the filter


@pytest.mark.parametrize(("connections", "causes"), [(1, []), (20, ["traffic"])])
def test_many_logins_are_an_anomaly_and_one_busy_session_is_not(connections, causes):
    known = exchange([5, 15], INTRUDER, MASTER, dst_port=80)
    starts = np.linspace(300, 340, connections, endpoint=False)
    opens = frames(starts, INTRUDER, PLC, tcp_flags=p.SYN, dst_port=22)
    typing = exchange(np.arange(300, 340, 0.25), INTRUDER, PLC, dst_port=22)
    assert outcome(windows_of(polling(500), known, opens, typing)).causes == causes
