import math
import random

import numpy as np
import pytest

from cpsnet.connectors.datasense import Selection
from cpsnet.connectors.feature_table import write_feature_table
from cpsnet.connectors.inputs import open_recording, open_recordings
from cpsnet.schema.addresses import ip_text
from cpsnet.schema.errors import InputError
from cpsnet.schema.features import CYBER, CYBER_INDEX, PHYSICAL_INDEX
from cpsnet.schema.limits import WINDOW_NS
from cpsnet.schema.readings import ValueType
from cpsnet.streams.offline import joined
from tests.connectors.made_up import DEVICES, FLOOD, at, mutations, row, save, save_pair, table, tar
from tests.streams.traffic import split


def read(*paths):
    return split(list(open_recording(paths).table_windows()))


def cyber(window, name):
    return window.cyber[0, CYBER_INDEX[f"network_{name}"]]


def test_a_row_gives_what_it_holds_and_implies_and_nan_for_the_rest(tmp_path):
    (window,), _ = read(save(tmp_path, "t", table([row(0)])))
    assert [cyber(window, n) for n in ("ttl_avg", "present", "ips_src_count")] == [63.5, 1, 2]
    assert cyber(window, "macs_dst_count") == 3  # the release's own count is a copy
    assert math.isnan(cyber(window, "ttl_max"))
    assert window.physical[0, PHYSICAL_INDEX["log_present"]] == 1
    assert window.physical[0, PHYSICAL_INDEX["log_top-type"]] == ValueType.NUMERIC
    senders = [ip_text(*words) for words in window.listed[["high", "low"]].tolist()]
    assert senders == ["10.0.0.10", "10.0.0.254"]
    assert (window.truth["oven"].class_name, window.truth["oven"].capture) == (
        "dos_syn-flood",
        FLOOD,
    )


def test_overlapping_rows_are_counted_and_the_rest_go_on_the_grid(tmp_path):
    rows = [row(start, network_ttl_avg=start) for start in (27, 7, 22, 12, 17)]
    path = save(tmp_path, "t", table(rows))
    windows, tally = read(path)
    assert [(w.sequence, w.start_ns, cyber(w, "ttl_avg")) for w in windows] == [
        (0, at(10), 7),
        (1, at(20), 17),
        (2, at(30), 27),
    ]
    assert tally.set_aside == {"overlapping": 2}
    for_training = open_recording([path, save(tmp_path, "copy", table(rows))]).table_rows()
    assert [(r.start_ns, r.capture) for r in for_training] == [
        (at(start), FLOOD) for start in range(7, 28, 5)
    ]


def test_a_row_of_totals_and_half_a_row_are_counted(tmp_path):
    totals = dict.fromkeys(row(0), "") | {"device_name": "Total", "network_packets_all_count": 9}
    windows, tally = read(save(tmp_path, "t", table([row(0), totals]) + "oven,02:00"))
    assert (len(windows), tally.set_aside) == (1, {"no time": 1, "cut short": 1})


def test_a_table_from_a_german_spreadsheet_reads_the_same(tmp_path):
    saved = row(0, network_ttl_avg="63,5", network_packets_all_count="1.024")
    german = table([{name.upper(): cell for name, cell in saved.items()}], ";")
    (clean,), _ = read(save(tmp_path, "clean", table([row(0)])))
    (window,), _ = read(save(tmp_path, "german", f"\ufeffMerkmale;;\r\n;;\r\n{german};;\r\n"))
    np.testing.assert_array_equal(window.cyber, clean.cyber)


@pytest.mark.parametrize(
    ("rows", "fault"),
    [
        ([row(0, 2)], "line 2: its windows are 2 s long, but cpsnet works on 10 s windows"),
        ([row(0), row(10, network_ttl_avg="many")], "line 3: network_ttl_avg holds 'many'"),
        ([row(0, timestamp_start="2025-01-16 04:00:00")], "line 2: .* has no zone"),
        ([row(0, timestamp_start="00:03.1")], "line 2: '00:03.1' is no time"),
        ([{"device_name": "a", "network_ttl_avg": 1}], "needs timestamp_start"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, rows, fault):
    with pytest.raises(InputError, match=fault):
        read(save(tmp_path, "t", table(rows)))


def test_the_nested_download_gives_its_10_s_tables_alone(tmp_path):
    def packed(seconds):
        name = f"attack_samples_{seconds}sec.csv"
        return {f"attack_data/{name}.tar.xz": tar({name: table([row(0, seconds)])})}

    windows, _ = read(save(tmp_path, "all.tar.xz", tar(packed(1) | packed(10) | packed(5))))
    assert len(windows) == 1
    with pytest.raises(InputError, match="its windows are 1, 5 s long"):
        read(save(tmp_path, "short.tar.xz", tar(packed(1) | packed(5))))


def test_a_table_of_other_windows_in_a_folder_is_passed_over_with_a_note(tmp_path):
    save(tmp_path, "a.csv", table([row(0)]))
    save(tmp_path, "b.csv", table([row(50, 2)]))
    assert len(read(tmp_path)[0]) == 1
    assert "b.csv: windows of another length" in str(open_recording([tmp_path]).notes)


def test_raw_files_win_over_tables_in_a_folder_and_cannot_be_mixed_by_name(tmp_path):
    path = save(tmp_path, "t.csv", table([row(0)]))
    save_pair(tmp_path, "a", range(3))
    assert not open_recording([tmp_path]).is_table
    with pytest.raises(InputError, match="cannot be joined with captures"):
        open_recording([path, tmp_path / "a.pcap"])


def test_rows_are_chosen_by_family(tmp_path):
    path = save(tmp_path, "t", table([row(0), row(10, label2="web", label3="xss")]))
    (recording,) = open_recordings([path], selection=Selection.of(["web"], [], []))
    assert [each.class_name for each in recording.table_rows()] == ["web_xss"]


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_our_own_table_reads_back_as_the_windows_that_it_was_made_from(tmp_path, name):
    save_pair(tmp_path / "raw", FLOOD, range(35))
    save(tmp_path, "raw/devices.csv", DEVICES.replace("broker,", "=broker,"))
    made, _ = split(list(joined(open_recording([tmp_path / "raw"]), listing=True)))
    write_feature_table(made, tmp_path / name)
    windows, _ = read(tmp_path / name)
    assert len(windows) == len(made) == 4
    for window, original in zip(windows, made, strict=True):
        order = np.argsort([device.name for device in original.devices])
        assert window.devices == [original.devices[place] for place in order]
        np.testing.assert_array_equal(window.cyber, original.cyber[order])
        np.testing.assert_array_equal(window.physical, original.physical[order])
        assert window.index == original.index
        assert window.truth["oven"].class_name == "dos_syn-flood"
        assert {n: x.part for n, x in window.truth.items()} == {
            n: x.part for n, x in original.truth.items()
        }


def test_a_table_written_out_again_keeps_its_lists(tmp_path):
    save_pair(tmp_path / "raw", "plant", range(15))
    made, _ = split(list(joined(open_recording([tmp_path / "raw"]), listing=True)))
    write_feature_table(made, tmp_path / "a.csv")
    again, _ = split(list(open_recording([tmp_path / "a.csv"]).table_windows(listing=True)))
    write_feature_table(again, tmp_path / "b.csv")
    first, second = (sorted((tmp_path / n).read_text().splitlines()) for n in ("a.csv", "b.csv"))
    assert first == second
    assert all(window.truth is None for window in again)


def test_the_real_benign_table_reads_whole_from_its_archive(public_data):
    windows, tally = read(public_data / "datasense/benign_samples_10sec.csv.tar.xz")
    assert [len(window.devices) for window in windows] == [38] * 360
    assert windows[-1].start_ns - windows[0].start_ns == 359 * WINDOW_NS
    assert (tally.set_aside, {len(window.truth) for window in windows}) == ({}, {0})
    released = [place for place, feature in enumerate(CYBER) if feature.released]
    assert all(np.isfinite(window.cyber[:, released]).all() for window in windows)


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_a_mutated_table_is_read_or_refused_in_a_sentence(tmp_path, name):
    path = save(tmp_path, "t.csv", table([row(start) for start in range(0, 40, 10)]))
    if name != path.name:
        write_feature_table(read(path)[0], path := tmp_path / name)
    refused = 0
    for content in mutations(path.read_bytes(), random.Random(7), 150):
        try:
            read(save(tmp_path, "mutated", content))
        except InputError as error:
            refused += 1
            assert str(error).startswith(str(tmp_path)) and "\n" not in str(error)
    assert refused > 10
