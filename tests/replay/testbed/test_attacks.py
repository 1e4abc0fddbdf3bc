import csv
from itertools import combinations

import numpy as np
import pytest

from cpsnet.replay.testbed import frames as f
from cpsnet.replay.testbed import habits
from cpsnet.replay.testbed.attacks import TABLE
from cpsnet.replay.testbed.campaign import Campaign
from cpsnet.replay.testbed.dice import Dice, Span
from cpsnet.replay.testbed.pcap import write_pcap
from cpsnet.replay.testbed.plant import LAB, Plant
from cpsnet.replay.testbed.traffic import Traffic
from cpsnet.replay.testbed.truth import involvements
from cpsnet.schema.arrays import join_records
from cpsnet.schema.classes import CLASSES
from tests.replay.testbed.wireshark import complaints


def lab(seed, seconds=100):
    dice = Dice(seed)
    plant = Plant(dice, LAB, plain=True)
    plant.of_kind("server")[0].services = (22, 23, 80)
    return Campaign(Traffic(plant, dice, Span(0, seconds)))


def played(class_name, seed):
    campaign = lab(seed)
    assert campaign.stage(class_name, Span(20, 60))
    return campaign.runs[0], join_records(campaign.traffic.parts, f.FRAME)


def test_the_table_has_exactly_the_49_classes():
    assert sorted(TABLE) == sorted(CLASSES[1:])
    assert len(TABLE) == 49


def test_the_classes_are_those_of_the_published_timeline(public_data):
    with (public_data / "datasense/classes.csv").open() as file:
        assert {row["class"] for row in csv.DictReader(file)} == set(TABLE)


@pytest.mark.parametrize("class_name", TABLE)
def test_a_target_is_labelled_only_while_it_is_touched(class_name):
    for seed in range(5):
        run, frames = played(class_name, seed)
        truth = list(involvements(run.traffic, [run], frames))
        assert any(item.host is run.target for item in truth)
        for item in truth:
            assert run.span.start - 1 < item.span.start <= item.span.end < run.span.end + 15
            if item.part == "target" and class_name != "mitm_impersonation":
                own = (frames["sender"] == item.host.index) | (
                    frames["receiver"] == item.host.index
                )
                times = np.sort(frames["time"][own | (frames["source_ip"] == item.host.ip)])
                times = times[(times >= item.span.start) & (times <= item.span.end)]
                assert (times[0], times[-1]) == item.span
                assert np.diff(times).max(initial=0) <= 10


@pytest.mark.parametrize("class_name", [name for name in TABLE if "dos_" in name])
def test_only_a_distributed_flood_has_several_senders(class_name):
    run, frames = played(class_name, seed=1)
    senders = set(frames["sender"][frames["receiver"] == run.target.index].tolist())
    senders.discard(run.traffic.plant.router.index)
    assert (len(senders) > 1) == class_name.startswith("ddos")


def test_fragments_add_up_to_their_datagram():
    _, frames = played("dos_udp-frag-flood", seed=2)
    pieces = frames[frames["datagram"] == frames["datagram"][0]]
    carried = pieces["length"] + 8 * (np.arange(len(pieces)) == 0)
    assert len(pieces) > 1
    assert ((pieces["fragment"] & f.FRAGMENT_OFFSET) * 8 == np.cumsum(carried) - carried).all()
    assert (pieces["fragment"] & f.MORE_FRAGMENTS > 0).tolist() == [
        *[True] * (len(pieces) - 1),
        False,
    ]


def test_a_flooded_sensor_falls_silent_and_then_connects_again():
    campaign = lab(seed=0, seconds=900)
    traffic = campaign.traffic
    for sensor in traffic.plant.of_kind("sensor"):
        sensor.stack = sensor.stack._replace(capacity=10)
    assert campaign.stage("dos_syn-flood", Span(300, 600), is_showcase=True)
    habits.live(traffic, polls_per_second=1)
    sensor, frames = campaign.runs[0].target, join_records(traffic.parts, f.FRAME)
    times = np.concatenate([item.times for item in traffic.published if item.sensor is sensor])
    assert np.histogram(times, [0, 305, 600, 900])[0].astype(bool).tolist() == [True, False, True]
    opens = (frames["sender"] == sensor.index) & (frames["flags"] & (f.SYN | f.ACK) == f.SYN)
    assert Span(600, 607).holds(frames["time"][opens & (frames["destination_port"] == 1883)]).any()


def test_an_impersonated_sensor_reports_values_that_it_never_would():
    campaign = lab(seed=0)
    for sensor in campaign.plant.of_kind("sensor"):
        sensor.signals = [sensor.signals[0]._replace(shape="steady", form="number", decimals=2)]
    assert campaign.stage("mitm_impersonation", Span(20, 60))
    (forged,) = campaign.traffic.published
    true = forged.sensor.signals[0]
    assert forged.topic == true.topic
    assert abs(np.median(np.array(forged.texts, float)) - true.level) > 2 * true.swing


def test_a_corpus_has_attacks_at_the_very_start_and_longer_than_a_history():
    spans = []
    for seed in range(6):
        campaign = lab(seed, seconds=2400)
        campaign.stage_at_random(("web", "bruteforce", "mitm"), per_minute=0.9)
        spans += [run.span for run in campaign.runs]
    assert min(span.start for span in spans) < 1
    assert max(span.seconds for span in spans) > 128 * 10


def test_a_crowded_campaign_has_more_runs_and_never_books_a_device_twice():
    usual, crowded = lab(seed=1, seconds=600), lab(seed=1, seconds=600)
    usual.stage_at_random(("web", "bruteforce", "recon"), per_minute=0.9)
    crowded.stage_at_random(("web", "bruteforce", "recon"), per_minute=10)
    assert len(crowded.runs) > 3 * len(usual.runs)
    for one, other in combinations(crowded.runs, 2):
        if one.span.overlaps(other.span):
            assert {*one.targets, *one.attackers}.isdisjoint({*other.targets, *other.attackers})


def test_wireshark_finds_nothing_malformed_in_any_attack(tmp_path):
    campaign = lab(seed=7, seconds=100 * len(TABLE))
    for number, class_name in enumerate(TABLE):
        assert campaign.stage(class_name, Span(100 * number + 1, 100 * number + 9))
    frames = join_records(campaign.traffic.parts, f.FRAME)
    order = np.argsort(frames["time"], kind="stable")
    openings = [order[frames["attack"][order] == n + 1][:600] for n in range(len(TABLE))]
    write_pcap(tmp_path / "all.pcap", frames, np.concatenate(openings), campaign.traffic, 10**18)
    assert complaints(tmp_path / "all.pcap") == ""
