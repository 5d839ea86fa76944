"""One Parquet file of an Iceberg table, with the table's columns and without deleted rows."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Any

from ....common.errors import Refused
from ....common.executor import Shared
from ..base import import_client
from ..files import Content
from .warehouse import Warehouse

_BATCH_CELLS = 2**21


@dataclass(frozen=True)
class Layout:
    """What all the files of a snapshot share. It is JSON, so a worker can load it with no extra."""

    schema: str
    name_mapping: str | None  # gives ids to the columns of files that have none
    format_version: int


@dataclass(frozen=True)
class DataFile:
    warehouse: Warehouse
    layout: Layout
    location: str
    size: int
    rows: int
    constants: Mapping[int, Any]  # by column id, partition values, which a file may leave out
    deletes: Sequence[str]  # the files of position deletes
    vectors: Sequence[str]  # the Puffin files that have a deletion vector for this one
    unclear: Mapping[int, str]  # the columns that cannot be told by their name alone

    @contextmanager
    def fetch(self, shared: Shared) -> Iterator[Any]:
        """The file itself if it can be read as it is, or else an Arrow stream of its rows."""
        import_client("pyiceberg", "iceberg", self.warehouse.place)
        import pyarrow as pa

        with self.warehouse.errors_as_refused():
            content = self.warehouse.content(self.location, self.size, shared)
            with _parquet(content) as file:
                stored, is_plain = self._schema_of(file, content.name)
        if is_plain and not (self.deletes or self.vectors):
            yield content
        else:
            first = next(batches := self._batches(content, stored))
            yield pa.RecordBatchReader.from_batches(first.schema, chain([first], batches))

    def _schema_of(self, file: Any, name: str) -> tuple[Any, bool]:
        """The file's Iceberg schema, and whether its columns are just the table's."""
        from pyiceberg.io.pyarrow import pyarrow_to_schema

        if file.metadata.num_rows != self.rows:
            cause = f"it has {file.metadata.num_rows:,} rows, and its table says {self.rows:,}"
            raise Refused(cause, name, "Restore the file that the table was written with.")
        arrow, (table, mapping) = file.schema_arrow, _parsed(self.layout)
        version = self.layout.format_version
        stored = pyarrow_to_schema(arrow, mapping, version < 3, version)
        has_ids = all(b"PARQUET:field_id" in (field.metadata or {}) for field in arrow)
        if not has_ids and (unclear := self.unclear.keys() & stored.field_ids):
            column = self.unclear[min(unclear)]
            cause = f"it has no field ids, and {column!r} has been the name of two columns"
            raise Refused(cause, name, "Rewrite the table's data files.")
        # pandas' metadata would make a column an index, or a category, in this file alone.
        return stored, _columns(stored) == _columns(table) and not arrow.pandas_metadata

    def _batches(self, content: Content, stored: Any) -> Iterator[Any]:
        import numpy as np
        import pyarrow as pa
        from pyiceberg.io.pyarrow import ArrowAccessor, ArrowProjectionVisitor
        from pyiceberg.schema import visit_with_partner

        with self.warehouse.errors_as_refused(), _parquet(content) as file:
            table, _ = _parsed(self.layout)
            projection = ArrowProjectionVisitor(
                stored,
                downcast_ns_timestamp_to_us=self.layout.format_version < 3,
                projected_missing_fields=dict(self.constants),
                allow_timestamp_tz_mismatch=True,
            )
            is_kept, done = np.ones(self.rows, bool), 0
            for positions in self._deleted():
                is_kept[positions.to_numpy()] = False
            size = max(1, _BATCH_CELLS // max(len(file.schema), 32))
            for batch in file.iter_batches(size, use_threads=False):
                rows = visit_with_partner(table, batch, projection, ArrowAccessor(stored))
                yield pa.RecordBatch.from_struct_array(rows).filter(is_kept[done:][: len(batch)])
                done += len(batch)

    def _deleted(self) -> Iterator[Any]:
        import pyarrow as pa
        from pyarrow import parquet

        ours = [("file_path", "=", self.location)]
        for location in self.deletes:
            source = pa.BufferReader(self.warehouse.read(location))
            yield parquet.read_table(source, columns=["pos"], filters=ours)["pos"]
        for location in self.vectors:
            vector = vectors_in(self.warehouse.read(location))[self.location]
            yield vector.to_vector().cast(pa.int64())


def vectors_in(puffin: bytes) -> dict[str, Any]:
    """A Puffin file's deletion vectors, by the data file that each is for."""
    from pyiceberg.table.deletion_vector import deletion_vectors_from_puffin_file
    from pyiceberg.table.puffin import PuffinFile

    vectors = deletion_vectors_from_puffin_file(PuffinFile(puffin))
    return {each.referenced_data_file: each for each in vectors}


@contextmanager
def _parquet(content: Content) -> Iterator[Any]:
    from pyarrow import parquet

    with content.open_arrow() as source:
        yield parquet.ParquetFile(
            source,
            buffer_size=2**20,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",
            page_checksum_verification=True,
        )


@lru_cache(maxsize=4)
def _parsed(layout: Layout) -> tuple[Any, Any]:
    from pyiceberg.schema import Schema
    from pyiceberg.table.name_mapping import parse_mapping_from_json

    mapping = layout.name_mapping and parse_mapping_from_json(layout.name_mapping)
    return Schema.model_validate_json(layout.schema), mapping


def _columns(schema: Any) -> list[tuple[int, str, Any]]:
    """Each field in order, nested ones too: its id, its name and any primitive type."""
    fields = ((name, schema.find_field(name)) for name in schema.column_names)
    return [(f.field_id, name, f.field_type.is_primitive and f.field_type) for name, f in fields]
