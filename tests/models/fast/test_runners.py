"""The GPU path's buckets, histories and start-up check, on the CPU device."""

import numpy as np
import pytest
import torch
from structlog.testing import capture_logs

from cpsnet.models.cpsnet import PRESETS
from cpsnet.models.fast import choice
from cpsnet.models.fast.cpu_layers import CpuLayers
from cpsnet.models.fast.fold import fold
from cpsnet.models.fast.runners import CpuRunner, DeviceRunner
from cpsnet.models.predictor import Predictor
from cpsnet.schema.detection_settings import DetectionSettings
from cpsnet.streams.diagnosis import Diagnoser, diagnose
from tests.models.fast.oracle import shaken, through
from tests.models.made_up import random_histories
from tests.streams.diagnosis.plant import window

CPU = torch.device("cpu")
BUNDLE = shaken(PRESETS["tiny"])


class Recorder:
    """Like a CUDA graph, a replay writes over its last result."""

    def __init__(self):
        self.recordings = 0

    def __call__(self, step):
        self.recordings, result = self.recordings + 1, step()
        return lambda: tuple(old.copy_(new) for old, new in zip(result, step(), strict=True))


def device_runner(name="device", record=None, spoil=None):
    network = fold(BUNDLE.network, CpuLayers())
    if spoil:
        network.logits.register_forward_hook(lambda _module, _inputs, logits: spoil(logits))
    return DeviceRunner(name, network, CPU, record or Recorder(), largest_batch=16)


def test_any_batch_is_scored_in_a_few_recorded_sizes():
    recorder, rng = Recorder(), np.random.default_rng(0)
    predictor, plain = through(device_runner(record=recorder), BUNDLE), Predictor(BUNDLE, CPU)
    for batch in (70, 1, 3, 5, 33, 2, 9, 12, 20, 4, 50):
        histories = random_histories(BUNDLE.card.columns, batch, 100, seed=batch)
        used = rng.integers(1, 101, batch)
        expected = plain.predict(histories, used)
        histories[np.arange(100, 0, -1) > used[:, None]] = 1e30  # what an unfilled tape may hold
        for given in (histories, predictor.arrays.asarray(histories)):
            np.testing.assert_allclose(predictor.predict(given, used), expected, atol=1e-6)
    assert recorder.recordings <= 5 * 3


def busy_window(number, names):
    counts = ({"packets_all": 3 ** (number * (k + 2) % 11)} for k in range(len(names)))
    return window(number, dict(zip(names, counts, strict=True)))


@pytest.mark.parametrize("large", [4, 50])
def test_histories_on_a_device_give_the_same_scores_and_only_new_rows_travel(monkeypatch, large):
    """Devices come and go, and there are windows enough to rewind the tape."""
    monkeypatch.setattr("cpsnet.streams.diagnosis.histories._BATCH_HISTORIES", large)
    names = [[f"pump-{k}" for k in range(2 + n // 30) if (n + 9 * k) % 140] for n in range(170)]
    windows = [busy_window(n, own) for n, own in enumerate(names)]
    on_device, sent, scores = through(device_runner(), BUNDLE), [], []
    move = on_device.arrays.asarray

    def counted(array, **options):
        sent.append(len(array) if isinstance(array, np.ndarray) else 0)
        return move(array, **options)

    on_device.arrays.asarray = counted
    on_device.arrays.empty = lambda shape, dtype: torch.full(shape, 1e30, dtype=dtype)
    for predictor, kind in ((Predictor(BUNDLE, CPU), np.ndarray), (on_device, torch.Tensor)):
        found = []

        def predict(histories, used, real=predictor.predict, kind=kind, found=found):
            assert isinstance(histories, kind)
            found.append(real(histories, used))
            return found[-1]

        predictor.predict = predict
        diagnoser = Diagnoser("site", "run", predictor, DetectionSettings())
        for first in range(0, len(windows), 34):
            diagnose([(diagnoser, windows[first : first + 34])])
        scores.append(np.concatenate(found))
    np.testing.assert_allclose(*scores, atol=1e-6)
    assert len(np.unique(scores[0], axis=0)) > 0.9 * len(scores[0])
    assert sum(sent) == sum(map(len, names))


def test_cores_share_a_batch_without_changing_its_results(monkeypatch):
    histories, used = random_histories(BUNDLE.card.columns, 90, 128), np.arange(39, 129)
    results = []
    for cores in (1, 3):
        monkeypatch.setattr(torch, "get_num_threads", lambda cores=cores: cores)
        runner = CpuRunner(fold(BUNDLE.network, CpuLayers()), width=6)
        results.append([logits for logits, _ in runner.run(histories, used, np.arange(90), 128)])
    assert len(results[1]) == 3
    torch.testing.assert_close(*map(torch.cat, results), rtol=0, atol=1e-6)


def cannot_record(_step):
    raise RuntimeError("operation not permitted when stream is capturing")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"record": cannot_record}, "stream is capturing"),
        ({"spoil": lambda logits: logits * 1.02}, "logits are off by 2.0e-02"),
        ({"spoil": lambda logits: logits * torch.nan}, "logits are off by nan"),
        ({"spoil": lambda logits: logits * (1.009 if len(logits) == 1 else 1)}, "the batch moves"),
    ],
)
def test_a_path_that_fails_its_check_gives_way_and_says_why(fault, cause):
    paths = [
        ("first", torch.float16, lambda name: device_runner(name, **fault)),
        ("second", torch.float32, device_runner),
    ]
    with capture_logs() as logs:
        assert choice.first_that_passes(BUNDLE, iter(paths)).name == "second"
    assert [(log["log_level"], log["backend"]) for log in logs] == [
        ("warning", "first"),
        ("info", "second"),
    ]
    assert cause in logs[0]["cause"]


@pytest.mark.skipif(torch.cuda.is_available(), reason="this GPU may well work")
def test_a_gpu_that_does_not_work_leaves_the_cpu():
    with capture_logs() as logs:
        assert Predictor(BUNDLE, torch.device("cuda")).backend == "cpu-numba"
    tried = ("fp16-graphs", "fp32-graphs", "fp16", "fp32")
    assert [log["backend"] for log in logs] == [f"cuda-triton-{name}" for name in tried]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_takes_its_fastest_path():
    assert Predictor(BUNDLE).backend == "cuda-triton-fp16-graphs"
