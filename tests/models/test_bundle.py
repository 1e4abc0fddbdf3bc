import json

import numpy as np
import pytest
import torch

from cpsnet.models.bundle import load_bundle, untrained_bundle
from cpsnet.models.predictor import Predictor
from cpsnet.models.storage import read_tensors, write_tensors
from cpsnet.schema.errors import InputError
from tests.models.made_up import random_histories


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "model.safetensors"
    untrained_bundle().save(path)
    return path


def test_a_loaded_bundle_predicts_as_the_saved_one_did(saved):
    before, after = untrained_bundle(), load_bundle(saved)
    histories, used = random_histories(before.card.columns, 2, 8), np.array([3, 8])
    np.testing.assert_array_equal(*(Predictor(b).predict(histories, used) for b in (before, after)))
    assert before.version == after.version != untrained_bundle(seed=1).version


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        (lambda card, _: card["columns"][3].update(name="network_gone"), "called network_gone"),
        (lambda card, _: card["columns"][-1].update(categories=99), "log_top-type has changed"),
        (lambda card, _: card["columns"].reverse(), "has changed"),
        (lambda card, _: card["classes"].append("dos_novel"), "no class is called dos_novel"),
        (lambda card, _: card.update(format=2), "format 2, but this release reads 1"),
        (lambda card, _: card["shape"].update(width=10**9), "card is damaged"),
        (lambda card, _: card["shape"].update(width=9), "do not fit its card"),
        (lambda _, weights: weights["logits.bias"].fill_(torch.nan), "weights are damaged"),
    ],
)
def test_a_bundle_that_does_not_fit_is_refused_by_name(saved, edit, complaint):
    weights, text = read_tensors(saved, "card", "")
    card = json.loads(text)
    edit(card, weights)
    write_tensors(saved, weights, "card", json.dumps(card).encode())
    with pytest.raises(InputError, match=f"{saved.name}.*{complaint}"):
        load_bundle(saved)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:-100]),
        lambda path: torch.save({"weight": torch.ones(1)}, path),
        lambda path: write_tensors(path, {"weight": torch.ones(1)}, "format", b"pt"),
    ],
)
def test_any_other_file_is_refused(saved, spoil):
    spoil(saved)
    with pytest.raises(InputError, match="is not a model bundle"):
        load_bundle(saved)
