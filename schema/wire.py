"""The stored form of messages and snapshots: a magic, a version byte, then MessagePack."""

from functools import cache, lru_cache
from typing import Any, TypeVar

import numpy as np
from msgspec import MsgspecError, msgpack

from .errors import MessageError

MAGIC = b"CPSN"
VERSION = 1
_PREFIX = MAGIC + bytes([VERSION])
_ARRAY_BYTES = 0  # an extension type, whose bytes the decoder lends and does not copy
_LONGEST_DESCRIPTION = 4000

Stored = TypeVar("Stored")


def encode(value: object) -> bytes:
    """Any tree of msgspec structs, plain containers and numpy arrays."""
    return _PREFIX + _ENCODER.encode(value)


def decode(data: bytes, kind: type[Stored]) -> Stored:
    if len(data) < len(_PREFIX) or not data.startswith(MAGIC):
        raise MessageError("not a cpsnet message")
    if data[len(MAGIC)] != VERSION:
        raise MessageError(
            f"format version {data[len(MAGIC)]}, but this release reads {VERSION}; upgrade cpsnet"
        )
    try:
        return _decoder(kind).decode(memoryview(data)[len(_PREFIX) :])
    except (MsgspecError, ValueError, SyntaxError, OverflowError, RecursionError) as error:
        raise MessageError(f"a damaged {kind.__name__}: {error}") from error


def _pack(value: object) -> object:
    if isinstance(value, np.ndarray):
        raw = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
        return _describe(value.dtype), value.shape, msgpack.Ext(_ARRAY_BYTES, raw.data)
    if isinstance(value, np.generic):
        return value.item()
    raise NotImplementedError(f"{type(value).__name__} has no stored form")


def _unpack(kind: type, packed: Any) -> np.ndarray:
    description, shape, raw = packed
    if not isinstance(raw, bytearray) or len(description) > _LONGEST_DESCRIPTION:
        raise ValueError("expected an array")
    return np.frombuffer(raw, _dtype(str(description))).reshape(shape)


def _copy(code: int, raw: memoryview) -> bytearray:
    """A copy is aligned and writable, so that kernels compile for one kind of array."""
    return bytearray(raw)


@cache
def _describe(dtype: np.dtype) -> str:
    if dtype.names is None:
        return f"{dtype.shape or ''}{dtype.base.str}".replace(" ", "")
    return " ".join(f"{name}={_describe(dtype[name])}" for name in dtype.names)


@lru_cache(maxsize=64)
def _dtype(description: str) -> np.dtype:
    fields = [tuple(field.split("=")) for field in description.split()]
    return np.dtype(fields, align=True) if "=" in description else np.dtype(description)


@cache
def _decoder(kind: type) -> msgpack.Decoder:
    return msgpack.Decoder(kind, dec_hook=_unpack, ext_hook=_copy)


_ENCODER = msgpack.Encoder(enc_hook=_pack)
