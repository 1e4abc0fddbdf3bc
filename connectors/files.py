"""Where input bytes come from: a file, an archive's member or a pipe. Names decide nothing."""

import gzip
import io
import re
import shutil
import tempfile
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, BinaryIO

from xopen import xopen

from ..schema.errors import InputError

HEAD_BYTES = 1 << 16
_SPARE_DISK_BYTES = 1 << 28

Opener = Callable[[], AbstractContextManager[Any]]


class DamageError(InputError):
    """A file cannot be read any further. What came before is sound."""


@dataclass
class Meter:
    """How far a source's latest reader has come, in stored bytes."""

    size: int = 0  # zero for a pipe
    position: int = 0


@dataclass(frozen=True)
class Source:
    name: str  # for messages; a member's is its archive's, a slash and its own
    open: Callable[[], AbstractContextManager[BinaryIO]] = field(compare=False)
    """Gives decompressed bytes from the start.

    Reading raises EOFError where compressed data is cut short, DamageError where it is damaged.
    """
    meter: Meter = field(default_factory=Meter, compare=False)
    head: bytes = field(default=b"", repr=False)  # its first bytes, from `find_sources`
    named: bool = True  # by the user, and not merely found in a folder or an archive
    is_pipe: bool = False  # it can be opened only once

    @property
    def stem(self) -> str:
        """Its own name, without folders or extensions."""
        return re.sub(r"(\.[A-Za-z]\w{0,6})+$", "", Path(self.name).name)


def file_source(path: Path) -> Source:
    return source_of(str(path), lambda: path.open("rb", buffering=0), path.stat().st_size)


def pipe_source(stream: IO[bytes], name: str = "standard input") -> Source:
    return source_of(name, lambda: nullcontext(stream), 0, is_pipe=True)


def rereadable(source: Source) -> Source:
    """The source itself, or a temporary copy of a pipe."""
    if not source.is_pipe:
        return source
    copy = temporary_copy(source)

    def open_copy() -> BinaryIO:
        return Path(copy.name).open("rb")

    stored = source_of(source.name, open_copy, copy.seek(0, io.SEEK_END))
    return replace(stored, head=source.head, named=source.named)


def containing(first: Source, second: Source) -> Source | None:
    """The one that begins with all of the other's bytes, if either does."""
    with suppress(EOFError, DamageError), first.open() as one, second.open() as other:
        while True:
            ours, theirs = one.read(1 << 20), other.read(1 << 20)
            if ours != theirs or not ours:
                if ours.startswith(theirs):
                    return first
                return second if theirs.startswith(ours) else None
    return None


def temporary_file() -> IO[bytes]:
    """A file that lasts as long as something refers to it."""
    return tempfile.NamedTemporaryFile(prefix="cpsnet-")


def temporary_copy(source: Source) -> IO[bytes]:
    """Its decompressed bytes, for formats that cannot be read from front to back."""
    copy = temporary_file()
    try:
        with source.open() as stream:
            while block := stream.read(1 << 22):
                if shutil.disk_usage(copy.name).free < _SPARE_DISK_BYTES:
                    raise InputError(
                        f"{source.name}: no room to unpack it in {tempfile.gettempdir()}; "
                        "set TMPDIR to a larger disk"
                    )
                copy.write(block)
    except EOFError:
        raise InputError(f"{source.name}: cut short; copy or download it again") from None
    copy.seek(0)
    return copy


class _Stream(io.RawIOBase):
    """Counts bytes and names the file in errors. It has no `name` for xopen to go by."""

    def __init__(
        self, inner: Any, name: str, meter: Meter, *, is_pipe: bool, prefix: bytes = b""
    ) -> None:
        self._inner, self._name, self._meter = inner, name, meter
        self._prefix = io.BytesIO(prefix)
        self._read = getattr(inner, "readinto1", inner.readinto)
        if is_pipe and hasattr(inner, "read1"):
            self._read = self._read_what_is_there
        meter.position = 0

    def _read_what_is_there(self, buffer: Any) -> int:
        """`readinto1` saves this copy, but waits for more while it already holds some bytes."""
        data = self._inner.read1(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            count = self._prefix.readinto(buffer) or self._read(buffer)
        except (EOFError, InputError):
            raise
        except Exception as error:  # each decompressor has a type of its own
            raise DamageError(
                f"{self._name}: damaged after byte {self._meter.position:,} ({error}); "
                "copy or download it again"
            ) from error
        self._meter.position += count
        return count


def source_of(name: str, open_stored: Opener, size: int, *, is_pipe: bool = False) -> Source:
    meter = Meter(size)

    @contextmanager
    def open_plain() -> Generator[BinaryIO]:
        with open_stored() as stored:
            metered = io.BufferedReader(_Stream(stored, name, meter, is_pipe=is_pipe))
            # xopen's faster gzip readers discard what they had decompressed when a file is cut.
            is_gzip = metered.peek(2).startswith(b"\x1f\x8b")
            with gzip.open(metered) if is_gzip else xopen(metered, "rb", threads=0) as plain:
                yield io.BufferedReader(_Stream(plain, name, Meter(), is_pipe=is_pipe), HEAD_BYTES)

    return Source(name, open_plain, meter, is_pipe=is_pipe)


def with_head(source: Source) -> Source:
    if not source.is_pipe:
        with source.open() as stream:
            return replace(source, head=_read_head(stream))
    opened = source.open()
    stream = opened.__enter__()
    head = _read_head(stream)

    @contextmanager
    def open_rest() -> Generator[BinaryIO]:
        try:
            yield io.BufferedReader(
                _Stream(stream, source.name, Meter(), is_pipe=True, prefix=head), HEAD_BYTES
            )
        finally:
            opened.__exit__(None, None, None)

    return replace(source, open=open_rest, head=head)


def _read_head(stream: Any) -> bytes:
    head = b""
    with suppress(EOFError):  # whoever reads on will report it
        while len(head) < HEAD_BYTES and (block := stream.read1(HEAD_BYTES - len(head))):
            head += block
    return head


def is_workbook(head: bytes) -> bool:
    """Excel's and LibreOffice's own formats, the newer of which are zip archives."""
    marks = (b"[Content_Types].xml", b"xl/workbook", b"xl/worksheets", b"vnd.oasis.opendocument")
    zipped = head.startswith(b"PK") and any(mark in head for mark in marks)
    return zipped or head.startswith(b"\xd0\xcf\x11\xe0")
