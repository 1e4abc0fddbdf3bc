"""Each device's kernels, one at a time, at sizes that fill no tile evenly."""

import pytest
import torch

from cpsnet.models.blocks import BiMamba
from cpsnet.models.fast.cpu_layers import CpuLayers
from cpsnet.models.fast.fold import Activation
from tests.models.fast.oracle import TorchLayers, assert_close


@pytest.fixture(params=["numba", "triton-fp32", "triton-fp16"])
def agrees(request):
    layers, device, dtype, share = CpuLayers(), "cpu", torch.float32, 3e-6
    if request.param != "numba":
        device = request.getfixturevalue("triton_device")
        from cpsnet.models.fast.gpu_layers import GpuLayers

        dtype, share = (torch.float16, 3e-3) if "16" in request.param else (dtype, 1e-5)
        layers = GpuLayers(device, dtype)
    torch.manual_seed(0)

    def check(call, *inputs):
        inputs = [x.to(dtype) for x in inputs]
        found = call(layers, *(x.to(device) for x in inputs))
        assert found.dtype == dtype
        assert_close(found, call(TorchLayers(), *(x.double() for x in inputs)), share)

    return check


@pytest.mark.parametrize(
    ("batch", "length", "taps", "inputs", "outputs", "activation"),
    [
        (1, 1, 1, 1, 1, Activation.NONE),
        (35, 2, 7, 5, 70, Activation.SILU),
        (3, 30, 3, 37, 32, Activation.SIGMOID),
        (2, 128, 5, 32, 50, Activation.NONE),
    ],
)
def test_a_projection_agrees_with_torch(agrees, batch, length, taps, inputs, outputs, activation):
    weight = torch.randn(taps, inputs + 1, outputs, dtype=torch.float64) / inputs
    weight[: taps // 2, :, :32] = 0  # as beside a wider convolution
    x, (times, plus) = torch.randn(batch, length, inputs), torch.randn(2, batch, length, outputs)
    for operands in ((x,), (x, times, plus)):
        agrees(lambda layers, *all: layers.projection(weight, activation)(*all), *operands)


@pytest.mark.filterwarnings("ignore:overflow")  # numpy, as the interpreter, on the way to 1 / inf
def test_activations_saturate_without_overflow(agrees):
    identity, x = torch.tensor([[[1.0], [0]]]).double(), torch.tensor([-1e4, -99, 0, 99, 1e4])
    agrees(lambda on, x: on.projection(identity, Activation.SIGMOID)(x), x.view(1, -1, 1))


@pytest.mark.parametrize(("length", "width", "states"), [(2, 3, 1), (9, 35, 5)])
def test_a_scan_both_ways_agrees_with_torch(agrees, length, width, states):
    mamba = BiMamba(width, states, expansion=2).requires_grad_(False)
    for way in (mamba.forwards, mamba.backwards):
        for weight in (way.tap_bias, way.skip, way.a_log):
            weight += torch.randn_like(weight)
        way.dt_proj.bias += 4  # steps long enough for the states to matter
    content, gate = 3 * torch.randn(2, 2, length, 2 * width)
    agrees(lambda layers, *all: layers.both_ways(mamba)(*all), content, gate.sigmoid())


@pytest.mark.parametrize("shape", [(1, 2, 3), (3, 128, 70)])
def test_a_norm_and_a_summary_agree_with_torch(agrees, shape):
    x = torch.randn(shape) + 2
    x[0, 0] = 1  # no variance
    agrees(lambda layers, x: layers.summarise(x), x)
    agrees(lambda layers, x: layers.normalise(x, 1e-2), x)
