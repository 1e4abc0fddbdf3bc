"""The numbers in an MQTT payload. Captures and logs share this, so they give the same readings."""

import math
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

import orjson

from ..schema.limits import MAX_JSON_DEPTH, MAX_VALUES_PER_READING
from ..schema.readings import ValueType

Values = list[tuple[str, float]]
"""Finite numbers, each under its dotted path in an object or its place in an array."""
NO_VALUES: Values = [("", math.nan)]
"""What stands in the row of a message that holds no number."""

_NUMBER = r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
# Only known units may touch the number, or a hexadecimal id would read as one.
_UNIT = r"\s*[°%µμ]\S{0,7}|\s+[^\W\d]\S{0,7}|[mkMh]?(?:[CFKVAWgms]|Wh|Pa|Hz|bar|ppm|rpm|lx|dBm?)"
# Without the ASCII flag a dotless i would match too, and `float` refuses it.
_QUANTITY = re.compile(rf"({_NUMBER}|[-+]?(?ai:nan|inf(?:inity)?))(?:{_UNIT})?")
_LIST = re.compile(rf"{_NUMBER}(?:\s*[,;]\s*{_NUMBER})+")
_DECIMAL_COMMA = re.compile(r"[-+]?[0-9]+,[0-9]+")  # one number or two: it cannot be told
_NOT_FINITE = re.compile(r"(?<=[:,\[])\s*+-?(?:nan|inf(?:inity)?)(?=\s*+[,\]}])", re.IGNORECASE)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")

_MAX_KEY_LENGTH = 100  # since a key is repeated in the path of all that it holds
_CONTAINERS: dict[type, ValueType] = {dict: ValueType.OBJECT, list: ValueType.ARRAY}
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
        payload = payload.decode(errors="replace")
    if isinstance(payload, str):
        payload = _structure(payload.removeprefix("\ufeff").strip(" \t\r\n\0"))
    if type(payload) in _CONTAINERS:
        return _CONTAINERS[type(payload)], _gather(payload, "", 1, [])
    number = _number(payload)
    return _type(payload), [("", number)] if math.isfinite(number) else []


def _structure(text: str) -> object:
    if text.startswith(("{", "[", '"')):
        try:
            return orjson.loads(text)
        except orjson.JSONDecodeError:
            # Python and Arduino both write a failed measurement as NaN, which JSON lacks.
            mended, mends = _NOT_FINITE.subn("null", text)
            with suppress(orjson.JSONDecodeError):
                return orjson.loads(mended) if mends else text
            return text
    if quantity := _QUANTITY.fullmatch(text):
        return float(quantity[1])
    if _LIST.fullmatch(text) and not _DECIMAL_COMMA.fullmatch(text):
        return re.split("[,;]", text)
    return None if text in ("", "null") else text


def _type(value: object) -> ValueType:
    if value is None:
        return ValueType.NONE
    is_number = type(value) in (float, int) or _QUANTITY.fullmatch(str(value))
    return ValueType.NUMERIC if is_number else ValueType.STRING


def _gather(container: Any, path: str, depth: int, values: Values) -> Values:
    for key, member in container.items() if type(container) is dict else enumerate(container):
        if type(key) is str and _is_bookkeeping(key := key[:_MAX_KEY_LENGTH]):
            continue
        name = f"{path}.{key}" if path else f"{key}"
        if type(member) in _CONTAINERS:
            if depth < MAX_JSON_DEPTH:
                _gather(member, name, depth + 1, values)
        elif math.isfinite(number := member if type(member) is float else _number(member)):
            values.append((name, number))
        if len(values) == MAX_VALUES_PER_READING:
            break
    return values


def _number(value: object) -> float:
    if type(value) is str:
        return _spelt_briefly(value) if len(value) < 32 else _spelt(value)
    return float(value) if isinstance(value, (int, float)) else math.nan


def _spelt(text: str) -> float:
    quantity = _QUANTITY.fullmatch(text := text.strip())
    return float(quantity[1]) if quantity else _STATES.get(text.lower(), math.nan)


_spelt_briefly = lru_cache(maxsize=4096)(_spelt)  # states and units repeat


@lru_cache(maxsize=4096)
def _is_bookkeeping(key: str) -> bool:
    """Times, ids and sequence numbers are not readings; a duration such as `cycle_time` is."""
    words = [word.lower() for word in _WORD.findall(key)]
    return not _BOOKKEEPING_WORDS.isdisjoint(words) or bool(_TIME_KEY.fullmatch(" ".join(words)))
