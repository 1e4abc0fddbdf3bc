"""A bundle beside a random forest, on the same held-out runs. It needs the `research` extra."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from msgspec import Struct, json

from ..connectors.recording import Recording
from ..models.bundle import Bundle
from ..models.evaluation import Exam, WindowFigures
from ..models.examples import Examples
from ..models.forest import Forest
from ..models.metrics import Judged
from ..models.plots import calibration_plot, confusion_plot, embedding_plot
from ..models.predictor import Predictor
from .diagnosis.histories import Encoder, Scorer
from .examples import watched_windows
from .operations import Operations, OperatorFigures

_PLOTTED_WINDOWS = 1_500
_MOST_REMEMBERED = 500_000

Progress = Callable[[float], None]


class ModelFigures(Struct):
    version: str
    windows: WindowFigures
    operations: OperatorFigures


class Figures(Struct):
    runs: list[str]  # that were tested on
    windows: int
    scored_windows: int  # fewer where a weighted sample stood for them
    models: dict[str, ModelFigures]


class _Remembering:
    """The exam and the diagnoser ask about the same histories, and one answer serves both."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._known: dict[int, np.ndarray] = {}

    @property
    def bundle(self) -> Encoder:
        return self._scorer.bundle

    def predict(self, histories: np.ndarray, used: np.ndarray) -> np.ndarray:
        if len(self._known) > _MOST_REMEMBERED:
            self._known.clear()
        keys = [hash(rows[-n:].tobytes()) for rows, n in zip(histories, used, strict=True)]
        fresh = {key: place for place, key in enumerate(keys) if key not in self._known}
        if places := list(fresh.values()):
            answers = self._scorer.predict(histories[places], used[places])
            self._known |= zip(fresh, answers, strict=True)
        return np.array([self._known[key] for key in keys])


class Evaluation:
    def __init__(self, bundle: Bundle, examples: Examples, test: np.ndarray, most: int) -> None:
        self._exam, self._predictor = Exam(examples, test, bundle.card, most), Predictor(bundle)
        facts = examples.facts[test]
        self._tested = {
            examples.runs[run]: set(facts["window"][facts["run"] == run].tolist())
            for run in map(int, np.unique(facts["run"]))
        }

    def run(
        self, forest: Forest, recordings: Sequence[Recording], out: Path, on_progress: Progress
    ) -> Figures:
        """Writes the figures and plots into `out`."""
        scorers = {"cpsnet": _Remembering(self._predictor), "forest": _Remembering(forest)}
        exam, done = self._exam, 0

        def on_scored(count: int) -> None:
            nonlocal done
            done += count
            on_progress(done / (len(scorers) * exam.size) * 0.7)

        sat = {name: exam.sit(scorer, on_scored) for name, scorer in scorers.items()}
        operations = {name: Operations(scorer) for name, scorer in scorers.items()}
        for number, recording in enumerate(recordings, 1):
            if counted := self._counted(recording):
                windows = list(watched_windows(recording, lambda share: None))
                for each in operations.values():
                    each.watch(windows, counted, recording.begin.truth or ())
            on_progress(0.7 + 0.3 * number / len(recordings))
        models = {
            name: ModelFigures(scorer.bundle.version, sat[name][0], operations[name].figures())
            for name, scorer in scorers.items()
        }
        figures = Figures(list(self._tested), exam.windows, len(exam.sample[0]), models)
        (out / "figures.json").write_bytes(json.format(json.encode(figures)) + b"\n")
        self._draw({name: judged for name, (_, judged) in sat.items()}, out)
        return figures

    def _counted(self, recording: Recording) -> set[int]:
        if recording.is_table:  # it holds many runs
            return set().union(*self._tested.values())
        return self._tested.get(recording.name, set())

    def _draw(self, judged: dict[str, Judged], out: Path) -> None:
        histories, used, labels = self._exam.balanced(_PLOTTED_WINDOWS)
        embedding = self._predictor.outputs(histories, used).embedding.numpy()
        names = self._predictor.bundle.classes
        plots = {
            "embedding": embedding_plot(embedding, [names[label] for label in labels]),
            "calibration": calibration_plot({k: own.reliability() for k, own in judged.items()}),
        }
        for classes in {len(names), min(len(names), 8)}:
            merged = {model: own.merged(classes) for model, own in judged.items()}
            plots[f"confusion-{classes}"] = confusion_plot(merged)
        for name, figure in plots.items():
            figure.savefig(out / f"{name}.png", dpi=120, bbox_inches="tight")
