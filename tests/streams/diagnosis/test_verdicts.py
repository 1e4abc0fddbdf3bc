import numpy as np
import pytest

from cpsnet.schema.classes import FAMILIES
from tests.streams.diagnosis.plant import (
    FixedModel,
    RuleModel,
    date,
    flood,
    outcome,
    polling,
    window,
    windows_of,
)
from tests.streams.traffic import host

PLC = host(10)
NOISE = np.random.default_rng(0).normal(0, 0.2, 2_000)


def traffic(length, **counts):
    """Each count is a function of the window's number."""
    return [
        window(n, {"plc": {k.replace("__", "-"): f(n) for k, f in counts.items()}})
        for n in range(length)
    ]


def readings(length, **sensors):
    return [window(n, sensors={k: f(n) for k, f in sensors.items()}) for n in range(length)]


def test_a_model_that_is_sure_and_wrong_about_unchanging_traffic_raises_nothing():
    result = outcome(windows_of(polling(900)), FixedModel("dos_tcp-flood"))
    assert result.incidents == []
    assert set(result.facts(PLC)) == {"benign"}


def test_a_capture_that_begins_in_mid_flood_is_named_from_its_first_window():
    result = outcome(windows_of(polling(60), flood(0, 60, PLC)))
    assert result.facts(PLC) == ["attack"] * 6
    (incident,) = result.incidents
    assert incident["source"]["ip"] == "10.0.0.200"
    assert incident["cpsnet"]["evidence"][0]["usual"] is None


@pytest.mark.parametrize(("first", "windows"), [(0.8, []), (0.999, [30])])
def test_doubtful_verdicts_keep_an_incident_open_but_open_none(first, windows):
    def predict(histories, used):
        threat = np.where(used == 31, first, 0.8) * (histories[:, -1, 0] > 1_000)
        return np.column_stack([1 - threat, threat])

    model = RuleModel()
    model.classes, model.predict = ("benign", "attack"), predict
    result = outcome(traffic(60, packets_dst=lambda n: 2_000 if n >= 30 else 10), model)
    assert result.facts("plc").count("attack") == 30
    assert [each["cpsnet"]["windows"] for each in result.incidents] == windows


def test_a_doubtful_model_is_enough_for_a_flood_before_the_baseline_can_alarm():
    model = RuleModel()
    model.classes = ("benign", "attack")
    model.predict = lambda histories, used: np.tile([0.3, 0.7], (len(used), 1))
    assert outcome(traffic(6, packets_dst=lambda n: 100_000), model).causes == ["unknown"]


@pytest.mark.parametrize(("sent", "causes"), [(45, []), (0, ["ddos"])])
def test_a_few_large_pings_that_are_all_answered_are_no_flood(sent, causes):
    def burst(count):
        return lambda n: count * (n >= 30)

    pings = traffic(40, icmp=burst(45 + sent), packets_dst=burst(45), packets_src=burst(sent))
    assert outcome(pings, FixedModel("ddos_icmp-frag-flood")).causes == causes


def test_an_attack_is_never_learned_however_long_it_lasts():
    result = outcome(traffic(500, packets_dst=lambda n: 9_000 if n >= 30 else 10))
    assert result.facts("plc")[30:] == ["attack"] * 470
    assert [each["cpsnet"]["closure"] for each in result.incidents] == ["run_ended"]


def test_an_anomaly_that_holds_steady_for_an_hour_becomes_the_new_normal():
    result = outcome(traffic(500, icmp=lambda n: 900 if n >= 30 else 0))
    (incident,) = result.incidents
    assert (incident["cpsnet"]["closure"], incident["event"]["end"]) == ("new_normal", date(3_910))
    assert result.facts("plc") == ["benign"] * 30 + ["anomaly"] * 361 + ["benign"] * 109
    assert set(result.facts("plc", "family")[30:391]) == {"unknown"}


def test_an_anomaly_that_keeps_growing_does_not():
    result = outcome(traffic(500, icmp=lambda n: 900 * 1.01**n if n >= 30 else 0))
    assert [each["cpsnet"]["closure"] for each in result.incidents] == ["run_ended"]


def test_nothing_is_learned_from_an_incident():
    result = outcome(traffic(200, icmp=lambda n: 900 * (n % 100 >= 80)))
    assert result.causes == ["traffic", "traffic"]


def test_a_blip_that_opened_no_incident_is_learned():
    result = outcome(traffic(200, icmp=lambda n: 150 * (n % 50 == 49)))
    assert (result.incidents, result.facts("plc").count("anomaly")) == ([], 1)


def test_the_baseline_starts_within_three_minutes():
    result = outcome(traffic(30, icmp=lambda n: 900 * (n == 18)))
    assert result.facts("plc", "learning")[:20] == [True] * 18 + [False] * 2
    assert result.causes == ["traffic"]


def test_a_modest_attack_that_lasts_shows_on_a_device_that_bursts():
    def received(number):
        return 2_500 if number >= 100 else 3_000 * (number % 20 == 1)

    model = FixedModel()
    model.name = lambda newest: "dos_udp-flood" if newest[0] == 2_500 else "benign"
    assert outcome(traffic(110, packets_dst=received), model).causes == ["dos"]


def test_a_backup_is_no_anomaly_but_volume_that_goes_unanswered_is():
    def volume(number):
        return 50_000 if number >= 40 else 10

    backup = traffic(60, packets_dst=volume, packets_src=lambda n: volume(n) / 2)
    assert outcome(backup, FixedModel()).incidents == []
    assert outcome(traffic(60, packets_dst=volume), FixedModel()).causes == ["traffic"]


def test_known_clients_that_call_again_after_a_restart_are_no_anomaly():
    storm = traffic(60, opens_dst=lambda n: 120 * (40 <= n < 50), served=lambda n: 14)
    assert outcome(storm).incidents == []


@pytest.mark.parametrize(
    ("classes", "answer", "family"),
    [(FAMILIES, "dos", "dos"), (("benign", "attack"), "attack", "unknown")],
)
def test_coarser_models_name_what_they_can(classes, answer, family):
    model = RuleModel()
    model.classes, model.name = classes, lambda newest: answer if newest[0] > 2_000 else "benign"
    (incident,) = outcome(windows_of(polling(400), flood(300, 330, PLC)), model).incidents
    assert (incident["cpsnet"]["family"], incident["cpsnet"]["class"]) == (family, None)


def test_a_steady_sensor_that_jumps_alone_is_an_incident():
    result = outcome(readings(100, oven=lambda n: 95 if n >= 60 else 21 + NOISE[n]))
    (incident,) = result.incidents
    (evidence,) = incident["cpsnet"]["evidence"]
    assert (incident["cpsnet"]["cause"], incident["event"]["start"]) == ("range", date(600))
    assert (evidence["feature"], evidence["seen"]) == ("plant/oven", 95)
    assert evidence["usual"] == pytest.approx(21, abs=0.1)


@pytest.mark.parametrize(("trust_s", "causes"), [(86_400, []), (300, ["range"])])
def test_sensors_that_move_together_are_an_incident_only_once_they_are_trusted(trust_s, causes):
    def level(number):
        return (95 if number >= 60 else 21) + NOISE[number]

    result = outcome(readings(100, oven=level, tank=level), sensor_trust_s=trust_s)
    assert result.causes == causes
    assert result.facts("oven")[60] == "anomaly"
    assert result.facts("oven")[-1] == ("anomaly" if causes else "benign")


@pytest.mark.parametrize(
    "signal",
    [lambda n: float(n > 80), lambda n: 1e6 + 3.0 * n, lambda n: 20 + n / 20 + NOISE[n]],
    ids=["a switch", "a counter", "a drift"],
)
def test_ordinary_signals_are_never_odd(signal):
    assert set(outcome(readings(300, s=signal), sensor_trust_s=0).facts("s")) == {"benign"}


def test_a_lively_sensor_that_freezes_is_an_incident():
    result = outcome(readings(120, oven=lambda n: 21 + NOISE[min(n, 60)]))
    assert result.causes == ["frozen"]


@pytest.mark.parametrize(("silent_windows", "causes"), [(15, []), (40, ["silent"])])
def test_a_sensor_that_falls_silent_for_longer_than_a_reboot_is_an_incident(silent_windows, causes):
    def oven(number):
        return None if 60 <= number < 60 + silent_windows else 1.0

    assert outcome(readings(120, oven=oven, tank=lambda n: 1.0)).causes == causes


@pytest.mark.parametrize(
    ("other_mode", "cause"), [(lambda n: 95 + NOISE[n], "range"), (lambda n: None, "silent")]
)
def test_a_sensors_second_mode_is_reported_once_and_then_known(other_mode, cause):
    def oven(number):
        return other_mode(number) if number % 160 >= 80 else 21 + NOISE[number]

    result = outcome(readings(330, oven=oven, tank=lambda n: 1.0), new_normal_after_s=300)
    assert result.causes == [cause]


def test_a_sensor_that_reports_on_events_may_be_silent():
    def door(number):
        return 1.0 if number in (*range(10), *range(60, 70)) else None

    assert outcome(readings(500, door=door, tank=lambda n: 1.0)).incidents == []


def test_a_device_that_a_table_leaves_out_is_not_silent():
    def sensors(number):
        return {"tank": 1.0} | ({} if 60 <= number < 200 else {"oven": 1.0})

    assert outcome([window(n, sensors=sensors(n)) for n in range(220)]).incidents == []
