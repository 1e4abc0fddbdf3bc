"""The numbers in an MQTT payload. Captures and logs share this, so they give the same readings."""

import math
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

import orjson

from ..schema.limits import MAX_JSON_DEPTH, MAX_VALUES_PER_READING
from ..schema.readings import ValueType

Values = list[tuple[str, float]]
"""Finite numbers, each under its dotted path in an object or its place in an array."""

_NUMBER = r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
# Only known units may touch the number, or a hexadecimal id would read as one.
_UNIT = r"\s*[°%µμ]\S{0,7}|\s+[^\W\d]\S{0,7}|[mkMh]?(?:[CFKVAWgms]|Wh|Pa|Hz|bar|ppm|rpm|lx|dBm?)"
_QUANTITY = re.compile(rf"({_NUMBER}|[-+]?(?i:nan|inf(?:inity)?))(?:{_UNIT})?")
_LIST = re.compile(rf"{_NUMBER}(?:\s*[,;]\s*{_NUMBER})+")
_DECIMAL_COMMA = re.compile(r"[-+]?[0-9]+,[0-9]+")  # one number or two: it cannot be told
_NOT_FINITE = re.compile(r"(?<=[:,\[])\s*+-?(?:nan|inf(?:inity)?)(?=\s*+[,\]}])", re.IGNORECASE)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")

_STATES = {
    **dict.fromkeys(("on", "true", "yes", "open", "high", "online"), 1.0),
    **dict.fromkeys(("off", "false", "no", "closed", "low", "offline"), 0.0),
}
_BOOKKEEPING_WORDS = frozenset(
    {"timestamp", "ts", "tst", "epoch", "datetime", "date", "uptime", "millis", "seen"}
    | {"id", "uid", "uuid", "guid", "deviceid", "msgid", "serial", "mac", "imei", "version"}
    | {"seq", "seqno", "sequence", "fcnt", "nonce"}
)
_TIME_KEY = re.compile(
    r"(?:(?:unix|utc|local|event|sent|send|start|device|source|server|up) )?time"
    r"(?: (?:stamp|utc|unix|s|ms|us|ns))?|.+ at"
)


def parse_payload(payload: object) -> tuple[ValueType, Values]:
    """`payload` is the message's bytes or text, or the JSON value that a shipper made of them."""
    if isinstance(payload, bytes):
        payload = payload.decode("utf-8-sig", errors="replace")
    if isinstance(payload, str):
        payload = _structure(payload.strip(" \t\r\n\0"))
    return _type(payload), list(islice(_values(payload, "", 0), MAX_VALUES_PER_READING))


def _structure(text: str) -> object:
    if text.startswith(("{", "[", '"')):
        try:
            # Python and Arduino both write a failed measurement as NaN, which JSON lacks.
            return orjson.loads(_NOT_FINITE.sub("null", text))
        except orjson.JSONDecodeError:
            return text
    if quantity := _QUANTITY.fullmatch(text):
        return float(quantity[1])
    if _LIST.fullmatch(text) and not _DECIMAL_COMMA.fullmatch(text):
        return re.split("[,;]", text)
    return None if text in ("", "null") else text


def _type(value: object) -> ValueType:
    match value:
        case None:
            return ValueType.NONE
        case dict():
            return ValueType.OBJECT
        case list():
            return ValueType.ARRAY
        case bool():
            return ValueType.STRING
        case int() | float():
            return ValueType.NUMERIC
    return ValueType.NUMERIC if _QUANTITY.fullmatch(str(value)) else ValueType.STRING


def _values(value: object, path: str, depth: int) -> Iterator[tuple[str, float]]:
    if not isinstance(value, dict | list):
        if math.isfinite(number := _number(value)):
            yield path, number
    elif depth < MAX_JSON_DEPTH:
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(key, int) or not _is_bookkeeping(key[:100]):
                yield from _values(member, f"{path}.{key}" if path else str(key), depth + 1)


def _number(value: object) -> float:
    if isinstance(value, int | float):
        return float(value)
    text = str(value).strip()
    quantity = _QUANTITY.fullmatch(text)
    return float(quantity[1]) if quantity else _STATES.get(text.lower(), math.nan)


@lru_cache(maxsize=4096)
def _is_bookkeeping(key: str) -> bool:
    """Times, ids and sequence numbers are not readings; a duration such as `cycle_time` is."""
    words = [word.lower() for word in _WORD.findall(key)]
    return not _BOOKKEEPING_WORDS.isdisjoint(words) or bool(_TIME_KEY.fullmatch(" ".join(words)))
