"""Pass the numbers that no filter looks at through the steps, without reading them as values."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from ....config.spec import DataSpec
from ...readers import arrays
from ...readers.arrays import Integers
from ...readers.batch import Batch
from ...readers.spellings import reads_like_an_id
from ..fitting.roles import Roles


def needless_columns(names: Sequence[str], roles: Roles, spec: DataSpec) -> frozenset[str]:
    """The columns that the steps need not read, if they turn out to hold plain numbers."""
    has_commas = spec.decimal == "," or (spec.template and spec.template.schema.has_decimal_comma)
    if spec.steps or spec.dedup or has_commas:
        return frozenset()
    typed = (name for name, kind in roles.kinds.items() if kind != "number")
    read = {*roles.special, *roles.split, *roles.ids, *roles.declared, *typed}
    where = (spec.where or "").lower()
    return frozenset(
        n for n in names if not (n in read or n.lower() in where or reads_like_an_id(n))
    )


def with_passed_columns(
    table: Any, batch: Batch, kept: Integers, passed: Sequence[str], order: Sequence[str]
) -> Any:
    """Add the `kept` rows of the passed columns. Those of a text file get nulls in their places."""
    if batch.cells:
        added = dict.fromkeys(passed, pa.nulls(len(kept)))
    else:
        stored = pa.record_batch({name: batch.column(name) for name in passed})
        added = dict(zip(passed, arrays.pick(stored, kept).columns, strict=True))
    fields = {field.name: field for field in table.schema}
    fields |= {name: pa.field(name, cells.type) for name, cells in added.items()}
    columns = dict(zip(table.column_names, table.columns, strict=True)) | added
    names = [name for name in order if name in columns]
    schema = pa.schema([fields[name] for name in names])
    return pa.Table.from_arrays([columns[name] for name in names], schema=schema)
