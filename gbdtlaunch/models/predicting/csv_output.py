"""Predictions as CSV, with any text that a spreadsheet would run made harmless."""

from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import polars as pl
import pyarrow as pa

from ...common.errors import Refused
from ...common.text import FORMULA, HARMLESS
from ...data.readers.arrow_types import is_binary, stored_as
from ...data.readers.spellings import unique_names


def write_csv(batches: Iterator[Any], file: BinaryIO) -> tuple[int, list[str]]:
    rows, escaped = 0, dict[str, None]()
    for number, batch in enumerate(batches):
        frame = _as_frame(batch)
        for name in [name for name, kind in frame.schema.items() if kind == pl.String]:
            if (safe := _escaped(frame[name])) is not None:
                frame = frame.with_columns(safe.alias(name))
                escaped[name] = None
        if not number and (names := _escaped(pl.Series(frame.columns))) is not None:
            escaped |= dict.fromkeys(sorted(set(frame.columns) - set(names)))
            frame.columns = unique_names(names.to_list())
        frame.write_csv(file, include_header=not number)
        rows += len(frame)
    return rows, [
        f"In {name!r}, text that a spreadsheet would run as formulas starts with ' in the CSV; "
        "a .parquet file has it as it is."
        for name in escaped
    ]


def _as_frame(batch: Any) -> pl.DataFrame:
    for field in batch.schema:
        kind = field.type
        has_no_text = stored_as(kind) in ("vector", None) or is_binary(kind)
        if has_no_text or pa.types.is_duration(kind) or hasattr(kind, "storage_type"):
            cause = f"CSV cannot hold the column {field.name!r}, of type {kind}"
            raise Refused(cause, "--carry", "End --out in .parquet, or leave the column out.")
    return pl.DataFrame(batch)


def _escaped(cells: pl.Series) -> pl.Series | None:
    """The cells with an apostrophe before each formula, or None if there is no formula."""
    risky = cells.str.contains(FORMULA) & ~cells.str.contains(HARMLESS)
    return ("'" + cells).zip_with(risky.fill_null(False), cells) if risky.any() else None


def read_csv(content: bytes, text_columns: Sequence[int]) -> pl.DataFrame:
    """Read predictions back. The `text_columns` stay text, so 007 does not become 7."""
    names = pl.read_csv(content, n_rows=1, infer_schema=False).columns
    as_text = {names[position]: pl.String for position in text_columns}
    return pl.read_csv(content, infer_schema_length=None, schema_overrides=as_text)
