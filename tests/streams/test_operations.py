import pytest

from cpsnet.schema.classes import Label
from cpsnet.streams.operations import Operations
from tests.streams.diagnosis.plant import (
    FIRST_INDEX,
    INTRUDER,
    RuleModel,
    flood,
    polling,
    window,
    windows_of,
)
from tests.streams.traffic import at, host

WINDOWS = range(FIRST_INDEX, FIRST_INDEX + 100)
PLC = host(10)


def figures(flooded, labelled, class_name="dos_syn-flood", counted=WINDOWS):
    """The pump is flooded in some windows, and the truth says that it is attacked in others."""
    windows = []
    for number in range(len(WINDOWS)):
        packets = 50_000 if number in flooded else 10
        counts = {"packets_dst": packets, "packets_all": packets}
        windows.append(window(number, {"pump": counts, "valve": {"packets_all": 10}}))
        label = Label("pump", class_name, 0, 0, capture="only")
        windows[-1].truth = {"pump": label} if number in labelled else {}
    operations = Operations(RuleModel())
    operations.watch(windows, counted)
    return operations.figures()


def test_a_flood_is_caught_at_once_and_is_no_false_incident():
    found = figures(range(50, 56), range(50, 56))
    assert (found.attacks, found.caught, found.named, found.false_incidents) == (1, 1, 1, 0)
    assert (found.windows_to_detect, found.windows_to_clear, found.windows_to_close) == (1, 1, 3)
    assert found.device_days == pytest.approx(194 / 8640)


def test_lateness_lingering_and_a_wrong_family_all_show():
    found = figures(range(52, 58), range(50, 56), "web_xss")
    assert (found.caught_by_family, found.named) == ({"web": 1}, 0)
    assert (found.windows_to_detect, found.windows_to_clear, found.windows_to_close) == (3, 3, 5)


def test_an_incident_at_another_time_is_false_and_catches_nothing():
    found = figures(range(80, 86), range(50, 56))
    assert (found.caught, found.windows_to_detect, found.false_incidents) == (0, None, 1)
    assert found.false_incidents_per_device_day == pytest.approx(8640 / 194)


def test_only_held_out_windows_are_counted():
    found = figures(range(60, 66), range(50, 56), counted=WINDOWS[90:])
    assert (found.attacks, found.false_incidents) == (0, 0)
    assert found.device_days == pytest.approx(20 / 8640)


def blamed(attacker, target=PLC, floods=((300, 340, PLC),)):
    """The intruder floods, and the truth says what it likes about who attacked whom."""
    windows = windows_of(polling(500), *(flood(*each) for each in floods))
    span = at(300), at(339)
    labels = [
        Label(target[0], "dos_syn-flood", *span, "target", "only"),
        Label(attacker, "dos_syn-flood", *span, "attacker", "only"),
    ]
    for each in windows[30:34]:
        each.truth = {target[0]: labels[0]}
    operations = Operations(RuleModel())
    operations.watch(windows, WINDOWS, labels)
    found = operations.figures()
    return found.right_source, found.wrongly_accused, found.right_target, found.incidents_per_attack


def test_naming_the_true_parties_once_is_ideal():
    assert blamed(INTRUDER[0]) == (1, 0, 1, 1)


def test_a_source_that_did_not_attack_is_wrongly_accused():
    assert blamed("someone else") == (0, 1, 1, 1)


def test_an_attacker_given_as_the_source_is_not_the_right_target():
    assert blamed(PLC[0], target=host(11), floods=[(300, 340, PLC, host(11))]) == (0, 1, 0, 1)


def test_a_second_incident_about_an_attacks_party_counts_against_it():
    floods = (300, 340, PLC), (310, 330, host(11), PLC)
    assert blamed(INTRUDER[0], floods=floods) == (1, 1, 1, 2)


def test_sources_are_not_judged_where_the_truth_names_no_attacker():
    found = figures(range(50, 56), range(50, 56))
    assert (found.right_source, found.wrongly_accused, found.right_target) == (None, None, 1)
