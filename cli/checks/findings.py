"""What a check says, and how checks are run so that none can hide or hold up another."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Literal, NamedTuple

from ...schema.errors import CpsnetError
from ...schema.phrases import some_of


class Finding(NamedTuple):
    status: Literal["ok", "warn", "fail"]
    subject: str
    text: str  # unless it is ok: what is wrong, a semicolon, and the fix


def examine(subject: str, check: Callable[[], str]) -> Finding:
    """For a check that raises the error that a service would."""
    try:
        return Finding("ok", subject, check())
    except (CpsnetError, OSError) as error:
        return Finding("fail", subject, str(error))


def run_checks(checks: Mapping[str, Iterable[Finding]], within_s: float) -> Iterator[Finding]:
    """Runs them side by side, and reports in their order."""
    deadline = time.monotonic() + within_s
    queues = {subject: SimpleQueue[Finding | Exception | None]() for subject in checks}
    for subject, findings in checks.items():
        Thread(target=_pour, args=(findings, queues[subject]), daemon=True).start()
    for subject, queue in queues.items():
        try:
            while found := queue.get(timeout=max(0, deadline - time.monotonic())):
                yield (
                    Finding("fail", subject, str(found)) if isinstance(found, Exception) else found
                )
        except Empty:
            text = f"gave no answer in {within_s:.0f} s; check its health and load, and try again"
            yield Finding("fail", subject, text)


def quoted(names: Sequence[str]) -> str:
    """Names can come from the network, so they are escaped and cut short."""
    return some_of([repr(name[:80]) for name in names])


def _pour(findings: Iterable[Finding], queue: SimpleQueue[Finding | Exception | None]) -> None:
    try:
        for finding in findings:
            queue.put(finding)
    except Exception as error:
        queue.put(error)
    queue.put(None)
