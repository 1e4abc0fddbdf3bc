import json
from html.parser import HTMLParser

import pytest

from cpsnet.connectors.inventory import read_inventory
from cpsnet.connectors.report import VerdictMap
from cpsnet.connectors.report.verdict_map import COLUMNS
from cpsnet.connectors.results import ResultsFolder
from cpsnet.schema.errors import InputError
from cpsnet.schema.inventory import InventoryEntry
from tests.streams.diagnosis.plant import date, flood, outcome, polling, window, windows_of
from tests.streams.traffic import host

HOSTILE = "<script>alert(1)</script>\"><img src=x onerror='y'>"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


def written(out, documents, **options):
    with ResultsFolder(out, **options) as results:
        results.write(documents)
    return out


def lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


@pytest.fixture(scope="module")
def flooded():
    return outcome(windows_of(polling(400), flood(300, 340, host(10))))


def test_the_folder_holds_every_diagnosis_and_each_incidents_last_version(flooded, tmp_path):
    stale = [each for each in flooded.documents if each.version == 1]
    written(tmp_path, [*flooded.documents, *stale])
    assert lines(tmp_path / "diagnoses.jsonl") == flooded.diagnoses
    assert lines(tmp_path / "incidents.jsonl") == flooded.incidents
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary | {"verdicts": None, "inventory_sha256": None} == {
        "packets": 13_200,
        "readings": 0,
        "windows": 40,
        "devices": 5,
        "incidents": 1,
        "set_aside": {},
        "verdicts": None,
        "model": "rules",
        "complete": True,
        "inventory_sha256": None,
    }
    assert sum(summary["verdicts"].values()) == len(flooded.diagnoses)


def test_the_devices_that_were_found_can_be_given_back_as_an_inventory(flooded, tmp_path):
    inventory = read_inventory(written(tmp_path, flooded.documents) / "devices.csv")
    expected = {((mac,), (ip,)) for mac, ip in map(host, (1, 10, 11, 12, 200))}
    assert {(entry.macs, entry.networks) for entry in inventory} == expected


def test_an_inventory_is_replaced_only_while_it_is_as_we_wrote_it(flooded, tmp_path):
    inventory = written(tmp_path, outcome([]).documents) / "devices.csv"
    written(tmp_path, flooded.documents)
    assert len(read_inventory(inventory)) == 5
    edited = inventory.read_bytes().replace(host(1)[0].encode(), b"master", 1)
    inventory.write_bytes(edited)
    for _ in range(2):
        written(tmp_path, flooded.documents)
        assert inventory.read_bytes() == edited
    assert len(read_inventory(tmp_path / "devices-found.csv")) == 5


def test_an_inventory_that_we_never_wrote_is_kept(flooded, tmp_path):
    (tmp_path / "devices.csv").write_text("mine")
    assert (written(tmp_path, flooded.documents) / "devices.csv").read_text() == "mine"


@pytest.mark.parametrize("name", ["diagnoses.jsonl", "devices-found.csv"])
def test_an_input_that_would_be_replaced_is_refused(tmp_path, name):
    (tmp_path / name).touch()
    with pytest.raises(InputError, match="overwritten"):
        ResultsFolder(tmp_path).protect([tmp_path / name])


def test_after_a_failure_the_files_cover_what_came_before_and_say_so(flooded, tmp_path):
    with pytest.raises(InputError), ResultsFolder(tmp_path) as results:
        results.write(flooded.documents[:8])
        raise InputError("cut short")
    assert len(lines(tmp_path / "diagnoses.jsonl")) == 8
    assert json.loads((tmp_path / "summary.json").read_text())["complete"] is False
    assert "stopped early" in Page(tmp_path / "report.html").text


def test_the_report_draws_the_incident_and_fetches_nothing(flooded, tmp_path):
    page = Page(written(tmp_path, flooded.documents) / "report.html")
    assert flooded.incidents[0]["message"] in page.text
    assert flooded.incidents[0]["cpsnet"]["wireshark_filter"] in page.text
    assert ("rect", {"class": "dos", "x": "30", "width": "4", "height": "1"}) in page.tags
    assert not [tag for tag, attrs in page.tags if tag in ("script", "link") or "src" in attrs]


def test_names_from_the_network_stay_text(tmp_path):
    inventory = (InventoryEntry(HOSTILE, (host(10)[0],)),)
    result = outcome(windows_of(polling(400), flood(300, 340, host(10)), inventory=inventory))
    page = Page(written(tmp_path, result.documents, title=HOSTILE) / "report.html")
    assert HOSTILE in page.text
    assert not [tag for tag, attrs in page.tags if tag in ("script", "img") or "onerror" in attrs]


def test_an_empty_run_still_has_a_report(tmp_path):
    page = Page(written(tmp_path, outcome([]).documents) / "report.html")
    assert "nothing to diagnose" in page.text


def test_among_thousands_of_devices_the_troubled_one_is_shown(tmp_path):
    counts = {f"d{n}": {"packets_dst": 1e5 * (n == 2_500)} for n in range(3_000)}
    report = written(tmp_path, outcome([window(0, counts)]).documents) / "report.html"
    assert ("span", {"title": "d2500"}) in Page(report).tags
    assert "2,881 other devices" in Page(report).text
    assert report.stat().st_size < 100_000


def test_one_bad_window_in_a_day_survives_in_the_map():
    verdicts = VerdictMap()
    for number in range(8_640):
        verdict = ("attack", "web") if number == 101 else ("benign", "benign")
        verdicts.add(date(10 * number), "plc", *verdict)
    assert len(verdicts.starts) == 540 <= COLUMNS
    assert list(verdicts.stretches("plc")) == [(0, 6, "benign"), (6, 1, "web"), (7, 533, "benign")]
    assert verdicts.starts[6] == date(960)
