"""Tables through polars: Parquet files in, and CSV that a spreadsheet cannot run out."""

import re
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from ..schema.errors import InputError
from .files import Source, temporary_copy
from .sheets import ESCAPED_STARTS


@contextmanager
def parquet_table(source: Source) -> Generator[pl.LazyFrame]:
    """Collect it inside the block, where damage gets an error that names the file."""
    with temporary_copy(source) as copy:
        try:
            yield pl.scan_parquet(copy.name, glob=False)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            reason = str(error).partition("\n")[0]
            raise InputError(
                f"{source.name}: not a whole Parquet file ({reason}); copy it again"
            ) from None


def inert(columns: pl.Expr) -> pl.Expr:
    """`sheets.as_text`, for whole columns."""
    return columns.str.replace(f"^([{re.escape(''.join(ESCAPED_STARTS))}])", "'$1")


def write_figures(table: pl.DataFrame, path: Path) -> None:
    text = table.with_columns(inert(pl.col(pl.String))).write_csv(float_precision=6)
    path.write_text(text, "utf-8")
