import json

import pytest

from cpsnet.replay.testbed import simulate
from cpsnet.schema.classes import ATTACKS
from cpsnet.schema.errors import InputError
from tests.cli.program import cpsnet


def test_the_simulated_recordings_attacks_are_named_and_summed_up(tmp_path):
    made = simulate(tmp_path / "plant")
    result = cpsnet("scan", tmp_path / "plant", "--out", tmp_path / "out")
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert (summary["packets"], summary["readings"]) == (made.packets, made.readings)
    lines = (tmp_path / "out/incidents.jsonl").read_bytes().splitlines()
    assert {json.loads(line)["cpsnet"]["family"] for line in lines} == set(ATTACKS)
    assert f"{summary['incidents']} incidents among {summary['devices']} devices" in result.stdout


def test_a_wrong_path_leaves_earlier_results_alone(tmp_path):
    (tmp_path / "diagnoses.jsonl").write_text("earlier")
    with pytest.raises(InputError, match="missing"):
        cpsnet("scan", tmp_path / "missing.pcap", "--out", tmp_path)
    assert (tmp_path / "diagnoses.jsonl").read_text() == "earlier"


def test_out_must_not_be_a_file(public_data, tmp_path):
    (tmp_path / "out").touch()
    with pytest.raises(InputError, match="takes a folder"):
        cpsnet("scan", public_data / "captures/arp.pcap", "--out", tmp_path / "out")
