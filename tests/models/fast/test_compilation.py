"""The Triton kernels as real GPU code, which takes no GPU to compile."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

KERNELS = {
    *("_project", "_normalise", "_summarise"),
    *("_mix", "_mix_gradients", "_scan", "_scan_gradients"),
}
LEAST_SHARED_MEMORY = 64 * 1024  # of any GPU that torch supports


@pytest.mark.parametrize(("capability", "dtype"), [("80", "float32"), ("90", "float16")])
def test_every_kernel_compiles_for_a_real_gpu(capability, dtype):
    """The interpreter is plain Python, and accepts much that the compiler does not."""
    pytest.importorskip("triton")
    done = subprocess.run(
        [sys.executable, "-m", "tests.models.fast.compile_ahead", capability, "small", dtype],
        cwd=Path(__file__).parents[3],
        env={**os.environ, "TRITON_INTERPRET": "0"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    names, shared_bytes = zip(*map(str.split, done.stdout.splitlines()), strict=True)
    assert set(names) == KERNELS
    assert max(map(int, shared_bytes)) <= LEAST_SHARED_MEMORY
