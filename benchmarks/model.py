"""CPSNet's inference and training: on a CPU beside plain PyTorch, on a GPU beside mamba-ssm."""

import time
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from cpsnet.models import scan
from cpsnet.models.bundle import Bundle, load_bundle, untrained_bundle
from cpsnet.models.fast.choice import probe_histories
from cpsnet.models.fast.runners import CudaGraphs
from cpsnet.models.predictor import Predictor
from cpsnet.models.recipe import PAPER
from cpsnet.models.training import diagnosis_loss

from .harness import Figure

CPU, GPU = torch.device("cpu"), torch.device("cuda")
WINDOWS, BATCH = 128, 64
PLAIN = "plain PyTorch"

Work = Callable[[], object]


def measure(scratch: Path) -> Iterator[Figure]:
    paper, shipped = untrained_bundle(shape=PAPER.shape), load_bundle()
    cores = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield from _on_one_core(paper, shipped)
    finally:
        torch.set_num_threads(cores)
    (seconds,) = _race([_predicting(Predictor(shipped, CPU), 1024)], time.perf_counter)
    yield Figure(f"The shipped model, batch 1,024, {cores} cores", 1024 / seconds, "sequences/s")
    if torch.cuda.is_available():
        yield from _on_a_gpu(paper, shipped)


def _on_one_core(paper: Bundle, shipped: Bundle) -> Iterator[Figure]:
    for name, bundle, rounds in (
        ("CPSNet at the paper's size", paper, 5),
        ("The shipped model", shipped, 15),
    ):
        predictor = Predictor(bundle, CPU)
        for batch in (BATCH, 1):
            contenders = [_predicting(predictor, batch), _plainly(bundle, batch)]
            ours, plain = (batch / each for each in _race(contenders, time.process_time, rounds))
            yield Figure(f"{name}, one core, batch {batch}", ours, "sequences/s", PLAIN, plain)
    steps = [_training(paper, backend, CPU) for backend in (scan.NUMBA, scan.REFERENCE)]
    ours, plain = _race(steps, time.process_time, rounds=2)
    yield Figure(
        f"Training step at the paper's size, one core, batch {BATCH}", ours, "s", PLAIN, plain
    )


def _on_a_gpu(paper: Bundle, shipped: Bundle) -> Iterator[Figure]:
    """Each side starts from the host's memory and ends there, unless a row says otherwise."""
    predictor, has_peer = Predictor(paper), find_spec("mamba_ssm") is not None
    note = f"{predictor.backend} on {torch.cuda.get_device_name()}"
    peer = "mamba-ssm, compiled, graphs, bf16" if has_peer else ""
    for batch in (1, BATCH, 1024, 4096):
        contenders = [_predicting(predictor, batch), _predicting(predictor, batch, held=True)]
        contenders += [_on_mamba_ssm(paper, batch)] if has_peer else []
        seconds = np.array(_race(contenders, time.perf_counter, rounds=20))
        values, unit = (1e3 * seconds, "ms") if batch <= BATCH else (batch / seconds, "sequences/s")
        work = f"CPSNet at the paper's size, GPU, batch {batch:,}"
        yield Figure(work, values[0], unit, peer, values[-1], note)
        yield Figure("The same, our histories kept on the GPU", values[1], unit, peer, values[-1])
    (held,) = _race(
        [_predicting(Predictor(shipped), 4096, held=True)], time.perf_counter, rounds=20
    )
    yield Figure("The shipped model, histories on the GPU, batch 4,096", 4096 / held, "sequences/s")
    backends = [scan.triton_backend(), *([scan.mamba_ssm_backend()] if has_peer else [])]
    steps = [_training(paper, backend, GPU) for backend in backends]
    for how, record in (("as `train` runs it", lambda step: step), ("in graphs", CudaGraphs())):
        waited = [partial(_waiting, record(step)) for step in steps]
        times = [1e3 * each for each in _race(waited, time.perf_counter, rounds=10)]
        work = f"Training step, GPU, batch {BATCH}, {how}"
        yield Figure(work, times[0], "ms", "mamba-ssm" if has_peer else "", times[-1])


def _race(contenders: list[Work], clock: Callable[[], float], rounds: int = 3) -> list[float]:
    """Each one's best seconds. They take turns, so that a busy spell slows them alike."""
    seconds = np.empty((rounds + 1, len(contenders)))
    for turn, place in np.ndindex(seconds.shape):
        started = clock()
        contenders[place]()
        seconds[turn, place] = clock() - started
    return seconds[1:].min(0).tolist()  # the first round compiles


def _histories(bundle: Bundle, batch: int) -> np.ndarray:
    return probe_histories(bundle.card.columns, batch, WINDOWS)


def _predicting(predictor: Predictor, batch: int, held: bool = False) -> Work:
    histories = _histories(predictor.bundle, batch)
    histories = predictor.arrays.asarray(histories) if held else histories
    return partial(predictor.predict, histories, np.full(batch, WINDOWS))


def _plainly(bundle: Bundle, batch: int) -> Work:
    histories = torch.from_numpy(_histories(bundle, batch))

    def work() -> None:
        with torch.inference_mode(), scan.using(scan.REFERENCE):
            bundle.network(histories)

    return work


def _training(bundle: Bundle, backend: scan.Backend, device: torch.device) -> Work:
    network = deepcopy(bundle.network).to(device).train()
    optimiser = torch.optim.AdamW(network.parameters(), fused=True, capturable=device != CPU)
    histories = torch.from_numpy(_histories(bundle, BATCH)).to(device)
    labels = torch.arange(BATCH, device=device) % len(bundle.classes)

    def step() -> None:
        optimiser.zero_grad()
        with scan.using(backend):
            diagnosis_loss(network(histories), labels, labels < 0).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
        optimiser.step()

    return step


def _on_mamba_ssm(bundle: Bundle, batch: int) -> Work:
    theirs = scan.mamba_ssm_backend().scan

    @torch.library.custom_op("peer::scan", mutates_args=())  # so that it breaks no compiled graph
    def in_bf16(u: Tensor, raw: Tensor, a: Tensor, b: Tensor, c: Tensor, reverse: bool) -> Tensor:
        return theirs(u.bfloat16(), raw, a, b, c, reverse).contiguous()

    in_bf16.register_fake(lambda u, raw, *_: raw.new_empty(raw.shape))
    torch.compiler.reset()
    network = torch.compile(deepcopy(bundle.network).to(GPU), dynamic=False)
    on_host = torch.from_numpy(_histories(bundle, batch))
    histories, backend = on_host.to(GPU), scan.Backend(scan.reference_mix, in_bf16)
    autocast = torch.autocast(GPU.type, torch.bfloat16, cache_enabled=False)
    with torch.no_grad(), scan.using(backend), autocast:
        replay = CudaGraphs()(lambda: network(histories).logits)

    def work(_weights: object = network) -> None:  # a graph does not keep its inputs alive
        histories.copy_(on_host)
        replay().cpu()

    return work


def _waiting(step: Work) -> None:
    step()
    torch.cuda.synchronize()
