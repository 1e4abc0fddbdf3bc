import numpy as np

from cpsnet.models.examples import Histories
from cpsnet.models.splits import split_as_paper, split_by_run
from tests.models.made_up import examples_of

MIXED = [0] * 10 + [1] * 3 + [0] * 5 + [2] * 3
APART = [[0] * 200] + [[1] * 6] * 10 + [[2] * 6]  # as DataSense was captured


def histories_of(split, field, places):
    facts = split.examples.facts
    return Histories(facts[field][:, None].astype(float), facts["previous"]).gather(places)


def test_a_run_lies_on_one_side_only():
    split = split_by_run(examples_of([MIXED] * 20), 0, 0.1, 0.2)
    runs = [set(split.examples.facts["run"][side]) for side in split[1:]]
    assert [len(side) for side in runs] == [14, 2, 4]
    assert len(set.union(*runs)) == 20


def test_the_seed_decides_the_split():
    first, again, other = (
        split_by_run(examples_of([MIXED] * 20), seed, 0.1, 0.2).test.tolist() for seed in (0, 0, 1)
    )
    assert first == again != other


def test_the_only_run_of_a_class_trains_and_the_only_benign_run_is_cut_by_time():
    split = split_by_run(examples_of(APART), 0, 0.1, 0.2)
    train, validation, test = (split.examples.facts[side] for side in split[1:])
    assert [set(side["label"]) for side in (train, validation, test)] == [{0, 1, 2}, {0, 1}, {0, 1}]
    benign = [side["window"][side["label"] == 0] for side in (train, validation, test)]
    assert [(w.min(), w.max()) for w in benign] == [(0, 139), (140, 159), (160, 199)]


def test_attacks_captured_apart_begin_and_end_within_benign_histories():
    split = split_by_run(examples_of(APART), 0, 0.1, 0.2)
    labels, _ = histories_of(split, "label", split.train)
    before, newest = labels[:, -2, 0], labels[:, -1, 0]
    assert np.count_nonzero((before == 0) & (newest > 0)) == 8  # every training run
    assert np.count_nonzero((before > 0) & (newest == 0)) >= 7


def test_no_training_history_holds_a_held_out_row():
    split = split_by_run(examples_of(APART), 0, 0.1, 0.2)
    rows = Histories(split.examples.rows[:, :1], split.examples.facts["previous"])
    held = split.examples.rows[np.append(split.validation, split.test), 0]
    assert not np.isin(held, rows.gather(split.train)[0]).any()


def test_the_papers_split_is_stratified_and_slides_within_each_side():
    split = split_as_paper(examples_of([MIXED] * 20), 0, 0.2)
    facts = split.examples.facts
    assert np.bincount(facts["label"][split.test]).tolist() == [60, 12, 12]
    assert set(facts["previous"][split.test]) - set(split.test) == {-1}
    assert histories_of(split, "label", split.train)[1].max() == 128
