"""Ids with too many values to be categories: their hashes, and tables of a number for each.

Models store these hashes, so what `keys` gives for an id must never change.
"""

import base64
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..readers import arrays, arrow_types, spellings
from ..readers.arrays import Array, Integers, Mask
from ..readers.spellings import Markers
from .cells import words

Keys: TypeAlias = NDArray[np.uint64]

MISSING_KEY = np.uint64(0)  # the hash of no text
FOLD_BITS = 3  # the lowest bits of a key are 0, which leaves room for the number of a fold
_ASCII_SPACES = "".join(filter(str.isascii, spellings.SPACES))
_FIRST_BYTES = np.array([2 ** (8 * count) - 1 for count in range(9)], np.uint64)
_GOLDEN, _FACTORS = 0x9E3779B97F4A7C15, (0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53)
_POINT_ZERO = r"^(-?[0-9]+)\.0$"  # as pandas writes the integers of a column with gaps
_FEW_CELLS, _FEW_KEYS = 8, 1_000


@dataclass(frozen=True, eq=False)
class IdTable:
    keys: Keys  # ascending
    values: NDArray[np.float32]  # a row for each key, then one for any other id
    # A packed sketch of the rows that were fitted on. Only the first target-encoded column has it.
    rows: str | None = None

    def look_up(self, wanted: Keys) -> NDArray[np.float32]:
        return self.values.take(self.places(wanted), axis=0)

    def places(self, wanted: Keys) -> NDArray[np.intp]:
        """Each key's row in `values`; -1, the last row, for an unknown id."""
        if not len(self.keys):
            return np.full(len(wanted), -1, np.intp)
        if len(wanted) < _FEW_KEYS:
            places = self.keys.searchsorted(wanted)
        else:  # searches in ascending order mostly stay in the processor's cache
            order, places = _rough_order(wanted), np.empty(len(wanted), np.intp)
            places[order] = self.keys.searchsorted(wanted[order])
        places[self.keys.take(places, mode="clip") != wanted] = -1
        return places


IdTables: TypeAlias = Mapping[str, IdTable]  # by column


def _rough_order(keys: Keys) -> NDArray[np.intp]:
    """Order keys by their high bits. Sorting with an index in the low ones outruns `argsort`."""
    low_bits = np.uint64(2 ** len(keys).bit_length() - 1)
    tagged = keys & ~low_bits | np.arange(len(keys), dtype=np.uint64)
    return np.asarray(np.sort(tagged) & low_bits, np.intp)


def pack(tables: IdTables) -> bytes:
    """Serialize the tables as ASCII, since a model's attributes must be text."""

    def text(array: NDArray[np.generic], dtype: str) -> str:
        return base64.b64encode(np.ascontiguousarray(array, dtype).data).decode()

    stored = {
        name: {"keys": text(table.keys, "<u8"), "values": text(table.values, "<f4")}
        | ({"rows": table.rows} if table.rows else {})
        for name, table in tables.items()
    }
    return json.dumps(stored).encode()


def unpack(packed: bytes | str) -> IdTables:
    """The inverse of `pack`. Raises ValueError for anything else."""
    tables = {}
    try:
        for name, stored in json.loads(packed).items():
            found = np.frombuffer(base64.b64decode(stored["keys"]), "<u8")
            values = np.frombuffer(base64.b64decode(stored["values"]), "<f4")
            tables[name] = IdTable(found, values.reshape(len(found) + 1, -1), stored.get("rows"))
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"the id tables are malformed: {error!r}") from None
    return tables


def are_equal(ours: IdTables, theirs: IdTables) -> bool:
    """Whether the tables encode every id alike."""
    return ours.keys() == theirs.keys() and all(
        np.array_equal(table.keys, theirs[name].keys)
        and np.array_equal(table.values, theirs[name].values)
        for name, table in ours.items()
    )


def keys(cells: Array, markers: Markers) -> Keys:
    """Hash each id's text, so that 7, 7.0 and "7" are one id. All missing ids share one hash."""
    if pa.types.is_dictionary(cells.type):
        if cells.null_count or len(cells.dictionary) > len(cells):
            return keys(cells.dictionary_decode(), markers)
        places: Integers = arrays.to_numpy(cells.indices.cast(pa.int64()), np.int64)
        return keys(cells.dictionary, markers)[places]
    text = _as_text(cells)
    if len(text) <= _FEW_CELLS:  # for a served row, each call to numpy costs more than all of this
        found = text.view(pa.binary()).to_pylist()
        return np.array([_key(_tidied_cell(cell, markers)) for cell in found], np.uint64)
    if markers.own or not pa.types.is_integer(cells.type):
        text = _tidied(text, markers)
    return _hashed(text)


def is_rounded(cells: Array) -> Mask:
    """Which cells are floats so large that several whole numbers round to each."""
    if not pa.types.is_floating(cells.type):
        return np.zeros(len(cells), bool)
    return abs(arrays.floats(cells)) >= (2**24 if cells.type == pa.float32() else 2**53)


def _as_text(cells: Array) -> Array:
    if arrow_types.stored_as(cells.type) == "text":
        return cells.view(pa.string())
    if pa.types.is_integer(cells.type) or pa.types.is_decimal(cells.type):
        return cells.cast(pa.string())
    if pa.types.is_floating(cells.type):
        numbers = arrays.floats(cells)
        is_whole = (numbers == np.trunc(numbers)) & (abs(numbers) < 2**53)
        whole = arrays.from_numpy(np.where(is_whole, numbers, 0).astype(np.int64), is_whole)
        others = arrays.only(cells, ~is_whole & ~np.isnan(numbers))
        return pc.coalesce(whole.cast(pa.string()), others.cast(pa.string()))
    found, places = arrays.distinct(cells)
    return arrays.pick(arrays.strings([word or "" for word in words.spelled(found)]), places)


def _tidied_cell(cell: bytes | None, markers: Markers) -> bytes:
    """Normalize one id's text. A missing id becomes empty."""
    word = re.sub(_POINT_ZERO, r"\1", words.tidied((cell or b"").decode(errors="surrogateescape")))
    return b"" if word.lower() in _missing(markers) else word.encode(errors="surrogateescape")


def _tidied(text: Array, markers: Markers) -> Array:
    """The vectorized `_tidied_cell`. A missing id may become null in place of empty."""
    if np.frombuffer(arrays.content(text), np.uint8).max(initial=0) > 127:
        found, places = arrays.distinct(text.view(pa.binary()))
        tidy = [_tidied_cell(cell, markers) for cell in found.to_pylist()]
        return arrays.pick(arrays.between(b"".join(tidy), np.cumsum([0, *map(len, tidy)])), places)
    text = pc.ascii_trim(text, _ASCII_SPACES)
    if arrays.is_true(pc.ends_with(text, ".0")).any():
        text = pc.replace_substring_regex(text, _POINT_ZERO, r"\1")
    is_missing = pc.is_in(pc.ascii_lower(text), arrays.strings(list(_missing(markers))))
    return arrays.only(text, ~arrays.is_true(is_missing))


@cache
def _missing(markers: Markers) -> frozenset[str]:
    return frozenset(re.sub(_POINT_ZERO, r"\1", words.tidied(m)) for m in markers.among_words)


def _key(text: bytes) -> int:
    """The sum of a hash of every eight bytes and their place, mixed with the length."""

    def mixed(state: int) -> int:
        state %= 2**64
        for factor in _FACTORS:
            state = (state ^ state >> 33) * factor % 2**64
        return state ^ state >> 33

    total = len(text) * _GOLDEN
    for place in range(0, len(text), 8):
        total += mixed(int.from_bytes(text[place : place + 8], "little") + place * _GOLDEN)
    return mixed(total) >> FOLD_BITS << FOLD_BITS


def _hashed(text: Array) -> Keys:
    """The vectorized `_key`."""
    cuts, data = arrays.offsets(text), bytes(arrays.content(text))
    starts, lengths = cuts[:-1] - cuts[0], cuts[1:] - cuts[:-1]
    if text.null_count:
        lengths = lengths * arrays.is_valid(text)
    golden = np.uint64(_GOLDEN)
    # A 64-bit word begins at every byte of this view.
    every_word = np.ndarray(len(data) + 1, "<u8", data + bytes(8), strides=(1,))
    sums = _mixed(every_word[starts] & _FIRST_BYTES[np.minimum(lengths, 8)])
    long = np.flatnonzero(lengths > 8)
    if len(long):
        counts = (lengths[long] - 1) // 8  # the 64-bit words after the first
        firsts, rows = counts.cumsum() - counts, long.repeat(counts)
        shifts = 8 * (np.arange(1, len(rows) + 1) - firsts.repeat(counts))
        further = every_word[starts[rows] + shifts]
        further &= _FIRST_BYTES[np.minimum(lengths[rows] - shifts, 8)]
        sums[long] += np.add.reduceat(_mixed(further + shifts.astype(np.uint64) * golden), firsts)
    hashes = _mixed(sums + lengths.astype(np.uint64) * golden)
    return hashes >> np.uint64(FOLD_BITS) << np.uint64(FOLD_BITS)


def _mixed(state: Keys) -> Keys:
    """MurmurHash3's finalizer, in place."""
    shift = np.uint64(33)
    for factor in _FACTORS:
        state ^= state >> shift
        state *= np.uint64(factor)
    state ^= state >> shift
    return state
