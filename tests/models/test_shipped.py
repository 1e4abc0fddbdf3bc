"""The shipped model alone, with no baseline to excuse it."""

import numpy as np
import pytest

from cpsnet.connectors.inputs import open_recording
from cpsnet.models.bundle import SHIPPED, load_bundle
from cpsnet.models.encoding import MODEL_FEATURES, encode_rows
from cpsnet.models.examples import Histories
from cpsnet.models.metrics import Judged
from cpsnet.models.predictor import Predictor
from cpsnet.replay.testbed import simulate
from cpsnet.schema.classes import CLASSES
from cpsnet.streams.examples import Collector, watched_windows


@pytest.fixture(scope="module")
def predictor():
    return Predictor(load_bundle())


def judge(predictor, path, stride=1):
    collector, windows = Collector(), list(watched_windows(open_recording([path]), lambda _: None))
    for window in windows:
        window.truth = window.truth or {}
    collector.add_windows("run", windows)
    examples = collector.examples()
    encoded = encode_rows(predictor.bundle.card.columns, examples.rows)
    places = np.flatnonzero(~examples.facts["accessory"])[::stride]
    probabilities = predictor.predict(
        *Histories(encoded, examples.facts["previous"]).gather(places)
    )
    return Judged(examples.labels(50)[places], probabilities, np.ones(len(places)))


def test_it_is_small_and_reads_the_whole_catalogue(predictor):
    assert SHIPPED.stat().st_size < 10e6
    assert predictor.bundle.classes == CLASSES
    assert {column.name for column in predictor.bundle.card.columns} == set(MODEL_FEATURES)


def test_it_names_every_family_in_a_plant_that_it_never_saw(predictor, tmp_path):
    recalls = (
        judge(predictor, simulate(tmp_path, seed=41).folder).merged(8).scores().recall_by_class
    )
    assert recalls.pop("benign") > 0.995
    assert len(recalls) == 7
    assert min(recalls.values()) >= 0.6


@pytest.mark.parametrize(
    ("name", "stride"),
    [
        ("datasense/benign_samples_10sec.csv.tar.xz", 7),
        ("recordings/mqttset-benign.pcap.xz", 3),
        ("recordings/licster-benign.pcap.xz", 1),
    ],
)
def test_it_calls_real_benign_traffic_benign(predictor, public_data, name, stride):
    assert judge(predictor, public_data / name, stride).merged(2).scores().accuracy > 0.995
