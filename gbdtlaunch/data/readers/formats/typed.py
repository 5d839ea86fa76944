"""What the readers of typed formats share: their columns, and conversion to `Batch`."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from ....common.errors import Refused
from .. import arrow_types
from ..arrays import Integers
from ..arrow_types import Leaf
from ..base import Request, check_width
from ..batch import Batch
from ..names import is_unnamed_index

HEAD_ROWS = 32


class Columns:
    """The columns of an Arrow schema."""

    def __init__(self, schema: Any) -> None:
        self._schema = schema
        try:
            stored = dict(json.loads((schema.metadata or {})[b"pandas"]))
        except (KeyError, TypeError, ValueError):  # absent, or not pandas' own
            stored = {}
        self.index = [name for name in stored.get("index_columns", []) if isinstance(name, str)]
        # Parquet keeps only string categories as dictionaries. pandas' metadata names the rest.
        described = stored.get("columns", [])
        declared = {c.get("field_name") for c in described if c.get("pandas_type") == "categorical"}
        found = [
            replace(leaf, categorical=True) if leaf.name in declared else leaf
            for field in schema
            if not (field.name in self.index and is_unnamed_index(field.name))
            for leaf in arrow_types.leaves(field)
        ]
        self.leaves = sorted(found, key=lambda leaf: leaf.is_struct)
        self.names = [leaf.name for leaf in found if not leaf.is_struct]
        self.paths = {leaf.path: leaf for leaf in found}
        self.repeated = [path for path, n in Counter(leaf.path for leaf in found).items() if n > 1]

    @staticmethod
    def of(schema: Any) -> "Columns":
        return _columns(schema.serialize().to_pybytes())

    def __reduce__(self) -> tuple[Any, ...]:
        """Unpickle through the cache, so equal columns from different workers are one object."""
        return Columns.of, (self._schema,)

    def check(self, place: str) -> None:
        check_width(len(self.names), place)
        if self.repeated:
            cause = f"two columns have one name, {'.'.join(self.repeated[0])!r}"
            raise Refused(cause, place, "Give each a name of its own.")


@lru_cache(maxsize=16)  # the parts of a table mostly have one schema
def _columns(serialized: bytes) -> Columns:
    return Columns(pa.ipc.read_schema(pa.py_buffer(serialized)))


def is_skimmed(name: str, leaf: Leaf, request: Request) -> bool:
    return name in request.skim and leaf.stored == "number" and not leaf.categorical


def as_batch(
    rows: Any, keys: Integers, wanted: Mapping[str, Leaf | None], request: Request
) -> Batch:
    """Convert an Arrow batch to a `Batch`. A column whose leaf is None is filled with nulls."""
    batch, top = Batch(keys), dict(zip(rows.schema.names, rows.columns, strict=True))
    for name, leaf in wanted.items():
        if leaf is None:
            batch.columns[name] = pa.nulls(len(keys))
        elif is_skimmed(name, leaf, request):
            batch.numeric.add(name)
        else:
            column = arrow_types.column_at(top[leaf.path[0]], leaf.path[1:])
            batch.columns[name] = arrow_types.simplified(column) if leaf.stored else column
            if name in request.verbatim:
                batch.verbatim[name] = column
            if leaf.untyped:
                batch.untyped.add(name)
    return batch


def coalesced(batches: Iterable[Batch], rows: int) -> Iterator[Batch]:
    """Join small batches of equal types into batches of about `rows` rows."""
    for _, alike in groupby(batches, _types):
        waiting: list[Batch] = []
        size = 0
        for batch in alike:
            waiting.append(batch)
            size += len(batch)
            if 2 * size > rows:
                yield _joined(waiting)
                waiting, size = [], 0
        if waiting:
            yield _joined(waiting)


def _types(batch: Batch) -> tuple[list[Any], Collection[str]]:
    columns = (*batch.columns.values(), *batch.verbatim.values())
    return [column.type for column in columns], batch.untyped


def _joined(batches: Sequence[Batch]) -> Batch:
    first = batches[0]
    if len(batches) == 1:
        return first
    columns = {n: pa.concat_arrays([each.columns[n] for each in batches]) for n in first.columns}
    stored = {n: pa.concat_arrays([each.verbatim[n] for each in batches]) for n in first.verbatim}
    keys = np.concatenate([each.keys for each in batches])
    faults = [fault for each in batches for fault in each.faults]
    return Batch(keys, columns, first.untyped, first.numeric, verbatim=stored, faults=faults)
