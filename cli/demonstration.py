"""The demo: a player, the join and the scorer, each a process, around an embedded broker.

They start together, so that their kernels compile side by side. Each reports through a pipe.
"""

import math
import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from multiprocessing.connection import Connection, wait
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import NamedTuple, cast

from ..connectors.elasticsearch import Written
from ..connectors.kafka.embedded import WaitingSender, embedded_broker
from ..connectors.kafka.topics import Topics
from ..connectors.results import ResultsFolder
from ..schema.documents import RUNS, Document
from ..schema.errors import CpsnetError
from ..schema.inventory import Inventory
from ..schema.limits import WINDOW_NS, WINDOW_S
from ..schema.messages import DEFAULT_SITE
from ..schema.server_settings import FilebeatSettings, KafkaSettings, ServiceSettings
from ..schema.settings import Settings
from .console import progress_bar

RUN = "demo"


class _Sent(NamedTuple):
    packets: int
    readings: int
    windows: int


def demonstrate(out: Path, seed: int, model: Path | None) -> ResultsFolder:
    """Raises unless all that was sent came back."""
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="cpsnet-")))
        address = stack.enter_context(embedded_broker(Topics(Settings())))
        settings = Settings(
            model=model,
            kafka=KafkaSettings(bootstrap_servers=address, session_timeout_s=300),
            filebeat=FilebeatSettings(topics=()),
            # The player waits for checkpoints, and its waiting is no sign that it has died.
            service=ServiceSettings(
                checkpoint_interval_s=0.2, feed_silence_s=math.inf, log_level="error"
            ),
        )
        pipes = [_start(stack, _score, settings), _start(stack, _join, settings)]
        bar = stack.enter_context(progress_bar())
        task = bar.add_task("Simulating a plant, and compiling", total=None)
        folder, seconds, inventory = _simulate(scratch, seed)
        pipes.append(_start(stack, _play, settings, folder))
        title = f"A simulated plant (seed {seed})"
        results = stack.enter_context(ResultsFolder(out, title, inventory))
        reports, sent, ended = _reports(pipes), None, False
        while not (sent and ended):
            if isinstance(report := next(reports), _Sent):
                sent = report
            else:
                results.write(report)
                ended = report[-1].index == RUNS
                done_s = results.summary["windows"] * WINDOW_S
                bar.update(task, description="Diagnosing", completed=done_s, total=seconds)
    if lost := [name for name, count in sent._asdict().items() if results.summary[name] != count]:
        raise CpsnetError(f"the embedded broker lost {' and '.join(lost)}; run the demo again")
    return results


def _simulate(scratch: Path, seed: int) -> tuple[Path, float, Inventory]:
    from ..connectors.inputs import open_recording
    from ..replay.testbed import simulate

    simulated = simulate(scratch / "simulated", seed)
    return simulated.folder, simulated.seconds, open_recording([simulated.folder]).inventory


def _reports(pipes: list[Connection]) -> Iterator[list[Document] | _Sent]:
    while True:
        for pipe in cast(list[Connection], wait(pipes)):
            try:
                report = pipe.recv()
            except EOFError:
                raise CpsnetError("one of the demo's processes ended early") from None
            if isinstance(report, Exception):
                raise report
            if isinstance(report, _Sent):
                pipes.remove(pipe)
            yield report


def _start(stack: ExitStack, work: Callable[..., None], *arguments: object) -> Connection:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=_run, args=(work, theirs, *arguments), daemon=True)
    process.start()
    theirs.close()
    stack.callback(process.join)
    stack.callback(process.kill)  # it has nothing to save
    return ours


def _run(work: Callable[..., None], pipe: Connection, *arguments: object) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=_end_with_parent, daemon=True).start()
    try:
        work(pipe, *arguments)
    except (CpsnetError, OSError) as error:
        pipe.send(error)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _play(pipe: Connection, settings: Settings, folder: Path) -> None:
    from ..connectors.inputs import open_recording
    from ..replay.player import play

    recording = open_recording([folder])
    with WaitingSender(settings, DEFAULT_SITE, RUN) as sender:
        played = play(recording, sender, site=DEFAULT_SITE, run=RUN, speed=math.inf)
    first_ns, last_ns = played.span or (0, 0)
    windows = last_ns // WINDOW_NS - first_ns // WINDOW_NS + 1
    pipe.send(_Sent(played.tally.packets, played.tally.readings, windows))


def _join(_: Connection, settings: Settings) -> None:
    from ..streams.services.join_service import run_join

    run_join(settings)


def _score(pipe: Connection, settings: Settings) -> None:
    from ..streams.services.score_service import run_scorer

    def store(documents: Sequence[Document]) -> Written:
        pipe.send(list(documents))
        return Written([], [])

    run_scorer(settings, store)
