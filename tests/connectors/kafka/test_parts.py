import numpy as np
import pytest

from cpsnet.connectors.kafka import parts
from cpsnet.connectors.kafka.parts import Assembler, OversizedError, Part, merge, split
from cpsnet.schema import wire
from cpsnet.schema.errors import MessageError


def noise(seed, size=2_000_000):
    return np.random.default_rng(seed).bytes(size)


def test_interleaved_writers_both_arrive_whole_across_a_checkpoint():
    values = noise(1), noise(2)
    interleaved = [part for pair in zip(*map(split, values), strict=True) for part in pair]
    assert len(interleaved) == 6
    assert all(len(wire.encode(part)) < 1_000_000 for part in interleaved)
    assembler, whole = Assembler(), []
    for offset, part in enumerate(interleaved):
        assembler = wire.decode(wire.encode(assembler), Assembler)
        if message := assembler.add(offset, part):
            whole.append((message.first_offset, merge(message.parts, bytes, None)))
    assert whole == list(enumerate(values))
    assert not assembler.unfinished


def test_the_parts_of_dead_writers_do_not_pile_up():
    assembler, abandoned = Assembler(), 0
    for offset in range(100):
        abandoned += assembler.forget_abandoned(offset)
        assembler.add(offset, Part(f"writer{offset}", 0, 2, b"half"))
        assert len(assembler.unfinished) <= parts.MAX_UNFINISHED + 1
    assert abandoned + assembler.forget_abandoned(5000) == 100


def test_a_part_whose_predecessor_is_gone_is_refused():
    with pytest.raises(MessageError, match="part 2 of 3"):
        Assembler().add(0, split(noise(1))[1])


def test_a_message_past_the_limit_is_refused_unread():
    with pytest.raises(OversizedError):
        merge(split(bytes(1 << 20)), bytes, limit=1 << 10)
    with pytest.raises(OversizedError):
        Assembler().add(0, Part("token", 0, 10**6, b""))


@pytest.mark.parametrize("keep", [0, 3, 500])
def test_a_cut_message_is_an_error(keep):
    (part,) = split(noise(1, 1000))
    part.data = part.data[:keep]
    with pytest.raises(MessageError):
        merge([part], bytes, limit=1 << 20)
