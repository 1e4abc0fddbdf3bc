import bz2
import gzip
import io
import lzma
import os
import random
import zipfile
from pathlib import Path

import pytest
from backports import zstd

from cpsnet.connectors.files import DamageError, pipe_source
from cpsnet.connectors.folders import find_sources
from cpsnet.schema.errors import InputError
from tests.connectors.made_up import save, tar


def contents(*paths):
    found = {}
    for source in find_sources(paths):
        with source.open() as stream:
            found[source.name.removeprefix(f"{paths[0]}/")] = stream.read()
    return found


def zipped(members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress, zstd.compress])
@pytest.mark.parametrize("name", ["plain", "wrongly.gz"])
def test_compression_is_read_from_the_content(tmp_path, pack, name):
    save(tmp_path, name, pack(b"content"))
    assert contents(tmp_path) == {name: b"content"}


def test_nested_archives_open_up_and_hidden_files_are_left_out(tmp_path):
    inner = tar({"./a.csv": "a", "._a.csv": "junk"})
    middle = tar({"in.tar.xz": inner, "b.gz": gzip.compress(b"b")}, "w")
    save(tmp_path, "all.zip", zipped({"middle.tar": middle, "__MACOSX/c": "junk"}))
    save(tmp_path, "x.csv/x.csv", "x")
    save(tmp_path, ".DS_Store", "junk")
    assert contents(tmp_path) == {
        "all.zip/middle.tar/b.gz": b"b",
        "all.zip/middle.tar/in.tar.xz/a.csv": b"a",
        "x.csv/x.csv": b"x",
    }


def test_members_of_one_archive_can_be_read_side_by_side(tmp_path):
    data = {name: random.Random(name).randbytes(300_000) for name in "ab"}
    first, second = find_sources([save(tmp_path, "two.tgz", tar(data, "w:gz"))])
    with first.open() as a, second.open() as b:
        pieces = [(a.read(100_000), b.read(100_000)) for _ in range(3)]
    assert [b"".join(piece) for piece in zip(*pieces, strict=True)] == list(data.values())


def test_a_member_is_never_written_under_its_own_name(tmp_path):
    archive = save(tmp_path, "in/a.tar.xz", tar({"../out": "x"}))
    assert list(contents(archive).values()) == [b"x"]
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.tar.xz", "in"]


def test_archives_nest_only_so_deep(tmp_path):
    content = b"x"
    for _ in range(5):
        content = tar({"a": content}, "w:gz")
    with pytest.raises(InputError, match="nest more than 4 deep"):
        contents(save(tmp_path, "a", content))


def test_a_loop_of_links_is_walked_once(tmp_path):
    save(tmp_path, "in/a", "a")
    (tmp_path / "in/again").symlink_to(tmp_path)
    assert contents(tmp_path) == {"in/a": b"a"}


def test_standard_input_keeps_the_head_that_was_looked_at(monkeypatch):
    data = random.Random(1).randbytes(200_000)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(data))))
    assert contents(Path("-")) == {"standard input": data}


def test_a_pipe_gives_what_it_has_without_waiting_for_more():
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as pipe, os.fdopen(writing, "wb", buffering=0) as writer:
        writer.write(b"first bytes")
        with pipe_source(pipe).open() as stream:
            assert stream.readinto1(bytearray(1 << 20)) == 11


def test_damage_is_named_with_its_file(tmp_path):
    packed = bytearray(lzma.compress(random.Random(1).randbytes(5000)))
    packed[2000] ^= 1
    with pytest.raises(DamageError, match=r"a\.xz: damaged after byte"):
        contents(save(tmp_path, "a.xz", bytes(packed)))


def test_half_a_download_is_refused(tmp_path):
    packed = tar({"a": random.Random(1).randbytes(300_000)}, "w:gz")
    with pytest.raises(InputError, match="cut short; copy or download it again"):
        contents(save(tmp_path, "a.tgz", packed[:200_000]))
