import json

import pytest
from typer.testing import CliRunner

from cpsnet.cli.main import build_app


def cpsnet(*arguments):
    done = CliRunner().invoke(build_app(), [*map(str, arguments)], catch_exceptions=False)
    assert done.exit_code == 0, done.output


def families(inputs, out):
    cpsnet("scan", inputs, "--out", out)
    lines = (out / "incidents.jsonl").read_text().splitlines()
    incidents = [json.loads(line)["cpsnet"] for line in lines]
    # A table has no conversations, so a relay's rows may stand apart as an anomaly.
    return {each["family"] for each in incidents if each["kind"] == "attack"}


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_written_table_scans_to_the_families_of_its_capture(tmp_path, suffix):
    recording, table = tmp_path / "recording", tmp_path / f"rows.{suffix}"
    cpsnet("simulate", "--out", recording, "--seed", 3)
    cpsnet("features", recording, "-o", table)
    expected = families(recording, tmp_path / "of-capture")
    assert len(expected) == 7
    assert families(table, tmp_path / "of-table") == expected
