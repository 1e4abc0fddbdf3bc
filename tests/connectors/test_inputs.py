import io
from pathlib import Path

import pytest

from cpsnet.connectors.datasense import Selection, read_timeline
from cpsnet.connectors.folders import find_sources
from cpsnet.connectors.inputs import open_recording, open_recordings
from cpsnet.schema.classes import CLASSES, Label
from cpsnet.schema.errors import InputError
from tests.connectors.made_up import (
    DEVICES,
    at,
    capture,
    filebeat,
    lines,
    read_logs,
    save,
    save_pair,
    stamp,
    tar,
)

FLOOD = "attack_dos_syn-flood-port-80_oven"
SCAN = "attack_recon_port-scan_whole-network"
SPOOF = "attack_mitm_arp-spoofing_broker--oven"
BENIGN = "benign_whole-network3"
ATTACKS = (
    "filename,data_type,category,attack_name,attack_target,start,end\n"
    f"{FLOOD},attack,dos,syn-flood-port-80,oven,{stamp(1)},{stamp(18)}\n"
    f"{BENIGN},benign,benign,benign,whole-network,{stamp(3000)},{stamp(3019)}\n"
)


@pytest.fixture
def download(tmp_path):
    raw = tmp_path / "dataset/raw_files"
    save_pair(raw / "attack_data/dos", FLOOD, range(20))
    save_pair(raw / "attack_data/recon", SCAN, range(1000, 1020))
    save_pair(raw / "attack_data/mitm", SPOOF, range(2000, 2020))
    save(raw, "benign_data/benign.tar.xz", tar({f"benign/{BENIGN}.pcap": capture([3000, 3019])}))
    save(tmp_path, "docs/site/devices.csv", DEVICES)
    save(tmp_path, "docs/attacks.csv", ATTACKS)
    return tmp_path


def packets(recording):
    return sum(len(batch.packets) for batch in recording.packet_batches())


def test_kinds_are_read_from_content(tmp_path):
    paths = [
        save(tmp_path, "a.json", capture([0, 9])),
        save(tmp_path, "b.pcap", lines([filebeat(1)])),
        save(tmp_path, "c.txt", DEVICES),
    ]
    recording = open_recording(paths)
    assert (recording.begin.readings_from, len(recording.begin.inventory)) == ("filebeat", 3)
    assert (recording.begin.truth, recording.progress()) == (None, 0)
    assert packets(recording) == 2
    assert sum(batch.readings.messages for batch in recording.reading_batches()) == 1
    assert recording.progress() == 1


def test_other_files_in_a_folder_are_passed_over_and_are_no_logs(tmp_path):
    save(tmp_path, "a.pcap", capture([0]))
    save(tmp_path, "empty.json", "")
    save(tmp_path, "summary.json", '{"@timestamp": "2025-01-01T00:00:00Z", "packets": 1}')
    save(tmp_path, "README.md", "An event\nlooks like\nthis:\n" + lines([filebeat(1)]))
    recording = open_recording([tmp_path])
    assert recording.begin.readings_from == "packets"
    assert all(name in str(recording.notes) for name in ("empty", "summary", "README"))


@pytest.mark.parametrize(
    ("content", "fault"), [("", "it is empty"), ("hello", "not a pcap"), ('{"a": 1}', "not a pcap")]
)
def test_a_named_file_of_no_use_is_refused(tmp_path, content, fault):
    with pytest.raises(InputError, match=fault):
        open_recording([save(tmp_path, "a.pcap", content)])


def test_a_wrong_path_is_refused(tmp_path):
    with pytest.raises(InputError, match="gone: no such file or folder"):
        open_recording([tmp_path / "gone"])


def test_standard_input_may_be_a_capture_or_a_log(tmp_path, monkeypatch):
    def pipe(content):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
        return Path("-")

    log = save(tmp_path, "log", lines([filebeat(1)]))
    assert packets(open_recording([pipe(capture([0, 9]))])) == 2
    assert packets(open_recording([pipe(capture([0, 9])), log])) == 2
    assert read_logs(pipe(log.read_bytes())) == read_logs(log)


@pytest.mark.parametrize("hours", [-1, 1])
def test_captures_and_logs_that_do_not_meet_give_both_ranges(tmp_path, hours):
    save(tmp_path, "a.pcap", capture([0, 30]))
    save(tmp_path, "a.json", lines(filebeat(hours * 3600 + second) for second in (0, 40)))
    hour = f"2025-01-16T0{4 + hours}"
    both = f"2025-01-16T04:00:00Z to 2025-01-16T04:00:30Z .* {hour}:00:00Z to {hour}:00:40Z"
    with pytest.raises(InputError, match=both):
        packets(open_recording([tmp_path]))


def test_a_download_is_one_recording_for_each_pair_with_its_truth(download):
    flood, spoof, scan, benign = open_recordings([download])
    assert [r.name for r in (flood, spoof, scan, benign)] == [FLOOD, SPOOF, SCAN, BENIGN]
    assert flood.begin.truth == (
        Label("oven", "dos_syn-flood", at(1), at(18), "target", FLOOD),
        Label("attacker0", "dos_syn-flood", at(1), at(18), "attacker", FLOOD),
    )
    assert (benign.begin.truth, benign.begin.readings_from) == ((), "packets")
    assert (packets(flood), packets(benign), packets(open_recording([download]))) == (20, 2, 62)


@pytest.mark.parametrize(("stem", "start"), [(SCAN, 1000), (SPOOF, 2000)])
def test_a_stem_labels_a_capture_that_attacks_csv_lacks(download, stem, start):
    truth = open_recording(list(download.rglob(f"{stem}.*"))).begin.truth
    assert {label.device for label in truth if label.part == "target"} == {"oven", "broker"}
    assert {(x.start_ns, x.end_ns, x.capture) for x in truth} == {(at(start), at(start + 19), stem)}


def test_without_devices_there_is_no_truth_and_a_note_says_so(download):
    (download / "docs/site/devices.csv").unlink()
    recording = open_recording([download])
    assert recording.begin.truth is None
    assert "no devices.csv" in str(recording.notes)


def test_a_download_kept_packed_and_unpacked_is_read_once(download):
    save(download, f"dataset/raw_files/benign_data/benign/{BENIGN}.pcap", capture([3000, 3019]))
    assert packets(open_recording([download])) == 62


def test_a_whole_download_may_be_one_archive(download, tmp_path_factory):
    files = {str(p.relative_to(download)): p.read_bytes() for p in download.rglob("*.*")}
    archive = save(tmp_path_factory.mktemp("packed"), "all.tgz", tar(files, "w:gz"))
    assert open_recording([archive]).begin == open_recording([download]).begin


def test_each_simulated_plant_has_its_own_docs(tmp_path):
    for plant in "ab":
        stem = f"attack_mixed_simulated-{plant}"
        save_pair(tmp_path / plant / "dataset/raw_files/attack_data/mixed", stem, range(20))
        save(tmp_path, f"{plant}/docs/devices.csv", DEVICES.replace("oven,", f"{plant},"))
        save(
            tmp_path,
            f"{plant}/docs/attacks.csv",
            "filename,category,attack_name,attack_target,start,end,part,run\n"
            f"{stem},web,xss,{plant},{stamp(1)},{stamp(2)},relay,run-1\n",
        )
    assert [(r.inventory[0].name, r.begin.truth) for r in open_recordings([tmp_path])] == [
        (plant, (Label(plant, "web_xss", at(1), at(2), "relay", "run-1"),)) for plant in "ab"
    ]
    with pytest.raises(InputError, match="2 sites, each with its own"):
        open_recording([tmp_path])


@pytest.mark.parametrize(
    ("words", "stems"),
    [
        ((["DoS, benign"], [], []), [FLOOD, BENIGN]),
        (([], ["syn-flood"], []), [FLOOD]),
        (([], ["syn-flood-port-80", "recon_port-scan"], []), [FLOOD, SCAN]),
        (([], [], ["broker"]), [SPOOF, SCAN]),
        ((["mitm", "dos"], [], ["broker"]), [SPOOF]),
    ],
)
def test_captures_are_chosen_by_family_attack_and_target(download, words, stems):
    assert [r.name for r in open_recordings([download], selection=Selection.of(*words))] == stems


def test_a_choice_of_nothing_is_refused(download):
    with pytest.raises(InputError, match="none of its 4 captures"):
        open_recordings([download], selection=Selection.of(["web"], [], []))
    with pytest.raises(InputError, match="no family is called 'mirai'; choose from benign"):
        Selection.of(["mirai"], [], [])


def test_the_real_timeline_holds_every_class(public_data):
    timeline = read_timeline(next(find_sources([public_data / "datasense/attacks.csv"])), None)
    assert len(timeline) == 937
    assert {x.class_name for labels in timeline.values() for x in labels} == set(CLASSES[1:])
