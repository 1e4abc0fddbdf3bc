"""Where input bytes come from: a file, an archive's member or standard input."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from xopen import xopen


@dataclass(frozen=True)
class Source:
    name: str  # for messages
    open: Callable[[], AbstractContextManager[BinaryIO]]
    """Gives decompressed bytes from the start. Standard input can be opened only once."""


def file_source(path: Path) -> Source:
    return Source(str(path), lambda: xopen(path, "rb", threads=0))
