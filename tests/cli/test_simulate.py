import pytest

from cpsnet.schema.errors import InputError
from tests.cli.program import cpsnet


def test_by_default_the_folder_is_one_datasense_download(tmp_path):
    assert "8 attacks" in cpsnet("simulate", "--out", tmp_path, "--seed", "2").output
    stem = "dataset/raw_files/attack_data/mixed/attack_mixed_simulated-2"
    written = {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*.*")}
    assert written == {f"{stem}.pcap", f"{stem}.json", "docs/devices.csv", "docs/attacks.csv"}


def test_a_corpus_has_a_folder_for_each_plant_and_obeys_without(tmp_path):
    without = "--without", "dos", "--without", "ddos"
    cpsnet("simulate", "--out", tmp_path, "--plants", 2, "--minutes", 3, *without)
    timelines = [path.read_text() for path in sorted(tmp_path.glob("plant-*/docs/attacks.csv"))]
    assert len(timelines) == 2
    assert all(",target," in text and "dos," not in text for text in timelines)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--without", "floods"), "'floods' is no attack family; choose from recon, dos"),
        (("--minutes", "0"), "lasts 1 to 240 minutes, not 0"),
        (("--attacks-per-minute", "0"), "above 0 and at most 10, not 0"),
        (("--minutes", "nan"), "lasts 1 to 240 minutes"),
    ],
)
def test_a_wrong_option_is_named_and_nothing_is_written(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        cpsnet("simulate", "--out", tmp_path, *options)
    assert not list(tmp_path.iterdir())
