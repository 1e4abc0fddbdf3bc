"""Ways to put histories of one padded length through a network: on all cores, or on a GPU."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from math import ceil, isqrt
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from ..history import pad
from ..lanes import LANES
from ..network import Network

Scores = tuple[Tensor, Tensor]
"""Logits and embeddings, on the CPU."""

_CPU_CHUNK_VALUES = 1 << 18  # in one layer's output: a few of them stay in a core's cache
_INTERPRETER_VALUES = 1 << 14  # a chunk holds the interpreter's lock as long as so many take


class Runner(Protocol):
    name: str
    arrays: Any  # numpy, or its stand-in for another device

    def run(
        self, histories: Any, used: np.ndarray, members: np.ndarray, length: int
    ) -> Iterable[Scores]:
        """The members' scores, in order and in parts."""
        ...


class CpuRunner:
    """Operations this small gain little from threads, so each core takes whole chunks."""

    name = "cpu-numba"
    arrays: Any = np

    def __init__(self, network: Network, width: int) -> None:
        self._network, self._width = network, max(width, LANES)
        self._workers = torch.get_num_threads()
        self._pool = ThreadPoolExecutor(self._workers, "predictor", torch.set_num_threads, (1,))

    def run(
        self, histories: np.ndarray, used: np.ndarray, members: np.ndarray, length: int
    ) -> Iterable[Scores]:
        def score(chunk: np.ndarray) -> Scores:
            with torch.inference_mode():
                return self._network(torch.from_numpy(pad(histories, used, chunk, length)))[:2]

        values = len(members) * length * self._width
        # n chunks take n turns at the lock and a share of the rest, which is least at the root.
        cores = max(1, min(self._workers, isqrt(values // _INTERPRETER_VALUES)))
        chunks = min(cores * ceil(values / cores / _CPU_CHUNK_VALUES), len(members))
        return self._pool.map(score, np.array_split(members, chunks))


Step = Callable[[], Scores]


class DeviceArrays:
    """As much of numpy as it takes to keep histories on a device."""

    float32 = torch.float32

    def __init__(self, device: torch.device) -> None:
        self.empty = partial(torch.empty, device=device)
        self.zeros = partial(torch.zeros, device=device)
        self.asarray = partial(torch.asarray, device=device)


class DeviceRunner:
    """Batches are rounded up to powers of two, so that each size is recorded once and replayed."""

    def __init__(
        self,
        name: str,
        network: Network,
        device: torch.device,
        record: Callable[[Step], Step] = lambda step: step,
        largest_batch: int = 1024,
    ) -> None:
        self.name, self.largest_batch = name, largest_batch
        self.arrays: Any = DeviceArrays(device)
        self._network, self._device, self._record = network.to(device), device, record
        self._buckets: dict[tuple[int, int], tuple[Tensor, Tensor, Step]] = {}

    @torch.inference_mode()
    def run(
        self, histories: np.ndarray | Tensor, used: np.ndarray, members: np.ndarray, length: int
    ) -> Iterable[Scores]:
        scores = []
        for first in range(0, len(members), self.largest_batch):
            chunk = members[first : first + self.largest_batch]
            count, newest = len(chunk), torch.as_tensor(histories[:, -length:][chunk])
            rows, counts, step = self._bucket(
                1 << (count - 1).bit_length(), length, newest.shape[2]
            )
            rows[:count, -newest.shape[1] :].copy_(newest)
            counts[:count].copy_(torch.as_tensor(used[chunk]))
            logits, embedding = (part[:count].to("cpu", copy=True) for part in step())
            scores.append((logits, embedding))
        return scores

    def _bucket(self, batch: int, length: int, width: int) -> tuple[Tensor, Tensor, Step]:
        if (batch, length) not in self._buckets:
            rows = torch.zeros(batch, length, width, device=self._device)
            used = torch.zeros(batch, dtype=torch.int64, device=self._device)
            self._buckets[batch, length] = rows, used, self._record(partial(self._step, rows, used))
        return self._buckets[batch, length]

    def _step(self, rows: Tensor, used: Tensor) -> Scores:
        age = torch.arange(rows.shape[1], 0, -1, device=self._device)
        return self._network(rows.masked_fill((age > used[:, None])[..., None], torch.nan))[:2]


class CudaGraphs:
    """Records steps. They share their memory, so a result lasts only until the next step runs."""

    def __init__(self) -> None:
        self._pool, self._stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()

    def __call__(self, step: Callable[[], Any]) -> Callable[[], Any]:
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            step()  # compiles and allocates all that a recording may not
        torch.cuda.current_stream().wait_stream(self._stream)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
            result = step()

        def replay() -> Any:
            graph.replay()
            return result

        return replay
