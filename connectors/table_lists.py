"""The list columns of a feature table, which DataSense writes as Python literals."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import islice

import numpy as np

from ..schema.addresses import ip_words, mac_number
from ..schema.features import LIST_COLUMNS
from ..schema.limits import MAX_LISTED_VALUES
from ..schema.protocols import PROTOCOL_CODES
from ..schema.readings import ValueType
from ..schema.windows import LISTED

_MEMBER = re.compile(r"[\w:.-]+")
_SIDES = [name for name in LIST_COLUMNS if not name.endswith("_all")]
_SENDERS, _MOST_SENDERS = "network_ips_src", 32


def members_of(cell: object, most: int = MAX_LISTED_VALUES) -> list[str] | None:
    """None where the table does not say."""
    if not cell and cell != []:
        return None
    return [found[0] for found in islice(_MEMBER.finditer(str(cell)), most)]


def pack_lists(cells: Mapping[str, object], listing: bool) -> bytes:
    """LISTED records, without the members that have no code, such as Wireshark's `json`."""
    columns, most = (_SIDES, MAX_LISTED_VALUES) if listing else ([_SENDERS], _MOST_SENDERS)
    return b"".join(
        _record(column, member)
        for column in columns
        for member in members_of(cells.get(column), most) or ()
    )


@lru_cache(maxsize=1 << 16)
def _record(column: str, member: str) -> bytes:
    with suppress(ValueError, KeyError, OverflowError):
        words = ip_words(member) if "_ips_" in column else (0, _code(column, member))
        return np.array([(*words, 0, LIST_COLUMNS.index(column))], LISTED).tobytes()
    return b""


def _code(column: str, member: str) -> int:
    if "_macs_" in column:
        return mac_number(member)
    if "_ports_" in column:
        return int(member)
    return PROTOCOL_CODES[member] if "_protocols_" in column else ValueType[member.upper()]
