import numpy as np
import pytest
from sklearn import metrics

from cpsnet.models.examples import Histories
from cpsnet.models.metrics import Judged
from cpsnet.models.sampling import Sampler
from cpsnet.schema.classes import CLASSES, FAMILIES


def test_weighted_scores_equal_scikit_learns_on_the_repeated_rows():
    rng = np.random.default_rng(0)
    truth, weights = rng.integers(8, size=300), rng.integers(1, 5, 300)
    probabilities = (rng.dirichlet(np.ones(8), 300) + 0.2 * np.eye(8)[truth]) / 1.2
    found = Judged(truth, probabilities, weights).scores()
    truth, probabilities = truth.repeat(weights), probabilities.repeat(weights, 0)
    predicted = probabilities.argmax(1)
    expected = (
        metrics.accuracy_score(truth, predicted),
        *metrics.precision_recall_fscore_support(truth, predicted, average="macro")[:3],
        metrics.roc_auc_score(truth, probabilities, multi_class="ovr"),
    )
    assert (found.accuracy, found.precision, found.recall, found.f1, found.auc) == pytest.approx(
        expected
    )


def test_a_family_is_as_likely_as_its_classes_together():
    probabilities = np.zeros((1, 50))
    xss, injection = CLASSES.index("web_xss"), CLASSES.index("web_sql-injection")
    probabilities[0, [0, xss, injection]] = 0.4, 0.3, 0.3
    judged = Judged(np.array([xss]), probabilities, np.ones(1))
    assert judged.predicted == [0]
    assert judged.merged(8).predicted == judged.merged(8).truth == [FAMILIES.index("web")]
    assert judged.merged(2).scores().recall_by_class == {"attack": 1}


def test_benign_windows_do_not_hide_overconfident_attack_verdicts():
    probabilities = np.array([[1, 0], [0.15, 0.85], [0.15, 0.85]])
    found = Judged(np.array([0, 0, 1]), probabilities, np.array([98, 1, 1])).reliability()
    assert (found.error, found.attack_error) == pytest.approx((0.02 * 0.35, 0.35))


def test_a_samples_weights_add_up_to_the_whole():
    sampler = Sampler(Histories(np.zeros((1, 1)), np.array([-1])), np.arange(50_000))
    places, weights = sampler.subset(5000, np.random.default_rng(0))
    assert (len(places), weights.sum()) == pytest.approx((5000, 50_000), rel=0.05)
