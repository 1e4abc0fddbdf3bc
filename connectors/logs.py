"""Files of MQTT messages: JSON lines, saved search responses and CSV exports."""

import re
from collections.abc import Collection, Iterator
from datetime import tzinfo

from ..schema.errors import InputError
from ..schema.tally import Reason, Tally
from .events import Document, Event, SetAsideError, event_of, group, nested
from .files import DamageError, Source
from .json_records import Record, is_json, json_records
from .sheets import Sheet
from .times import AmbiguousError, time_text

_HEADINGS = {
    **dict.fromkeys(("@timestamp", "tst", "datetime", "time", "ts"), "time"),
    "date": "date",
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
_BLANKS = ("", "-", "(empty)", "(null)")  # as Kibana writes them


def is_log(source: Source) -> bool:
    """Whether it holds an MQTT message, usable or not. That is usually known at its first line."""
    if _sheet(source):
        return True
    tally = Tally()
    try:
        records = json_records(source) if is_json(source) else ()
        return any(_event(record, None, tally) or tally.readings for _, record in records)
    except AmbiguousError:
        return True
    except DamageError:
        if source.named:
            raise
        return False


def read_log(source: Source, zone: tzinfo | None, tally: Tally) -> Iterator[Event]:
    """Its fresh messages, in the file's order. All other records are counted in `tally`."""
    sheet = _sheet(source)
    timeless, fresh = tally.set_aside.get(Reason.NO_TIME, 0), 0
    for line, record in _sheet_records(sheet, zone) if sheet else json_records(source):
        try:
            event = _event(record, zone, tally)
        except AmbiguousError as error:
            raise InputError(f"{source.name}: line {line:,}: {error}") from None
        if event:
            fresh += 1
            yield event
    if not fresh and tally.set_aside.get(Reason.NO_TIME, 0) > timeless:
        raise InputError(
            f"{source.name}: no message has a time that can be read; "
            "write times as 2025-01-31T12:00:00.000Z, under @timestamp"
        )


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
    if group(hit, "fields").keys().isdisjoint(("mqtt.topic", "mqtt.topic.keyword")):
        return hit
    return {
        key.removesuffix(".keyword"): value[0] if type(value) is list and len(value) == 1 else value
        for key, value in hit["fields"].items()
    }


def _sheet(source: Source) -> Sheet | None:
    def suffices(columns: Collection[str]) -> bool:
        needed = (("topic",), ("time", "date"), _PAYLOAD_COLUMNS)
        return all(any(name in columns for name in choices) for choices in needed)

    return None if is_json(source) else Sheet.find(source, _HEADINGS, suffices)


def _sheet_records(sheet: Sheet, zone: tzinfo | None) -> Iterator[Record]:
    column = next(name for name in _PAYLOAD_COLUMNS if name in sheet.columns)
    # A spreadsheet that writes semicolons has rewritten the numbers in its own way too.
    is_verbatim = column == "message" and sheet.delimiter != ";"
    for cells in sheet.rows():
        if column not in cells:
            yield sheet.line, SetAsideError(Reason.MALFORMED)
            continue
        row = {name: cell for name, cell in cells.items() if cell not in _BLANKS}
        written = row.get("time", "")
        if "date" in row and (not written or ":" in written[:3]):
            written = f"{row['date']} {written}"
        time_ns = sheet.time(written, zone) if "topic" in row else None
        payload = row.get(column, "")
        mqtt = {
            "topic": row.get("topic"),
            "retained": row.get("retained", "").lower() in ("true", "1", "yes", "y"),
            "message_id": row.get("message_id"),
            "payload": payload if is_verbatim else sheet.plain_number(payload),
        }
        # Only Filebeat retries, and only milliseconds tell its retries from equal readings.
        may_repeat = column == "message" and re.search(r":\d\d[.,]\d", written)
        about = {"@timestamp": None if time_ns is None else time_text(time_ns), "source": row}
        yield sheet.line, about | ({"mqtt": mqtt} if may_repeat else mqtt)
