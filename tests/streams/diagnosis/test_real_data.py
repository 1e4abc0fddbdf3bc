"""The shipped model and default settings, on other people's real recordings."""

from datetime import datetime, timedelta
from functools import cache

import pytest

from cpsnet.connectors.inputs import open_recording
from cpsnet.models.bundle import load_bundle
from cpsnet.models.predictor import Predictor
from cpsnet.schema.detection_settings import DetectionSettings
from cpsnet.streams.diagnosis import Diagnoser, scan_documents
from cpsnet.streams.offline import joined
from tests.streams.diagnosis.plant import Outcome
from tests.streams.diagnosis.splice import splice


@cache
def predictor():
    return Predictor(load_bundle())


def incidents_of(path):
    diagnoser = Diagnoser("site", "test", predictor(), DetectionSettings())
    return Outcome(scan_documents(joined(open_recording([path])), diagnoser)).incidents


@pytest.mark.parametrize(
    "name",
    [
        "datasense/benign_samples_10sec.csv.tar.xz",
        "recordings/mqttset-benign.pcap.xz",
        "recordings/licster-benign.pcap.xz",
        "recordings/qut-idle-port.pcap.xz",
    ],
)
def test_benign_data_raises_no_incident(public_data, name):
    assert [each["message"] for each in incidents_of(public_data / name)] == []


def test_the_half_hour_that_the_simulator_was_not_fitted_to_raises_none_alone(public_data):
    hour = open_recording([public_data / "datasense/benign_samples_10sec.csv.tar.xz"])
    outputs = list(joined(hour))
    diagnoser = Diagnoser("site", "test", predictor(), DetectionSettings())
    result = Outcome(scan_documents(outputs[len(outputs) // 2 :], diagnoser))
    assert (len(result.diagnoses) > 6_000, result.incidents) == (True, [])


def test_the_forged_command_is_the_only_incident_of_its_recording(public_data):
    (incident,) = incidents_of(public_data / "recordings/lemay-forged-command.pcap.xz")
    assert incident["source"]["ip"] == "192.168.1.101"
    assert incident["host"]["ip"] == ["192.168.1.102"]


def test_real_attack_rows_raise_incidents_of_their_family_and_no_false_one(public_data, tmp_path):
    splices = splice(public_data, tmp_path / "spliced.csv")
    incidents = incidents_of(tmp_path / "spliced.csv")

    def matches(incident, spliced):
        start, end = (datetime.fromisoformat(incident["event"][edge]) for edge in ("start", "end"))
        during = start < spliced.start + timedelta(minutes=1) and end > spliced.start
        return during and spliced.device in incident["related"]["hosts"]

    families = [
        (spliced.family, [i["cpsnet"]["family"] for i in incidents if matches(i, spliced)])
        for spliced in splices
    ]
    assert sum(bool(found) for _, found in families) >= 16
    assert sum(found[:1] == [true] for true, found in families) >= 12
    attackers = {f"192.168.1.{number}" for number in range(100, 106)}
    # Mirai's targets are its bots, and so are sources themselves.
    others = [
        i for i in incidents if not any(matches(i, s) for s in splices if s.family == "malware")
    ]
    named = [each["source"]["ip"] for each in others if "source" in each]
    assert len(named) >= 10
    assert set(named) <= attackers
    assert [i["message"] for i in incidents if not any(matches(i, s) for s in splices)] == []
