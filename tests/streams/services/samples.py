"""Small stored samples of every format, which later releases must still open.

`python -m tests.streams.services.samples` writes this version's. Once released, they never change.
"""

from pathlib import Path

import numpy as np
import orjson

from cpsnet.connectors.kafka.checkpoints import Checkpoint, SavedInput, SavedRun
from cpsnet.connectors.kafka.parts import Assembler, split
from cpsnet.models.bundle import untrained_bundle
from cpsnet.models.cpsnet import CpsnetShape
from cpsnet.models.predictor import Predictor
from cpsnet.schema import wire
from cpsnet.schema.detection_settings import DetectionSettings
from cpsnet.schema.documents import index_templates
from cpsnet.schema.messages import (
    Begin,
    Drained,
    End,
    FeedDown,
    Message,
    PacketBatch,
    ReadingBatch,
)
from cpsnet.streams.diagnosis import Diagnoser, diagnose
from cpsnet.streams.join import Join
from tests.streams import traffic

STORED = Path(__file__).with_name("stored")
KEY = "plant", "run"
SECONDS = np.arange(45)


def write(folder):
    packets = PacketBatch(traffic.frames(SECONDS, traffic.host(1), traffic.host(2)))
    readings = ReadingBatch(traffic.readings(SECONDS, "oven", publisher=traffic.host(1)))
    join, begin = Join(), Begin("filebeat")
    windows = join.on_packets(begin) + join.on_packets(packets) + join.on_readings(readings)
    bundle = untrained_bundle(2, shape=CpsnetShape(width=3, states=1, expansion=1, head_width=1))
    diagnoser = Diagnoser(*KEY, Predictor(bundle), DetectionSettings())
    diagnose([(diagnoser, windows)])

    values = {
        f"{name}.checkpoint": Checkpoint(
            [SavedInput(3, Assembler())], [SavedRun(*KEY, machine.snapshot())], [("plant", "old")]
        )
        for name, machine in (("join", join), ("scorer", diagnoser))
    }
    end = (join.on_packets(End()) + join.on_readings(End()))[-1]
    for body in (begin, packets, readings, Drained(("",)), FeedDown(1), End(), windows[0], end):
        values[f"{type(body).__name__}.message"] = Message(*KEY, body)

    folder.mkdir(parents=True, exist_ok=True)
    for name, value in values.items():
        (part,) = split(value)
        part.token = "sample"
        (folder / name).write_bytes(wire.encode(part))
    bundle.save(folder / "bundle.safetensors")
    (folder / "templates.json").write_bytes(orjson.dumps(index_templates()))


if __name__ == "__main__":
    write(STORED / f"version-{wire.VERSION}")
