"""Rows staged on disk as Arrow chunks: those of a one-pass source, or the output of a step."""

import copy
import hashlib
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from ....common.executor import Executor, Shared
from ...sources.files import Content, stored
from .. import arrays, base
from ..arrays import Array
from ..arrow_types import Leaf
from ..base import Range, Reader, Request
from ..batch import PLACE_BITS, Batch, RowFault, row_keys
from ..spellings import Markers
from . import typed
from .delimited.cells import Cells
from .delimited.records import Syntax

# The column of row keys, stored when rows are not numbered consecutively. In it, and in a chunk's
# faults, file numbers are relative to the chunk's own file.
KEYS = "\0keys"
_LINES = "\0lines"  # the column of each row's text, in a chunk that has `PlainText`


@dataclass(frozen=True)
class PlainText:
    """Columns of plain numbers that stay in the lines of their text file.

    Parsing them, and printing them again for a shard, would be nearly all of a filter's cost.
    """

    positions: Mapping[str, int]
    width: int
    syntax: Syntax
    markers: Markers

    def add_to(self, batch: Batch, lines: Array, names: Iterable[str]) -> None:
        batch.cells = Cells.of(arrays.content(lines).tobytes(), self.width, self.syntax)
        batch.positions = {name: self.positions[name] for name in names}
        is_large = batch.cells.plain_columns(self.markers.spellings).large
        batch.large |= {name for name, position in batch.positions.items() if is_large[position]}
        batch.untyped |= batch.positions.keys()
        batch.numeric |= batch.positions.keys()


@dataclass
class Chunk:
    """Some staged rows. Chunks of one file may differ in their columns and types."""

    content: Content
    columns: typed.Columns
    rows: int
    faults: list[RowFault] = field(default_factory=list)
    kept: bytes | None = None  # a bitmap of the rows to keep, if some are dropped
    text: PlainText | None = None  # its columns are among `columns`, as nulls

    @classmethod
    def of(cls, rows: Any, shared: Shared, name: str) -> Self:
        """Write `rows`, an Arrow table, to a temporary file."""

        def write(path: Path) -> None:
            with pa.ipc.new_stream(str(path), rows.schema) as writer:
                writer.write_table(rows)

        schema = rows.schema
        for own in {KEYS, _LINES}.intersection(schema.names):
            schema = schema.remove(schema.get_field_index(own))
        columns = typed.Columns.of(schema)
        columns.check(name)
        return cls(stored(write, shared, name), columns, len(rows))

    @classmethod
    def with_lines(
        cls, rows: Any, lines: Array, text: PlainText, shared: Shared, name: str
    ) -> Self:
        return replace(cls.of(rows.append_column(_LINES, lines), shared, name), text=text)


def chunks_of(stream: Any, shared: Shared, name: str) -> list[Chunk]:
    """Stage an Arrow stream in chunks of equal size, whatever the size of its batches."""
    size, chunks = base.batch_rows(len(stream.schema)), []
    waiting: list[Any] = []
    rows = 0
    for batch in stream:
        while len(batch):
            waiting.append(batch.slice(0, size - rows))
            rows, batch = rows + len(waiting[-1]), batch.slice(len(waiting[-1]))
            if rows == size:
                chunks.append(Chunk.of(pa.Table.from_batches(waiting), shared, name))
                waiting, rows = [], 0
    if waiting or not chunks:
        chunks.append(Chunk.of(pa.Table.from_batches(waiting, stream.schema), shared, name))
    return chunks


class StagedReader(Reader):
    def __init__(self, chunks: Sequence[Chunk], allows_missing_columns: bool = False) -> None:
        self.chunks, self.allows_missing_columns = chunks, allows_missing_columns
        found: dict[tuple[str, ...], Leaf] = {}
        for columns in dict.fromkeys(chunk.columns for chunk in chunks):
            for leaf in columns.leaves:
                if leaf.path not in found or found[leaf.path].stored == "null":
                    found[leaf.path] = leaf
        self.leaves = sorted(found.values(), key=lambda leaf: leaf.is_struct)
        self.names = [leaf.name for leaf in self.leaves if not leaf.is_struct]
        self.width, self.index = len(self.names), chunks[0].columns.index if chunks else []
        self.firsts = np.cumsum([1, *(chunk.rows for chunk in chunks)]).tolist()
        self.skipped = 0  # the chunks before this reader's first, if it is narrowed

    def narrowed(self, start: int, end: int) -> Self:
        narrow = copy.copy(self)
        narrow.chunks, narrow.firsts = self.chunks[start:end], self.firsts[start:end]
        narrow.skipped = start
        return narrow

    @property
    def layout(self) -> Hashable:
        return tuple(leaf.path for leaf in self.leaves)

    def types(self, position: int) -> set[Any]:
        leaves = (chunk.columns.paths.get(self.leaves[position].path) for chunk in self.chunks)
        return {leaf.type for leaf in leaves if leaf}

    def ranges(self, file: int) -> list[Range]:
        return [
            Range(file, number, number + 1, chunk.content.size)
            for number, chunk in enumerate(self.chunks, self.skipped)
            if chunk.rows or chunk.faults
        ]

    def read(self, run: Sequence[tuple[Self, Range]], request: Request) -> Iterator[Batch]:
        batches = (b for reader, part in run for b in reader.batches(part, request))
        if any(chunk.text for reader, _ in run for chunk in reader.chunks):
            return batches  # lines are not joined: they were a batch of their file already
        return typed.coalesced(batches, base.batch_rows(len(request.columns)))

    def head(self, file: int, request: Request) -> Batch | None:
        batches = (b for r in self.ranges(file) for b in self.batches(r, request, typed.HEAD_ROWS))
        return next(filter(len, batches), None)

    def batches(self, part: Range, request: Request, most: int | None = None) -> Iterator[Batch]:
        number = part.start - self.skipped
        chunk, done = self.chunks[number], 0
        paths = {name: self.leaves[position].path for name, position in request.columns.items()}
        wanted = {name: chunk.columns.paths.get(path) for name, path in paths.items()}
        in_text = [name for name in wanted if chunk.text and name in chunk.text.positions]
        for name in in_text:
            del wanted[name]
        if chunk.faults:
            nothing = dict.fromkeys(wanted, pa.nulls(0))
            shown = chunk.faults[: request.fault_limit]
            faults = [replace(f, key=f.key + (part.file << PLACE_BITS)) for f in shown]
            yield Batch(np.empty(0, np.int64), nothing, faults=faults)
        with chunk.content.open_arrow(mapped=True) as source:
            for rows in pa.ipc.open_stream(source):
                first, done = done, done + len(rows)
                if KEYS in rows.schema.names:
                    keys = row_keys(part.file, arrays.to_numpy(rows[KEYS], np.int64))
                else:
                    keys = row_keys(part.file, np.arange(first, done) + self.firsts[number])
                if chunk.kept is not None:
                    kept = np.unpackbits(np.frombuffer(chunk.kept, np.uint8))[first:done] > 0
                    rows, keys = rows.filter(arrays.from_numpy(kept)), keys[kept]
                batch = typed.as_batch(rows[:most], keys[:most], wanted, request)
                if chunk.text and in_text:
                    chunk.text.add_to(batch, rows[_LINES][:most], in_text)
                yield batch


def sha256(chunks: Sequence[Chunk], executor: Executor) -> str:
    digest, contents = hashlib.sha256(), [chunk.content for chunk in chunks]
    for chunk, its in zip(chunks, executor.map(Content.sha256, contents, "Hashing"), strict=True):
        digest.update(its.encode() + (chunk.kept or b""))
    return digest.hexdigest()
