"""The state machine for one run of one site: windows in, documents out.

Its output depends on the windows alone: not on how they are batched, nor on where it was
snapshotted and restored.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct, field

from ...schema import wire
from ...schema.batches import batched
from ...schema.detection_settings import DetectionSettings
from ...schema.documents import Document
from ...schema.limits import WINDOW_NS
from ...schema.messages import JoinOutput
from ...schema.tally import Tally
from ...schema.windows import RunEnd, Window
from .casebook import Casebook, Moment
from .cases import Case
from .documents import Author, Involvement
from .findings import Cause, Finding
from .histories import Batch, Histories, Scorer
from .verdicts import Judge, Judgement
from .watchman import Watchman

_SCAN_BATCH_ROWS = 1_024


class _State(Struct, eq=False):
    site: str
    run: str
    next_sequence: int = 0
    highest_index: int | None = None
    finished: bool = False
    laps: int = 0  # times that the clock went back, so that a window's id stays its own
    devices: int = 0
    tally: Tally = field(default_factory=Tally)
    judge: Judge = field(default_factory=Judge)
    watchman: Watchman = field(default_factory=Watchman)
    casebook: Casebook = field(default_factory=Casebook)


class _Due(NamedTuple):
    output: JoinOutput
    place: slice = slice(0)  # in its batch
    scored: np.ndarray = np.empty(0, bool)  # by row
    used: np.ndarray = np.empty(0, np.int64)

    def probabilities(self, batch: np.ndarray) -> np.ndarray:
        by_row = np.zeros((len(self.scored), batch.shape[1]), np.float32)
        by_row[:, 0] = 1
        by_row[self.scored] = batch[self.place]
        return by_row


class Diagnoser:
    def __init__(self, site: str, run: str, predictor: Scorer, settings: DetectionSettings) -> None:
        self.settings = settings
        self._predictor, self._histories = predictor, Histories(predictor)
        self._state = _State(site, run)

    @classmethod
    def restore(cls, snapshot: bytes, predictor: Scorer, settings: DetectionSettings) -> Self:
        """Its histories are empty until it is given the windows before the snapshot again."""
        state = wire.decode(snapshot, _State)
        diagnoser = cls(state.site, state.run, predictor, settings)
        diagnoser._state = state
        return diagnoser

    def snapshot(self) -> bytes:
        return wire.encode(self._state)

    @property
    def predictor(self) -> Scorer:
        return self._predictor

    @predictor.setter
    def predictor(self, predictor: Scorer) -> None:
        """Another bundle may encode rows differently, so the histories must be rebuilt."""
        self._predictor, self._histories = predictor, Histories(predictor)

    @property
    def next_sequence(self) -> int:
        return self._state.next_sequence

    @property
    def finished(self) -> bool:
        return self._state.finished

    @property
    def open_incidents(self) -> int:
        return sum(case.written for case in self._state.casebook.cases)

    def remember(self, window: Window) -> None:
        """Takes a window that was already diagnosed into the histories."""
        if not self._histories.holds(window):
            self._histories.push(window, self._encode(window))

    def _encode(self, window: Window) -> np.ndarray:
        return self._predictor.bundle.encode(window.cyber, window.physical)

    def _admit(self, output: JoinOutput, batch: Batch) -> _Due | None:
        """None for a repeat. Anything else must then be concluded, in the same order."""
        state = self._state
        if isinstance(output, RunEnd):
            repeat, state.finished = state.finished, True
            return None if repeat else _Due(output)
        # A join that lost its checkpoint counts from zero again, but its windows are newer.
        newest = state.highest_index is None or output.index > state.highest_index
        if state.finished or (output.sequence < state.next_sequence and not newest):
            self.remember(output)
            return None
        state.next_sequence = output.sequence + 1
        state.highest_index = output.index if newest else state.highest_index
        slots, used = self._histories.push(output, self._encode(output))
        # A device that did nothing cannot be given an attack, so the model need not see it.
        active = np.asarray((output.cyber > 0).any(1) | (output.physical > 0).any(1))
        place = batch.add(self._histories.view, slots[active], used[active])
        return _Due(output, place, active, used)

    def _conclude(self, due: _Due, batch: np.ndarray) -> list[Document]:
        state, window = self._state, due.output
        author = Author(state.site, state.run, self._predictor.bundle.version)
        judge, watchman, casebook = state.judge, state.watchman, state.casebook
        tick = watchman.windows + 1
        state.tally.add(window.tally)
        if isinstance(window, RunEnd):
            closed = self._incidents(author, casebook.close_all("run_ended"), tick)
            end_ns = 0 if watchman.index is None else (watchman.index + 1) * WINDOW_NS
            counts = watchman.windows, state.devices, casebook.incidents
            return [*closed, author.summary(end_ns, state.tally, *counts)]

        changed = casebook.close_all("gap") if watchman.jumps(window) else []
        state.laps += watchman.index is not None and window.index <= watchman.index
        suffix = f"-{window.index}-{state.laps}" if state.laps else f"-{window.index}"
        now = Moment(tick, window.start_ns, suffix)
        notices = watchman.watch_feeds(window, judge.sensors)
        judgement = judge.judge(
            window,
            due.probabilities(batch),
            self._predictor.bundle.classes,
            self.settings,
            casebook.held,
            watchman.hearing(window),
        )
        state.devices += int(judgement.newcomers.sum())
        notices += watchman.watch_devices(window, judgement.newcomers)
        filed = casebook.file(self._findings(judgement, notices), now)
        changed += casebook.review(state.site, now, self.settings)

        accepted = {
            name for case in changed if case.closure == "new_normal" for name in case.flagged
        }
        if accepted:
            judge.accept(window, judgement, accepted)
        judge.learn(window, judgement, casebook.held)
        diagnoses = author.diagnoses(window, now, judgement, due.used, _parts(filed))
        return diagnoses + self._incidents(author, changed, tick)

    def _findings(self, judgement: Judgement, notices: list[Finding]) -> list[Finding]:
        """A newcomer that is already named in an incident needs none of its own."""
        findings = list(judgement.findings.values())
        if any(notice.cause == Cause.NEW_DEVICE for notice in notices):
            named = {link[1:] for each in findings if each.weight >= 1 for link in each.links}
            named |= self._state.casebook.named
            notices = [each for each in notices if not (each.device and each.device.name in named)]
        return findings + notices

    def _incidents(self, author: Author, cases: Sequence[Case], tick: int) -> list[Document]:
        """A suppressed case is written only to close the incident that it had."""
        documents = []
        for case in cases:
            if case.written or not case.muted:
                documents.append(author.incident(case, tick))
                self._state.casebook.incidents += not case.counted
                case.counted, case.written = True, case.status == "open" and not case.muted
        return documents


def diagnose(work: Sequence[tuple[Diagnoser, Sequence[JoinOutput]]]) -> list[Document]:
    """Scores all the due windows of all sites together. Repeats only rebuild histories."""
    expected = sum(len(o.devices) for _, outputs in work for o in outputs if isinstance(o, Window))
    batches: dict[int, Batch] = {}
    admitted: list[tuple[Diagnoser, _Due]] = []
    for diagnoser, outputs in work:
        if (key := id(diagnoser.predictor)) not in batches:
            batches[key] = Batch(diagnoser.predictor, expected)
        dues = (diagnoser._admit(output, batches[key]) for output in outputs)
        admitted += [(diagnoser, due) for due in dues if due]
    scored = {key: batch.probabilities() for key, batch in batches.items()}
    return [
        document
        for diagnoser, due in admitted
        for document in diagnoser._conclude(due, scored[id(diagnoser.predictor)])
    ]


def scan_documents(outputs: Iterable[JoinOutput], diagnoser: Diagnoser) -> Iterator[Document]:
    """A whole run, in batches that suit the model. If the input fails, all before it comes out."""
    for batch in batched(outputs, _SCAN_BATCH_ROWS, _rows):
        yield from diagnose([(diagnoser, batch)])


def _rows(output: JoinOutput) -> int:
    return 1 + len(output.devices) if isinstance(output, Window) else 0


def _parts(filed: Sequence[tuple[Case, Sequence[Finding]]]) -> dict[str, Involvement]:
    parts: dict[str, Involvement] = {}
    for case, findings in filed:
        if case.status != "pending" and case.base_kind == "anomaly":
            known = case.parts
            names = (finding.device.name for finding in findings if finding.device)
            parts |= {name: (known.get(name, "relay"), case.muted) for name in names}
    return parts
