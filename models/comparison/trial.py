"""One model and one seed: trained, scored and measured."""

import ctypes
import gc
import time
import warnings
from contextlib import suppress
from threading import Event, Thread
from typing import NamedTuple, Self

import numpy as np
import psutil
from sklearn.exceptions import ConvergenceWarning

from ..metrics import Judged
from .task import OnProgress, Task

_SAMPLING_S = 0.02


class Trial(NamedTuple):
    figures: dict[str, float | None]
    accuracy_by_block: np.ndarray


class Meter:
    """Wall time, CPU time, and how far resident memory rose."""

    wall_s = cpu_s = 0.0
    rise_bytes = 0

    def __enter__(self) -> Self:
        gc.collect()
        # Memory that an earlier model freed would otherwise be reused unseen. Only glibc has this.
        with suppress(AttributeError, OSError, TypeError):
            ctypes.CDLL(None).malloc_trim(0)
        self._process, self._done = psutil.Process(), Event()
        self._watcher = Thread(target=self._watch, args=[self._process.memory_info().rss])
        self._watcher.start()
        self._began = time.perf_counter(), time.process_time()
        return self

    def __exit__(self, *error: object) -> None:
        self.wall_s = time.perf_counter() - self._began[0]
        self.cpu_s = time.process_time() - self._began[1]
        self._done.set()
        self._watcher.join()

    def _watch(self, before: int) -> None:
        done = False
        while not done:
            done = self._done.wait(_SAMPLING_S)
            self.rise_bytes = max(self.rise_bytes, self._process.memory_info().rss - before)


def run_trial(task: Task, model: str, seed: int, on_progress: OnProgress = lambda _: None) -> Trial:
    with Meter() as training, warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # iterations are capped on purpose
        fitted = task.fit(model, seed, on_progress)
    predict = fitted.prepare()
    with Meter() as scoring:
        probabilities = predict()
    truth, weights, blocks = task.answers
    judged = Judged(truth, probabilities, weights, task.classes)
    scores, counts = judged.scores(), judged.confusion()
    specificity = float(counts[0, 0] / counts[0].sum()) if counts[0].any() else None
    parameters, size = fitted.size()
    figures = {
        "inputs": fitted.inputs,
        "accuracy": scores.accuracy,
        "macro_f1": scores.f1,
        "auc": scores.auc,
        "precision": scores.precision,
        "recall": scores.recall,
        "specificity": specificity,
        "false_positive_rate": None if specificity is None else 1 - specificity,
        "parameters": parameters,
        "train_s": training.wall_s,
        "train_cpu_s": training.cpu_s,
        "score_us": scoring.wall_s / len(truth) * 1e6,
        "score_cpu_us": scoring.cpu_s / len(truth) * 1e6,
        "train_memory_mb": training.rise_bytes / 1e6,
        "score_memory_mb": scoring.rise_bytes / 1e6,
        "model_mb": size / 1e6,
    }
    _, blocks = np.unique(blocks, return_inverse=True)
    right = np.bincount(blocks, weights * (judged.predicted == truth))
    return Trial(figures, right / np.bincount(blocks, weights))
