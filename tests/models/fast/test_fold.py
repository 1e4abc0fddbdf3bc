import numpy as np
import pytest
import torch
from msgspec import structs

from cpsnet.models.bundle import Bundle, Card
from cpsnet.models.cpsnet import PRESETS
from cpsnet.models.encoding import choose_columns
from cpsnet.models.fast.fold import fold
from cpsnet.models.history import LENGTHS
from cpsnet.models.labels import LABEL_SETS
from cpsnet.models.predictor import Predictor
from cpsnet.models.rivals.shapes import AblationShape, EncoderShape
from tests.models.fast.oracle import TorchLayers, assert_close, exact_logits, shaken
from tests.models.made_up import random_histories

TINY = PRESETS["tiny"]
SHAPES = {
    "uneven": structs.replace(TINY, width=37, states=3, expansion=2, dropout=0.5),
    "average": structs.replace(TINY, readout="average"),
    "bigru": EncoderShape("bigru", TINY),
    "late-fusion": AblationShape(TINY, late_fusion=True),
    "middle-scale": AblationShape(TINY, scales=(2,)),
    **{f"no-{part}": AblationShape(TINY, (part,)) for part in ("msbr", "cpa", "hssf", "bi-mamba")},
}


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize("name", ["uneven", "average"])
def test_folding_is_exact_in_float64(name, length):
    bundle = shaken(SHAPES[name])
    network = bundle.network.double()
    histories = torch.from_numpy(random_histories(bundle.card.columns, 2, length)).double()
    with torch.inference_mode():
        assert_close(
            fold(network, TorchLayers())(histories).logits, network(histories).logits, 1e-12
        )


@pytest.mark.parametrize("name", SHAPES)
def test_every_kind_of_network_scores_as_it_does_unfolded(name):
    bundle, used = shaken(SHAPES[name]), np.array([1, 8, 20, 128])
    histories = random_histories(bundle.card.columns, 4, 128)
    found = Predictor(bundle, torch.device("cpu")).outputs(histories, used).logits
    assert_close(found, exact_logits(bundle, histories, used), 1e-5)


@pytest.mark.parametrize("modality", ["cyber", "physical"])
@pytest.mark.parametrize("codes", [False, True])
def test_a_network_with_a_single_feature_folds(modality, codes):
    own = (c for c in choose_columns() if c.modality == modality and bool(c.categories) == codes)
    card = Card(shape=TINY, columns=(next(own),), classes=LABEL_SETS[8])
    bundle, used = Bundle(card, TINY.build(card.columns, 8).eval()), np.array([3, 32])
    histories = random_histories(card.columns, 2, 32)
    found = Predictor(bundle, torch.device("cpu")).outputs(histories, used).logits
    assert_close(found, exact_logits(bundle, histories, used), 1e-5)


def test_a_network_in_training_is_left_as_it_was():
    bundle = shaken(TINY)
    before = {name: value.clone() for name, value in bundle.network.train().state_dict().items()}
    Predictor(bundle).predict(random_histories(bundle.card.columns, 2, 8), np.array([8, 8]))
    torch.testing.assert_close(bundle.network.state_dict(), before, rtol=0, atol=0)
    assert bundle.network.training and all(p.requires_grad for p in bundle.network.parameters())
