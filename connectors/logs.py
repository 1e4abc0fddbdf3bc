"""Files of MQTT messages: JSON lines, saved search responses and CSV exports."""

import io
import json
import re
from collections.abc import Collection, Iterator
from datetime import tzinfo
from typing import Any, TextIO

from ..schema.errors import InputError
from ..schema.limits import MAX_RECORD_BYTES
from ..schema.tally import Reason, Tally
from .events import Document, Event, SetAsideError, event_of, group, nested, parse_document
from .files import Source
from .sheets import Sheet
from .times import AmbiguousError, time_text

_HEADINGS = {
    **dict.fromkeys(("@timestamp", "tst", "datetime", "time", "ts", "date"), "time"),
    **dict.fromkeys(("mqtt.topic", "topic"), "topic"),
    **dict.fromkeys(("mqtt.message_value", "message_value"), "message_value"),
    **dict.fromkeys(("message", "payload", "mqtt.payload"), "message"),
    "value": "value",
    **dict.fromkeys(("mqtt.retained", "retained", "retain"), "retained"),
    **dict.fromkeys(("mqtt.message_id", "message_id"), "message_id"),
    **dict.fromkeys(("general.mac", "source.mac", "mac"), "mac"),
    **dict.fromkeys(("general.ip", "source.ip", "ip"), "ip"),
}
_PAYLOAD_COLUMNS = ("message_value", "message", "value")

_HITS = re.compile(r'"hits"\s*:\s*\[')
_WHOLE_LINE = re.compile(r"^\{.*\}[ \t]*,?[ \t]*$", re.MULTILINE)
_OPENING = re.compile(r"^\s*(?:\[\s*)?\{", re.MULTILINE)
_BETWEEN = re.compile(r"[\s,\[\]\ufeff]*")
_BETWEEN_HITS = re.compile(r"[\s,]*")

Record = tuple[int, Document | SetAsideError]  # with its line


def is_log(source: Source) -> bool:
    """Whether it holds an MQTT message, usable or not. That is usually known at its first line."""
    if _sheet(source):
        return True
    if not _OPENING.search(_head_text(source)):
        return False
    tally = Tally()
    for _, record in _json_records(source):
        try:
            if _event(record, None, tally) or tally.readings:
                return True
        except AmbiguousError:
            return True
    return False


def read_log(source: Source, zone: tzinfo | None, tally: Tally) -> Iterator[Event]:
    """Its fresh messages, in the file's order. All other records are counted in `tally`."""
    sheet = _sheet(source)
    own, fresh = Tally(), 0
    for line, record in _sheet_records(sheet, zone) if sheet else _json_records(source):
        try:
            event = _event(record, zone, own)
        except AmbiguousError as error:
            raise InputError(f"{source.name}: line {line:,}: {error}") from None
        if event:
            fresh += 1
            yield event
    if not fresh and Reason.NO_TIME in own.set_aside:
        raise InputError(
            f"{source.name}: no message has a time that can be read; "
            "write times as 2025-01-31T12:00:00.000Z, under @timestamp"
        )
    tally.add(own)


def _event(record: Document | SetAsideError, zone: tzinfo | None, tally: Tally) -> Event | None:
    if isinstance(record, dict):
        try:
            return event_of(nested(_unwrapped(record)), zone)
        except SetAsideError as aside:
            record = aside
    record.count_in(tally)
    return None


def _unwrapped(hit: Document) -> Document:
    """The event inside a search hit, from `_source` or from Discover's lists of values."""
    if "_source" in hit:
        return group(hit, "_source")
    if "mqtt.topic" not in group(hit, "fields") and "mqtt.topic.keyword" not in group(
        hit, "fields"
    ):
        return hit
    return {
        key.removesuffix(".keyword"): value[0] if type(value) is list and len(value) == 1 else value
        for key, value in hit["fields"].items()
    }


def _sheet(source: Source) -> Sheet | None:
    def suffices(columns: Collection[str]) -> bool:
        return {"time", "topic"} <= set(columns) and any(c in columns for c in _PAYLOAD_COLUMNS)

    return None if _OPENING.match(_head_text(source)) else Sheet.find(source, _HEADINGS, suffices)


def _sheet_records(sheet: Sheet, zone: tzinfo | None) -> Iterator[Record]:
    column = next(name for name in _PAYLOAD_COLUMNS if name in sheet.columns)
    # A spreadsheet that writes semicolons has rewritten the numbers in its own way too.
    is_verbatim = column == "message" and sheet.delimiter != ";"
    for cells in sheet.rows():
        if column not in cells:
            yield sheet.line, SetAsideError(Reason.MALFORMED)
            continue
        row = {
            name: cell for name, cell in cells.items() if cell not in ("", "-")
        }  # Kibana's blank
        time_ns = sheet.time(row.get("time", ""), zone) if "topic" in row else None
        payload = row.get(column, "")
        payload = payload if is_verbatim else sheet.plain_number(payload)
        mqtt = {
            "topic": row.get("topic"),
            "retained": row.get("retained", "").lower() in ("true", "1", "yes", "y"),
            "message_id": row.get("message_id"),
            "message_value" if column == "message_value" else "payload": payload,
        }
        stamp = None if time_ns is None else time_text(time_ns)
        yield sheet.line, {"@timestamp": stamp, "mqtt": mqtt, "source": row}


def _head_text(source: Source) -> str:
    return source.head.decode("utf-8-sig", errors="replace").replace("\r", "\n")


def _json_records(source: Source) -> Iterator[Record]:
    head = _head_text(source)
    by_line = _WHOLE_LINE.search(head) and not _HITS.search(head) and not re.match(r"\s*\[", head)
    with source.open() as stream:
        # Binary payloads are logged raw, and must not cost their line.
        text = io.TextIOWrapper(stream, "utf-8-sig", errors="replace")
        try:
            yield from _lines(text) if by_line else _Documents(text, source.name).records()
        except EOFError:
            yield 0, SetAsideError(Reason.CUT_SHORT)


def _record(text: str) -> Document | SetAsideError:
    try:
        return parse_document(text)
    except SetAsideError as aside:
        return aside


def _lines(text: TextIO) -> Iterator[Record]:
    number = 0
    while line := text.readline(MAX_RECORD_BYTES + 1):
        number += 1
        if len(line) > MAX_RECORD_BYTES and line[-1] != "\n":
            while (rest := text.readline(MAX_RECORD_BYTES)) and rest[-1] != "\n":
                pass
            yield number, SetAsideError(Reason.OVERSIZED)
        elif line := line.strip(" \t\n,\0\x1a\ufeff"):
            yield number, _record(line)


class _Documents:
    """Objects however they are laid out: in a row, in an array, or as a response's hits.

    Only a record's worth of text is held, since one response can be a single line of any length.
    """

    def __init__(self, text: TextIO, name: str) -> None:
        self._text, self._name = text, name
        self._held, self._at, self._line = "", 0, 1
        self._decoder = json.JSONDecoder(strict=False)

    def records(self) -> Iterator[Record]:
        while self._skip(_BETWEEN):
            end = self._end_of_value()
            hits = _HITS.search(self._held, self._at, end or len(self._held))
            if not hits:
                yield self._take(end)
                continue
            while hits:
                self._advance(hits.end())
                while self._skip(_BETWEEN_HITS) and self._held[self._at] != "]":
                    yield self._take(self._end_of_value())
                hits = self._next_response()

    def _next_response(self) -> re.Match[str] | None:
        """Passes over what follows the hits, such as aggregations with hits of their own."""
        for pattern in (re.compile(r'"took"\s*:'), _HITS):
            while not (found := pattern.search(self._held, self._at)):
                self._advance(max(self._at, len(self._held) - 100))
                if not self._fill():
                    self._advance(len(self._held))
                    return None
            if pattern is _HITS:
                return found
            self._advance(found.end())
        return None

    def _end_of_value(self) -> int | None:
        try:
            value: Any = self._decoder.raw_decode(self._held, self._at)
        except (ValueError, RecursionError):
            return None
        return value[1]

    def _take(self, end: int | None) -> Record:
        line = self._line
        if end is None:
            raise InputError(
                f"{self._name}: line {line:,}: this JSON record is damaged, cut short or over "
                "1 MiB long, and the next cannot be found; mend it, or save one record a line"
            )
        record = _record(self._held[self._at : end])
        self._advance(end)
        return line, record

    def _skip(self, filler: re.Pattern[str]) -> bool:
        """Whether anything follows it."""
        while True:
            self._fill()
            skipped = filler.match(self._held, self._at)
            if not skipped or skipped.end() == self._at:
                return self._at < len(self._held)
            self._advance(skipped.end())

    def _advance(self, to: int) -> None:
        self._line += self._held.count("\n", self._at, to)
        self._at = to

    def _fill(self) -> bool:
        if len(self._held) - self._at > MAX_RECORD_BYTES:
            return False
        more = self._text.read(2 * MAX_RECORD_BYTES)
        if more:
            self._held, self._at = self._held[self._at :] + more, 0
        return bool(more)
