import numpy as np
import pytest
from msgspec.structs import replace

from cpsnet.schema.messages import Begin, End, FeedDown, PacketBatch
from cpsnet.schema.windows import Device
from cpsnet.streams.join import Join
from tests.streams.diagnosis.plant import (
    date,
    exchange,
    flood,
    outcome,
    polling,
    window,
    windows_of,
)
from tests.streams.traffic import at, host, in_order, split


def site(length, reported, published, packets="up"):
    """As the services show it: the reading feed goes down after 60 s without a reading."""
    windows, silence = [], 0
    for number in range(length):
        silence = 0 if reported(number) else silence + 1
        counts = {"oven": {"mqtt-publishes": published(number)}, "camera": {}}
        sensors = {"oven": 1.0 if reported(number) else None}
        windows.append(window(number, counts, sensors, packets, "down" if silence > 6 else "up"))
    return windows


def test_a_dead_tap_is_an_incident_and_the_sensors_are_still_judged():
    windows = [
        window(n, {"camera": {}}, {"oven": 1.0}, packets="down" if 20 <= n < 40 else "up")
        for n in range(60)
    ]
    result = outcome(windows)
    (incident,) = result.incidents
    assert (incident["cpsnet"]["kind"], incident["cpsnet"]["cause"]) == ("feed", "packet_feed")
    assert (incident["event"]["start"], incident["event"]["end"]) == (date(200), date(400))
    assert result.facts("camera") == ["benign"] * 20 + ["no_data"] * 20 + ["benign"] * 20
    assert result.facts("camera", "packets")[25] == {"sent": None, "received": None}
    assert set(result.facts("oven")) == {"benign"}


def test_with_both_feeds_down_there_is_no_data():
    states = ["up"] * 20 + ["down"] * 20
    result = outcome([window(n, {}, {"oven": 1.0}, state, state) for n, state in enumerate(states)])
    assert result.facts("oven")[20:] == ["no_data"] * 20
    assert result.causes == ["packet_feed", "reading_feed"]


@pytest.mark.parametrize("state", ["absent", "down"])
def test_a_feed_that_was_never_there_raises_nothing(state):
    assert outcome([window(n, {"plc": {}}, readings=state) for n in range(500)]).incidents == []
    assert outcome([window(n, {}, {"oven": 1.0}, state) for n in range(50)]).incidents == []


@pytest.mark.parametrize("packets", ["up", "absent"])
def test_a_dead_filebeat_is_a_feed_incident_and_not_a_silent_sensor(packets):
    result = outcome(site(150, lambda n: not 40 <= n < 120, lambda n: 1, packets))
    assert result.causes == ["reading_feed"]
    assert result.updates[0]["event"]["end"] == date(470)
    assert result.incidents[0]["event"]["start"] == date(400)


def test_each_outage_is_noticed_as_quickly_as_the_first():
    result = outcome(site(400, lambda n: n % 100 < 80, lambda n: 1))
    assert [each["cpsnet"]["windows"] for each in result.incidents] == [14] * 4


def test_sensors_that_stop_publishing_are_not_blamed_on_filebeat():
    assert outcome(site(100, lambda n: n < 40, lambda n: n < 40)).causes == ["silent"]


@pytest.mark.parametrize("packets", ["up", "absent"])
def test_a_reading_every_five_minutes_pages_nobody(packets):
    windows = site(600, lambda n: n % 30 == 0, lambda n: n % 30 == 0, packets)
    assert sum(each.reading_feed == "down" for each in windows) > 400
    assert outcome(windows).incidents == []


def test_a_dead_filebeat_is_noticed_behind_sparse_sensors_too():
    windows = site(800, lambda n: n % 30 == 0 and n < 600, lambda n: n % 30 == 0)
    assert outcome(windows).causes == ["reading_feed"]


def test_a_jump_in_a_captures_time_is_reported():
    later = exchange([90_000, 90_005, 90_015, 90_025, 90_035], host(1), host(10))
    (incident,) = outcome(windows_of(polling(100), later)).incidents
    assert incident["message"] == "There is no data for 25 hours, so that time was not watched."
    assert (incident["cpsnet"]["kind"], incident["event"]["start"]) == ("feed", date(100))


def test_the_gaps_between_a_tables_captures_are_not():
    assert outcome([window(n, {"plc": {}}, index=n * 1_000) for n in range(5)]).incidents == []


def test_the_overflow_row_is_reported_once():
    full = [
        replace(window(n, {"x": {}}), devices=[Device("overflow", "overflow")]) for n in range(9)
    ]
    (incident,) = outcome(full).incidents
    assert "more than 20,000 devices" in incident["message"]


def test_an_attack_during_a_taps_outage_is_reported_from_its_backlog():
    packets = in_order(polling(700), flood(400, 440, host(10)))
    before, backlog = np.split(packets, [np.searchsorted(packets["time_ns"], at(303))])
    ticks = [FeedDown(int(at(second))) for second in range(363, 600)]
    join = Join()
    inputs = Begin("packets"), PacketBatch(before), *ticks, PacketBatch(backlog), End()
    result = outcome(split([each for body in inputs for each in join.on_packets(body)])[0])

    spans = [(each["event"]["start"], each["event"]["end"]) for each in result.incidents]
    assert result.causes == ["packet_feed", "dos"]
    assert spans == [(date(310), date(590)), (date(400), date(440))]
    assert {each["cpsnet"]["closure"] for each in result.incidents} == {"cleared"}
    ids = [each.id for each in result.documents if each.version is None]
    assert len(set(ids)) == len(ids)
