import numpy as np
import pytest
from msgspec import structs

from cpsnet.models.bundle import Bundle, Calibration, untrained_bundle
from cpsnet.models.predictor import Predictor
from tests.models.made_up import random_histories

BUNDLE = untrained_bundle()


def test_a_result_depends_on_neither_batch_nor_length_nor_unused_rows():
    predictor, used = Predictor(BUNDLE), np.random.default_rng(0).permutation(128) + 1
    histories = random_histories(BUNDLE.card.columns, 128, 128)
    together = predictor.predict(histories, used)
    for history, count, expected in list(zip(histories, used, together, strict=True))[::4]:
        alone = predictor.predict(history[None, -count:], np.array([count]))
        np.testing.assert_allclose(alone[0], expected, atol=1e-6)
    assert together.dtype == np.float32
    assert len(np.unique(together, axis=0)) == 128


def test_a_history_with_nothing_observed_still_gets_probabilities():
    nothing = np.full((1, 8, BUNDLE.width), np.nan, np.float32)
    assert Predictor(BUNDLE).predict(nothing, np.array([8])).sum() == pytest.approx(1)


def test_an_empty_batch_gives_an_empty_answer():
    empty = np.empty((0, 8, BUNDLE.width), np.float32)
    assert Predictor(BUNDLE).predict(empty, np.empty(0, int)).shape == (0, 50)


def test_calibration_is_applied():
    card = structs.replace(BUNDLE.card, calibration=Calibration(1e6, np.log(49)))
    histories = random_histories(card.columns, 1, 8)
    found = Predictor(Bundle(card, BUNDLE.network)).predict(histories, np.array([8]))
    assert found[0, 0] == pytest.approx(0.5, abs=1e-4)


@pytest.mark.parametrize("used", [0, 9])
def test_an_impossible_length_is_the_callers_error(used):
    with pytest.raises(ValueError, match="1 to 8 rows"):
        Predictor(BUNDLE).predict(random_histories(BUNDLE.card.columns, 1, 8), np.array([used]))
