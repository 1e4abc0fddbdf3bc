"""A value as Kafka records: its stored form, compressed, then cut into numbered parts.

Parts carry a random token of their value, because writers can interleave and can die halfway.
"""

import secrets
from typing import Annotated

from backports import zstd
from msgspec import Meta, Struct

from ...schema import wire
from ...schema.errors import MessageError

PART_BYTES = 900_000  # within a broker's default limit of 1 MB
MAX_MESSAGE_BYTES = 128 << 20  # uncompressed; a window of the most devices takes a fifth
MAX_UNFINISHED = 4


class OversizedError(MessageError):
    """A message is past `MAX_MESSAGE_BYTES`."""


class Part(Struct, array_like=True):
    token: str
    number: Annotated[int, Meta(ge=0)]
    count: Annotated[int, Meta(ge=1)]
    data: bytes


def split(value: object) -> list[Part]:
    packed = zstd.compress(wire.encode(value), level=1)
    starts = range(0, len(packed), PART_BYTES)
    token = secrets.token_hex(8)
    return [
        Part(token, number, len(starts), packed[start : start + PART_BYTES])
        for number, start in enumerate(starts)
    ]


def merge(parts: list[Part], kind: type[wire.Stored], limit: int | None) -> wire.Stored:
    """The inverse of `split`, for values of up to `limit` bytes."""
    decompressor = zstd.ZstdDecompressor()
    try:
        stored = decompressor.decompress(b"".join(part.data for part in parts), limit or -1)
    except zstd.ZstdError as error:
        raise MessageError(f"damaged compression: {error}") from error
    if not decompressor.eof and len(stored) == limit:
        raise OversizedError(f"a message of more than {limit:,} bytes")
    return wire.decode(stored, kind)


class Unfinished(Struct):
    first_offset: int
    parts: list[Part]


class Assembler(Struct):
    """Gathers one partition's parts. It is checkpointed, so that any offset is a safe one."""

    unfinished: dict[str, Unfinished] = {}

    def add(self, offset: int, part: Part) -> Unfinished | None:
        """The part's message, once this part completes it."""
        message = self.unfinished.pop(part.token, None) or Unfinished(offset, [])
        if part.number != len(message.parts) or part.number >= part.count:
            raise MessageError(f"part {part.number + 1} of {part.count} is out of place")
        if part.count * max(PART_BYTES, len(part.data)) > MAX_MESSAGE_BYTES:
            raise OversizedError(f"a message in {part.count:,} parts")
        message.parts.append(part)
        if len(message.parts) == part.count:
            return message
        self.unfinished[part.token] = message
        return None

    def forget_abandoned(self, offset: int) -> int:
        """Drops, and counts, the messages whose writers must have died."""
        abandoned = [
            token
            for age, (token, message) in enumerate(reversed(self.unfinished.items()))
            if age >= MAX_UNFINISHED or offset - message.first_offset > 1000
        ]
        for token in abandoned:
            del self.unfinished[token]
        return len(abandoned)
