import io
import random
from contextlib import contextmanager

import pytest

from cpsnet.connectors.capture import read_captures
from cpsnet.connectors.files import Source, pipe_source
from cpsnet.schema.errors import InputError
from tests.connectors.capture.build import (
    START_NS,
    Connection,
    ethernet,
    ipv4,
    pcap,
    publish,
    read,
    source,
    udp,
)


def numbered(milliseconds, port=1):
    frames = [ethernet(ipv4(udp(src=port, dst=at), 17)) for at in range(len(milliseconds))]
    return pcap(frames, times=[START_NS + at * 10**6 for at in milliseconds])


def times_ms(packets):
    return ((packets["time_ns"] - START_NS) // 10**6).tolist()


@pytest.mark.parametrize("seed", range(10))
def test_overlapping_files_come_out_in_time_whatever_their_order_and_chunks(seed):
    draw = random.Random(seed)
    spans = [(draw.randrange(100), draw.randrange(60)) for _ in range(5)]
    times = [sorted(start + draw.randrange(40) for _ in range(count)) for start, count in spans]
    files = [source(numbered(each, port), f"{port}") for port, each in enumerate(times)]
    whole = read(*files)
    assert times_ms(whole.packets) == sorted(at for each in times for at in each)
    draw.shuffle(files)
    assert read(*files, chunk_bytes=draw.randrange(1, 900)).content == whole.content


@pytest.mark.parametrize("seed", range(10))
def test_files_out_of_order_keep_their_own_order_whatever_the_chunks(seed):
    draw = random.Random(seed)
    files = [numbered([at + draw.randrange(9) for at in range(50)], port) for port in range(3)]
    packets = read(*files).packets
    for port in range(3):
        assert packets["dst_port"][packets["src_port"] == port].tolist() == list(range(50))
    assert read(*files, chunk_bytes=draw.randrange(1, 400)).packets.tolist() == packets.tolist()


def test_a_stray_time_does_not_hold_up_the_rest_of_its_file():
    packets = read(numbered([10**9, 1, 10**9, 2, 3]), numbered([4, 5])).packets
    assert times_ms(packets) == [10**9, 1, 10**9, 2, 3, 4, 5]


def test_rotated_files_are_opened_one_at_a_time():
    opened, most = set(), []

    def rotated(number):
        @contextmanager
        def open_it():
            opened.add(number)
            most.append(len(opened))
            try:
                yield io.BytesIO(numbered([2 * number, 2 * number + 1]))
            finally:
                opened.remove(number)

        return Source(f"capture.pcap{number}", open_it)

    assert times_ms(read(*map(rotated, range(300))).packets) == list(range(600))
    assert max(most) == 1


def test_a_publish_split_by_rotation_is_read():
    client, message = Connection(), publish("plant/oven", b"21.5")
    files = [
        pcap([client.send(part)], times=[at]) for at, part in enumerate((message[:9], message[9:]))
    ]
    assert read(*files).values == [("plant/oven", 21.5)]


def test_a_pipe_merges_with_files():
    pipe = pipe_source(io.BytesIO(numbered([2, 4])))
    assert times_ms(read(numbered([1, 3, 5]), pipe).packets) == [1, 2, 3, 4, 5]


def test_damage_in_one_file_is_reported_after_its_sound_frames():
    files = [source(numbered([1, 3]) + b"\xff" * 50, "bad"), source(numbered([2, 4]), "good")]
    seen = []
    with pytest.raises(InputError, match="bad: "):
        for batch in read_captures(files):
            seen += times_ms(batch.packets)
    assert seen == [1, 2, 3]
