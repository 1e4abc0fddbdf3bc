import orjson
import pytest

from cpsnet.connectors.payloads import parse_payload
from cpsnet.schema.limits import MAX_JSON_DEPTH, MAX_VALUES_PER_READING
from cpsnet.schema.readings import ValueType

NONE, NUMERIC, ARRAY, STRING, OBJECT = ValueType


@pytest.mark.parametrize(
    ("payload", "kind", "values"),
    [
        ("21.5", NUMERIC, {"": 21.5}),
        (" -2e3\r\n\0", NUMERIC, {"": -2000}),
        ("21.5 °C", NUMERIC, {"": 21.5}),
        ("1013hPa", NUMERIC, {"": 1013}),
        ('"45%"', NUMERIC, {"": 45}),
        ("nan", NUMERIC, {}),
        ("1e999", NUMERIC, {}),
        ("\ufeff21.5", NUMERIC, {"": 21.5}),
        ("\u0131nf", STRING, {}),  # Unicode's case rules take these two letters for an i
        ('{"t": "\u0130NF", "h": 40}', OBJECT, {"h": 40}),
        ("ON", STRING, {"": 1}),
        ("false", STRING, {"": 0}),
        ("", NONE, {}),
        ("12ab", STRING, {}),
        ("21,5", STRING, {}),
        ("10.0.0.1", STRING, {}),
        ("2026-01-01", STRING, {}),
        ('{"t": 21.', STRING, {}),
        ("[-0.7, null, 2]", ARRAY, {"0": -0.7, "2": 2}),
        ("1.5;2", ARRAY, {"0": 1.5, "1": 2}),
        ('{"t": NaN, "h": "40", "on": true, "name": "x"}', OBJECT, {"h": 40, "on": 1}),
        ('{"Time": "2026", "PM2.5": {"raw": [3]}}', OBJECT, {"PM2.5.raw.0": 3}),
        ('{"deviceId": 1, "ts": 2, "created_at": 3, "seq": 4, "humid": 5}', OBJECT, {"humid": 5}),
        ('{"time_ms": 1, "cycle_time": 2}', OBJECT, {"cycle_time": 2}),
        ('{"ratio[nan]": 1}', OBJECT, {"ratio[nan]": 1}),
    ],
)
def test_a_payload_gives_its_type_and_numbers_as_text_or_bytes(payload, kind, values):
    assert parse_payload(payload) == parse_payload(payload.encode()) == (kind, [*values.items()])


@pytest.mark.parametrize("value", [21.5, 3, True, None, [1, "2"], {"a": {"b": 1}}])
def test_a_payload_that_a_shipper_decoded_reads_like_its_text(value):
    assert parse_payload(value) == parse_payload(orjson.dumps(value))


def test_binary_is_text_with_no_numbers():
    assert parse_payload(b"\x01\xff\xfe") == (STRING, [])


def test_values_and_nesting_are_bounded():
    assert len(parse_payload(str(list(range(999))))[1]) == MAX_VALUES_PER_READING
    for depth, count in ((MAX_JSON_DEPTH, 1), (MAX_JSON_DEPTH + 1, 0), (100_000, 0)):
        assert len(parse_payload("[" * depth + "1" + "]" * depth)[1]) == count


def test_a_long_key_is_cut_so_that_its_values_do_not_multiply_it():
    _, values = parse_payload(orjson.dumps({"k" * 100_000: [1, 2]}))
    assert values == [("k" * 100 + ".0", 1), ("k" * 100 + ".1", 2)]
