import numpy as np
import pytest
import torch

from cpsnet.models.history import LENGTHS, padded_length, reference_usual, usual_of


def test_a_history_is_padded_to_the_first_length_that_holds_it():
    assert padded_length(np.array([1, 8, 9, 32, 33, 128])).tolist() == [8, 8, 32, 32, 128, 128]


@pytest.mark.parametrize("length", LENGTHS)
def test_the_kernel_matches_the_reference_however_much_is_absent(length):
    torch.manual_seed(0)
    histories = torch.randn(length, length, 21)
    histories[torch.rand(histories.shape) < torch.linspace(0, 1, 21)] = torch.nan
    for padding, history in enumerate(histories):
        history[:padding] = torch.nan
    found, exact = torch.stack(usual_of(histories)), torch.stack(reference_usual(histories))
    torch.testing.assert_close(found, exact, equal_nan=True)


def test_an_attack_under_way_does_not_become_the_usual():
    history = torch.tensor([1.0, 3.0]).repeat(64)
    history[-12:] = 9
    assert [s.item() for s in usual_of(history.view(1, -1, 1))] == [2, 1, 3, 3, 2]


def test_a_first_window_has_no_usual():
    history = torch.full((1, 8, 1), torch.nan)
    history[0, -1] = 1
    assert torch.stack(usual_of(history)).isnan().all()
