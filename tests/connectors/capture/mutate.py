"""Reads damaged captures through the join. Run as a program, so that numba can check bounds."""

import random
import sys
from pathlib import Path

import numpy as np

from cpsnet.connectors.capture import read_captures
from cpsnet.connectors.capture.octets import u8
from cpsnet.schema.compiled import kernel
from cpsnet.schema.errors import InputError
from cpsnet.schema.messages import Begin, End
from cpsnet.streams.join import Join
from tests.connectors.capture import build
from tests.connectors.capture.samples import EVERY_FORM

EDGES = b"\0\1\2\3\4\5\6\x10\x20\x23\x26\x2c\x2f\x30\x32\x45\x4f\x60\x7f\x80\xff"


@kernel
def _byte_at(data, at):
    return u8(data[:1], at)


def require_bounds_checks():
    try:
        _byte_at(np.zeros(2, np.uint8), 1)
    except IndexError:
        return
    sys.exit("bounds checks are off")


def mutated(content, draw, rate):
    content = bytearray(content)
    for _ in range(draw.randint(0, 1 + int(len(content) * rate)) if content else 0):
        content[draw.randrange(len(content))] = draw.choice([*EDGES, draw.randrange(256)])
    return bytes(content[: draw.randint(0, len(content))] if draw.random() < 0.2 else content)


def conversation(draw):
    client = build.Connection(broker_port=draw.choice([1883, 1884]))
    properties = b"\x23\0\1\x26" + build.text("k") * 2 + b"\2\0\0\0\1"
    messages = [
        build.publish(topic, payload, packet_id=draw.randrange(2), properties=properties)
        for topic in ("plant/oven", "")
        for payload in (b"-21.5", b'{"a": [1, 2]}', b"", b"x" * 200)
    ]
    stream, frames = build.connect(5) + mutated(b"".join(messages), draw, 0.02), []
    while stream:
        size = draw.randint(1, 80)
        frames += client.send(stream[:size]), client.receive(build.CONNACK + stream[:size])
        client.sent += draw.choice([0] * 9 + [-3, 5])
        stream = stream[size:]
    return [*frames, *draw.sample(frames, 2)]


def damaged(draw, samples):
    """A capture, and its number of frames if only their contents are damaged."""
    frames = [mutated(frame, draw, 0.04) for frame in EVERY_FORM]
    frames += [mutated(f, draw, 0) if draw.random() < 0.1 else f for f in conversation(draw)]
    match draw.randrange(5):
        case 0:
            return mutated(build.pcap(frames), draw, 0.002), None
        case 1:
            blocks = [draw.choice([build.packet_block, build.simple_block])(f) for f in frames]
            described = build.interface(resolution=6, offset_s=0)
            head = build.section() + mutated(described, draw, 0.1)
            return head + mutated(b"".join(blocks), draw, 0.002), None
        case 2 if samples:
            return mutated(draw.choice(samples), draw, 0.003), None
    link = draw.choice([1] * 9 + [0, 101, 113, 276])
    return build.pcap(frames, link, snap=draw.choice([999, draw.randrange(130)])), len(frames)


def outcome(capture, chunk_bytes):
    batches = []
    try:
        batches.extend(read_captures([build.source(capture)], chunk_bytes))
    except InputError as error:
        return batches, str(error)
    return batches, None


def check(seed, samples):
    draw = random.Random(seed)
    capture, frame_count = damaged(draw, samples)
    batches, error = outcome(capture, 1 << 20)
    whole = build.gathered(batches)
    pieces, same_error = outcome(capture, draw.randint(200, 3000))
    assert (build.gathered(pieces).content, same_error) == (whole.content, error)
    read = len(whole.packets) + whole.tally.packets
    assert frame_count in (None, read)
    if seed % 4 == 0:
        join = Join()
        output = [
            out for body in (Begin("packets"), *batches, End()) for out in join.on_packets(body)
        ]
        assert sum(out.tally.packets for out in output) == read


if __name__ == "__main__":
    require_bounds_checks()
    samples = [Path(name).read_bytes()[:20_000] for name in sys.argv[2:]]
    for seed in range(int(sys.argv[1])):
        print("seed", seed, flush=True)
        check(seed, samples)
