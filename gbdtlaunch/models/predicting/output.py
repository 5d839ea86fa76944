"""Write predictions to a CSV or Parquet file."""

import os
import re
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

from ...common.errors import Refused
from ...store import workspace
from ...store.overwriting import check_output

_PARQUET = (".parquet", ".parq", ".pq", ".pqt")
# Any other name gets CSV, as scores.txt or scores.2024-06 should.
_OTHER_FORMATS = re.compile(
    r"(?i)\.(7z|br|bz2?|gz|gzip|lz4|lzma|rar|snappy|sz|tar|tgz|xz|z|zip|zst|zstd"
    r"|arff|arrows?|avro|db|duckdb|dta|feather|ftr|h5|hdf5?|html?|ipc|joblib|json|jsonl|libsvm|mat"
    r"|md|msgpack|nc|ndjson|np[yz]|ods|orc|pdf|pickle|pkl|psv|rdata|rds|sas7bdat|sav|sqlite3?|svm"
    r"|tab|tsv|ubj|xls[bmx]?|xml|ya?ml)"
)


def output_path(name: str) -> Path:
    if "://" in name:
        cause = "one file of predictions can be written only on this machine"
        raise Refused(cause, name, "Give --out a path, or a prefix such as s3://bucket/scores/.")
    out = workspace.absolute(name)
    if out.is_dir():
        cause = "the predictions could not be written (this is a folder)"
        raise Refused(cause, str(out), "Give --out a file's name, or end it in / for parts.")
    # Overwriting a model is the worse mistake, so it is reported before a wrong suffix.
    check_output(out, [], "Give --out another file.")
    check_suffix(out.suffix, str(out))
    folder = next(filter(os.path.exists, out.parents))
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise unwritable(str(out), OSError(f"{folder} is not a folder that you may write in"))
    return out


def check_suffix(suffix: str, place: str) -> None:
    if _OTHER_FORMATS.fullmatch(suffix):
        cause = f"predictions cannot be written as {suffix}"
        raise Refused(cause, place, "End the name in .csv or .parquet.")


def is_parquet(suffix: str) -> bool:
    return suffix.lower() in _PARQUET


def writer_for(suffix: str) -> Callable[[Iterator[Any], BinaryIO], tuple[int, list[str]]]:
    if is_parquet(suffix):
        return _write_parquet
    from .csv_output import write_csv  # loads polars

    return write_csv


def write_predictions(batches: Iterator[Any], out: Path) -> tuple[int, list[str]]:
    """Write Arrow batches atomically, and return the row count and any notices."""
    partial = out.with_name(f".{out.name}.{os.getpid()}")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                written = writer_for(out.suffix)(batches, file)
            partial.replace(out)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise unwritable(str(out), error) from error
    return written


def unwritable(place: str, error: OSError) -> Refused:
    cause = f"the predictions could not be written ({error.strerror or error})"
    return Refused(cause, place, "Give --out a writable location with enough free space.")


def _write_parquet(batches: Iterator[Any], file: BinaryIO) -> tuple[int, list[str]]:
    from pyarrow import parquet

    first, rows = next(batches), 0
    # Scores hardly repeat or compress, and statistics would make a wide file's footer large.
    options = {"use_dictionary": [f.name for f in first.schema if f.type != pa.float32()]}
    with parquet.ParquetWriter(file, first.schema, write_statistics=False, **options) as writer:
        for batch in chain([first], batches):
            writer.write_batch(batch)
            rows += len(batch)
    return rows, []
