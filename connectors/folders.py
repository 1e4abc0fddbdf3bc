"""Every file under the paths that a user gives, through folders and nested archives."""

import sys
import tarfile
import weakref
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from ..schema.errors import InputError
from .files import (
    Opener,
    Source,
    file_source,
    is_workbook,
    pipe_source,
    source_of,
    temporary_copy,
    with_head,
)

MAX_ARCHIVE_DEPTH = 4

Wanted = Callable[[str], bool]


def find_sources(paths: Iterable[Path], wanted: Wanted = lambda name: True) -> Iterator[Source]:
    """Every file under `paths`, archives opened up. What is not `wanted` there stays unopened."""
    for path in dict.fromkeys(paths):
        if str(path) == "-":
            yield from _expand(pipe_source(sys.stdin.buffer), wanted)
        elif path.is_dir():
            for file in _files_under(path, set()):
                if wanted(str(file)):
                    yield from _expand(replace(file_source(file), named=False), wanted, file)
        elif path.is_file():
            yield from _expand(file_source(path), wanted, path)
        elif path.exists():
            yield from _expand(pipe_source(path.open("rb"), str(path)), wanted)
        else:
            raise InputError(f"{path}: no such file or folder")


def _files_under(folder: Path, seen: set[Path]) -> Iterator[Path]:
    if folder.resolve() in seen:  # links can form a loop
        return
    seen.add(folder.resolve())
    for path in sorted(folder.iterdir()):
        if _is_hidden(path.name):
            continue
        if path.is_dir():
            yield from _files_under(path, seen)
        elif path.is_file():
            yield path


def _is_hidden(part: str) -> bool:
    """Such as the `._*` files that macOS leaves beside real ones."""
    return (part.startswith(".") and part != "..") or part == "__MACOSX"


def _expand(
    source: Source, wanted: Wanted, path: Path | None = None, depth: int = 0
) -> Iterator[Source]:
    source = with_head(source)
    is_zip = source.head.startswith(b"PK\x03\x04") and not is_workbook(source.head)
    if not is_zip and source.head[257:262] != b"ustar":
        yield source
        return
    if depth == MAX_ARCHIVE_DEPTH:
        raise InputError(f"{source.name}: archives nest more than {depth} deep; unpack them first")
    members = _zip_members if is_zip else _tar_members
    try:
        listed = sorted(members(_seekable(source, path)), key=lambda member: member[0])
    except (tarfile.TarError, zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise InputError(f"{source.name}: cannot be unpacked: {error}") from error
    for inner, opener, size in listed:
        name = f"{source.name}/{PurePosixPath(inner)}"
        if wanted(name) and not any(map(_is_hidden, PurePosixPath(inner).parts)):
            member = replace(source_of(name, opener, size), named=False)
            yield from _expand(member, wanted, depth=depth + 1)


def _seekable(archive: Source, path: Path | None) -> IO[bytes]:
    """Only an archive that is compressed, or inside another, needs copying."""
    if path:
        file = path.open("rb")
        if file.read(len(archive.head)) == archive.head:
            file.seek(0)
            return file
        file.close()
    return temporary_copy(archive)


def _tar_members(file: IO[bytes]) -> list[tuple[str, Opener, int]]:
    archive = tarfile.TarFile(fileobj=file)
    weakref.finalize(archive, file.close)
    opener: Callable[..., Any] = archive.extractfile
    return [(item.name, partial(opener, item), item.size) for item in archive if item.isfile()]


def _zip_members(file: IO[bytes]) -> list[tuple[str, Opener, int]]:
    archive = zipfile.ZipFile(file)
    weakref.finalize(archive, file.close)

    def opener(item: zipfile.ZipInfo) -> IO[bytes]:
        try:
            return archive.open(item)
        except (RuntimeError, OSError, zipfile.BadZipFile) as error:  # a password, a rare method
            raise InputError(f"{item.filename}: cannot be unzipped: {error}") from error

    items = (item for item in archive.infolist() if not item.is_dir())
    return [(item.filename, partial(opener, item), item.file_size) for item in items]
