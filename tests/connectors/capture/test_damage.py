import hashlib
import os
import subprocess
import sys

from tests.connectors.capture.samples import public_captures

SEEDS = 600


def run_mutations(config, samples):
    # numba's cache ignores both the bounds setting and edits to what a kernel calls.
    folders = "connectors/capture", "streams/join", "schema"
    sources = sorted(path for name in folders for path in (config.rootpath / name).rglob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
    cache = config.cache.mkdir(f"numba-bounds-{digest}")
    done = subprocess.run(
        [sys.executable, "-m", "tests.connectors.capture.mutate", str(SEEDS), *samples],
        cwd=config.rootpath,
        env=os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(cache)},
        capture_output=True,
        text=True,
        timeout=500,
    )
    assert (done.returncode, done.stdout.splitlines()[-1:]) == (0, [f"seed {SEEDS - 1}"]), (
        done.stderr
    )


def test_made_up_captures_survive_damage_within_bounds(pytestconfig):
    run_mutations(pytestconfig, [])


def test_public_captures_survive_damage_within_bounds(pytestconfig, public_data):
    run_mutations(pytestconfig, public_captures(public_data))
