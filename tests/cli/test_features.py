import json

import pytest

from tests.cli.program import cpsnet


def incidents(inputs, out):
    cpsnet("scan", inputs, "--out", out)
    lines = (out / "incidents.jsonl").read_text().splitlines()
    return [json.loads(line)["cpsnet"] for line in lines]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_written_table_scans_to_the_incidents_of_its_capture(tmp_path, suffix):
    recording, table = tmp_path / "recording", tmp_path / f"rows.{suffix}"
    cpsnet("simulate", "--out", recording, "--seed", 3)
    cpsnet("features", recording, "-o", table)
    captured = incidents(recording, tmp_path / "of-capture")
    tabled = incidents(table, tmp_path / "of-table")
    assert len(captured) == 8
    assert len({each["family"] for each in captured}) == 7
    assert [each["family"] for each in tabled] == [each["family"] for each in captured]
    for of_table, of_capture in zip(tabled, captured, strict=True):
        # A table does not say who published on another's topic, so it may name fewer.
        assert set(of_table["sources"]) <= set(of_capture["sources"])
        assert set(of_table["targets"]) <= set(of_capture["targets"])
        assert not any(name.startswith("attacker") for name in of_capture["targets"])
    (forged,) = (each for each in tabled if each["family"] == "dos")
    assert (forged["sources"], forged["targets"]) == (["attacker1"], ["gas-sensor"])
