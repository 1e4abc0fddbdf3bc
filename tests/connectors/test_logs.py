import gzip
import json
import random
import tracemalloc
import zlib

import pytest

from cpsnet.connectors import recording as recording_module
from cpsnet.connectors import sorting
from cpsnet.connectors.files import DamageError
from cpsnet.connectors.inputs import open_recording
from cpsnet.schema.errors import InputError
from cpsnet.schema.limits import MAX_RECORD_BYTES
from cpsnet.schema.readings import Channel
from tests.connectors.made_up import (
    OVEN_IP,
    OVEN_MAC,
    START_S,
    datasense,
    filebeat,
    gathered,
    lines,
    mutations,
    read_logs,
    save,
    stamp,
)

MESSAGES = [(1, "21.5"), (2, '{"temp":1024}'), (3, "ON")]
EXPECTED = [(1, "plant/oven", "", 21.5), (2, "plant/oven", "temp", 1024), (3, "plant/oven", "", 1)]
EVENTS = [filebeat(*message) for message in MESSAGES]
DOTTED = [{"@timestamp": stamp(s), "mqtt.topic": "plant/oven", "message": m} for s, m in MESSAGES]


def hits(events):
    return [{"_index": "filebeat", "_id": str(n), "_source": e} for n, e in enumerate(events)]


def response(found, **more):
    return {"took": 1, "hits": {"total": {"value": 9}, "max_score": None, "hits": found}, **more}


def subscribed(time, payload, retain=False):
    return {"tst": time, "topic": "plant/oven", "qos": 0, "retain": retain, "payload": payload}


FORMS = {
    "filebeat": lines(EVENTS),
    "windows": "\ufeff" + lines(EVENTS).replace("\n", "\r\n\r\n"),
    "datasense": lines([datasense(1), datasense(2, {"temp": 1024}), datasense(3, "ON")]),
    "mosquitto_sub": lines(
        subscribed(f"2025-01-16T05:00:0{s}.000000+0100", m) for s, m in MESSAGES
    ),
    "old mosquitto_sub": lines(subscribed(START_S + s, m, 0) for s, m in MESSAGES),
    "elasticdump": lines(hits(EVENTS[::-1])),
    "elasticdump, dotted": lines(hits(DOTTED)),
    "array": json.dumps(EVENTS),
    "array, one a line": "[\n" + ",\n".join(map(json.dumps, hits(EVENTS))) + "\n]",
    "indented": "\n".join(json.dumps(event, indent=2) for event in EVENTS),
    "response": json.dumps(response(hits(EVENTS)), indent=2),
    "console": "# GET filebeat-*/_search 200 OK\n" + json.dumps(response(hits(EVENTS)), indent=2),
    "pages": lines([response(hits(EVENTS[:1])), response(hits(EVENTS[1:])), response([])]),
    "aggregations": json.dumps(
        response(hits(EVENTS), aggregations={"top": {"hits": {"hits": hits(EVENTS)}}})
    ),
    "discover": json.dumps(
        {"rawResponse": response([{"fields": {k: [v] for k, v in e.items()}} for e in DOTTED])}
    ),
    "csv": "@timestamp,mqtt.topic,message\n"
    f'{stamp(1)},plant/oven,21.5\n{stamp(2)},plant/oven,"{{""temp"":1024}}"\n'
    f"{stamp(3)},plant/oven,ON\n",
    "german csv": "Export\r\n\r\nDate; Time; TOPIC; Payload\r\n"
    "16.01.2025;04:00:01Z;plant/oven;21,5\r\n;;;\r\n"
    '16.01.2025;04:00:02Z;plant/oven;"{""temp"":1024}"\r\n16.01.2025;04:00:03Z;plant/oven;ON',
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_readings(tmp_path, form):
    readings, tally = read_logs(save(tmp_path, "log", FORMS[form]))
    assert (readings, tally.set_aside) == (EXPECTED, {})


def test_a_line_without_a_value_does_not_take_its_publisher_for_one(tmp_path):
    bare = datasense(1)
    del bare["mqtt"]["message_value"]
    bare["general"]["port"] = 1883
    readings, _ = read_logs(save(tmp_path, "log", lines([bare])))
    assert [reading[:3] for reading in readings] == [(1, "plant/oven", "")]


def test_kibanas_csv_needs_its_zone(tmp_path):
    export = save(
        tmp_path,
        "kibana.csv",
        '"@timestamp","mqtt.topic","mqtt.message_value","mqtt.retained"\n'
        '"Jan 16, 2025 @ 05:00:04.000",-,-,-\n'
        '"Jan 16, 2025 @ 05:00:03.000",a,5,true\n'
        '"Jan 16, 2025 @ 05:00:02.000",a,"1,024",false\n'
        '"Jan 16, 2025 @ 05:00:01.000",a,0.5,false\n',
    )
    with pytest.raises(InputError, match=r"line 3: the time 'Jan 16.*has no zone.*--timezone"):
        read_logs(export)
    readings, tally = read_logs(export, timezone="Europe/Berlin")
    assert readings == [(1, "a", "", 0.5), (2, "a", "", 1024)]
    assert tally.set_aside == {"unrelated": 1, "retained": 1}


@pytest.mark.parametrize(("other", "value"), [("0,5", 1.024), ("2.5", 1024), ("7", None)])
def test_the_rest_of_a_file_settles_what_a_comma_means(tmp_path, other, value):
    log = save(tmp_path, "a", f"time;topic;value\n{stamp(1)};a;1,024\n{stamp(2)};a;{other}\n")
    if value:
        assert read_logs(log)[0][0] == (1, "a", "", value)
    else:
        with pytest.raises(InputError, match="line 2: '1,024' may be a fraction or thousands"):
            read_logs(log)


def test_the_rest_of_a_file_settles_the_order_of_day_and_month(tmp_path):
    start = "time,topic,value\n01/02/2025 04:00:00Z,a,1\n"
    with pytest.raises(InputError, match=r"line 2: .* day first or month first"):
        read_logs(save(tmp_path, "a", start))
    readings, _ = read_logs(save(tmp_path, "a", start + "16/01/2025 04:00:00Z,a,1\n"))
    assert [reading[0] for reading in readings] == [0, 16 * 86400]


def test_a_log_with_no_readable_time_is_refused(tmp_path):
    with pytest.raises(InputError, match="no message has a time that can be read"):
        read_logs(save(tmp_path, "a", "time,topic,value\n00:03.1,a,1\n"))


def test_only_filebeats_equal_lines_are_retries(tmp_path):
    def fingerprints(document):
        recording = open_recording([save(tmp_path, "log", lines([document] * 2))])
        return set(gathered(recording.reading_batches())[0].rows["fingerprint"].tolist())

    assert fingerprints(datasense(1)) == fingerprints(subscribed(START_S, "1")) == {0}
    (shared,) = fingerprints(filebeat(1))
    assert shared != 0


def test_a_failed_measurement_is_still_a_message(tmp_path):
    readings, _ = read_logs(save(tmp_path, "log", lines([datasense(1, float("nan"))])))
    assert readings == [(1, "plant/oven", "", None)]


def test_datasenses_log_names_the_publisher(tmp_path):
    recording = open_recording([save(tmp_path, "log", lines([datasense(1, [0.5, 2])]))])
    assert gathered(recording.reading_batches())[0].channels == [
        Channel("plant/oven", place, OVEN_MAC, OVEN_IP) for place in "01"
    ]


@pytest.mark.parametrize("indent", [None, 2])
def test_a_bad_record_costs_only_itself(tmp_path, indent):
    first, second, third = (json.dumps(event, indent=indent) for event in EVENTS)
    huge = json.dumps(filebeat(9, "x" * 4 * MAX_RECORD_BYTES), indent=indent)
    deep = '{"a":' * 5000 + "1" + "}" * 5000
    records = [first, second.replace(":", "", 1), huge, second, deep, third, third[:40]]
    readings, tally = read_logs(save(tmp_path, "log", "\n".join(records)))
    assert readings == EXPECTED
    assert sum(tally.set_aside.values()) == 4
    assert tally.set_aside["oversized"] == tally.set_aside["oversized: nesting"] == 1


def test_a_response_may_be_one_line_of_any_length(tmp_path):
    events = [filebeat(second, padding="x" * 2000) for second in range(3000)]
    readings, tally = read_logs(save(tmp_path, "a", json.dumps(response(hits(events))) * 2))
    assert (len(readings), tally.set_aside) == (6000, {})


@pytest.mark.parametrize("indent", [None, 2])
def test_a_compressed_log_that_is_cut_gives_what_it_holds(tmp_path, indent):
    text = "\n".join(json.dumps(filebeat(second), indent=indent) for second in range(3000))
    packed = gzip.compress(text.encode())[:-1000]
    whole = zlib.decompressobj(31).decompress(packed).count(b"\n{")
    readings, tally = read_logs(save(tmp_path, "log.gz", packed))
    assert [reading[0] for reading in readings] == list(range(whole))
    assert tally.set_aside == {"cut short": 1}


def test_damage_is_reported_after_all_that_came_before_it(tmp_path):
    sound = gzip.compress(lines(filebeat(second) for second in range(3000)).encode())
    recording = open_recording([save(tmp_path, "log.gz", sound + b"\x1f\x8bdamaged" * 9)])
    counts = []
    with pytest.raises(DamageError, match=r"log\.gz: damaged after byte"):
        for batch in recording.reading_batches():
            counts.append(batch.readings.messages)
    assert sum(counts) > 2500


def test_a_shuffled_log_that_outgrows_memory_equals_a_sorted_one(tmp_path, monkeypatch):
    events = [filebeat(number // 3, str(number % 7)) for number in range(3000)]
    in_order = read_logs(save(tmp_path, "sorted", lines(events)))
    random.Random(1).shuffle(events)
    monkeypatch.setattr(sorting, "RUN_BYTES", 100_000)
    halves = save(tmp_path, "a", lines(events[:1000])), save(tmp_path, "b", lines(events[1000:]))
    assert read_logs(*halves) == in_order
    assert [reading[0] for reading in in_order[0]] == [number // 3 for number in range(3000)]


def test_memory_does_not_grow_with_the_log(tmp_path, monkeypatch):
    monkeypatch.setattr(sorting, "RUN_BYTES", 1 << 20)
    monkeypatch.setattr(recording_module, "_EVENTS_PER_BATCH", 256)

    def peak(count):
        path = save(tmp_path, "log", lines(datasense(-second) for second in range(count)))
        tracemalloc.start()
        assert sum(b.readings.messages for b in open_recording([path]).reading_batches()) == count
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(40_000) < 1.5 * peak(4_000)


@pytest.mark.parametrize("form", FORMS)
def test_a_mutated_log_is_read_or_refused_in_a_sentence(tmp_path, form):
    read = 0
    for content in mutations(FORMS[form].encode(), random.Random(form), 60):
        try:
            read += bool(read_logs(save(tmp_path, "log", content))[0])
        except InputError as error:
            assert str(error).startswith(str(tmp_path)) and "\n" not in str(error)
    assert read > 5
