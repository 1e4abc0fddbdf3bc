import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cpsnet.schema import wire
from cpsnet.schema.errors import MessageError
from cpsnet.schema.messages import Message, PacketBatch
from cpsnet.streams.join import Join
from tests.streams.traffic import frames, host, readings

BATCH = PacketBatch(frames([1, 2], host(1), host(2)), readings([1], "t", publisher=host(1)))
STORED = wire.encode(Message("plant", "", BATCH))


def test_a_message_comes_back_whole():
    body = wire.decode(STORED, Message).body
    assert np.array_equal(body.packets, BATCH.packets)
    assert body.publishes.channels == BATCH.publishes.channels


def test_a_later_format_is_refused_by_number():
    with pytest.raises(MessageError, match=r"format version 200.*upgrade"):
        wire.decode(wire.MAGIC + bytes([200]) + STORED[5:], Message)


@settings(max_examples=400, deadline=None)
@given(st.integers(0, len(STORED) - 1), st.binary(min_size=0, max_size=4))
def test_a_damaged_message_is_refused_or_harmless(place, patch):
    try:
        body = wire.decode(
            STORED[:place] + patch + STORED[place + (len(patch) or 1) :], Message
        ).body
    except MessageError:
        return
    join = Join()
    join.on_packets(body)
    assert join.packets.tally.packets == len(body.packets) + body.tally.packets
