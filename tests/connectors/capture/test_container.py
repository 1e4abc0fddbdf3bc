import bz2
import gzip
import lzma
import os
import struct
import tracemalloc
from itertools import islice

import pytest
from backports import zstd

from cpsnet.connectors.capture import is_capture, read_captures
from cpsnet.connectors.capture.merge import first_time_ns
from cpsnet.connectors.files import file_source, pipe_source
from cpsnet.schema.errors import InputError
from cpsnet.schema.limits import MAX_RECORD_BYTES
from tests.connectors.capture.build import (
    START_NS,
    block,
    interface,
    packet_block,
    pcap,
    read,
    section,
    simple_block,
    source,
)
from tests.connectors.capture.samples import EVERY_FORM, FRAME, public_captures

PCAPNG = section() + interface()


def times(capture, **options):
    return (read(capture, **options).packets["time_ns"] - START_NS).tolist()


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("tick_ns", [1, 1000])
def test_byte_order_and_resolution_do_not_matter(order, tick_ns):
    capture = pcap(EVERY_FORM, order=order, tick_ns=tick_ns)
    assert is_capture(capture[:12])
    assert read(capture).content == read(pcap(EVERY_FORM)).content


@pytest.mark.parametrize("head", [b"", b"{}", b"\n\r\r\nname,mac,ip", b"\xd4\xc3"])
def test_other_files_are_not_taken_for_captures(head):
    assert not is_capture(head)


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress, zstd.compress])
def test_compression_does_not_matter(compress, tmp_path):
    (path := tmp_path / "capture").write_bytes(compress(pcap(EVERY_FORM)))
    assert read(file_source(path)).content == read(pcap(EVERY_FORM)).content


@pytest.mark.parametrize(
    ("resolution", "ticks_per_s"),
    [(None, 10**6), (3, 10**3), (9, 10**9), (12, 10**12), (0x80 | 10, 2**10), (0x80 | 40, 2**40)],
)
def test_any_timestamp_resolution_and_offset_gives_the_time(resolution, ticks_per_s):
    described = interface(resolution=resolution, offset_s=START_NS // 10**9, order=">")
    frame = packet_block(FRAME, 5 * ticks_per_s // 4, order=">")
    assert times(section(">") + described + frame) == [1_250_000_000]


def test_each_section_has_its_own_interfaces_and_unknown_blocks_are_passed_over():
    first = PCAPNG + interface(101) + packet_block(FRAME[14:], number=1) + block(0xBAD, b"odd")
    huge = block(0xBAD, bytes(2 * MAX_RECORD_BYTES))
    second = section(">") + interface(order=">") + packet_block(FRAME, order=">")
    packets, _, tally = read(first + huge + second)
    assert packets["dst_port"].tolist() == [9, 9]
    assert not tally.set_aside


@pytest.mark.parametrize("chunk_bytes", [1, 1 << 20])
@pytest.mark.parametrize("orders", ["<<", "<>", "><", ">>"])
def test_files_joined_by_cat_read_on(orders, chunk_bytes):
    first, second = orders
    joined = pcap([FRAME] * 2, order=first) + pcap([FRAME[14:]], 101, tick_ns=1, order=second)
    packets, _, tally = read(joined, chunk_bytes=chunk_bytes)
    assert (packets["dst_port"].tolist(), tally.set_aside) == ([9] * 3, {})


@pytest.mark.parametrize("time_ns", [0xA1B2C3D4 * 10**9, START_NS + 0x0004_0002 * 1000])
def test_a_time_that_spells_half_a_file_header_is_a_time(time_ns):
    assert times(pcap([FRAME] * 3, times=[time_ns] * 3)) == [time_ns - START_NS] * 3


@pytest.mark.parametrize(
    ("capture", "at", "version"), [(pcap([FRAME]), 4, 3), (PCAPNG + packet_block(FRAME), 12, 2)]
)
def test_a_later_major_version_is_refused_and_not_guessed_at(capture, at, version):
    later = capture[:at] + bytes([version]) + capture[at + 1 :]
    with pytest.raises(InputError, match=f"0.pcap: .*its format's version is {version}"):
        read(later)


def test_a_frame_check_sequence_adds_to_the_frames_length_and_to_nothing_else():
    expected = read(pcap([FRAME])).packets
    expected["frame_bytes"] += 4
    assert read(pcap([FRAME + bytes(4)], 0x2400_0001)).packets == expected


def test_an_obsolete_packet_block_reads_like_an_enhanced_one():
    enhanced = packet_block(FRAME, number=1)
    obsolete = block(2, struct.pack("<HH", 1, 7) + enhanced[12:-4])  # 7 is a count of drops
    described = section() + interface(101) + interface()
    assert read(described + obsolete).content == read(described + enhanced).content


@pytest.mark.parametrize("chunk_bytes", [1, 1 << 20])
def test_a_frame_with_no_usable_time_takes_a_neighbours(chunk_bytes):
    first, later = (packet_block(FRAME, START_NS // 1000 + us) for us in (0, 7))
    untimed, absurd = simple_block(FRAME), packet_block(FRAME, 2**63 + 5)
    capture = PCAPNG + untimed * 2 + first + absurd + later + untimed
    assert times(capture, chunk_bytes=chunk_bytes) == [0, 0, 0, 0, 7000, 7000]


def test_a_file_with_no_time_at_all_is_counted():
    packets, _, tally = read(PCAPNG + simple_block(FRAME) * 100)
    assert (len(packets), tally.packets, tally.set_aside) == (0, 100, {"no time": 100})


@pytest.mark.parametrize("capture", [pcap([FRAME] * 3), PCAPNG + packet_block(FRAME) * 3])
def test_a_last_frame_cut_short_is_counted_and_the_rest_are_read(capture):
    for missing in range(1, len(FRAME) + 15):
        packets, _, tally = read(capture[:-missing])
        assert (len(packets), tally.set_aside) == (2, {"cut short: end of 0.pcap": 1})


def test_a_compressed_file_cut_short_gives_what_it_holds(tmp_path):
    packed = gzip.compress(pcap([FRAME] * 20_000))
    (path := tmp_path / "cut.gz").write_bytes(packed[: len(packed) // 2])
    packets, _, tally = read(file_source(path))
    assert 9_000 < len(packets) < 11_000
    assert tally.set_aside == {f"cut short: end of {path}": 1}


@pytest.mark.parametrize("extra", [1, MAX_RECORD_BYTES])
@pytest.mark.parametrize("write", [pcap, lambda f: PCAPNG + b"".join(map(packet_block, f))])
def test_a_frame_past_the_limit_is_counted_and_reading_goes_on(write, extra):
    frames = [FRAME.ljust(size, b"\0") for size in (MAX_RECORD_BYTES, MAX_RECORD_BYTES + extra, 99)]
    packets, _, tally = read(write(frames))
    assert packets["frame_bytes"].tolist() == [MAX_RECORD_BYTES, 99]
    assert (tally.packets, tally.set_aside) == (1, {"oversized": 1})


@pytest.mark.parametrize(
    ("sound", "damage"),
    [
        (pcap([FRAME] * 2), b"\xff" * 99),
        (PCAPNG + packet_block(FRAME) * 2, struct.pack("<II", 6, 13) + bytes(99)),
        (PCAPNG + packet_block(FRAME) * 2, packet_block(FRAME)[:-1] + b"\1"),
        (PCAPNG + packet_block(FRAME) * 2, packet_block(FRAME, number=1)),
    ],
)
def test_damage_is_reported_with_its_place_after_all_that_came_before(sound, damage):
    batches = read_captures([source(sound + damage, "plant.pcap")])
    assert len(next(batches).packets) == 2
    with pytest.raises(InputError, match=f"plant.pcap: .* byte {len(sound)}, where frame 3 "):
        next(batches)


def test_what_is_no_capture_is_refused_by_name():
    with pytest.raises(InputError, match="notes: not a pcap or pcapng capture"):
        read(source(b"just some words", "notes"))


def test_chunk_size_does_not_matter(public_data):
    for path in public_captures(public_data):
        whole = read(file_source(path)).content
        assert read(file_source(path), chunk_bytes=333).content == whole, path.name


def test_a_pipes_frames_are_yielded_while_it_is_still_open():
    reading, writing = os.pipe()
    capture = pcap([FRAME] * 3)
    with os.fdopen(reading, "rb", 0) as pipe, os.fdopen(writing, "wb", 0) as writer:
        batches = read_captures([pipe_source(pipe)])
        writer.write(capture[:-1])
        assert len(next(batches).packets) == 2
        writer.write(capture[-1:])
        assert len(next(batches).packets) == 1


def test_the_first_time_is_found_without_reading_on():
    assert first_time_ns(source(pcap([FRAME] * 1000) + b"\xff" * 99)) == START_NS
    assert first_time_ns(source(pcap([]))) is None


def test_memory_does_not_grow_with_the_file():
    capture = pcap([FRAME] * 10_000)
    batches = read_captures([source(capture + capture[24:] * 40)])
    next(batches)
    tracemalloc.start()
    sizes = [len(batch.packets) for batch in islice(batches, 30)]
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(sizes) == 30 and min(sizes) > 10_000
    assert peak_bytes < 10 << 20
