"""Reading integers out of bytes in compiled code. Callers check the bounds."""

import numpy as np

from ...schema.compiled import inlined, signed, step

Bytes = np.ndarray


@inlined
def u8(data: Bytes, at: int) -> int:
    # An unsigned index needs no test for wrapping, so adjacent loads fuse into one.
    return signed(data[np.uintp(at)])


@inlined
def be16(data: Bytes, at: int) -> int:
    return u8(data, at) << 8 | u8(data, at + 1)


@inlined
def be32(data: Bytes, at: int) -> int:
    return be16(data, at) << 16 | be16(data, at + 2)


@inlined
def be48(data: Bytes, at: int) -> int:
    return be16(data, at) << 32 | be32(data, at + 2)


@inlined
def be64(data: Bytes, at: int) -> int:
    """Signed."""
    return be32(data, at) << 32 | be32(data, at + 4)


@inlined
def le16(data: Bytes, at: int) -> int:
    return u8(data, at) | u8(data, at + 1) << 8


@inlined
def u16(data: Bytes, at: int, big_endian: bool) -> int:
    return be16(data, at) if big_endian else le16(data, at)


@inlined
def u32(data: Bytes, at: int, big_endian: bool) -> int:
    return be32(data, at) if big_endian else le16(data, at) | le16(data, at + 2) << 16


@step
def copy(target: Bytes, source: Bytes) -> None:
    for at in range(len(source)):
        target[at] = source[at]


@inlined
def mix(digest: int, value: int) -> int:
    """`digest` with one more value hashed in."""
    mixed = (digest ^ value) * -0x61C8_8646_80B5_83EB
    return mixed ^ (mixed >> 29 & 0x7_FFFF_FFFF)


@step
def mix_bytes(digest: int, data: Bytes) -> int:
    digest = mix(digest, len(data))
    whole = len(data) & ~7
    for at in range(0, whole, 8):
        digest = mix(digest, be64(data, at))
    for at in range(whole, len(data)):
        digest = mix(digest, u8(data, at))
    return digest
