import numpy as np
import pytest

from cpsnet.connectors.inputs import open_recordings
from cpsnet.models.bundle import untrained_bundle
from cpsnet.models.encoding import encode_rows
from cpsnet.models.examples import Histories
from cpsnet.schema.classes import CLASSES, FAMILIES, Label
from cpsnet.schema.errors import InputError
from cpsnet.streams.examples import Collector, read_examples
from tests.streams.diagnosis.plant import FixedModel, outcome, window


def table(tmp_path, labels, rows):
    lines = [f"device_name,timestamp_start,network_packets_all_count,{labels}"]
    lines += [f"pump,2025-01-01T00:00:{second:02}Z,{second},{label}" for second, label in rows]
    (path := tmp_path / "table.csv").write_text("\n".join(lines) + "\n")
    return read_examples(open_recordings([path]))


def test_training_sees_the_very_histories_that_the_stream_scores():
    bundle, scored, windows = untrained_bundle(), [], []
    for number in range(150):
        counts = {"pump": {"packets_all": 1 + number / 3}}
        counts |= {} if number == 140 else {"valve": {"packets_all": 1 + 7 * number}}
        windows.append(window(number, counts, index=number + 1000 * (number > 144)))
        windows[-1].truth = {}

    class Recorder(FixedModel):
        encode = staticmethod(bundle.encode)

        def predict(self, histories, used):
            scored.extend(rows[-n:].tobytes() for rows, n in zip(histories, used, strict=True))
            return super().predict(histories, used)

    outcome(windows, Recorder())
    collector = Collector()
    collector.add_windows("run", windows)
    examples = collector.examples()
    encoded = Histories(encode_rows(bundle.card.columns, examples.rows), examples.facts["previous"])
    histories, used = encoded.gather(np.arange(len(examples.facts)))
    gathered = [rows[-n:].tobytes() for rows, n in zip(histories, used, strict=True)]
    assert sorted(gathered) == sorted(scored)


def test_only_an_attacks_target_carries_its_label_outright():
    labelled = window(0, {name: {} for name in ("pump", "laptop", "router", "valve")})
    parts = {"pump": "target", "laptop": "attacker", "router": "relay"}
    labelled.truth = {name: Label(name, "web_xss", 0, 0, part) for name, part in parts.items()}
    collector = Collector()
    collector.add_windows("run", [labelled])
    facts = collector.examples().facts
    assert [CLASSES[label] for label in facts["label"]] == [*["web_xss"] * 3, "benign"]
    assert facts["accessory"].tolist() == [False, True, True, False]


def test_a_tables_overlapping_windows_form_two_histories(tmp_path):
    examples = table(
        tmp_path, "label2,label3", [(s, "dos,syn-flood-port-80") for s in (0, 5, 10, 15)]
    )
    assert examples.facts["previous"].tolist() == [-1, -1, 0, 1]
    assert {CLASSES[label] for label in examples.labels(50)} == {"dos_syn-flood"}


def test_a_table_that_names_only_families_trains_no_finer_model(tmp_path):
    examples = table(tmp_path, "label2", [(0, "benign"), (10, "mitm")])
    assert [FAMILIES[label] for label in examples.labels(8)] == ["benign", "mitm"]
    with pytest.raises(InputError, match="--classes 8"):
        examples.labels(50)


@pytest.mark.parametrize(
    ("labels", "cells", "complaint"),
    [("note", "x", "has no labels"), ("label2,label3", "dos,novel", "dos_novel is none of")],
)
def test_a_table_without_usable_labels_is_refused(tmp_path, labels, cells, complaint):
    with pytest.raises(InputError, match=complaint):
        table(tmp_path, labels, [(0, cells)])
