"""The README's commands, run as written: from a wheel outside the checkout, and on real servers."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
from contextlib import ExitStack, suppress
from importlib.metadata import version
from pathlib import Path

import pytest

from cpsnet.schema.classes import ATTACKS
from cpsnet.schema.errors import ServerError
from cpsnet.schema.messages import DEFAULT_SITE, LIVE
from tests.connectors.capture.loopback import require, require_capture
from tests.servers.deployment import PROGRAMS, Deployment
from tests.servers.local import free_port
from tests.servers.outcome import Outcome

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.timeout(1200)


def blocks(page):
    return re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


MAKE, SCAN, STACK = blocks("README.md")  # so a new block needs a test


def replaced(script, changes):
    for old, new in changes.items():
        assert old in script
        script = script.replace(old, new)
    return script


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A folder whose .venv has our wheel."""
    home, uv = tmp_path_factory.mktemp("home"), PROGRAMS / "uv"
    unwanted = shutil.ignore_patterns(".*", "__pycache__", "build", "*.egg-info")
    source = shutil.copytree(ROOT, home / "source", ignore=unwanted)
    run(uv, "build", "--wheel", "--python", sys.executable, "--out-dir", home, source)
    shutil.rmtree(source)
    run(uv, "venv", "--python", sys.executable, cwd=home)
    run(uv, "pip", "install", "--no-deps", "--python", home / ".venv", *home.glob("*.whl"))
    (installed,) = home.glob(".venv/lib/*/site-packages")
    assert {path.name.partition("-")[0] for path in installed.glob("[!_]*")} == {"cpsnet"}
    # This lends it the dependencies, but not our editable install, which needs its own .pth file.
    (installed / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return home


def test_the_wheel_holds_its_programs_and_the_kibana_objects(home):
    programs = home / ".venv/bin"
    assert run(programs / "cpsnet", "--version") == f"cpsnet {version('cpsnet')}\n"
    assert "datasense" in run(programs / "replay", "--help")
    run(programs / "cpsnet", "kibana", "--out", "kibana", cwd=home)
    assert '"cpsnet-overview"' in (home / "kibana/cpsnet-views.ndjson").read_text()


def test_the_demo_writes_what_scan_writes_and_names_the_attacks(home):
    shutil.copy(ROOT / "Makefile", home)
    changes = {
        "make demo": "make demo --assume-old=.venv/installed",
        "make test": "make test --assume-old=.venv/installed --dry-run",
    }
    assert "pytest" in run("bash", "-ec", replaced(MAKE, changes), cwd=home)
    run(home / ".venv/bin/cpsnet", "simulate", "--out", "recording", cwd=home)
    run(home / ".venv/bin/cpsnet", "scan", "recording", "--out", "scan", cwd=home)

    demo, scan = home / "demo-results", home / "scan"
    outcome = Outcome.of_folder(demo)
    outcome.assert_equals(Outcome.of_folder(scan))
    assert {path.name for path in demo.iterdir()} == {path.name for path in scan.iterdir()}
    assert len({(folder / "summary.json").read_bytes() for folder in (demo, scan)}) == 1
    staged = {each["cpsnet"]["truth"]["family"] for each in outcome.diagnoses} - {"benign"}
    named = {each["cpsnet"]["family"] for each in outcome.incidents}
    assert len(staged) == 7 and staged <= named


def test_a_capture_and_its_log_alone_say_who_attacked(home, simulated_plant):
    for name, file in zip(("plant.pcap", "mqtt.jsonl"), simulated_plant.files, strict=True):
        shutil.copy(file, home / name)
    printed = run("bash", "-ec", SCAN, cwd=home, env=os.environ | {"COLUMNS": "500"})
    address = re.search(r",([\d.]+),attacker1,", simulated_plant.devices.read_text())[1]
    assert f"{address} is scanning" in printed
    summary = json.loads((home / "results/summary.json").read_text())
    tally = simulated_plant.tally
    assert (summary["packets"], summary["readings"]) == (tally.packets, tally.readings)
    assert "plant.pcap" in (home / "results/report.html").read_text()


@pytest.mark.servers
def test_the_stack_comes_up_on_bare_servers_and_its_incidents_can_be_found(
    kafka_address, search_url, prefix, tmp_path
):
    require_capture(), require("curl")
    changes = {
        "kafka:9092": kafka_address,
        "http://search:9200": search_url,
        "10x": "max",
        "eth1": f"lo --filter 'port {free_port()}'",
    }
    with ExitStack() as stack:
        # It is not entered, since making the topics and templates is the script's work.
        deployment = stack.push(Deployment(kafka_address, search_url, prefix, tmp_path))
        environment = deployment.environment() | {"PATH": f"{PROGRAMS}:{os.environ['PATH']}"}
        unset = "unset CPSNET_KAFKA__BOOTSTRAP_SERVERS CPSNET_ELASTICSEARCH__URL\n"
        command = ["bash", "-ec", unset + replaced(STACK, changes)]
        shell = subprocess.Popen(command, env=environment, process_group=0, stdout=subprocess.PIPE)
        stack.callback(end_all, shell)

        def replayed():
            assert shell.poll() is None
            with suppress(ServerError):  # an index that is being created refuses searches
                return deployment.search.call("GET", f"/{prefix}-runs*/_count")["count"]

        topics = deployment.topics
        live = topics.packets, topics.partition_of(DEFAULT_SITE, LIVE)
        deployment.wait_until(lambda: replayed() and deployment.records(*live), every_s=1)

        deployment.search.call("POST", f"/{prefix}-incidents*/_refresh")
        search = replaced(blocks("docs/alerts.md")[0], {"cpsnet-": f"{prefix}-"})
        hits = json.loads(run("bash", "-ec", search, env=environment))["hits"]["hits"]
        assert len(hits) >= len(ATTACKS)
        assert any("is scanning" in hit["_source"]["message"] for hit in hits)


def end_all(shell):
    with suppress(ProcessLookupError):
        os.killpg(shell.pid, signal.SIGTERM)
    shell.communicate()  # its output ends when the last of its children does
