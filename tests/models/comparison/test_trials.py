from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs

from cpsnet.models.comparison.contenders import DESIGNS, GROUPS, choose_models
from cpsnet.models.comparison.record_task import record_task
from cpsnet.models.comparison.results import Entry, summarise_trials
from cpsnet.models.comparison.task import Budget
from cpsnet.models.comparison.trial import Meter, Trial, run_trial
from cpsnet.models.comparison.window_task import window_task
from cpsnet.models.encoding import CATALOGUE
from cpsnet.models.splits import Side
from cpsnet.schema.errors import InputError
from cpsnet.schema.records import Records
from tests.models.made_up import examples_of

RECON, DOS = 1, 11
SIGNS = ("network_packets_all_count", "network_ttl_avg", "log_messages_count")


def windows(runs):
    """Attacks show in both modalities."""
    examples = examples_of(runs)
    for place, feature in enumerate(CATALOGUE):
        if feature.name in SIGNS:
            examples.rows[examples.facts["label"] > 0, place] *= 50
    return examples


def records(rows=400):
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=rows)
    values = np.column_stack([labels + rng.normal(size=rows) / 4, rng.integers(4, size=rows)])
    return Records(
        ("size", "kind"),
        values.astype(np.float32),
        (0, 4),
        labels,
        ("normal", "dos", "probe"),
        np.arange(rows) >= 300,
    )


@pytest.fixture(scope="module")
def trunk_task():
    """With the paper's head, which reads the trunk alone: a broken trunk cannot hide."""
    examples = windows([[0] * 20, [DOS] * 20] * 5)
    examples.facts["device"] = examples.facts["run"]  # so that no run is spliced into another
    task = window_task(examples, "runs", 2, 0, Budget(epochs=1, epoch_steps=25), "tiny")
    recipe = structs.replace(
        task.recipe, batch=16, span_shares=(0.7, 0.3, 0), learning_rate=0.01, warm_up=0.4
    )
    frame = structs.replace(task.frame, readout="average")
    return replace(task, recipe=recipe, frame=frame).with_features(SIGNS)


@pytest.mark.parametrize("model", GROUPS["all"])
def test_every_model_and_ablation_beats_chance_on_held_out_runs(trunk_task, model):
    figures = run_trial(trunk_task, model, 0).figures
    assert figures["auc"] > 0.9 and figures["accuracy"] > 0.7
    assert figures["parameters"] > 0 and figures["model_mb"] > 0
    assert (
        figures["inputs"]
        == {None: 3, "cyber": 2, "physical": 1}[DESIGNS[model].only if model in DESIGNS else None]
    )


@pytest.mark.parametrize("model", GROUPS["datasense"])
def test_table_8s_models_beat_chance_on_plain_records(model):
    task = record_task(records(), "random", None, 0, Budget(epochs=1, epoch_steps=40))
    assert run_trial(task, model, 0).figures["auc"] > 0.8


def test_table_8_has_22_models_and_records_take_only_those():
    assert len(choose_models(["all"], windows=False)) == 22
    with pytest.raises(InputError, match="cpsnet needs windows"):
        choose_models(["cpsnet"], windows=False)
    with pytest.raises(InputError, match="no model is called 'forest'; choose from svm"):
        choose_models(["forest"], windows=True)


@pytest.mark.parametrize("split", ["runs", "random", "paper"])
def test_components_and_selections_are_judged_on_the_same_windows(split):
    examples = windows([[0] * 20 + [RECON] * 5 + [0] * 10 + [DOS] * 5] * 30)
    task = window_task(examples, split, 2, 0, Budget(test_rows=200), "tiny")
    for other in (task.with_features(SIGNS), task.with_components()):
        figures = run_trial(other, "logistic-regression", 0).figures
        assert figures["auc"] > 0.95
        assert figures["inputs"] < len(task.features)
        assert all(map(np.array_equal, other.answers, task.answers))


def test_a_selection_is_shown_nothing_of_the_held_out_runs():
    examples = windows([[0] * 20 + [DOS] * 5] * 10)
    task = window_task(examples, "runs", 8, 0, Budget(), None)
    seen = task.sample(Side.TRAIN, 100, 0)
    examples.rows[np.append(task.split.test, task.split.validation)] = 1e6
    again = window_task(examples, "runs", 8, 0, Budget(), None).sample(Side.TRAIN, 100, 0)
    assert np.array_equal(seen.values, again.values, equal_nan=True)


def test_a_class_with_one_run_is_named_and_alone_it_is_refused():
    benign, recon, dos = [0] * 30, [0] * 10 + [RECON] * 5, [0] * 10 + [DOS] * 5
    task = window_task(windows([benign, recon, dos, dos, dos]), "runs", 8, 0, Budget(), None)
    assert task.notes() == ["Only one run of recon: not both trained and tested on; add more runs"]
    with pytest.raises(InputError, match="a class with one run"):
        window_task(windows([benign, recon]), "runs", 8, 0, Budget(), None)


def test_the_official_split_tests_on_exactly_the_file_set_aside():
    task = record_task(records(), "official", 2, 0, Budget())
    assert np.array_equal(task.sides == Side.TEST, records().official_test)
    assert task.classes == ("normal", "attack")


def test_specificity_is_the_share_of_benign_rows_left_alone():
    data = records()
    task = record_task(data, "official", None, 0, Budget())
    data.values[:, 0] = data.labels
    benign = np.flatnonzero(data.official_test & (data.labels == 0))
    data.values[benign[:5], 0] = 2
    figures = run_trial(task, "decision-tree", 0).figures
    assert figures["accuracy"] == pytest.approx(0.95)
    assert figures["false_positive_rate"] == pytest.approx(5 / len(benign))
    assert figures["specificity"] == pytest.approx(1 - 5 / len(benign))


def test_each_model_is_tested_against_the_best_by_block_and_by_seed():
    def trials(level, step):
        blocks = level + step * np.arange(8)
        return [Trial({"accuracy": level + step * seed}, blocks) for seed in range(5)]

    worse, best, same = summarise_trials(
        {
            Entry("worse", 8, "all"): trials(0.8, 0.001),
            Entry("best", 8, "all"): trials(0.9, 0.002),
            Entry("same", 8, "pca"): trials(0.9, 0.002),
        }
    )
    assert worse["accuracy"] == pytest.approx(0.802)
    assert (worse["wilcoxon_p"], worse["wilcoxon_p_seeds"]) == (2 / 2**8, 2 / 2**5)
    assert (best["wilcoxon_p"], same["wilcoxon_p"]) == (None, 1)


def test_the_meter_sees_memory_that_was_taken():
    with Meter() as meter:
        held = np.ones(50_000_000, np.uint8)
    assert 0.8 * held.nbytes < meter.rise_bytes < 2 * held.nbytes
