import orjson
import pytest

from cpsnet.connectors.inputs import open_recording


def log(seconds):
    events = (
        {"@timestamp": 1_750_000_000 + s, "mqtt": {"topic": "t"}, "message": "1"} for s in seconds
    )
    return b"".join(orjson.dumps(event) + b"\n" for event in events)


@pytest.mark.parametrize(
    ("first", "second", "files"),
    [
        (range(3000), range(3000), 1),
        (range(3000), range(4000), 1),
        (range(4000), range(3000), 1),
        (range(3000), [*range(2000), *range(5000, 5500)], 2),
    ],
)
def test_a_file_is_passed_over_only_if_another_holds_all_of_it(tmp_path, first, second, files):
    for folder, seconds in (("monday", first), ("tuesday", second)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "mqtt.json").write_bytes(log(seconds))
    recording = open_recording([tmp_path])
    assert len(recording.logs) == files
    assert len({event.time_ns for event in recording.events()[0]}) == len({*first, *second})
