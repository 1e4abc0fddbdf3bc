import numpy as np
import pytest
import torch
from msgspec import structs

from cpsnet.models.blocks import CPA, HSSF, MSBR, BiMamba
from cpsnet.models.bundle import load_bundle, untrained_bundle
from cpsnet.models.cpsnet import PRESETS
from cpsnet.models.predictor import Predictor
from cpsnet.models.rivals.records import min_max, one_hot
from cpsnet.models.rivals.shapes import AblationShape, EncoderShape, shape_of
from cpsnet.schema.errors import InputError
from tests.models.made_up import random_histories

TINY = PRESETS["tiny"]
BLOCKS = (MSBR, CPA, HSSF, BiMamba)


@pytest.mark.parametrize(
    ("changes", "counts"),
    [
        ({}, [6, 6, 3, 9]),
        ({"without": ("msbr",)}, [0, 6, 3, 3]),
        ({"without": ("cpa",)}, [6, 0, 3, 9]),
        ({"without": ("hssf",)}, [6, 6, 0, 6]),
        ({"without": ("bi-mamba",)}, [6, 6, 3, 0]),
        ({"late_fusion": True}, [6, 0, 0, 6]),
        ({"scales": (1,)}, [2, 2, 1, 3]),
        ({"scales": (3,)}, [6, 2, 1, 7]),
        ({"scales": (1, 2)}, [4, 4, 2, 6]),
    ],
)
def test_an_ablation_removes_what_it_names_and_leaves_no_idle_weight(changes, counts):
    bundle = untrained_bundle(8, shape=structs.replace(AblationShape(TINY), **changes))
    network = bundle.network.train()
    assert [sum(isinstance(m, block) for m in network.modules()) for block in BLOCKS] == counts
    output = network(torch.from_numpy(random_histories(bundle.card.columns, 4, 8)))
    sum(logits.sum() for logits in (output.logits, *output.auxiliary)).backward()
    assert [name for name, weight in network.named_parameters() if weight.grad is None] == []


def test_a_bigru_bundle_loads_and_scores_a_history_the_same_in_any_batch(tmp_path):
    bundle = untrained_bundle(8, shape=shape_of("bigru", TINY))
    bundle.save(tmp_path / "light.safetensors")
    histories, used = random_histories(bundle.card.columns, 4, 128), np.array([1, 9, 40, 128])
    together = Predictor(load_bundle(tmp_path / "light.safetensors")).predict(histories, used)
    alone = [Predictor(bundle).predict(histories[k : k + 1], used[k : k + 1]) for k in range(4)]
    assert together == pytest.approx(np.vstack(alone), abs=1e-5)


def test_a_bundle_of_an_unknown_encoder_is_refused(tmp_path):
    path = tmp_path / "light.safetensors"
    untrained_bundle(8, shape=EncoderShape("bigru", TINY)).save(path)
    path.write_bytes(path.read_bytes().replace(b"bigru", b"trigu"))
    with pytest.raises(InputError, match="no encoder is called trigu"):
        load_bundle(path)


def test_records_are_one_hot_and_scaled_by_the_training_rows_alone():
    values = np.array([[10, 0, 7], [20, 2, 7], [40, 1, 9], [np.nan, 0, 7]], np.float32)
    coded, owners = one_hot(values, (0, 3, 0))
    assert owners.tolist() == [0, 1, 1, 1, 2]
    scaled = min_max(coded, np.array([True, True, False, True]))
    assert scaled.tolist() == [[0, 1, 0, 0, 0], [1, 0, 0, 1, 0], [3, 0, 0, 0, 0], [0, 1, 0, 0, 0]]
