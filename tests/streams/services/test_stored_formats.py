"""A failure here means that an upgrade would strand what a released version has stored."""

from typing import get_args

import orjson
import pytest

from cpsnet.connectors.kafka.checkpoints import Checkpoint
from cpsnet.connectors.kafka.parts import Part, merge
from cpsnet.models.bundle import load_bundle
from cpsnet.models.predictor import Predictor
from cpsnet.schema import wire
from cpsnet.schema.detection_settings import DetectionSettings
from cpsnet.schema.documents import RUNS, index_templates
from cpsnet.schema.messages import End, Message
from cpsnet.streams.diagnosis import Diagnoser, diagnose
from cpsnet.streams.join import Join
from tests.streams.services.samples import SECONDS, STORED

CURRENT = STORED / f"version-{wire.VERSION}"  # so a new version fails until it has samples
pytestmark = pytest.mark.parametrize(
    "folder", sorted({*STORED.iterdir(), CURRENT}), ids=lambda path: path.name
)


def opened(path, kind):
    return merge([wire.decode(path.read_bytes(), Part)], kind, limit=None)


def test_every_kind_of_message_opens(folder):
    kinds = {path.stem: type(opened(path, Message).body) for path in folder.glob("*.message")}
    assert all(name == kind.__name__ for name, kind in kinds.items())
    if folder == CURRENT:
        assert set(kinds.values()) == set(get_args(Message.__annotations__["body"]))


def test_the_checkpoints_and_the_bundle_carry_a_run_to_its_end(folder):
    (joined,), (scored,) = (
        opened(folder / f"{name}.checkpoint", Checkpoint).runs for name in ("join", "scorer")
    )
    join = Join.restore(joined.snapshot)
    predictor = Predictor(load_bundle(folder / "bundle.safetensors"))
    diagnoser = Diagnoser.restore(scored.snapshot, predictor, DetectionSettings())
    rest = join.on_packets(End()) + join.on_readings(End())
    assert rest[0].sequence == diagnoser.next_sequence > 0

    summary = diagnose([(diagnoser, rest)])[-1]
    counts = orjson.loads(summary.source)["cpsnet"]
    assert summary.index == RUNS
    assert (counts["packets"], counts["readings"]) == (len(SECONDS), len(SECONDS))
    assert (counts["windows"], counts["devices"]) == (5, 2)


def test_templates_keep_their_fields_and_change_only_with_their_version(folder):
    def fields(mapping, path=""):
        for name, field in mapping.get("properties", {}).items():
            yield path + name, field.get("type")
            yield from fields(field, f"{path}{name}.")

    for name, then in orjson.loads((folder / "templates.json").read_bytes()).items():
        now = index_templates()[name]
        assert set(fields(then["template"]["mappings"])) <= set(fields(now["template"]["mappings"]))
        assert now == then or now["version"] > then["version"]
