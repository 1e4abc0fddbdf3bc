from cpsnet.replay.tap.outbox import LOST, MESSAGE_PACKETS, Outbox
from cpsnet.schema.limits import SECOND_NS
from cpsnet.schema.messages import Begin, End, PacketBatch
from cpsnet.schema.windows import Window
from cpsnet.streams.join import Join
from tests.connectors.capture.build import START_NS, pcap, read
from tests.connectors.capture.samples import FRAME


def at_second(second, frames=1):
    return PacketBatch(
        read(pcap([FRAME], times=[START_NS + second * SECOND_NS])).packets.repeat(frames)
    )


def test_only_the_message_that_empties_it_carries_the_clock():
    outbox = Outbox(counts_readings=False, limit_bytes=1 << 30)
    for frames in (MESSAGE_PACKETS, 1, 2):
        outbox.put(at_second(0, frames))
    messages = [outbox.take(7) for _ in range(3)]
    sizes = [(len(message.packets), message.clock_ns) for message in messages]
    assert sizes == [(MESSAGE_PACKETS, None), (3, 7), (0, 7)]
    assert (outbox.take(None), outbox.bytes) == (None, 0)


def test_what_does_not_fit_is_counted_and_reads_as_blindness_not_as_quiet():
    outbox, join = Outbox(counts_readings=False, limit_bytes=20_000), Join()
    for second in range(100):
        outbox.put(at_second(second))
    assert outbox.bytes < 22_000
    kept, bodies = outbox.packets, [Begin("packets"), outbox.take(START_NS + 100 * SECOND_NS)]
    for second in range(100, 110):
        outbox.put(at_second(second))
    bodies += iter(lambda: outbox.take(None), None)
    output = [out for body in (*bodies, End()) for out in join.on_packets(body)]
    assert sum(out.tally.packets for out in output) == 110
    assert sum(out.tally.set_aside.get(LOST, 0) for out in output) == 100 - kept
    feeds = [out.packet_feed for out in output if isinstance(out, Window)]
    assert feeds == ["up"] * 2 + ["down"] * 8 + ["up"]
