"""The messages of a topic: JSON objects, or Arrow IPC. A key that a message lacks is missing."""

import codecs
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from ....common.errors import Refused
from ....common.executor import Shared
from ...sources.files import Messages
from .. import arrays, base
from ..names import is_unnamed_index
from .frames import FILE_MAGIC, STREAM_MAGIC
from .jsonl import chunk_of_lines
from .staged import KEYS, Chunk, StagedReader

_REMEDY = "Send JSON objects or Arrow IPC."
_TOMBSTONES = (
    "Messages with no value (tombstones) are skipped. Their keys' other messages are read."
)
_REGISTRY_HEADER = 5  # a zero and a schema's id, which Schema Registry's producers put first
_MOST_TABLES = 4096  # waiting to be joined: each takes far more memory than a row's bytes


def open_messages(
    messages: Messages, shared: Shared, name: str
) -> tuple[StagedReader | None, list[str]]:
    """Stage the rows, numbered from 1. Return their reader, if there are any, and notices."""
    staging, has_tombstones = _Staging(shared, name), False
    for offset, value in messages.values:
        if not value:
            has_tombstones = True
        elif value.startswith((STREAM_MAGIC, FILE_MAGIC)) and (tables := _tables(value)):
            staging.add_tables(tables)
        else:
            staging.add_lines(_lines(value), offset)
    staging.flush()
    reader = StagedReader(staging.chunks, allows_missing_columns=True)
    if staging.rows and not reader.width:
        raise Refused("no message is a JSON object with a key, or an Arrow table", name, _REMEDY)
    return reader if reader.width else None, [_TOMBSTONES] * has_tombstones


class _Staging:
    """Gathers lines of JSON, or else tables, and writes a chunk whenever it has enough."""

    def __init__(self, shared: Shared, name: str) -> None:
        self._shared, self._name = shared, name
        self.chunks: list[Chunk] = []
        self.rows = self._bytes = 0  # rows that are staged or faulty, and bytes that wait
        self._lines: list[bytes] = []
        self._offsets: list[int] = []
        self._tables: list[Any] = []

    def add_lines(self, lines: Iterable[bytes], offset: int) -> None:
        if self._tables or self._bytes >= base.SPLIT_BYTES:
            self.flush()
        for line in lines:
            self._lines.append(line)
            self._offsets.append(offset)
            self._bytes += len(line)

    def add_tables(self, tables: list[Any]) -> None:
        if self._lines or self._bytes >= base.SPLIT_BYTES or len(self._tables) >= _MOST_TABLES:
            self.flush()
        self._tables += tables
        self._bytes += sum(table.get_total_buffer_size() for table in tables)

    def flush(self) -> None:
        if self._lines:
            self._stage_lines()
        for table in _joined(self._tables):
            keys = arrays.from_numpy(np.arange(len(table)) + self.rows + 1)
            self.chunks.append(Chunk.of(table.append_column(KEYS, keys), self._shared, self._name))
            self.rows += len(table)
        self._lines, self._offsets, self._tables, self._bytes = [], [], [], 0

    def _stage_lines(self) -> None:
        first = self.rows + 1
        chunk = chunk_of_lines(b"\n".join(self._lines), first, self._shared, self._name)
        cause = "the message at offset {} is neither a JSON object nor whole Arrow IPC".format
        chunk.faults = [
            replace(fault, cause=cause(self._offsets[fault.key - first]), remedy=_REMEDY)
            for fault in chunk.faults
        ]
        self.chunks.append(chunk)
        self.rows += len(self._lines)


def _lines(value: bytes) -> list[bytes]:
    """A line for each object of a message. One that is not JSON gives a line that is not."""
    if value[0] == 0 and value.startswith(b"{", _REGISTRY_HEADER):
        value = value[_REGISTRY_HEADER:]
    value = value.removeprefix(codecs.BOM_UTF8).strip()
    if value.startswith(b"{") and b"\n" not in value:
        return [value]
    with suppress(ValueError, RecursionError):
        found = json.loads(value)
        return [json.dumps(each).encode() for each in (found if type(found) is list else [found])]
    lines = list(filter(None, map(bytes.strip, value.split(b"\n"))))
    if lines and all(line.startswith(b"{") and line.endswith(b"}") for line in lines):
        return lines
    return [repr(value).encode()]


def _tables(value: bytes) -> list[Any]:
    """Every batch of an IPC file, or of one or more streams. Nothing if any is damaged."""
    source, tables = pa.BufferReader(value), []
    try:
        if value.startswith(FILE_MAGIC):
            tables.append(pa.ipc.open_file(source).read_all())
        else:
            while source.tell() < len(value):
                tables.append(pa.ipc.open_stream(source).read_all())
        for table in tables:
            table.validate(full=True)
    except (pa.ArrowException, OSError, UnicodeError):
        return []
    return tables


def _joined(tables: list[Any]) -> Iterator[Any]:
    """Join tables into one, or if a column's types differ, into one for each run of a schema."""
    try:
        joined = [pa.concat_tables(tables, promote_options="default")] if tables else []
    except pa.ArrowException:
        joined = [pa.concat_tables(run) for _, run in groupby(tables, lambda each: each.schema)]
    for table in joined:
        index = [name for name in table.column_names if is_unnamed_index(name)]
        yield table.drop_columns(index).combine_chunks()
