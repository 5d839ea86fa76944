"""Apply a fitted schema to a batch. Sharding and prediction both use this one encoder."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...common.text import count
from ..readers import arrays, arrow_types
from ..readers.arrays import Array
from ..readers.batch import Batch
from .cells.calendars import calendar_of
from .cells.decoder import Decoder
from .cells.vectors import SparseRows
from .cells.words import Dictionary
from .ids import IdTables, Keys
from .schema import Column, Schema


@dataclass
class Span:
    """A run of adjacent columns in the batch's text, whose numbers need no parsing."""

    first: int
    last: int


@dataclass(frozen=True)
class Lookup:
    """A column of ids whose numbers are yet to be looked up."""

    column: str
    keys: Keys


# Some features, side by side: an Arrow array of numbers or of their text, a dense or a sparse
# matrix, or a Span.
Block: TypeAlias = Array | NDArray[np.floating] | SparseRows | Span


class Encoder:
    def __init__(self, schema: Schema, id_tables: IdTables | None = None) -> None:
        self.schema, self.id_tables = schema, id_tables or {}
        self._dictionaries = {
            column.name: Dictionary(column.categories, schema.rules, column.rare)
            for column in schema.inputs
            if column.categories is not None
        }
        self._stored_zeros = {
            column.name: np.array(column.stored_zeros, np.int64)
            for column in schema.inputs
            if column.stored_zeros is not None
        }
        runs = (list(run) for _, run in groupby(schema.inputs, lambda each: each.kind == "number"))
        self._runs = [(run, [each.name for each in run if each.kind == "number"]) for run in runs]

    def blocks(self, decoder: Decoder, leading: Sequence[Block] = ()) -> list[Block]:
        """The features in order, after some `leading` columns. Faults are left in the decoder."""
        blocks = self.decoded(decoder, leading)
        return [self._id_numbers(b, decoder) if isinstance(b, Lookup) else b for b in blocks]

    def _id_numbers(self, lookup: Lookup, decoder: Decoder) -> Block:
        table = self.id_tables[lookup.column]
        places = table.places(lookup.keys)
        if unseen := int(np.count_nonzero(places < 0)):
            decoder.unseen[lookup.column] += unseen
        return table.values.take(places, axis=0)

    def looked_up(self, blocks: Sequence[Block | Lookup]) -> list[Block]:
        tables = self.id_tables
        return [tables[b.column].look_up(b.keys) if isinstance(b, Lookup) else b for b in blocks]

    def decoded(self, decoder: Decoder, leading: Sequence[Block] = ()) -> list[Block | Lookup]:
        """Like `blocks`, but leave ids as Lookups. This finds every fault without the id tables."""
        blocks: list[Block | Lookup] = []
        for block in (*leading, *self._features(decoder)):
            last = blocks[-1] if blocks else None
            if isinstance(block, Span) and isinstance(last, Span) and block.first == last.last + 1:
                last.last = block.last
            else:
                blocks.append(block)
        return blocks

    def matrix(self, decoder: Decoder) -> Any:
        """The features as float32: an array, or a CSR matrix if the schema is sparse."""
        join = as_csr if self.schema.is_sparse else as_matrix
        return join(self.blocks(decoder), decoder.batch)

    def offsets(self, decoder: Decoder) -> NDArray[np.float32] | None:
        """Each row's base margin, if the model has an offset."""
        if self.schema.offset is None:
            return None
        with np.errstate(over="ignore"):  # such a row has a fault already
            return arrays.floats(read_offsets(decoder, self.schema.offset), np.float32)

    def _inputs(self, decoder: Decoder) -> Iterator[Column | Span]:
        """The input columns, with one Span for a run of numbers that the text has side by side."""
        for run, numeric in self._runs:
            first = decoder.plain_position(numeric[0]) if numeric else None
            if first is not None and (
                decoder.plain_positions(numeric) == list(range(first, first + len(run)))
            ):
                yield Span(first, first + len(run) - 1)
            else:
                yield from run

    def _features(self, decoder: Decoder) -> Iterator[Block | Lookup]:
        days: dict[str, NDArray[np.floating]] = {}
        for column in self._inputs(decoder):
            if isinstance(column, Span):
                yield column
                continue
            name, kind = column.name, column.kind
            if name in decoder.batch.floats:
                if column.calendar:
                    days[name] = decoder.batch.floats[name][:, 0]
                yield decoder.batch.floats[name]
            elif kind == "number":
                yield numbers(decoder, name)
            elif kind == "text":
                yield decoder.codes(name, self._dictionaries[name], self.schema.rules)
            elif kind == "boolean":
                yield decoder.boolean(name)
            elif kind == "date":
                parts = arrow_types.days_and_seconds(decoder.moment(name))
                if column.calendar:
                    days[name] = arrays.floats(parts[0])
                yield from parts[: 1 + column.has_time]
            elif column.is_id:
                yield Lookup(name, decoder.id_keys(name))
            elif column.sparse:
                yield decoder.sparse_vector(name, column.size or 0, self._stored_zeros.get(name))
            else:
                yield decoder.vector(name, column.size or 0)
        for each in days.values():
            yield from calendar_of(each)


def unseen_notices(schema: Schema, unseen: Mapping[str, int]) -> list[str]:
    """Tell the user how the cells that were new to training have been read."""

    def fate(column: Column) -> str:
        if column.sparse:
            return f"past training's {column.feature_count:,} features, ignored"
        if column.is_id:
            return f"of unseen ids, read as {'0' if column.kind == 'count' else 'the overall mean'}"
        return "of unseen categories, read as missing"

    return [
        f"{column.name!r} has {count(unseen[column.name], 'cell')} {fate(column)}."
        for column in schema.inputs
        if column.name in unseen
    ]


def numbers(decoder: Decoder, name: str) -> Block:
    position = decoder.plain_position(name)
    return decoder.number(name) if position is None else Span(position, position)


def read_offsets(decoder: Decoder, name: str) -> Array:
    offsets = decoder.number(name)
    decoder.require(np.isnan(arrays.floats(offsets)), name, "offset")
    return offsets


def width_of(block: Block) -> int:
    if isinstance(block, Span):
        return block.last - block.first + 1
    return block.shape[1] if isinstance(block, np.ndarray) else 1


def as_csr(blocks: Sequence[Block], batch: Batch) -> Any:
    """A CSR matrix, which omits missing cells and stores zeros."""
    from scipy.sparse import hstack  # slow to import

    parts: list[Any] = []
    for is_sparse, group in groupby(blocks, lambda block: isinstance(block, SparseRows)):
        run = list(group)
        parts += run if is_sparse else [SparseRows.of(as_matrix(run, batch))]
    matrices = [part.as_csr() for part in parts]
    return hstack(matrices, format="csr") if len(matrices) > 1 else matrices[0]


def as_matrix(blocks: Sequence[Block], batch: Batch) -> NDArray[np.float32]:
    """Join blocks into a dense matrix, with NaN for missing cells. It may be column-major."""
    spans = [block for block in blocks if isinstance(block, Span)]
    if spans and batch.cells:
        parsed = batch.cells.floats([p for span in spans for p in range(span.first, span.last + 1)])
        if len(spans) == len(blocks):
            return parsed
    shape = len(batch), sum(map(width_of, blocks))
    matrix = np.empty(shape, np.float32) if spans else _column_major(*shape)
    done = taken = 0
    with np.errstate(over="ignore"):  # such a row has a fault already
        for block in blocks:
            width = width_of(block)
            if isinstance(block, Span):
                matrix[:, done : done + width] = parsed[:, taken : taken + width]
                taken += width
            elif isinstance(block, np.ndarray):
                matrix[:, done : done + width] = block
            else:
                matrix[:, done] = arrays.floats(block, np.float32)
            done += width
    return matrix


def _column_major(rows: int, columns: int) -> NDArray[np.float32]:
    """An empty matrix whose rows are quick to read too.

    Columns that lie a power of two apart compete for one set of the CPU's cache, and reading by
    row then takes five times as long. A cache line of padding prevents that.
    """
    padding = 0 if rows % 256 else 16
    return np.empty((rows + padding, columns), np.float32, "F")[:rows]
