import json

import pytest

from cpsnet.models.bundle import load_bundle
from cpsnet.schema.classes import FAMILIES
from cpsnet.schema.errors import InputError
from tests.cli.program import cpsnet


def test_a_trained_model_is_judged_on_runs_that_it_never_saw(corpus, tmp_path):
    model, out = tmp_path / "new" / "model.safetensors", tmp_path / "figures"
    quickly = "--size", "tiny", "--epochs", 1, "--epoch-steps", 5
    cpsnet("train", corpus, "--out", model, "--classes", 8, *quickly)
    assert list(model.parent.iterdir()) == [model]
    bundle = load_bundle(model)
    assert bundle.classes == FAMILIES

    printed = cpsnet("evaluate", corpus, "--model", model, "--out", out).output
    figures = json.loads((out / "figures.json").read_text())
    assert len(figures["runs"]) == 1
    assert figures["runs"][0] not in bundle.card.provenance["runs"]
    assert [each["version"] for each in figures["models"].values()] == [
        bundle.version,
        "random-forest",
    ]
    for each in figures["models"].values():
        assert f"{each['windows']['by_classes']['8']['accuracy']:.4f}" in printed
        assert each["operations"]["attacks"] > 0
    plots = {path.stem for path in out.glob("*.png")}
    assert plots == {"confusion-8", "embedding", "calibration"}


def test_plants_simulated_as_needed_train_the_same_model_as_their_files(tmp_path):
    quickly = "--seed", 4, "--size", "tiny", "--epochs", 1, "--epoch-steps", 5, "--test-share", 0
    cpsnet(
        "simulate", "--out", tmp_path / "c", "--plants", 3, "--attacks-per-minute", 2, "--seed", 4
    )
    cpsnet("train", tmp_path / "c", "--out", stored := tmp_path / "a.safetensors", *quickly)
    cpsnet("train", "--simulated", 3, "--out", direct := tmp_path / "b.safetensors", *quickly)
    assert load_bundle(direct).version == load_bundle(stored).version


def test_training_needs_something_to_learn_from(tmp_path):
    with pytest.raises(InputError, match="--simulated"):
        cpsnet("train", "--out", tmp_path / "model.safetensors")


def test_an_input_is_never_taken_for_the_bundle_to_write(corpus):
    with pytest.raises(InputError, match=r"ending in \.safetensors"):
        cpsnet("train", corpus, "--out", next(corpus.rglob("*.pcap")))


def test_an_unlabelled_capture_is_refused(corpus, tmp_path):
    (capture := tmp_path / "plant.pcap").write_bytes(next(corpus.rglob("*.pcap")).read_bytes())
    with pytest.raises(InputError, match=r"plant\.pcap has no labels"):
        cpsnet("train", capture, "--out", tmp_path / "model.safetensors")
