"""How each Arrow type maps to a kind of feature."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from pyarrow import types

from ..sources import marks
from . import arrays
from .arrays import Array

Stored = Literal["null", "number", "boolean", "date", "text", "vector"]

# Field metadata that we add to staged tables.
UNTYPED = marks.UNTYPED
UNREADABLE = b"gbdtlaunch:unreadable"  # the name of a type that Arrow could not take

# The `type` field of a vector. SPARSE and DENSE are Spark's. OPEN is ours: a sparse vector whose
# `size` is only a lower bound.
SPARSE, DENSE, OPEN = range(3)
MAX_SPARSE_SIZE = 2**24

_EXTENSION = b"ARROW:extension:name"
_SPARK_VECTOR = ["type", "size", "indices", "values"]
_SIMPLE: dict[int, Stored] = {
    **{kind.id: "number" for kind in (pa.float64(), pa.float32(), pa.int64(), pa.int32())},
    pa.string().id: "text",
}
PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


@dataclass(frozen=True)
class Leaf:
    """A column of a typed table. The fields of a struct are columns of their own."""

    path: tuple[str, ...]
    stored: Stored | None  # None where it cannot be a feature
    type_name: str
    categorical: bool = False  # declared as categorical by the source
    untyped: bool = False
    is_struct: bool = False
    type: Any = None  # the Arrow type, or None if Arrow could not convert the column

    @property
    def name(self) -> str:
        return ".".join(self.path)


def leaves(field: Any, parents: tuple[str, ...] = ()) -> Iterator[Leaf]:
    """Flatten a field into columns.

    A struct follows its fields, as format 1 models use it whole.
    """
    path, metadata, kind = (*parents, field.name), field.metadata or {}, _storage(field.type)
    extension = getattr(field.type, "extension_name", metadata.get(_EXTENSION, b"").decode())
    if UNREADABLE in metadata:
        yield Leaf(path, None, metadata[UNREADABLE].decode())
    elif extension == "pandas.period":
        yield Leaf(path, None, extension, type=field.type)
    elif types.is_struct(kind) and kind.num_fields and not is_spark_vector(kind):
        for child in kind:
            yield from leaves(child, path)
        yield Leaf(path, None, "struct", is_struct=True, type=field.type)
    else:
        is_categorical, is_untyped = types.is_dictionary(kind), UNTYPED in metadata
        yield Leaf(path, stored_as(kind), str(kind), is_categorical, is_untyped, type=field.type)


def stored_as(kind: Any) -> Stored | None:
    if kind.id in _SIMPLE:
        return _SIMPLE[kind.id]
    kind = _storage(kind)
    if types.is_floating(kind) or types.is_integer(kind):
        return "number"
    if types.is_dictionary(kind) or types.is_run_end_encoded(kind):
        return stored_as(kind.value_type)
    if types.is_null(kind):
        return "null"
    if types.is_boolean(kind):
        return "boolean"
    if types.is_date(kind) or types.is_timestamp(kind):
        return "date"
    if types.is_decimal(kind) or types.is_time(kind) or types.is_duration(kind):
        return "number"
    if is_string(kind) or is_binary(kind):
        return "text"
    if _is_list(kind):
        return "vector" if stored_as(kind.value_type) in ("number", "boolean") else None
    return "vector" if is_spark_vector(kind) else None


def column_at(array: Array, path: tuple[str, ...]) -> Array:
    """Select a field within nested structs. It is null wherever an enclosing struct is null."""
    for name in path:
        array = getattr(array, "storage", array)
        array = array.flatten()[array.type.get_field_index(name)]
    return array


def simplified(array: Array) -> Array:
    """Cast to one of the few types that the encoder knows. Times and durations become seconds.

    A decimal stays one only if it is an integer that may pass 64 bits, as ids need every digit.
    """
    if getattr(array.type, "extension_name", None) == "arrow.uuid":
        return _uuid_text(array.storage)
    array = getattr(array, "storage", array)
    kind = array.type
    if kind.id in _SIMPLE:
        return array
    if types.is_run_end_encoded(kind):
        return simplified(pa.compute.run_end_decode(array))
    if types.is_dictionary(kind):
        values = simplified(array.dictionary)
        if stored_as(values.type) != "text":
            return values.take(array.indices)
        return pa.DictionaryArray.from_arrays(array.indices.cast(pa.int32()), values, safe=False)
    if is_string(kind) or is_binary(kind):
        return array.cast(pa.string() if is_string(kind) else pa.binary())
    if types.is_decimal(kind):
        if kind.scale:
            return decimals_as_floats(array)
        return array.cast(pa.string()).cast(pa.int64()) if kind.precision <= 18 else array
    if types.is_time(kind) or types.is_duration(kind):
        return arrays.from_numpy(_ticks(array) / PER_SECOND[kind.unit], arrays.is_valid(array))
    return array.cast(pa.float32()) if types.is_float16(kind) else array


def decimals_as_floats(array: Array) -> Array:
    """Cast decimals to floats through text, which rounds correctly. Other types are unchanged."""
    return array.cast(pa.string()).cast(pa.float64()) if types.is_decimal(array.type) else array


def days_and_seconds(timestamps: Array) -> tuple[Array, Array]:
    """Days since 1970 and the time of day, in UTC. One float32 could not hold both."""
    kind, valid = timestamps.type, arrays.is_valid(timestamps)
    per_second = PER_SECOND[getattr(kind, "unit", "ms")]
    days, ticks = np.divmod(_ticks(timestamps), 1 if types.is_date32(kind) else 86_400 * per_second)
    return arrays.from_numpy(days, valid), arrays.from_numpy(ticks / per_second, valid)


def has_zone(kind: Any) -> bool:
    return bool(getattr(kind, "tz", None))


def is_string(kind: Any) -> bool:
    return bool(types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind))


def is_binary(kind: Any) -> bool:
    tests = (types.is_binary, types.is_large_binary, types.is_binary_view)
    return any(test(kind) for test in (*tests, types.is_fixed_size_binary))


def is_spark_vector(kind: Any) -> bool:
    return bool(types.is_struct(kind)) and [field.name for field in kind] == _SPARK_VECTOR


def sparse_vectors(indptr: Any, indices: Any, values: Any, size: int) -> Array:
    """Convert the rows of a CSR matrix to OPEN vectors, in Spark's layout."""
    rows, offsets = len(indptr) - 1, arrays.from_numpy(indptr.astype(np.int32))
    fields: list[Any] = [np.full(rows, OPEN, np.int8), np.full(rows, size, np.int32)]
    cells = arrays.from_numpy(indices.astype(np.int32, copy=False)), arrays.from_numpy(values)
    lists = [pa.ListArray.from_arrays(offsets, each) for each in cells]
    return pa.StructArray.from_arrays([*map(arrays.from_numpy, fields), *lists], _SPARK_VECTOR)


def _uuid_text(uuids: Array) -> Array:
    """Format UUIDs in their usual text form, so that a UUID is the same id in any source."""
    digits = arrays.to_numpy(uuids, "V16").tobytes().hex().encode()
    dashed = np.insert(np.frombuffer(digits, "S1").reshape(-1, 32), [8, 12, 16, 20], b"-", axis=1)
    text = arrays.between(dashed.tobytes(), 36 * np.arange(len(uuids) + 1))
    return arrays.only(text, arrays.is_valid(uuids))


def _is_list(kind: Any) -> bool:
    tests = (types.is_list, types.is_large_list, types.is_list_view, types.is_large_list_view)
    return any(test(kind) for test in (*tests, types.is_fixed_size_list))


def _storage(kind: Any) -> Any:
    return getattr(kind, "storage_type", kind)


def _ticks(array: Array) -> arrays.Integers:
    return arrays.to_numpy(array, f"i{array.type.bit_width // 8}").astype(np.int64)
