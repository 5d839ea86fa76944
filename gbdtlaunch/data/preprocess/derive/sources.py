"""Read the table's columns as SQL values, of the types that they had in training."""

import copy
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ...readers import arrays, arrow_types
from ...readers.arrays import Array, Integers, Mask
from ..cells import words, zones
from ..cells.decoder import Decoder
from ..schema import Source
from .values import DAY, Value, converted

_LARGEST_EXACT = 2.0**53


@dataclass(frozen=True)
class Operand:
    """A column. One that had only integers in training may have `fractions` in later rows."""

    value: Value
    fractions: Value | None = None  # doubles, valid in the rows where `value` is not to be used

    def with_rows(self, rows: Mask, other: Value) -> "Operand":
        """Take some rows from another column, which is of the same type or else of floats."""
        value = replace(self.value, failed=np.where(rows, other.failed, self.value.failed))
        if value.type == "real" and other.type == "double":
            other = converted(other, "real")
        if (other.type, other.scale) == (value.type, value.scale):
            return replace(self, value=_with_rows(value, rows, other))
        other = converted(other, "double")
        fractions = self.fractions or other.null_where(~rows)
        return Operand(value.null_where(rows), _with_rows(fractions, rows, other))

    def finite(self) -> "Operand":
        """An infinity is missing, as NaN is: XGBoost takes neither, and x / 0 stops no request."""
        return Operand(_finite(self.value), self.fractions and _finite(self.fractions))

    def merged(self) -> Value:
        if self.fractions is None:
            return self.value
        return _with_rows(converted(self.value, "double"), self.fractions.valid, self.fractions)


def _finite(value: Value) -> Value:
    return value.null_where(~np.isfinite(value.data)) if value.data.dtype.kind == "f" else value


def _with_rows(value: Value, rows: Mask, other: Value) -> Value:
    data, valid = np.where(rows, other.data, value.data), np.where(rows, other.valid, value.valid)
    return replace(value, data=data, valid=valid, fold=np.where(rows, other.fold, value.fold))


def read_source(decoder: Decoder, source: Source) -> Operand:
    """Bad cells are left as faults in the decoder."""
    name, type = source.column.name, source.type
    if type == "text":
        return Operand(_text(decoder, source))
    if type == "boolean":
        flags = arrays.floats(decoder.boolean(name))
        return Operand(Value(type, flags == 1, ~np.isnan(flags)))
    if type in ("date", "timestamp"):
        return Operand(_moments(decoder, source))
    numbers = arrays.floats(decoder.number(name), np.float32 if type == "real" else np.float64)
    floats = Value("real" if type == "real" else "double", numbers, ~np.isnan(numbers))
    return _integers(decoder, name, floats) if type == "integer" else Operand(floats)


def _moments(decoder: Decoder, source: Source) -> Value:
    name, zone, has_time = source.column.name, source.column.timezone, source.type == "timestamp"
    moments = decoder.moment(name)
    value = Value(source.type, _ticks(moments, has_time), arrays.is_valid(moments))
    if not has_time or zone in (None, zones.UTC):
        return value
    again = copy.copy(decoder)
    again.faults = []  # the first reading has noted them
    in_utc = _ticks(again.moment(name, in_utc=True), has_time)
    first_time_round = value.data - zones.ahead_of_utc(value.data // 10**6, str(zone)) * 10**6
    return replace(value, zone=zone, fold=np.where(value.valid, in_utc - first_time_round, 0))


def _ticks(moments: Array, has_time: bool) -> Integers:
    days, seconds = (arrays.floats(a, null=0) for a in arrow_types.days_and_seconds(moments))
    ticks = days.astype(np.int64) * DAY
    return ticks + np.rint(seconds * 1e6).astype(np.int64) if has_time else ticks


def _integers(decoder: Decoder, name: str, floats: Value) -> Operand:
    numbers = floats.data
    is_whole = (numbers == np.floor(numbers)) & (abs(numbers) < 2.0**63)
    integers = np.where(is_whole, numbers, 0).astype(np.int64)
    if len(long := np.flatnonzero(abs(numbers) >= _LARGEST_EXACT)):  # floats have lost digits
        cells = arrays.pick(decoder.batch.column(name), long).cast(pa.string()).to_pylist()
        for row, cell in zip(long, cells, strict=True):
            with suppress(ValueError, OverflowError):
                integers[row], is_whole[row] = int(cell), True
    has_fractions = (floats.valid & ~is_whole).any()
    fractions = floats.null_where(is_whole) if has_fractions else None
    return Operand(Value("integer", integers, is_whole), fractions)


def _text(decoder: Decoder, source: Source) -> Value:
    """Tidy the cells if training's came from a text file, whatever these come from."""
    name = source.column.name
    found, places = decoder.spellings(name)
    markers = decoder.markers.among_words if source.is_untyped else decoder.markers.own
    markers = markers | {""} if name in decoder.batch.untyped else markers
    if "" in (source.column.categories or ()):
        markers -= {""}
    if source.is_untyped:
        found = [word and words.tidied(word) for word in found]
    valid = np.array([word is not None and word.lower() not in markers for word in found], bool)
    return Value("text", np.array([word or "" for word in found], object)[places], valid[places])
