"""Whole paths against the float64 network. Without a GPU, its rounding is reproduced in torch."""

import numpy as np
import pytest
import torch

from cpsnet.connectors.inputs import open_recording
from cpsnet.models.bundle import load_bundle
from cpsnet.models.cpsnet import PRESETS
from cpsnet.models.encoding import encode_rows
from cpsnet.models.examples import Histories
from cpsnet.models.fast.choice import TOLERANCES, gpu_paths
from cpsnet.models.fast.fold import fold
from cpsnet.models.fast.runners import DeviceRunner
from cpsnet.models.history import LENGTHS
from cpsnet.models.predictor import Predictor
from cpsnet.replay.testbed import simulate
from cpsnet.streams.examples import read_examples
from tests.models.fast.oracle import TorchLayers, assert_close, exact_logits, shaken, through
from tests.models.made_up import random_histories

CPU = torch.device("cpu")
EVERY_LENGTH = np.arange(1, 129)


def predictors(bundle):
    """Each path that can run here at full size, with its tolerance."""
    yield Predictor(bundle, CPU), 1e-5
    if torch.cuda.is_available():
        for name, dtype, build in gpu_paths(bundle, torch.device("cuda")):
            yield through(build(name), bundle), TOLERANCES[dtype]
    else:
        half = DeviceRunner(
            "half", fold(bundle.network, TorchLayers(torch.float16)), CPU, largest_batch=32
        )
        yield through(half, bundle), TOLERANCES[torch.float16]


@pytest.mark.parametrize("model", ["shipped", "random"])
def test_every_history_length_agrees_on_fresh_inputs(model):
    bundle = load_bundle() if model == "shipped" else shaken(PRESETS["small"])
    seed = np.random.SeedSequence().entropy
    print("seed", seed)
    histories = random_histories(bundle.card.columns, 128, 128, seed)
    exact = exact_logits(bundle, histories, EVERY_LENGTH)
    for predictor, tolerance in predictors(bundle):
        assert_close(predictor.outputs(histories, EVERY_LENGTH).logits, exact, tolerance)


def test_the_papers_size_agrees():
    bundle, used = shaken(PRESETS["paper"]), np.array([1, 31, 128])
    histories = random_histories(bundle.card.columns, 3, 128)
    exact = exact_logits(bundle, histories, used)
    for predictor, tolerance in predictors(bundle):
        assert_close(predictor.outputs(histories, used).logits, exact, tolerance)


def test_the_class_is_the_same_on_999_in_1000_simulated_windows(tmp_path):
    simulate(tmp_path)
    bundle, examples = load_bundle(), read_examples([open_recording([tmp_path])])
    rows = Histories(encode_rows(bundle.card.columns, examples.rows), examples.facts["previous"])
    histories, used = rows.gather(np.arange(len(examples.rows)))
    exact = bundle.card.calibration.apply(exact_logits(bundle, histories, used)).argmax(1).numpy()
    assert len(exact) >= 1000 and len(set(exact)) > 5
    for predictor, _ in predictors(bundle):
        assert np.mean(predictor.predict(histories, used).argmax(1) == exact) >= 0.999


@pytest.mark.parametrize(
    ("precision", "used"), [("fp32", LENGTHS[0] - 1), ("fp16", LENGTHS[1] - 9)]
)
def test_the_shipped_model_agrees_on_the_triton_kernels(triton_device, precision, used):
    """The interpreter takes seconds for one short history, so lengths are tested above."""
    bundle, used = load_bundle(), np.array([used])
    name, dtype, build = next(
        path for path in gpu_paths(bundle, triton_device) if path[0].endswith(precision)
    )
    histories = random_histories(bundle.card.columns, 1, used[0])
    found = through(build(name), bundle).outputs(histories, used).logits
    assert_close(found, exact_logits(bundle, histories, used), TOLERANCES[dtype])
