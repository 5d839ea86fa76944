"""Convert between numpy and Arrow, and cut and join byte strings in bulk.

Arrays are built from buffers, because Arrow's friendlier constructors import pandas.
"""

import re
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array: TypeAlias = Any  # Arrow's
Buffer: TypeAlias = bytes | memoryview
Mask: TypeAlias = NDArray[np.bool_]
Integers: TypeAlias = NDArray[np.int64]

_NUMPY_TYPES = {pa.from_numpy_dtype(each).id: each for each in ("f8", "f4", "i8", "i4", "i1")}
_STRING = pa.string().id
_SHORT_BYTES = 64


def from_numpy(values: NDArray[Any], valid: Mask | None = None) -> Array:
    data = _packed(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    validity = None if valid is None or valid.all() else _packed(valid)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, data])


def to_numpy(array: Array, dtype: DTypeLike) -> NDArray[Any]:
    """The values of a fixed-width array, without a copy. Null slots hold arbitrary values."""
    if not len(array):
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, array.offset + len(array))[array.offset :]


def floats(array: Array, dtype: DTypeLike = np.float64, null: float = np.nan) -> NDArray[Any]:
    """Convert an array of numbers, or of plain numeric text, to numpy floats."""
    if stored := _NUMPY_TYPES.get(array.type.id):  # skip Arrow's cast, which is slow for a few rows
        with np.errstate(over="ignore", invalid="ignore"):
            values = to_numpy(array, stored).astype(dtype, copy=False)
    else:
        values = to_numpy(array.cast(pa.from_numpy_dtype(np.dtype(dtype)), safe=False), dtype)
    return np.where(is_valid(array), values, null) if array.null_count else values


def is_valid(array: Array) -> Mask:
    if array.null_count in (0, len(array)):
        return np.full(len(array), not array.null_count)
    return _unpacked(array.buffers()[0], array)


def is_true(booleans: Array) -> Mask:
    if booleans.null_count == len(booleans):
        return np.zeros(len(booleans), bool)
    return _unpacked(booleans.buffers()[1], booleans) & is_valid(booleans)


def matches(text: Array, pattern: str) -> Mask:
    if (cell := only_cell(text)) is not None:
        return np.array([bool(re.search(pattern, cell))])
    return is_true(pc.match_substring_regex(text, pattern))


def groups(text: Array, pattern: str) -> dict[str, Array]:
    """The text of each named regex group: empty if unused, and null if the cell does not match."""
    if (cell := only_cell(text)) is not None and (found := re.search(pattern, cell)):
        parts = found.groupdict("")
        cells = strings(list(parts.values()))
        return {name: cells.slice(number, 1) for number, name in enumerate(parts)}
    fields = pc.extract_regex(text, pattern)
    return dict(zip((field.name for field in fields.type), fields.flatten(), strict=True))


def only_cell(text: Array) -> str | None:
    """The array's only cell, if it is short ASCII, on which Python's regexes agree with Arrow's.

    Arrow compiles a pattern or builds a set at every call, which for one row is most of the work.
    """
    if len(text) != 1 or text.null_count or text.type.id != _STRING:
        return None
    cell: bytes = text[0].as_buffer().to_pybytes()
    is_simple = len(cell) <= _SHORT_BYTES and cell.isascii() and b"\n" not in cell
    return cell.decode() if is_simple else None


def pick(array: Array, indices: ArrayLike, valid: Mask | None = None) -> Array:
    return array.take(from_numpy(np.asarray(indices, np.int32), valid))


def only(array: Array, keep: Mask) -> Array:
    """The same array, with null wherever `keep` is false."""
    return array if keep.all() else pick(array, np.arange(len(array)), keep)


def distinct(array: Array) -> tuple[Array, Integers]:
    """The distinct values, including null, and each row's index among them."""
    if not pa.types.is_dictionary(array.type):
        if len(array) == 1:
            return array, np.zeros(1, np.int64)
        encoded = array.dictionary_encode(null_encoding="encode")
        return encoded.dictionary, to_numpy(encoded.indices, np.int32).astype(np.int64)
    used, places = distinct(array.indices)
    return array.dictionary.take(used), places


def between(data: Buffer, cuts: ArrayLike) -> Array:
    """Slice `data` at ascending offsets into a string array, without a copy."""
    offsets = np.ascontiguousarray(cuts, np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def spans(data: Buffer, starts: NDArray[Any], ends: NDArray[Any]) -> Array:
    """A copy of `data[start:end]` for each of some ascending, disjoint spans."""
    cuts = np.zeros(2 * len(starts) + 1, np.int32)
    cuts[1::2], cuts[2::2] = starts, ends
    return pick(between(data, cuts), np.arange(1, len(cuts) - 1, 2))


def strings(texts: Sequence[str]) -> Array:
    encoded = [text.encode() for text in texts]
    return between(b"".join(encoded), np.cumsum([0, *map(len, encoded)]))


def join(columns: Sequence[Array], separator: str = "", null: str = "") -> Array:
    """Concatenate the columns' strings row by row."""
    options = {"null_handling": "replace", "null_replacement": null}
    return pc.binary_join_element_wise(*columns, strings([separator])[0], **options)


def offsets(text: Array) -> NDArray[np.int32]:
    return np.frombuffer(text.buffers()[1], np.int32, text.offset + len(text) + 1)[text.offset :]


def content(text: Array) -> memoryview:
    """All the bytes of a string array."""
    cuts = offsets(text)
    return memoryview(text.buffers()[2] or b"").cast("B")[cuts[0] : cuts[-1]]


def _packed(mask: Mask) -> Any:
    return pa.py_buffer(np.packbits(mask, bitorder="little"))


def _unpacked(buffer: Any, array: Array) -> Mask:
    end = array.offset + len(array)
    bits = np.unpackbits(np.frombuffer(buffer, np.uint8), count=end, bitorder="little")
    return bits[array.offset :].view(np.bool_)
