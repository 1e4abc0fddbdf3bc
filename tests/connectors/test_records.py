import gzip

import numpy as np
import polars as pl
import pytest

from cpsnet.connectors.nsl_kdd import FEATURES
from cpsnet.connectors.records import read_records
from cpsnet.schema.errors import InputError

TABLE = "size,kind,label\n1.5,pump,dos\n,fan,benign\n3,pump,benign\n"


def connection(attack, size=7):
    return ",".join(["0", "tcp", "http", "SF", str(size), *["0.25"] * 36, attack, "21"])


KDD = "\n".join([connection("neptune"), connection("normal", 8), connection("xterm", 9), ""])


def read(tmp_path, content, label=None):
    path = tmp_path / "rows.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_records([path], label)


@pytest.mark.parametrize(
    "content",
    [
        KDD,
        gzip.compress(KDD.encode()),
        "\ufeff" + KDD.replace("\n", "\r\n") + "\r\n",
        KDD.replace("\n", "\r"),
        KDD.replace("tcp", "TCP", 1).replace("0,", "0.0,"),
        KDD.replace(",", ";").replace(".", ","),
        ",".join([*FEATURES, "class", "difficulty"]) + "\n" + KDD,
        "@relation kdd\n@attribute 'protocol_type' {'tcp','udp'}\n@data\n" + KDD,
        KDD.replace(",21", "."),  # KDD Cup 1999's form
    ],
)
def test_nsl_kdd_reads_the_same_however_it_was_saved(tmp_path, content):
    records = read(tmp_path, content)
    assert records.is_nsl_kdd and records.names == FEATURES
    assert [records.classes[k] for k in records.labels] == ["dos", "normal", "u2r"]
    assert records.values[:, [4, 40]].tolist() == [[7, 0.25], [8, 0.25], [9, 0.25]]


def test_the_release_has_its_published_sizes_and_its_subset_is_not_counted_twice(public_data):
    records = read_records([public_data / "nsl-kdd"])
    assert records.classes == ("normal", "dos", "probe", "r2l", "u2r")
    training = np.bincount(records.labels[~records.official_test])
    assert training.tolist() == [67_343, 45_927, 11_656, 995, 52]
    assert records.official_test.sum() == 22_544
    assert sum(count or 1 for count in records.categories) == 122


@pytest.mark.parametrize(
    "content",
    [
        TABLE,
        "\ufeffExport\r\n\r\n"
        + TABLE.replace(",", ";").replace(".", ",").replace("label", "Label"),
        ",size,kind,label\n0,1.5,pump,dos\n1,NA,fan,benign\n2,3,pump,benign\n",
    ],
)
def test_a_table_with_a_label_column_is_read_with_benign_first(tmp_path, content):
    records = read(tmp_path, content)
    assert (records.names, records.categories) == (("size", "kind"), (0, 2))
    assert np.array_equal(records.values, [[1.5, 1], [np.nan, 0], [3, 1]], equal_nan=True)
    assert (records.classes, records.labels.tolist()) == (("benign", "dos"), [1, 0, 0])


def test_parquet_is_read_and_text_that_names_each_row_is_left_out(tmp_path):
    rows = np.arange(200)
    table = pl.DataFrame({"id": rows.astype(str), "size": rows, "bad": rows % 2 == 1})
    table.write_parquet(tmp_path / "rows.parquet")
    records = read_records([tmp_path / "rows.parquet"], "bad")
    assert (records.names, records.classes) == (("size",), ("false", "true"))
    assert records.notes == ("left out id: it is text with 200 different values",)


def test_captures_and_feature_tables_are_left_to_their_own_readers(public_data):
    for name in ("captures/arp.pcap", "datasense/attack_rows.csv", "recordings"):
        assert read_records([public_data / name]) is None


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        (TABLE.replace("label", "verdict"), "no column headed 'label'; name .* with --label"),
        (TABLE + "4,fan,\n", "row 4 has no label"),
        (TABLE.replace("dos", "benign"), "2 to 100 classes apart, not 1"),
        (TABLE + "4x,fan,dos\n", "line 5: size holds '4x'"),
        ("label," + ",".join(f"c{k}" for k in range(600)), "601 columns; keep at most 500"),
        (connection("normal").removesuffix(",normal,21"), "has no label column"),
        (KDD + connection("normal")[:30], "line 4 ends before"),
        (connection("normal", "12.983") + "\n" + KDD, "line 1: src_bytes holds '12.983'"),
        (KDD + connection("normal", "many"), "line 4: src_bytes holds 'many'"),
        (KDD + connection("pluto"), "line 4: label holds 'pluto'"),
    ],
)
def test_a_fault_is_named_with_its_place(tmp_path, content, fault):
    with pytest.raises(InputError, match=fault):
        read(tmp_path, content)


def test_a_feature_table_read_as_records_loses_what_would_give_its_label_away(public_data):
    records = read_records([public_data / "datasense/attack_rows.csv"], "label2")
    assert len(records.names) == 62
    assert not any(records.categories)
    assert not any(name.startswith(("label", "device", "time")) for name in records.names)


@pytest.mark.parametrize(
    ("tested", "trained"),
    [("KDDTest+", "x"), ("a_test", "latest"), ("a_test", "testbed"), ("a_test", "test_rig_train")],
)
def test_only_a_name_that_means_testing_sets_a_file_aside(tmp_path, tested, trained):
    paths = [tmp_path / f"{name}.csv" for name in (tested, trained)]
    for path in paths:
        path.write_text(TABLE)
    assert read_records(paths).official_test.tolist() == [True] * 3 + [False] * 3
