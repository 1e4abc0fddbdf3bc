"""Compiles, for a GPU that need not be here, each kernel that a real run would launch.

Run as `python -m tests.models.fast.compile_ahead CAPABILITY PRESET DTYPE...`, outside the
interpreter. It prints each kernel's name and shared memory.
"""

import sys
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from cpsnet.models.bundle import untrained_bundle
from cpsnet.models.cpsnet import PRESETS
from cpsnet.models.fast.fold import fold
from cpsnet.models.fast.gpu_layers import GpuLayers
from cpsnet.models.scan import triton_backend, using


def main(capability, preset, *dtypes):
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_device=lambda: 0,
            get_current_stream=lambda _device: 0,
            get_current_target=lambda: GPUTarget("cuda", int(capability), 32),
        )
    )
    launch, compiled = triton.JITFunction.run, {}

    def compile_only(self, *arguments, warmup, **options):
        kernel = launch(self, *arguments, warmup=True, **options)
        assert kernel.asm["cubin"]
        compiled[kernel.hash] = f"{kernel.name} {kernel.metadata.shared}"

    triton.JITFunction.run = compile_only
    bundle = untrained_bundle(shape=PRESETS[preset])
    histories = torch.zeros(2, 8, bundle.width)
    for dtype in dtypes:
        fold(bundle.network, GpuLayers(torch.device("cpu"), getattr(torch, dtype)))(histories)
    with using(triton_backend()):
        bundle.network(histories).logits.sum().backward()
    print(*compiled.values(), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
