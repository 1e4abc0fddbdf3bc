import pytest
import torch

from cpsnet.models.scan import causal_mix, reference_mix, reference_scan, selective_scan
from tests.models.gradients import with_gradients

SIZES = [(1, 1, 1, 1), (3, 2, 5, 3), (2, 33, 32, 8), (2, 128, 70, 16)]


def assert_agrees_with_float64(fast, reference, inputs, reverse):
    ours = with_gradients(fast, inputs, reverse, "cpu", torch.float32)
    theirs = with_gradients(reference, inputs, reverse, "cpu", torch.float64)
    for found, exact in zip(ours, theirs, strict=True):
        tolerance = 1e-5 * max(float(exact.abs().max()), 1e-3)
        torch.testing.assert_close(found.double(), exact, rtol=0, atol=tolerance)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("spread", [1, 40])
@pytest.mark.parametrize(("batch", "length", "channels", "states"), SIZES)
def test_scan_kernel_and_its_gradients_match_the_reference(
    batch, length, channels, states, spread, reverse
):
    torch.manual_seed(0)
    u, raw = torch.randn(2, batch, length, channels)
    b, c = torch.randn(2, batch, length, states)
    a = -torch.randn(states, channels).exp()
    inputs = [u, raw * spread - 2, a, b, c]
    assert_agrees_with_float64(selective_scan, reference_scan, inputs, reverse)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(("batch", "length", "channels"), [size[:3] for size in SIZES])
def test_mix_kernel_and_its_gradients_match_the_reference(batch, length, channels, reverse):
    torch.manual_seed(0)
    x = 5 * torch.randn(batch, length, channels)
    inputs = [x, torch.randn(4, channels), torch.randn(channels)]
    assert_agrees_with_float64(causal_mix, reference_mix, inputs, reverse)


def test_reference_scan_halves_an_impulse_at_each_later_step():
    ones = torch.ones(1, 4, 1)
    impulse, raw = torch.tensor([0.0, 1, 0, 0]).view(1, 4, 1), ones.expm1().log()  # delta = 1
    a = torch.tensor([[0.5]]).log()
    for reverse, expected in ((False, [0, 1, 0.5, 0.25]), (True, [0.5, 1, 0, 0])):
        found = reference_scan(impulse, raw, a, ones, ones, reverse)
        assert found.flatten().tolist() == pytest.approx(expected)
