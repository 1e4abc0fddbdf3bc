import numpy as np
import pytest

from cpsnet.models.augmentation import MOST_INTENSIFIED, Augmenter
from cpsnet.models.encoding import choose_columns

COLUMNS = choose_columns(
    f"network_{name}" for name in ("packets_src_count", "packets_all_count", "ports_all_count")
)


def growth(before, during, age):
    """Of each count, from before an attack to its newest window, over what it really was."""
    histories = np.tile(np.log1p(before, dtype=np.float32), (400, 128, 1))
    histories[:, -3:] = np.log1p(during)
    used, ages = np.full(400, 128), np.full(400, age)
    histories, _ = Augmenter(COLUMNS).vary(histories, used, ages, np.random.default_rng(0))
    grown = np.exp(histories[:, -1] - histories[:, -4]) * np.add(before, 1) / np.add(during, 1)
    return grown[~np.isnan(grown).any(1)]


def test_only_the_volumes_that_an_attack_raised_are_intensified():
    sent, total, ports = growth([20, 40, 2], [21, 1000, 900], age=3).T
    assert total.min() == pytest.approx(1, abs=1e-4)
    assert MOST_INTENSIFIED / 2 < total.max() < MOST_INTENSIFIED
    np.testing.assert_allclose([sent, ports], 1, atol=1e-4)


def test_a_benign_burst_keeps_its_size():
    np.testing.assert_allclose(growth([20, 40, 2], [21, 1000, 900], age=0), 1, atol=1e-4)
