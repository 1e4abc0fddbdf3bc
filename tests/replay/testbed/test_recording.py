import csv
import shutil
import socket
from collections import Counter, defaultdict

import numpy as np
import pytest

from cpsnet.connectors.inputs import open_recording, open_recordings
from cpsnet.replay.testbed import habits, simulate, simulate_corpus
from cpsnet.replay.testbed.dice import Dice, Span
from cpsnet.replay.testbed.plant import CONNECTED_FACTORY, Plant
from cpsnet.replay.testbed.traffic import Traffic
from cpsnet.schema.classes import ATTACKS, class_of, family_of
from cpsnet.schema.errors import InputError
from cpsnet.schema.features import CYBER_INDEX, PHYSICAL_INDEX
from cpsnet.schema.tally import Tally
from cpsnet.schema.windows import Window
from cpsnet.streams.offline import joined
from tests.replay.testbed.wireshark import complaints


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}


def timeline(folder):
    with (folder / "docs/attacks.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("demo"), seed=3)


@pytest.fixture(scope="module")
def demo_output(demo):
    return list(joined(open_recording([demo.folder])))


def rows_by_class(output):
    """Each class's target rows, and the benign rows, as (cyber, physical)."""
    rows = defaultdict(list)
    for window in output:
        if isinstance(window, Window):
            for device, *vectors in zip(window.devices, window.cyber, window.physical, strict=True):
                label = (window.truth or {}).get(device.name)
                if label is None or label.part == "target":
                    rows[label.class_name if label else "benign"].append(vectors)
    return {name: tuple(map(np.array, zip(*found, strict=True))) for name, found in rows.items()}


def test_a_seed_always_gives_the_same_files_and_opens_no_socket(demo, tmp_path, monkeypatch):
    monkeypatch.delattr(socket, "socket")
    assert contents(simulate(tmp_path / "same", seed=3).folder) == contents(demo.folder)
    other = simulate(tmp_path / "other", seed=4).folder
    assert timeline(other) != timeline(demo.folder)


def test_the_demo_is_quiet_at_first_and_then_has_every_family_in_turn(demo, demo_output):
    assert {family_of(name) for name in demo.attacks} == set(ATTACKS)
    attacked = [bool(item.truth) for item in demo_output if isinstance(item, Window)]
    assert not any(attacked[:24])
    assert np.count_nonzero(np.diff(np.array(attacked, int)) == 1) == len(demo.attacks)
    assert demo.packets < 400_000


def test_every_packet_and_reading_is_read_back(demo, demo_output):
    tally = Tally()
    for item in demo_output:
        tally.add(item.tally)
    assert (tally.packets, tally.readings, tally.set_aside) == (demo.packets, demo.readings, {})


def test_the_publishes_in_the_capture_are_the_log(demo):
    def values(parts):
        return Counter(
            (part.channels[channel].topic, part.channels[channel].field, str(value))
            for part in parts
            for channel, value in part.rows[["channel", "value"]].tolist()
        )

    recording = open_recording([demo.folder])
    logged = values(batch.readings for batch in recording.reading_batches())
    assert logged.total() >= demo.readings > 1000
    assert logged == values(batch.publishes for batch in recording.packet_batches())


def test_forgeries_show_in_their_targets_rows_and_nowhere_else(demo_output):
    rows = rows_by_class(demo_output)
    for class_name, feature in (
        ("mitm_arp-spoofing", "network_impersonated_count"),
        ("mitm_impersonation", "network_topic-intrusions_count"),
    ):
        assert rows[class_name][0][:, CYBER_INDEX[feature]].max() > 0
        assert np.nanmax(rows["benign"][0][:, CYBER_INDEX[feature]]) == 0


def test_a_plant_does_not_depend_on_how_many_are_made(tmp_path):
    together = list(simulate_corpus(tmp_path / "all", 1, plants=3, minutes=2))
    (alone,) = simulate_corpus(tmp_path / "one", 1, plants=1, minutes=2, first=2)
    assert contents(alone.folder) == contents(together[2].folder)
    assert len(open_recordings([tmp_path / "all"])) == 3


def test_a_family_that_is_left_out_is_absent(tmp_path):
    made = simulate_corpus(tmp_path, plants=6, minutes=4, families=("web", "mitm"))
    rows = [row for summary in made for row in timeline(summary.folder)]
    assert {row["category"] for row in rows} == {"web", "mitm"}


def test_a_benign_recording_has_no_attacker_and_no_label(tmp_path):
    for summary in simulate_corpus(tmp_path, plants=3, minutes=2, families=()):
        assert timeline(summary.folder) == []
        assert "attacker" not in (summary.folder / "docs/devices.csv").read_text()
        assert list(summary.folder.glob("dataset/raw_files/benign_data/benign_*.pcap"))


def test_no_window_of_a_target_is_empty(tmp_path):
    classes = set()
    for summary in simulate_corpus(tmp_path, 2, plants=10, minutes=5):
        rows = rows_by_class(joined(open_recording([summary.folder])))
        labelled = {
            class_of(row["category"], row["attack_name"]) for row in timeline(summary.folder)
        }
        assert set(rows) - {"benign"} == set(summary.attacks) == labelled
        for name in labelled:
            cyber, physical = rows[name]
            signs = cyber[:, CYBER_INDEX["network_packets_all_count"]]
            signs += cyber[:, CYBER_INDEX["network_topic-intrusions_count"]]
            signs += cyber[:, CYBER_INDEX["network_impersonated_count"]]
            signs += np.nan_to_num(physical[:, PHYSICAL_INDEX["log_messages_count"]])
            assert signs.min() > 0, name
        classes |= labelled
        shutil.rmtree(summary.folder)
    assert len(classes) > 25


def test_existing_data_is_never_written_over(tmp_path):
    (tmp_path / "docs").mkdir()
    with pytest.raises(InputError, match="docs already exists"):
        simulate(tmp_path)
    (tmp_path / "plant-0001/dataset").mkdir(parents=True)
    with pytest.raises(InputError, match="dataset already exists"):
        next(simulate_corpus(tmp_path, plants=2))
    assert not list(tmp_path.rglob("*.*"))


def test_wireshark_finds_nothing_malformed_in_benign_plants(tmp_path):
    for summary in simulate_corpus(tmp_path, plants=8, minutes=2, families=()):
        assert complaints(*summary.folder.rglob("*.pcap")) == ""


def test_a_recording_may_be_shorter_than_its_habits():
    for seed in range(40):
        dice = Dice(seed)
        traffic = Traffic(Plant(dice, CONNECTED_FACTORY, plain=False), dice, Span(0, 60))
        habits.live(traffic, polls_per_second=0.005)
        assert traffic.parts
