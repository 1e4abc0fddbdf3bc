"""Times as logs and spreadsheets write them. One that could mean two instants is never guessed."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from ..schema.errors import InputError
from ..schema.limits import SECOND_NS

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_LAST_NS = 9 * 10**18  # in the year 2255, with room left below the largest int64

_OFFSET = r"(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?"
_ISO = re.compile(r"\d{4}-?\d\d-?\d\d[T ]\d\d:?\d\d:?\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d(?::?\d\d)?)?")
_SPELT = re.compile(
    r"(?P<day>.{6,40}?)(?:T|[ ,@]+(?:at )?)(?P<hour>\d\d?):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?\s*(?P<half>[AP]M)?"
    # Mosquitto 2.0 writes a Z and then the offset that really applies.
    rf"\s*(?P<utc>Z|UTC|GMT)?\s*(?:{_OFFSET})?",
    re.IGNORECASE,
)
_SINCE_EPOCH = re.compile(r"([0-9]{9,19})(?:[.,]([0-9]{1,12}))?")
_DAY_AND_MONTH = re.compile(r"(\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d)\b")
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]* ", re.IGNORECASE)
_DAY_FORMATS = ("%Y %m %d", "%b %d %Y", "%B %d %Y", "%d %b %Y", "%d %B %Y", "%d %b %y")


class AmbiguousError(ValueError):
    """A value with two meanings. Its text gives the value and the fix; callers add the place."""


def find_zone(name: str | None) -> tzinfo | None:
    if name is None:
        return None
    if name.upper() in ("UTC", "Z"):
        return UTC
    try:
        offset = re.fullmatch(_OFFSET, name)
        return _offset_zone(offset) if offset else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(
            f"unknown time zone {name!r}; use a name such as Europe/Berlin or UTC, or +01:00"
        ) from None


def parse_time(
    value: object, zone: tzinfo | None = None, day_first: Callable[[], bool | None] = lambda: None
) -> int | None:
    """Unix time in ns, to the microsecond; None if `value` is no time.

    `day_first` is asked only about a date such as 01/02/2025.
    """
    text = str(value).strip()
    try:
        if _ISO.fullmatch(text):
            moment = datetime.fromisoformat(text)
        elif number := _SINCE_EPOCH.fullmatch(text):
            moment = _since_epoch(*number.groups(""))
        else:
            moment = _spelt_time(text, day_first)
        if moment.tzinfo is None:
            moment = _in_zone(moment, zone, text)
        time_ns = (moment - _EPOCH) // _MICROSECOND * 1000
    except AmbiguousError:
        raise
    except (ValueError, OverflowError):
        return None
    return time_ns if 0 <= time_ns < _LAST_NS else None


def time_text(time_ns: int) -> str:
    """ISO 8601 in UTC, to the millisecond as Filebeat writes it unless there is more to say."""
    moment = datetime(1970, 1, 1) + time_ns // 1000 * _MICROSECOND
    return moment.isoformat("T", "microseconds" if time_ns % 1_000_000 else "milliseconds") + "Z"


def range_text(first_ns: int, last_ns: int) -> str:
    first, last = (time_text(ns - ns % SECOND_NS)[:19] for ns in (first_ns, last_ns))
    return f"{first}Z to {last}Z"


def shows_day_first(text: str) -> bool | None:
    """What a date such as 25/01/2025 proves about the file that it is in."""
    found = _DAY_AND_MONTH.match(text)
    if not found or (int(found[1]) > 12) == (int(found[3]) > 12):
        return None
    return int(found[1]) > 12


def _since_epoch(whole: str, fraction: str) -> datetime:
    """Seconds, ms, µs or ns: since 1973, only one of them fits a number of this size."""
    units_per_second = 1000 ** ((len(whole) - 9) // 3)
    microseconds = int(whole + fraction) * 10**6 // (units_per_second * 10 ** len(fraction))
    return _EPOCH + microseconds * _MICROSECOND


def _spelt_time(text: str, day_first: Callable[[], bool | None]) -> datetime:
    found = _SPELT.fullmatch(text[:100])
    if not found:
        raise ValueError(text)
    if not (found["second"] or found["utc"] or found["sign"]):  # a spreadsheet's doing
        raise AmbiguousError(f"the time {text!r} has lost its seconds; save times in full")
    hour = int(found["hour"])
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"].upper() == "PM")
    microsecond = int((found["fraction"] or "").ljust(6, "0")[:6])
    zone = _offset_zone(found) if found["sign"] else UTC if found["utc"] else None
    clock = time(hour, int(found["minute"]), int(found["second"] or 0), microsecond, zone)
    return datetime.combine(_numbered_day(found["day"], day_first) or _day(found["day"]), clock)


def _numbered_day(text: str, day_first: Callable[[], bool | None]) -> date | None:
    found = _DAY_AND_MONTH.fullmatch(text)
    if not found:
        return None
    first, second, year = int(found[1]), int(found[3]), int(found[4])
    order = True if found[2] == "." or first == second else shows_day_first(text)
    if order is None and (order := day_first()) is None:
        raise AmbiguousError(
            f"the date {text!r} may be day first or month first; write dates as 2025-01-31"
        )
    day, month = (first, second) if order else (second, first)
    return date(year if year > 99 else 2000 + year, month, day)


@lru_cache(maxsize=1024)
def _day(text: str) -> date:
    words = re.sub(r"(?:(?<=\d)(?:st|nd|rd|th))?[\s,./-]+", " ", text)
    for form in _DAY_FORMATS:
        with suppress(ValueError):
            return datetime.strptime(_WEEKDAY.sub("", words), form).date()
    raise ValueError(text)


def _offset_zone(found: re.Match[str]) -> tzinfo:
    offset = timedelta(hours=int(found["hours"]), minutes=int(found["minutes"] or 0))
    return timezone(-offset if found["sign"] == "-" else offset)


def _in_zone(moment: datetime, zone: tzinfo | None, text: str) -> datetime:
    if zone is None:
        raise AmbiguousError(
            f"the time {text!r} has no zone; give it with --timezone, such as UTC or Europe/Berlin"
        )
    local = moment.replace(tzinfo=zone)
    if local.utcoffset() != local.replace(fold=1).utcoffset():
        raise AmbiguousError(
            f"the time {text!r} falls in a change of clocks in {zone}; export the times in UTC"
        )
    return local
