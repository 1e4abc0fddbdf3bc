"""JSON objects however a file lays them out: one a line, indented, in an array or as search hits.

Only about a record's worth of text is held, since a response can be one line of any length.
"""

import io
import json
import re
from collections.abc import Iterator
from typing import TextIO

from ..schema.limits import MAX_RECORD_BYTES
from ..schema.tally import Reason
from .events import TOO_DEEP, Document, SetAsideError, parse_document
from .files import DamageError, Source

Record = tuple[int, Document | SetAsideError]  # with its line

_COMMENT = r"(?:#|//)[^\n]*+"  # Kibana's console puts the request above its response
_OPENING = re.compile(rf"(?:\s|{_COMMENT})*+(?:\[\s*)?\{{")
_WHOLE_LINE = re.compile(r"^[ \t]*\{.*\}[ \t]*,?[ \t]*$", re.MULTILINE)
_HITS = re.compile(r'"hits"\s*:\s*\{[^\[]{0,1000}?"hits"\s*:\s*\[')
_NEXT_RESPONSE = re.compile(r'[\n}](?=\{)|(?=\{\s*"took"\s*:)')
_FIRST_KEY = re.compile(r'\{\s*("[^"]{1,40}")')
_BETWEEN = re.compile(rf"(?:[\s,\[\]\ufeff\0\x1a]++|{_COMMENT})*+")
_BETWEEN_HITS = re.compile(r"[\s,]*")
_DECODER = json.JSONDecoder(strict=False)
_OVERLAP = 1000  # characters kept between reads, for a pattern that straddles them


def is_json(source: Source) -> bool:
    """A first line may be a banner or half a record, but a page that quotes JSON is not JSON."""
    head = _head(source)
    return bool(_OPENING.match(head)) or _is_by_line(head)


def json_records(source: Source) -> Iterator[Record]:
    head = _head(source)
    by_line = _is_by_line(head) and not _HITS.search(head) and not re.match(r"\s*\[\s*\{", head)
    with source.open() as stream:
        # Binary payloads are logged raw, and must not cost their line.
        text = io.TextIOWrapper(stream, "utf-8-sig", errors="replace")
        yield from _lines(text) if by_line else _Documents(text, source.name).records()


def _head(source: Source) -> str:
    return source.head.decode("utf-8-sig", errors="replace").replace("\r", "\n")


def _is_by_line(head: str) -> bool:
    lines = sum(bool(line.strip()) for line in head.split("\n"))
    return 2 * len(_WHOLE_LINE.findall(head)) >= max(lines, 1)


def _record(text: str) -> Document | SetAsideError:
    try:
        return parse_document(text)
    except SetAsideError as aside:
        return aside


def _lines(text: TextIO) -> Iterator[Record]:
    number = 0
    try:
        while line := text.readline(MAX_RECORD_BYTES + 1):
            number += 1
            if len(line) > MAX_RECORD_BYTES and line[-1] != "\n":
                while (rest := text.readline(MAX_RECORD_BYTES)) and rest[-1] != "\n":
                    pass
                yield number, SetAsideError(Reason.OVERSIZED)
            elif line := line.strip(" \t\n,\0\x1a\ufeff"):
                yield number, _record(line)
    except EOFError:
        yield number + 1, SetAsideError(Reason.CUT_SHORT)


class _Documents:
    def __init__(self, text: TextIO, name: str) -> None:
        self._text, self._name = text, name
        self._held, self._at, self._line = "", 0, 1
        self._ended = self._was_cut = False
        self._damage: DamageError | None = None

    def records(self) -> Iterator[Record]:
        while self._skip(_BETWEEN):
            end = self._end_of_value()
            reach = end if isinstance(end, int) else self._at + 64 * _OVERLAP
            if hits := _HITS.search(self._held, self._at, reach):
                self._advance(hits.end())
                while self._skip(_BETWEEN_HITS) and self._held[self._at] != "]":
                    yield self._take(self._end_of_value())
                self._skip_to(_NEXT_RESPONSE)  # past aggregations, which can hold hits too
            else:
                yield self._take(end)
        if self._damage:
            raise self._damage
        if self._was_cut:
            yield self._line, SetAsideError(Reason.CUT_SHORT)

    def _end_of_value(self) -> int | str:
        """Where the value at hand ends, or else why it does not."""
        try:
            return _DECODER.raw_decode(self._held, self._at)[1]
        except RecursionError:
            return TOO_DEEP
        except json.JSONDecodeError as error:
            if not error.msg.startswith("Unterminated") and error.pos < len(self._held) - 10:
                return Reason.MALFORMED
            return Reason.CUT_SHORT if self._ended else Reason.OVERSIZED
        except ValueError:  # an integer of thousands of digits
            return Reason.MALFORMED

    def _take(self, end: int | str) -> Record:
        line = self._line
        if isinstance(end, int):
            record = _record(self._held[self._at : end])
            self._advance(end)
            return line, record
        pattern = self._start_of_next()
        self._advance(self._at + 1)
        before = len(self._held) - self._at
        found = self._skip_to(pattern)
        if end == Reason.CUT_SHORT:
            self._was_cut = False  # once is enough
        elif not found and before > 64 * _OVERLAP and end == Reason.MALFORMED:
            self._damage = self._damage or DamageError(
                f"{self._name}: line {line:,}: this JSON is damaged, and no record can be found "
                "after it; mend it, or save one record a line"
            )
        return line, SetAsideError(end)

    def _start_of_next(self) -> re.Pattern[str]:
        """The next record is indented as this one is, or else opens with the same key."""
        lead = self._held[max(0, self._at - 100) : self._at].rpartition("\n")[2].lstrip(",")
        if not lead.strip():
            return re.compile(rf"\n,?{lead}(?=\{{)")
        key = _FIRST_KEY.match(self._held, self._at)
        return re.compile(r"\n(?=\{)" + (rf"|(?=\{{\s*{re.escape(key[1])})" if key else ""))

    def _skip(self, filler: re.Pattern[str]) -> bool:
        """Whether anything follows it."""
        while True:
            self._fill()
            skipped = filler.match(self._held, self._at)
            if not skipped or skipped.end() == self._at:
                return self._at < len(self._held)
            self._advance(skipped.end())

    def _skip_to(self, pattern: re.Pattern[str]) -> bool:
        while not (found := pattern.search(self._held, self._at)):
            if self._ended:
                self._advance(len(self._held))
                return False
            self._advance(max(self._at, len(self._held) - _OVERLAP))
            self._fill()
        self._advance(found.end())
        return True

    def _advance(self, to: int) -> None:
        self._line += self._held.count("\n", self._at, to)
        self._at = to

    def _fill(self) -> None:
        if self._ended or len(self._held) - self._at > MAX_RECORD_BYTES:
            return
        kept = min(self._at, _OVERLAP)
        parts, size = [self._held[self._at - kept :]], 0
        try:
            while size < 2 * MAX_RECORD_BYTES and not self._ended:
                parts.append(self._text.readline(4096))  # a read that fails loses what it held
                size, self._ended = size + len(parts[-1]), not parts[-1]
        except EOFError:
            self._ended = self._was_cut = True
        except DamageError as damage:
            self._ended, self._damage = True, damage
        self._held, self._at = "".join(parts), kept
