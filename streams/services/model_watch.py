"""The model in use, which follows its file. A bundle that cannot be used leaves the old one."""

import time
from pathlib import Path

import numpy as np
import structlog

from ...models.bundle import load_bundle
from ...models.predictor import Predictor
from ...schema.errors import InputError
from ...schema.features import CYBER, PHYSICAL
from . import metrics

_LOOK_INTERVAL_S = 2

log = structlog.get_logger(__name__)


class _TimedPredictor(Predictor):
    def predict(self, histories: np.ndarray, used: np.ndarray) -> np.ndarray:
        with metrics.INFERENCE_SECONDS.time():
            return super().predict(histories, used)


class ModelWatch:
    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._stamp, self._looked_at = self._file_stamp(), time.monotonic()
        self.predictor = self._load()

    def has_changed(self) -> bool:
        """Whether `predictor` is a new one."""
        if time.monotonic() - self._looked_at < _LOOK_INTERVAL_S:
            return False
        stamp, self._looked_at = self._file_stamp(), time.monotonic()
        if stamp == self._stamp:
            return False
        self._stamp = stamp
        try:
            self.predictor = self._load()
        except Exception as error:  # whatever is wrong with the new one, the old one works
            metrics.MODELS_REFUSED.inc()
            log.error("model refused", why=str(error), kept=self.predictor.bundle.version)
            return False
        return True

    def _load(self) -> Predictor:
        bundle = load_bundle(self._path)
        predictor = _TimedPredictor(bundle)
        # A trial, which also compiles the kernels before any window waits for them.
        quiet = bundle.encode(np.zeros((1, len(CYBER))), np.zeros((1, len(PHYSICAL))))
        if not np.isfinite(Predictor.predict(predictor, quiet[None], np.ones(1, np.int64))).all():
            raise InputError(f"{self._path}: its answers are not numbers; train it again")
        metrics.MODEL.clear()
        metrics.MODEL.labels(bundle.version, predictor.backend).set(1)
        log.info("model loaded", version=bundle.version, backend=predictor.backend)
        return predictor

    def _file_stamp(self) -> tuple[int, int, int] | None:
        """It follows links, which is how Kubernetes replaces a mounted file."""
        try:
            status = self._path and self._path.stat()
        except OSError:
            return None
        return status and (status.st_ino, status.st_mtime_ns, status.st_size)
