"""The fastest way to run a network here. A GPU path must first show that it gives right answers."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial

import numpy as np
import structlog
import torch
from torch import Tensor

from ..bundle import Bundle
from ..cpsnet import CpsnetShape
from ..encoding import Columns
from ..history import LENGTHS, pad
from .cpu_layers import CpuLayers
from .fold import fold
from .runners import CpuRunner, CudaGraphs, DeviceRunner, Runner

log = structlog.get_logger(__name__)

TOLERANCES = {torch.float16: 1e-2, torch.float32: 1e-4}
"""For logits against the float64 network's, as a share of the largest."""
BATCH_TOLERANCE = 1e-4
"""For one history's probabilities, alone and in the largest batch."""
_PROBES = 4  # for each padded length


def choose_runner(bundle: Bundle, device: torch.device) -> Runner:
    if device.type == "cuda":
        torch.backends.cudnn.allow_tf32 = False  # a rival's error would depend on its batch
        if runner := first_that_passes(bundle, gpu_paths(bundle, device)):
            return runner
    shape = bundle.card.shape
    width = (shape if isinstance(shape, CpsnetShape) else shape.frame).width
    return CpuRunner(fold(bundle.network, CpuLayers()), width)


Path = tuple[str, torch.dtype, Callable[[str], DeviceRunner]]


def gpu_paths(bundle: Bundle, device: torch.device) -> Iterator[Path]:
    def build(dtype: torch.dtype, graphs: bool, name: str) -> DeviceRunner:
        from .gpu_layers import GpuLayers  # Triton is slow to import, and may be missing

        network = fold(bundle.network, GpuLayers(device, dtype))
        if graphs:
            return DeviceRunner(name, network, device, CudaGraphs())
        return DeviceRunner(name, network, device)

    # Other networks keep some plain layers, which are float32.
    half = [torch.float16] if isinstance(bundle.card.shape, CpsnetShape) else []
    for graphs in (True, False):
        for dtype in (*half, torch.float32):
            name = f"{device.type}-triton-fp{dtype.itemsize * 8}" + "-graphs" * graphs
            yield name, dtype, partial(build, dtype, graphs)


def first_that_passes(bundle: Bundle, paths: Iterator[Path]) -> DeviceRunner | None:
    for name, dtype, build in paths:
        try:
            runner = build(name)
            check(runner, bundle, TOLERANCES[dtype])
        except Exception as error:  # a driver, a compiler or a kernel may raise anything
            log.warning(
                "backend failed its check; trying the next", backend=name, cause=repr(error)
            )
        else:
            log.info("backend passed its check", backend=name)
            return runner
    return None


def check(runner: DeviceRunner, bundle: Bundle, tolerance: float) -> None:
    """The largest batch is tried too, so that a shortage of memory shows now."""
    reference = deepcopy(bundle.network).cpu().double().eval()
    for length in LENGTHS:
        histories = probe_histories(bundle.card.columns, _PROBES, length)
        used, members = np.linspace(length, 1, _PROBES).astype(np.int64), np.arange(_PROBES)
        with torch.inference_mode():
            exact = reference(torch.from_numpy(pad(histories, used, members, length)).double())
        held = runner.arrays.asarray(histories)
        together = _logits(runner, held, used, np.resize(members, runner.largest_batch), length)
        error = (together[:_PROBES] - exact.logits).abs().max() / exact.logits.abs().max()
        if not error <= tolerance:
            raise ArithmeticError(
                f"at length {length}, logits are off by {error:.1e} of their size"
            )
        alone = _logits(runner, held, used, members[1:2], length)
        found = bundle.card.calibration.apply(torch.cat([alone, together[1::_PROBES]]))
        if not (shift := (found - found[0]).abs().max()) <= BATCH_TOLERANCE:
            raise ArithmeticError(
                f"at length {length}, the batch moves a confidence by {shift:.1e}"
            )


def probe_histories(columns: Columns, batch: int, length: int) -> np.ndarray:
    """Encoded rows with gaps, from calm in the last history to extreme in the first."""
    rng = np.random.default_rng(length)
    values = (
        rng.normal(size=(batch, length, len(columns))) * np.geomspace(4, 0.25, batch)[:, None, None]
    )
    categories = np.array([column.categories for column in columns])
    rows = np.where(categories > 0, np.floor(rng.random(values.shape) * categories), values)
    return np.where(rng.random(rows.shape) < 0.2, np.nan, rows).astype(np.float32)


def _logits(
    runner: Runner, histories: Tensor, used: np.ndarray, members: np.ndarray, length: int
) -> Tensor:
    return torch.cat([logits for logits, _ in runner.run(histories, used, members, length)])
