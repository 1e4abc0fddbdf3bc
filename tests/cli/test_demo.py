import subprocess

import pytest

from tests.servers.deployment import PROGRAMS
from tests.servers.outcome import Outcome

pytestmark = pytest.mark.timeout(1200)


def cpsnet(*arguments, check=True):
    return subprocess.run(
        [PROGRAMS / "cpsnet", *arguments], check=check, capture_output=True, text=True
    )


def test_the_demo_writes_what_scan_writes_and_names_the_attacks(tmp_path):
    demo, scan, recording = (tmp_path / name for name in ("demo", "scan", "recording"))
    cpsnet("demo", "--out", demo)
    cpsnet("simulate", "--out", recording)
    cpsnet("scan", recording, "--out", scan)

    outcome = Outcome.of_folder(demo)
    outcome.assert_equals(Outcome.of_folder(scan))
    assert {path.name for path in demo.iterdir()} == {path.name for path in scan.iterdir()}
    assert len({(folder / "summary.json").read_bytes() for folder in (demo, scan)}) == 1
    staged = {each["cpsnet"]["truth"]["family"] for each in outcome.diagnoses} - {"benign"}
    named = {each["cpsnet"]["family"] for each in outcome.incidents}
    assert len(staged) == 7 and staged <= named


def test_a_failure_in_one_of_its_processes_is_one_sentence(tmp_path):
    done = cpsnet("demo", "--out", tmp_path, "--model", tmp_path / "none", check=False)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert done.stderr.splitlines()[-1].startswith(f"error: {tmp_path / 'none'}")
