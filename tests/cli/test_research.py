import polars as pl
import pytest

from cpsnet.cli import research
from cpsnet.models.bundle import load_bundle
from cpsnet.schema.errors import CpsnetError, InputError
from tests.cli.program import cpsnet
from tests.models.selection.planted import planted

QUICKLY = "--size", "tiny", "--epochs", 1, "--epoch-steps", 5


def test_a_selection_trains_a_bigru_that_scans_and_is_compared(corpus, tmp_path):
    cpsnet("select", corpus, "--classes", 2, "--max-features", 8, "--out", tmp_path)
    listing, model = tmp_path / "features.txt", tmp_path / "light.safetensors"
    names = listing.read_text().split()
    chosen = pl.read_csv(tmp_path / "front.csv").filter("chosen")
    assert chosen["features"].item().split() == names and 1 <= len(names) <= 8
    assert (tmp_path / "front.png").read_bytes().startswith(b"\x89PNG")

    cpsnet("train", corpus, "--features", listing, "--architecture", "bigru", "-o", model, *QUICKLY)
    bundle = load_bundle(model)
    assert {column.name for column in bundle.card.columns} == set(names)
    cpsnet("scan", corpus / "plant-0000", "--model", model, "--out", tmp_path / "scan")
    assert bundle.version in (tmp_path / "scan" / "diagnoses.jsonl").read_text()

    options = "--models", "bigru,naive-bayes", "--features", f"pca,{listing}", "--classes", "2,8"
    few = "--rows", 400, "--test-rows", 200
    cpsnet("compare", corpus, *options, "--seeds", 2, *QUICKLY, *few, "--out", tmp_path)
    results = pl.read_csv(tmp_path / "results.csv")
    assert results.select("model", "classes", "features").n_unique() == len(results) == 8
    assert set(results.filter(features=str(listing))["inputs"]) == {len(names)}
    assert results["wilcoxon_p_seeds"].null_count() == 2  # the best of each set of labels
    assert len(pl.read_csv(tmp_path / "trials.csv")) == 16
    assert (tmp_path / "results.png").read_bytes().startswith(b"\x89PNG")


def test_pooled_nsl_kdd_is_reported_beside_its_official_split(public_data, tmp_path):
    files = [public_data / "nsl-kdd" / f"KDD{part}+.txt.xz" for part in ("Train", "Test")]
    options = "--models", "bigru", "--split", "random", "--seeds", 1
    cpsnet("compare", *files, *options, "--epochs", 1, "--epoch-steps", 300, "--out", tmp_path)
    (row,) = pl.read_csv(tmp_path / "results.csv").iter_rows(named=True)
    assert row["model"] == "bigru"
    assert 0.6 < row["official_accuracy"] < 0.85 < row["accuracy"] < 1


def test_a_columns_name_stays_text_in_the_tables(tmp_path):
    columns, labels = planted(600, noise=0)
    table = pl.DataFrame(columns | {"label": labels}).rename({"c": "=c()"})
    table.write_csv(tmp_path / "planted.csv")
    cpsnet("select", tmp_path / "planted.csv", "--out", tmp_path)
    assert "=c()" in (tmp_path / "features.txt").read_text().split()
    assert "'=c()" in pl.read_csv(tmp_path / "scores.csv")["feature"]


@pytest.mark.parametrize("command", ["select", "compare"])
def test_missing_labels_and_libraries_are_explained(command, corpus, tmp_path, monkeypatch):
    table = tmp_path / "table.csv"
    cpsnet("features", corpus / "plant-0000", "-o", table)
    pl.read_csv(table, infer_schema=False).drop("^label.*$").write_csv(table)
    with pytest.raises(InputError, match=r"table\.csv has no labels"):
        cpsnet(command, table, "--out", tmp_path / "out")
    monkeypatch.setattr(research, "find_spec", lambda name: name not in ("sklearn", "pymoo"))
    with pytest.raises(CpsnetError, match=r"run pip install scikit-learn pymoo$"):
        cpsnet(command, table, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()
