"""Histories in, calibrated probabilities out, on the best device at hand."""

from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import numpy as np
import torch

from .bundle import Bundle
from .history import pad, padded_length
from .network import Output
from .scan import scan_backend

CHUNK_ROWS = {"cpu": 4096, "cuda": 65_536}
"""Rows scored at once: what stays in a core's cache, or keeps a GPU busy."""


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Predictor:
    def __init__(self, bundle: Bundle, device: torch.device | None = None) -> None:
        self.bundle, self._device = bundle, device or best_device()
        self.backend = f"{self._device.type}-{scan_backend(self._device)}"
        self._network = deepcopy(bundle.network).to(self._device).eval()
        if self._device.type == "cuda":
            torch.backends.cudnn.allow_tf32 = False  # its error would depend on the batch
        # Operations this small gain little from threads, so each core takes whole chunks.
        workers = torch.get_num_threads() if self._device.type == "cpu" else 1
        self._pool = ThreadPoolExecutor(workers, "predictor", torch.set_num_threads, (1,))

    def predict(self, histories: np.ndarray, used: np.ndarray) -> np.ndarray:
        """Float32 (batch, classes), about the last row of each history (batch, length, width).

        Only the last `used` rows of each are read. A history's result depends on nothing else.
        """
        return self.bundle.card.calibration.apply(self.outputs(histories, used).logits).numpy()

    def outputs(self, histories: np.ndarray, used: np.ndarray) -> Output:
        """The logits before calibration, and the embeddings."""
        used = np.asarray(used)
        if histories.shape[::2] != (len(used), self.bundle.width):
            raise ValueError(f"expected {len(used)} histories of width {self.bundle.width}")
        if not len(used):
            return Output(torch.empty(0, len(self.bundle.classes)), torch.empty(0, 0))
        if not 1 <= used.min() <= used.max() <= histories.shape[1]:
            raise ValueError(f"a history uses 1 to {histories.shape[1]} rows")
        lengths, chunks = padded_length(used), []
        for length in np.unique(lengths):
            members = np.flatnonzero(lengths == length)
            count = -(-len(members) * length // CHUNK_ROWS[self._device.type])
            chunks += np.array_split(members, count)
        scored = self._pool.map(lambda chunk: self._score(histories, used, chunk), chunks)
        order = torch.from_numpy(np.concatenate(chunks).argsort())
        logits, embedding = (torch.cat(parts)[order] for parts in zip(*scored, strict=True))
        return Output(logits, embedding)

    def _score(
        self, histories: np.ndarray, used: np.ndarray, chunk: np.ndarray
    ) -> tuple[torch.Tensor, torch.Tensor]:
        padded = pad(histories, used, chunk, int(padded_length(used[chunk[0]])))
        with torch.inference_mode():
            output = self._network(torch.from_numpy(padded).to(self._device))
            return output.logits.cpu(), output.embedding.cpu()
