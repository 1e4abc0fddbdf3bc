"""tests/test_readme.py runs the whole demo, from the wheel."""

import subprocess

from tests.servers.deployment import PROGRAMS


def test_a_failure_in_one_of_its_processes_is_one_sentence(tmp_path):
    command = [PROGRAMS / "cpsnet", "demo", "--out", tmp_path, "--model", tmp_path / "none"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert done.stderr.splitlines()[-1].startswith(f"error: {tmp_path / 'none'}")
