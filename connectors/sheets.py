"""CSV as spreadsheets and people save it: any usual delimiter, title rows, loose headings."""

import csv
import io
import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from datetime import tzinfo
from functools import cached_property
from itertools import chain, islice
from typing import TextIO

from ..schema.errors import InputError
from ..schema.limits import MAX_RECORD_BYTES
from .files import DamageError, Source, is_workbook
from .times import AmbiguousError, parse_time, shows_day_first

csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))

_DELIMITERS = ",;\t|"
_MAX_TITLE_LINES = 50
_END_MARK = "\udc00"  # no UTF-8 text holds it
ESCAPED_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")
_MISSING = frozenset({"", "-", "na", "n/a", "#n/a", "null", "none"})
_SPACERS = "'\u2019 \u00a0\u202f"  # which only ever group digits
_NUMBER_WITH = {
    mark: re.compile(
        rf"[-+]?(?:[1-9]\d{{0,2}}(?:[{group}{_SPACERS}]\d{{3}})+|\d+)(?:[{mark}]\d+)?"
        r"(?:[eE][-+]?\d+)?"
    )
    for mark, group in (".,", ",.")
}
"""By decimal mark."""


def heading_key(heading: str) -> str:
    """What is left of a heading without case, spaces and punctuation."""
    return "".join(filter(str.isalnum, heading.casefold()))


def as_text(cell: str) -> str:
    """A cell that no spreadsheet will run as a formula. `Sheet.rows` undoes it."""
    return f"'{cell}" if cell.startswith(ESCAPED_STARTS) else cell


def require_text(source: Source) -> None:
    """Explains the two ways in which Excel saves a file that is meant to be CSV and is not."""
    if is_workbook(source.head):
        raise InputError(f"{source.name}: this is a workbook; save the sheet as CSV UTF-8")
    if source.head.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise InputError(f"{source.name}: this text is UTF-16; save it as UTF-8")


class Sheet:
    """A CSV file's rows, with each wanted column under one name whatever its heading."""

    def __init__(
        self,
        source: Source,
        delimiter: str,
        title_lines: int,
        headings: Sequence[str],
        names: Sequence[str | None],
    ) -> None:
        self.source, self.delimiter = source, delimiter
        self.headings = [heading.strip() for heading in headings]  # all of them, as written
        self._title_lines, self._names = title_lines, names
        self.columns = {name: place for place, name in enumerate(names) if name}
        self.line = 0  # of the latest row

    @staticmethod
    def find(
        source: Source, names: Mapping[str, str], suffices: Callable[[Collection[str]], bool]
    ) -> "Sheet | None":
        """The sheet below the first line whose columns suffice.

        `names` maps headings to columns. Of two headings for a column, the earlier there wins.
        """
        ranked = {heading_key(heading): name for heading, name in names.items()}
        lines = io.StringIO(source.head.decode("utf-8-sig", errors="replace"), newline=None)
        for number, line in enumerate(islice(lines, _MAX_TITLE_LINES)):
            for delimiter in sorted(_DELIMITERS, key=line.count, reverse=True):
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
                keys = [heading_key(cell) for cell in cells]
                chosen = {ranked[key]: key for key in reversed(ranked) if key in keys}
                if not suffices(chosen):
                    continue
                if twice := [cell for key, cell in zip(keys, cells, strict=True)
                             if key in chosen.values() and keys.count(key) > 1]:  # fmt: skip
                    raise InputError(
                        f"{source.name}: line {number + 1}: two columns are headed "
                        f"{twice[0].strip()!r}; remove one"
                    )
                found = [ranked[key] if key in chosen.values() else None for key in keys]
                return Sheet(source, delimiter, number, cells, found)
        return None

    def rows(self) -> Iterator[dict[str, str]]:
        """A row that ends early lacks its last columns."""
        for line, cells in self._cells():
            self.line = line
            if any(cells[len(self._names) :]):
                raise self.error(
                    f"{len(cells)} cells under {len(self._names)} headings; "
                    f"put quotes around a value that holds {self.delimiter!r}"
                )
            yield {
                name: cell[1:] if cell[:1] == "'" and cell.startswith(ESCAPED_STARTS, 1) else cell
                for name, cell in zip(self._names, cells, strict=False)
                if name
            }

    def error(self, fault: object) -> InputError:
        return InputError(f"{self.source.name}: line {self.line:,}: {fault}")

    def time(self, cell: str, zone: tzinfo | None) -> int | None:
        try:
            return parse_time(cell, zone, lambda: self._day_first)
        except AmbiguousError as error:
            raise self.error(error) from None

    def number(self, cell: str) -> float:
        """NaN for a blank; ValueError for a word."""
        if "," not in cell and (cell[-4:-3] != "." or self.delimiter == ","):
            try:
                return float(cell)
            except ValueError:
                if cell.lower() in _MISSING:
                    return math.nan
        return float(self.plain_number(cell))

    def plain_number(self, cell: str) -> str:
        """A number with a decimal point and no grouping. Other text stays as it is."""
        text = cell.replace("\u2212", "-")
        marks = _decimal_marks(text)
        if not marks or text.lstrip("+-").isdigit():
            return text if marks else cell
        mark = marks[0] if len(marks) == 1 or not {".", ","} & set(text) else self._decimal_mark
        if mark is None and "." in text and self.delimiter != ";":
            mark = "."
        if mark is None:
            raise self.error(
                f"{cell!r} may be a fraction or thousands; save numbers with a decimal point, "
                "without separators, and with commas between cells"
            )
        return re.sub(rf"[^-+\deE{mark}]", "", text).replace(mark, ".")

    @cached_property
    def _decimal_mark(self) -> str | None:
        proofs = (_decimal_marks(cell) for cell in self._wanted_cells())
        return next((marks[0] for marks in proofs if len(marks) == 1), None)

    @cached_property
    def _day_first(self) -> bool | None:
        proofs = (shows_day_first(cell) for cell in self._wanted_cells())
        return next((proof for proof in proofs if proof is not None), None)

    def _wanted_cells(self) -> Iterator[str]:
        for _, cells in self._cells():
            yield from (cell for name, cell in zip(self._names, cells, strict=False) if name)

    def _cells(self) -> Iterator[tuple[int, list[str]]]:
        with self.source.open() as stream:
            text = io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape", newline="")
            # The end mark lands inside a cell only if a quote has swallowed the rest of the file.
            lines = chain(islice(self._lines(text), self._title_lines, None), [_END_MARK])
            reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)
            try:
                headings = [cell.strip() for cell in next(reader, [])]
                line = self._title_lines + reader.line_num
                for row in reader:
                    if row and row[-1].endswith(_END_MARK):
                        if row == [_END_MARK]:
                            return
                        raise DamageError(
                            f"{self.source.name}: line {line + 1:,}: a quote is never closed; "
                            "close it, or copy the file again if it was cut short"
                        )
                    line, cells = self._title_lines + reader.line_num, [c.strip() for c in row]
                    # Files joined with `cat` repeat their headings, with any byte-order mark.
                    if any(cells) and [cells[0].lstrip("\ufeff"), *cells[1:]] != headings:
                        yield line, cells
            except csv.Error:
                self.line = self._title_lines + reader.line_num
                raise self.error("a cell is over 1 MiB long; look for a stray quote") from None

    def _lines(self, text: TextIO) -> Iterator[str]:
        number = 0
        try:
            while line := text.readline(MAX_RECORD_BYTES + 1):
                number += 1
                if len(line) > MAX_RECORD_BYTES:
                    fault = "over 1 MiB long; remove it"
                elif not line.isascii() and re.search("[\udc80-\udcff]", line):
                    fault = "not UTF-8; save the file as CSV UTF-8"
                else:
                    yield line
                    continue
                raise InputError(f"{self.source.name}: line {number:,}: {fault}")
        except EOFError:
            raise DamageError(
                f"{self.source.name}: cut short after line {number:,}; copy or download it again"
            ) from None


def _decimal_marks(cell: str) -> list[str]:
    """The decimal marks under which `cell` is a number."""
    return [mark for mark, form in _NUMBER_WITH.items() if len(cell) < 50 and form.fullmatch(cell)]
