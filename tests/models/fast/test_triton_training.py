import sys
from types import SimpleNamespace

import pytest
import torch
from structlog.testing import capture_logs
from torch.nn import functional

from cpsnet.models import scan
from cpsnet.models.scan import NUMBA, REFERENCE, Backend, fastest_that_passes
from tests.models.fast.oracle import assert_close
from tests.models.gradients import with_gradients

CPU, SMALL = torch.device("cpu"), (2, 6, 5, 3)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("operation", Backend._fields)
@pytest.mark.parametrize(("batch", "length", "channels", "states"), [(1, 2, 1, 1), (3, 11, 70, 5)])
def test_kernels_and_their_gradients_match_the_reference(
    triton_device, batch, length, channels, states, operation, reverse
):
    torch.manual_seed(0)
    (u, raw), (b, c) = (
        torch.randn(2, batch, length, channels),
        torch.randn(2, batch, length, states),
    )
    inputs = {
        "mix": [3 * u, torch.randn(4, channels), torch.randn(channels)],
        "scan": [u, 4 * raw - 2, -torch.randn(states, channels).exp(), b, c],
    }[operation]
    ours, reference = (getattr(each, operation) for each in (scan.triton_backend(), REFERENCE))
    found = with_gradients(ours, inputs, reverse, triton_device, torch.float32)
    exact = with_gradients(reference, inputs, reverse, CPU, torch.float64)
    for pair in zip(found, exact, strict=True):
        assert_close(*pair, 2e-5)


def test_mamba_ssm_is_given_its_own_layout(triton_device, monkeypatch):
    def by_its_definition(u, delta, a, b, c, delta_softplus):
        """Time is the last axis of u, delta, b and c; a is (channels, states)."""
        assert delta_softplus and u.is_contiguous()
        delta, h, y = functional.softplus(delta), 0, []
        for t in range(u.shape[2]):
            drive = (delta * u)[..., t, None] * b[:, None, :, t]
            h = (delta[..., t, None] * a).exp() * h + drive
            y.append((h * c[:, None, :, t]).sum(2))
        return torch.stack(y, 2)

    stand_in = SimpleNamespace(selective_scan_fn=by_its_definition)
    monkeypatch.setitem(sys.modules, "mamba_ssm.ops.selective_scan_interface", stand_in)
    backend = scan.mamba_ssm_backend()
    assert fastest_that_passes({"mamba-ssm": lambda: backend}, triton_device, SMALL) is backend


def test_the_fastest_right_backend_is_chosen_and_the_others_are_explained(monkeypatch):
    one_way = Backend(NUMBA.mix, lambda *inputs: NUMBA.scan(*inputs[:-1], False))
    seconds = {one_way: 1, NUMBA: 2, REFERENCE: 3}
    monkeypatch.setattr(scan, "_seconds", lambda backend, _: seconds[backend])
    makers = {
        "slow": lambda: REFERENCE,
        "wrong": lambda: one_way,
        "missing": lambda: __import__("no_such_kernel"),
        "fast": lambda: NUMBA,
    }
    with capture_logs() as logs, torch.inference_mode():
        assert fastest_that_passes(makers, CPU, SMALL) is NUMBA
    wrong, missing, chosen = logs
    assert "off by" in wrong["cause"] and "no_such_kernel" in missing["cause"]
    assert chosen["backend"] == "fast"


def test_with_no_right_backend_training_goes_on_with_the_reference():
    broken = Backend(NUMBA.mix, lambda u, *_: u * torch.nan)
    assert fastest_that_passes({"broken": lambda: broken}, CPU, SMALL) is REFERENCE
