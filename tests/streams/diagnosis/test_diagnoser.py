from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from cpsnet.models.baseline import Slots
from cpsnet.schema import wire
from cpsnet.schema.detection_settings import DetectionSettings
from cpsnet.schema.errors import InputError, MessageError
from cpsnet.schema.limits import HISTORY_WINDOWS
from cpsnet.schema.tally import Tally
from cpsnet.schema.windows import RunEnd, Window
from cpsnet.streams.diagnosis import Diagnoser, diagnose, scan_documents
from tests.streams.diagnosis.plant import (
    Outcome,
    RuleModel,
    command,
    flood,
    outcome,
    polling,
    port_scan,
    window,
    windows_of,
)
from tests.streams.traffic import host, merged, readings

SETTINGS = DetectionSettings(warm_up_s=60, new_normal_after_s=200, reopen_within_s=60)


def fresh(site="plant", model=None):
    return Diagnoser(site, "r", model or RuleModel(), SETTINGS)


@cache
def eventful():
    """Longer than a history, with an incident of every sort."""
    times = np.arange(1, 1_700, 5.0)
    values = 20 + np.random.default_rng(1).normal(0, 0.1, len(times)) + 80 * (times > 700)
    logged = merged(readings(times, "oven", values), readings(times[times < 900], "tank"))
    attacks = flood(300, 360, host(10)), port_scan(500, host(11)), flood(1_400, 1_450, host(12))
    windows = windows_of(
        polling(1_700), *attacks, command(1_000, host(11), host(10)), logged=logged
    )
    return [*windows, RunEnd(len(windows), Tally())]


@cache
def expected():
    return diagnose([(fresh(), eventful())])


def interrupted(outputs, cuts):
    """Feeds the outputs in pieces. After a crash it is restored, and the windows are rewound."""
    diagnoser, documents = fresh(), []
    bounds = [0, *sorted(cut % (len(outputs) + 1) for cut in cuts), len(outputs)]
    for (start, end), crash in zip(pairwise(bounds), [False, *cuts.values()], strict=True):
        if crash:
            diagnoser = Diagnoser.restore(diagnoser.snapshot(), RuleModel(), SETTINGS)
            start = max(start - HISTORY_WINDOWS, 0)
        documents += diagnose([(diagnoser, outputs[start:end])])
    return documents


UNSHRUNK = (Phase.reuse, Phase.generate)  # shrinking whole runs takes minutes
CUTS = st.dictionaries(st.integers(0, 1_000), st.booleans(), max_size=5)


def test_the_eventful_run_has_what_it_claims():
    assert set(Outcome(expected()).causes) == {"dos", "recon", "range", "control_client", "silent"}


@settings(max_examples=12, deadline=None, phases=UNSHRUNK)
@given(CUTS)
def test_any_batching_and_any_crash_point_give_the_same_documents(cuts):
    assert interrupted(eventful(), cuts) == expected()


COUNTS = st.dictionaries(
    st.sampled_from(["packets_dst", "new-served", "icmp", "impersonated", "opens_src"]),
    st.sampled_from([0, 20, 900, 1e4, 1e300, -1, np.nan, np.inf]),
    max_size=2,
)
NAMES, FEEDS = st.sampled_from("abcd"), st.sampled_from(["up", "up", "up", "down", "absent"])
STRETCHES = st.tuples(
    st.dictionaries(NAMES, COUNTS, max_size=3),
    st.dictionaries(NAMES, st.sampled_from([1.0, -1e308, 1e308, np.nan]), max_size=2),
    FEEDS,
    FEEDS,
    st.sampled_from([0, 0, 0, 3, -5, 1_000, -1_000]),
    st.integers(1, 8),
)


@settings(max_examples=40, deadline=None, phases=UNSHRUNK)
@given(st.lists(STRETCHES, max_size=8), CUTS)
def test_the_same_holds_where_devices_come_and_go_and_the_clock_jumps(stretches, cuts):
    outputs, index = [], 0
    for *contents, jump, length in stretches:
        for index in range(start := index + jump + 1, start + length):  # noqa: B020
            outputs.append(window(len(outputs), *contents, index=index))
    rows = sum(len(each.devices) for each in outputs)
    outputs.append(RunEnd(len(outputs), Tally()))
    whole = diagnose([(fresh(), outputs)])
    assert interrupted(outputs, cuts) == whole
    result = Outcome(whole)
    assert len({each.id for each in whole if each.version is None}) == rows + 1
    assert all(each["cpsnet"]["status"] == "closed" for each in result.incidents)


def test_sites_are_scored_in_one_batch_and_do_not_affect_each_other():
    model, outputs = RuleModel(), eventful()[:20]
    together = diagnose([(fresh(site, model), outputs) for site in ("plant", "other")])
    assert model.calls == [2 * sum(len(each.devices) for each in outputs)]
    assert together[: len(together) // 2] == expected()[: len(together) // 2]
    assert len({each.id for each in together}) == len(together)


def test_a_large_site_is_scored_in_place_with_the_same_result():
    def windows(names):
        return [
            window(n, {f"d{k}": {"packets_dst": n + k} for k in names if (n, k) != (38, 7)})
            for n in range(40)
        ]

    large, small = outcome(windows(range(600, 0, -1))), outcome(windows([7, 8]))
    for name in ("d7", "d8"):
        assert large.facts(name, "confidence") == small.facts(name, "confidence")
    assert large.facts("d7", "history_windows")[-2:] == [38, 1]


def test_a_device_that_did_nothing_is_benign_without_the_model():
    model = RuleModel()
    result = outcome([window(0, {"idle": {}, "busy": {"packets_dst": 5}})], model)
    assert (model.calls, result.facts("idle", "confidence")) == ([1], [1])


def test_a_history_holds_128_windows_and_starts_again_after_a_jump():
    windows = [window(n, {"plc": {}}, index=n + 500 * (n >= 140)) for n in range(142)]
    assert outcome(windows).facts("plc", "history_windows") == [*range(1, 129), *[128] * 12, 1, 2]


def test_repeats_are_dropped():
    diagnoser, outputs = fresh(), eventful()
    twice = diagnose([(diagnoser, [*outputs[:50], *outputs[30:], *outputs[-5:]])])
    assert twice == expected()
    assert diagnoser.finished


def test_a_join_that_counts_from_zero_again_is_not_taken_for_a_repeat():
    windows = [window(n % 10, {"plc": {}}, index=n) for n in range(20)]
    assert len(diagnose([(fresh(), windows)])) == 20


def test_open_incidents_are_counted():
    diagnoser = fresh()
    diagnose([(diagnoser, eventful()[:33])])
    assert diagnoser.open_incidents == 1
    diagnose([(diagnoser, eventful()[33:45])])
    assert diagnoser.open_incidents == 0


def test_the_summary_adds_up_every_tally():
    windows = [replace(window(n, {"a": {}}), tally=Tally(5, 2, {"late": 1})) for n in range(3)]
    result = Outcome(diagnose([(fresh(), [*windows, RunEnd(3, Tally(1))])]))
    facts = result.summaries[0]["cpsnet"]
    assert [facts[name] for name in ("packets", "readings", "windows", "devices")] == [16, 6, 3, 1]
    assert facts["set_aside"] == {"late": 3}


def test_what_came_before_a_damaged_input_is_still_diagnosed():
    def outputs():
        yield from eventful()[:3]
        raise InputError("cut short")

    documents = []
    with pytest.raises(InputError):
        documents.extend(scan_documents(outputs(), fresh()))
    assert documents == expected()[: sum(len(each.devices) for each in eventful()[:3])]


def test_state_stays_bounded_as_devices_come_and_go():
    diagnoser, sizes = fresh(), []
    diagnoser._state.judge.devices = Slots(100)
    diagnoser._state.judge.sensors.slots = Slots(100)
    for number in range(200):
        names = [f"{number:03}-{k}" for k in range(10)]
        counts = {name: {"packets_dst": 1e4 * (name[-1] == "0")} for name in names}
        diagnose([(diagnoser, [window(number, counts, dict.fromkeys(names, 1.0))])])
        sizes.append(len(diagnoser.snapshot()))
    # Only the list of the one open incident's targets grows, and that is capped too.
    assert sizes[-1] - sizes[99] < 100 * 100
    assert len(diagnoser._histories.view) == 10


def test_a_damaged_snapshot_is_refused():
    with pytest.raises(MessageError):
        Diagnoser.restore(wire.encode(eventful()[0]), RuleModel(), SETTINGS)


def test_windows_give_the_same_documents_after_travelling():
    travelled = [wire.decode(wire.encode(each), Window) for each in eventful()[:-1]]
    assert diagnose([(fresh(), [*travelled, eventful()[-1]])]) == expected()
