from cpsnet.schema.documents import (
    DIAGNOSES,
    INCIDENTS,
    RUNS,
    daily_index,
    date_text,
    index_templates,
)
from tests.streams.diagnosis.plant import flood, outcome, polling, windows_of
from tests.streams.traffic import host, readings

FITS = {
    "keyword": str,
    "text": str,
    "date": str,
    "ip": str,
    "boolean": bool,
    "long": int,
    "double": float,
    "object": dict,
}


def check(value, mapping):
    if isinstance(value, list):
        for item in value:
            check(item, mapping)
    elif "properties" in mapping:
        for name, item in value.items():
            check(item, mapping["properties"][name])
    else:
        assert value is None or type(value) is FITS[mapping["type"]], (value, mapping)


def test_every_field_that_is_written_is_mapped_with_a_fitting_type():
    logged = readings(range(400), "oven.door/1")
    result = outcome(windows_of(polling(400), flood(300, 330, host(10)), logged=logged), run="r")
    written = {DIAGNOSES: result.diagnoses, INCIDENTS: result.updates, RUNS: result.summaries}
    for name, template in index_templates().items():
        assert written[name]
        assert template["template"]["mappings"]["dynamic"] is False
        check(written[name], template["template"]["mappings"])


def test_an_index_is_named_by_the_events_date_in_utc():
    date = date_text(1_800_057_599_999_999_999)
    assert date == "2027-01-15T23:59:59.999Z"
    assert daily_index(DIAGNOSES, date) == "cpsnet-diagnoses-2027.01.15"
