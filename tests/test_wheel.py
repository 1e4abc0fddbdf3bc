import json
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from benchmarks.traffic import write_capture

ROOT = Path(__file__).parents[1]
UV = Path(sys.executable).with_name("uv")


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_wheel_works_outside_the_checkout(tmp_path):
    shutil.copytree(
        ROOT,
        tmp_path / "source",
        ignore=shutil.ignore_patterns(".*", "__pycache__", "build", "*.egg-info"),
    )
    run(
        UV, "build", "--wheel", "--python", sys.executable, "--out-dir", ".", "source", cwd=tmp_path
    )
    shutil.rmtree(tmp_path / "source")
    run(UV, "venv", "--python", sys.executable, cwd=tmp_path)
    programs = tmp_path / ".venv/bin"
    run(
        UV,
        "pip",
        "install",
        "--no-deps",
        "--python",
        programs / "python",
        *tmp_path.glob("*.whl"),
        cwd=tmp_path,
    )
    (installed,) = tmp_path.glob(".venv/lib/*/site-packages")
    assert {path.name.partition("-")[0] for path in installed.glob("[!_]*")} == {"cpsnet"}
    # This lends it the dependencies, but not our editable install, which needs its own .pth file.
    (installed / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    write_capture(tmp_path / "plant.pcap", 600, rate=10)
    run(programs / "cpsnet", "scan", "plant.pcap", "--out", "results", cwd=tmp_path)
    assert json.loads((tmp_path / "results/summary.json").read_text())["packets"] == 600
    assert "plant.pcap" in (tmp_path / "results/report.html").read_text()
    assert "datasense" in run(programs / "replay", "--help", cwd=tmp_path)
