import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix, matthews_corrcoef, mutual_info_score

from cpsnet.models.comparison.task import Sample
from cpsnet.models.encoding import MODEL_FEATURES
from cpsnet.models.selection.fitness import Fitness, matthews
from cpsnet.models.selection.groups import context_group
from cpsnet.models.selection.information import Tables, discretise, rrs_tables
from cpsnet.models.selection.lasso import lasso_strengths, top_per_group
from cpsnet.models.selection.pipeline import select_features
from cpsnet.models.selection.search import BiasedFlip
from tests.models.selection.planted import planted


def sample_of(columns, labels):
    values = np.column_stack(list(columns.values())).astype(np.float32)
    return Sample(tuple(columns), (0,) * len(columns), values, labels, np.ones(len(labels)))


@pytest.fixture(scope="module")
def selection():
    return select_features(sample_of(*planted(4000)))


def test_relevant_and_jointly_relevant_columns_are_kept_and_no_others(selection):
    chosen = {name.removesuffix("-copy") for name in selection.names(selection.chosen)}
    assert chosen == {"a", "b", "c", "x", "y"}
    assert selection.chosen.size == 5


def test_no_subset_on_the_front_beats_another_in_every_way(selection):
    merits = np.array([(each.mcc, each.rrs, -each.size) for each in selection.front])
    assert len(merits) > 5
    for own in merits:
        assert not ((merits >= own).all(1) & (merits > own).any(1)).any()


def test_the_limit_on_size_holds_even_where_it_costs():
    found = select_features(sample_of(*planted(1000, noise=0)), most=2)
    assert 1 <= found.chosen.size <= 2
    assert found.chosen.mcc < found.full_mcc - 0.05


def test_a_code_is_chosen_whole_beside_absent_and_constant_columns():
    rng = np.random.default_rng(0)
    codes = rng.integers(6, size=600)
    columns = {"code": codes, "absent": np.full(600, np.nan), "constant": np.ones(600)}
    columns["gappy"] = np.where(rng.random(600) < 0.5, np.nan, rng.random(600))
    found = select_features(sample_of(columns, codes % 2)._replace(categories=(6, 0, 0, 0)))
    assert found.names(found.chosen) == ["code"]
    assert found.chosen.mcc == pytest.approx(1)


def test_the_tables_hold_mutual_information_and_find_only_the_planted_pair():
    sample = sample_of(*planted(20_000, noise=3))
    bins = discretise(sample.values, sample.categories, 3)
    tables, pairs = rrs_tables(bins, sample.labels)
    assert [(sample.names[i], sample.names[j]) for i, j in pairs] == [("x", "y")]
    expected = [mutual_info_score(own, sample.labels) for own in bins]
    assert tables.relevance == pytest.approx(expected, abs=1e-3)
    assert tables.redundancy[6, 1] == pytest.approx(mutual_info_score(bins[6], bins[1]))


def test_a_count_that_is_nearly_always_zero_keeps_its_other_values_apart():
    counts = np.append(np.zeros(9800), np.arange(1, 201))
    (bins,) = discretise(counts[:, None], [0], 2)
    assert len(set(bins[:9800])) == 1
    assert len(set(bins[9800:]) - {bins[0]}) == 8


def test_the_score_is_the_papers_equation_7():
    pairs = np.array([[0, 1, 2], [1, 0, 3], [2, 3, 0.0]])
    tables = Tables(np.array([1, 2, 4.0]), 0.6 * pairs, 0.1 * pairs)
    scores = tables.score(np.array([[True, True, True], [False, False, True]]))
    assert scores == pytest.approx([7 - 0.5 * 3.6 / 6 + 0.6 / 2, 4])


def test_the_lasso_zeroes_noise_and_keeps_five_of_a_group():
    rng = np.random.default_rng(0)
    design = rng.normal(size=(5000, 20)).astype(np.float32)
    labels = (design[:, :8] @ np.arange(8, 0, -1) > 0).astype(np.int64)
    groups = ["signal"] * 7 + ["other"] * 13
    strengths = lasso_strengths(design, np.arange(20), groups, labels)
    assert top_per_group(strengths, groups)[:6] == [0, 1, 2, 3, 4, 7]
    assert np.count_nonzero(strengths[8:]) <= 3


def test_fitting_many_subsets_at_once_agrees_with_scikit_learn():
    sample = sample_of(*planted(6000, noise=2))
    design = (sample.values - sample.values.mean(0)) / sample.values.std(0)
    labels, fitted = sample.labels, np.arange(6000) % 2 == 0
    weights = np.where(labels == 0, 4.0, 1.0)
    masks = np.random.default_rng(0).random((6, 9)) < 0.6
    fitness = Fitness(design, labels, weights, fitted)
    for mask, found in zip(masks, fitness(masks), strict=True):
        model = LogisticRegression().fit(design[fitted][:, mask], labels[fitted], weights[fitted])
        judged = labels[~fitted], model.predict(design[~fitted][:, mask])
        expected = matthews_corrcoef(*judged, sample_weight=weights[~fitted])
        assert matthews(confusion_matrix(*judged, sample_weight=weights[~fitted])) == (
            pytest.approx(expected)
        )
        assert found == pytest.approx(expected, abs=0.02)


def test_mutation_mostly_turns_on_useful_features_and_turns_off_useless_ones():
    before = np.tile([True, True, False, False], (4000, 1))
    after = BiasedFlip(np.array([0, 9, 1, 8]))._do(
        None, before, random_state=np.random.default_rng(0)
    )
    useless_off, useful_off, useless_on, useful_on = (after != before).mean(0)
    assert useless_on + useful_on == pytest.approx(0.7, abs=0.03)
    assert useful_on > useless_on and useless_off > useful_off


def test_features_fall_into_the_papers_groups():
    assert context_group("network_ttl_max") == context_group("network_window-size_avg")
    assert context_group("network_ip-flags_max") == "header flags"
    assert context_group("network_payload-length_min") == "size length"
    assert len({context_group(name) for name in MODEL_FEATURES}) == 14
    assert context_group("flow_max") == context_group("flow_mean") != context_group("flows")
