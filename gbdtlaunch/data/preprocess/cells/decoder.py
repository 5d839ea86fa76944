"""Decode a batch's columns as numbers, dates, categories or vectors, and record bad rows."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...readers import arrays, arrow_types
from ...readers.arrays import Array, Integers, Mask
from ...readers.batch import Batch, RowFault
from ...readers.spellings import Markers
from .. import ids
from ..schema import RULES, Format
from . import values, vectors, words, zones
from .words import Dictionary

_LARGEST_EXACT = 2**24  # past it, float32 skips integers
_SHOWN_CHARACTERS = 40
_IN_RANGE = "Replace it with a value within 3.4e38, or leave the cell empty."
_NAMES = {
    "number": "a number",
    "date": "a date",
    "boolean": "yes or no",
    "vector": "a vector",
    "id": "an id",
}


@dataclass(frozen=True)
class Remedies:
    unreadable: str
    mismatched: str
    required: str
    zone: str


FOR_TABLES = Remedies(
    "Fix the cell or leave it empty, or pass it to --missing if it stands for no value.",
    "Store the column with one type in every table: {kind}, not {type}.",
    "Fill in the {role} or delete the row, or see --not-missing.",
    "Name the zone of the times that have none with --timezone, as in --timezone America/Denver.",
)
# These remedies name no option, since dicts and requests cannot carry one.
FOR_ROWS = Remedies(
    "Fix the value. If there is none, give None, null or an empty cell.",
    "Give {kind} there, or None or null if there is no value.",
    "Give every row its {role}.",
    "Give the time as training had it, or train with --timezone, so that the model takes both.",
)


class Decoder:
    """Decodes one batch. A value depends only on its own cell, whatever type stores it."""

    def __init__(
        self,
        batch: Batch,
        format: Format,
        markers: Markers,
        fault_limit: int | None,
        remedies: Remedies = FOR_TABLES,
        upper: str | None = None,
    ) -> None:
        """`upper` names a column of upper bounds, the only numbers that may be infinite."""
        self._remedies, self._upper = remedies, upper
        self.batch, self._format, self.markers, self._limit = batch, format, markers, fault_limit
        self.faults = [*batch.faults, *batch.unusable_faults[:fault_limit]]
        self.good = np.ones(len(batch), bool) if batch.unusable is None else ~batch.unusable
        self.large = set(batch.large)  # columns with integers that a float32 cannot tell apart
        # By column, counts of the cells that are new to training, and of those spelled differently.
        self.unseen: Counter[str] = Counter()
        self.respelled: Counter[str] = Counter()
        self._id_keys: dict[str, ids.Keys] = {}

    def plain_position(self, name: str) -> int | None:
        """The column's position in the batch's text if its cells need no parsing, else None."""
        is_plain = name in self.batch.numeric and name not in self._format.decimal_comma
        return self.batch.positions.get(name) if is_plain else None

    def plain_positions(self, names: Sequence[str]) -> list[int | None]:
        """`plain_position` of many columns, with no step of Python for each if all are plain."""
        if self.batch.numeric.issuperset(names) and self._format.decimal_comma.isdisjoint(names):
            return list(map(self.batch.positions.get, names))
        return list(map(self.plain_position, names))

    def number(self, name: str) -> Array:
        """Decode a column of numbers. Text stays text, so that its digits are kept exactly."""
        cells = self.batch.column(name)
        stored = arrow_types.stored_as(cells.type)
        if stored == "text":
            numbers = self._parsed_numbers(name, self._text(name))
        elif stored == "number":
            numbers = arrow_types.decimals_as_floats(cells)
        elif stored in ("boolean", "null"):
            return cells.cast(pa.int8())
        else:
            return self._mismatched(name, "number", pa.int8())
        if self.markers.numbers:
            numbers = arrays.only(numbers, ~values.is_marked(numbers, self.markers))
        if stored == "number" and numbers.type.bit_width > 16:
            self._check_range(name, numbers)
        return numbers

    def _parsed_numbers(self, name: str, cells: Array) -> Array:
        """Rewrite text as plain numbers. Only cells with other symbols take the slow path."""
        mark, text = "," if name in self._format.decimal_comma else ".", values.trimmed(cells)
        if mark == ",":
            is_simple = arrays.matches(text, "^-?[0-9]{1,15}(?:,[0-9]+)?$")
            text = pc.replace_substring(text, ",", ".")
        else:
            is_simple = arrays.matches(text, values.PLAIN)
        if (is_odd := ~is_simple & arrays.is_valid(cells)).any():
            mask = arrays.from_numpy(is_odd)
            spelled, places = arrays.distinct(cells.filter(mask))
            present = values.present(spelled, self.markers.among_values)
            spelled = values.with_padded_zeros(present, spelled)
            mended = values.number_text(spelled, mark)
            numbers, is_read = arrays.floats(mended), arrays.is_valid(mended)
            for is_bad, complaint, remedy in (
                (arrays.is_valid(spelled) & ~is_read, "is not a number", self._remedies.unreadable),
                *_out_of_range(numbers, name == self._upper),
            ):
                if is_bad.any():
                    self.reject(_scattered(is_bad[places], is_odd), name, complaint, remedy)
                    is_read &= ~is_bad
            is_plain = arrays.matches(mended, values.PLAIN)
            printed = arrays.from_numpy(numbers, is_read & ~is_plain).cast(pa.string())
            mended = pc.coalesce(arrays.only(mended, is_plain), printed)
            text = pc.replace_with_mask(text, mask, arrays.pick(mended, places))
        cuts = arrays.offsets(text)
        if (is_long := cuts[1:] - cuts[:-1] >= 8).any() and _has_large(text, is_long):
            self.large.add(name)
        return text

    def _check_range(self, name: str, numbers: Array) -> None:
        # Try numpy first: it is much faster than Arrow, but also sees the garbage under nulls.
        is_float = pa.types.is_floating(numbers.type)
        raw = arrays.to_numpy(numbers, f"{'f' if is_float else 'u'}{numbers.type.bit_width // 8}")
        if is_float:
            peak = max(-np.fmin.reduce(raw, initial=0), np.fmax.reduce(raw, initial=0))
            if float(peak) < values.FLOAT32_OVERFLOW:
                return
        elif raw.max(initial=0) <= _LARGEST_EXACT:  # as unsigned, a negative number is far above it
            return
        low, high = (bound.as_py() or 0 for bound in pc.min_max(numbers).values())
        if max(-low, high) > _LARGEST_EXACT and pa.types.is_integer(numbers.type):
            self.large.add(name)
        if max(-low, high) >= values.FLOAT32_OVERFLOW:
            for is_bad, complaint, remedy in _out_of_range(
                arrays.floats(numbers), name == self._upper
            ):
                self.reject(is_bad, name, complaint, remedy)

    def boolean(self, name: str) -> Array:
        cells = self.batch.column(name)
        if (stored := arrow_types.stored_as(cells.type)) in ("boolean", "null"):
            return cells.cast(pa.int8())
        if stored in ("text", "number"):
            spelled, places = self._distinct_text(name)
            return self._read(name, "boolean", spelled, places, values.booleans(spelled))
        return self._mismatched(name, "boolean", pa.int8())

    def moment(self, name: str, in_utc: bool = False) -> Array:
        """Decode a column of dates or times, in the time zone of its features.

        With `in_utc`, times keep their order in the hour that daylight saving repeats.
        """
        cells, clock = self.batch.column(name), self._format.clock(name)
        if name in self.batch.computed:  # from times that were on the features' clock already
            clock = replace(clock, source=clock.target)
        if (stored := arrow_types.stored_as(cells.type)) == "date":
            moments, is_zoned = cells, np.full(len(cells), arrow_types.has_zone(cells.type))
        elif stored == "text" or (stored == "number" and cells.type != pa.float32()):
            spelled, places = self._distinct_text(name)  # a float32 has too few digits for YYYYMMDD
            spelled = values.with_compact_dates_expanded(spelled)
            found = values.parse_timestamps(spelled, name in self._format.month_first)
            moments = self._read(name, "date", spelled, places, found)
            is_zoned = values.has_zone(spelled)[places]
        else:
            return self._mismatched(name, "date", pa.date32())
        misfits = clock.misfits(moments, is_zoned)
        self.reject(misfits, name, zone_complaint(not clock.target), self._remedies.zone)
        if in_utc and clock.target and clock.has_time:
            clock = replace(clock, target=zones.UTC)
        return clock.converted(moments, is_zoned)

    def vector(self, name: str, size: int) -> NDArray[np.floating]:
        cells = self.batch.column(name)
        if arrow_types.stored_as(cells.type) != "vector":
            self._mismatched(name, "vector", pa.int8())
            return np.full((len(cells), size), np.nan, np.float32)
        matrix, misfit = vectors.elements(cells, size)
        self.reject(misfit, name, f"does not have {size:,} elements", "Give all vectors one size.")
        for is_bad, complaint, remedy in _out_of_range(matrix):
            self.reject(
                np.asarray(is_bad.any(axis=1)), name, f"has an element that {complaint}", remedy
            )
        return matrix

    def sparse_vector(
        self, name: str, size: int, stored_zeros: Integers | None = None
    ) -> vectors.SparseRows:
        """Decode sparse vectors. Elements past `size`, which training never had, are only counted.

        `stored_zeros` are the elements at which training stored a 0, if that is known.
        """
        cells = self.batch.column(name)
        if arrow_types.stored_as(cells.type) != "vector":
            cells = self._mismatched(name, "vector", pa.list_(pa.float32()))
        rows, misfit = vectors.stored_elements(cells, size)
        self.reject(misfit, name, f"does not have {size:,} elements", "Give all vectors one size.")
        if stored_zeros is not None:
            rows = rows.without(vectors.absent_zeros(rows, vectors.forms(cells), stored_zeros))
        if (is_new := rows.indices >= size).any():
            self.unseen[name] += int(is_new.sum())
            rows = rows.without(is_new)
        if (rows.steps() <= 0).any():
            rows = rows.sorted()
            self._reject_cells(rows, rows.steps() == 0, name, "is given twice", "Give it once.")
        if not (abs(rows.values) <= np.finfo(np.float32).max).all():
            for is_bad, complaint, remedy in _out_of_range(rows.values):
                self._reject_cells(rows, is_bad, name, f"has a value that {complaint}", remedy)
            rows = rows.without(np.isnan(rows.values))
        return rows

    def _reject_cells(
        self, rows: vectors.SparseRows, is_bad: Mask, name: str, complaint: str, remedy: str
    ) -> None:
        def cause(row: int) -> str:
            its = slice(*rows.indptr[row : row + 2])
            return f"index {rows.indices[its][is_bad[its]][0]} {complaint}"

        self._note(rows.rows_with(is_bad), name, cause, remedy)

    def words(self, name: str, rules: int = RULES) -> tuple[list[str | None], Integers]:
        """The column's distinct words, with None for missing, and each row's index into them."""
        found, places = self.spellings(name, rules)
        if name in self.batch.untyped:
            markers = self.markers.among_words
            markers -= {""} if name in self._format.empty_strings else set()
            tidy = (None if word is None else words.tidied(word) for word in found)
            return [
                None if word is None or word.lower() in markers else word for word in tidy
            ], places
        return [
            None if word and word.lower() in self.markers.own else word for word in found
        ], places

    def codes(self, name: str, dictionary: Dictionary, rules: int = RULES) -> Array:
        """Encode categories. An unknown word gets the rare category's code, or else is missing."""
        found, places = self.spellings(name, rules)
        empty_is_missing = name in self.batch.untyped and name not in self._format.empty_strings
        codes, uses = np.full(len(found), -1, np.int32), np.bincount(places)
        for number, word in enumerate(found):
            if word is None or (empty_is_missing and not word):
                continue
            if (code := dictionary.code(word)) is None:
                if words.tidied(word).lower() in self.markers.among_words:
                    continue
                code = dictionary.loose_code(word)
                if code is None and dictionary.rare_code is not None:
                    code = dictionary.rare_code
                else:
                    (self.unseen if code is None else self.respelled)[name] += int(uses[number])
            codes[number] = -1 if code is None else code
        return arrays.from_numpy(codes[places], codes[places] >= 0)

    def id_keys(self, name: str) -> ids.Keys:
        if name not in self._id_keys:
            cells = self.batch.column(name)
            if arrow_types.stored_as(cells.type) in ("vector", None):
                cells = self._mismatched(name, "id", pa.int8())
            complaint = "is stored as a float, which cannot hold all the digits of so large an id"
            self.reject(ids.is_rounded(cells), name, complaint, "Store ids as integers or as text.")
            self._id_keys[name] = ids.keys(cells, self.markers)
        return self._id_keys[name]

    def spellings(self, name: str, rules: int = RULES) -> tuple[list[str | None], Integers]:
        """Like `words`, but as they are written, with any missing markers."""
        cells = self.batch.column(name)
        if arrow_types.stored_as(cells.type) in ("vector", None):
            return words.spelled(cells), np.arange(len(cells))
        if name in self._format.empty_strings and name in self.batch.untyped:
            cells = arrays.only(cells, ~empty_cells(self.batch, name)[0])
        found, places = arrays.distinct(cells)
        try:
            return words.spelled(found, rules), places
        except UnicodeError:  # such bytes match no category
            return words.spelled(found.view(pa.binary()), rules=1), places

    def _text(self, name: str) -> Array:
        cells = self.batch.column(name)
        if name in self.batch.untyped:
            return cells
        found, places = self.spellings(name, 2)
        return arrays.pick(arrays.strings([word or "" for word in found]), places)

    def _distinct_text(self, name: str) -> tuple[Array, Integers]:
        """The column's distinct cells, to be parsed once each, and each row's index into them."""
        spelled, places = arrays.distinct(self._text(name))
        return values.present(spelled, self.markers.among_values), places

    def _read(
        self, name: str, kind: str, spelled: Array, places: Integers, meanings: Array
    ) -> Array:
        """Give each row the parsed value of its cell. A cell that did not parse is a fault."""
        is_unread = arrays.is_valid(spelled) & ~arrays.is_valid(meanings)
        self.reject(is_unread[places], name, f"is not {_NAMES[kind]}", self._remedies.unreadable)
        return arrays.pick(meanings, places)

    def _mismatched(self, name: str, kind: str, result: object) -> Array:
        cells = self.batch.column(name)
        remedy = self._remedies.mismatched.format(kind=_NAMES[kind], type=cells.type)
        self.reject(arrays.is_valid(cells), name, f"is not {_NAMES[kind]}", remedy)
        return pa.nulls(len(cells), result)

    def require(self, is_missing: Mask, name: str, role: str) -> None:
        """Reject rows that lack a required value, unless they already have a fault."""
        remedy = self._remedies.required.format(role=role)
        self._note(is_missing & self.good, name, lambda row: f"the {role} is missing", remedy)

    def reject(self, is_bad: Mask, name: str, complaint: str, remedy: str) -> None:
        self._note(is_bad, name, lambda row: f"{quoted(self._cell(name, row))} {complaint}", remedy)

    def fault(self, is_bad: Mask, name: str, cause: str, remedy: str) -> None:
        """Reject rows for a cause that quotes no cell."""
        self._note(is_bad, name, lambda row: cause, remedy)

    def _note(self, is_bad: Mask, name: str, cause: Callable[[int], str], remedy: str) -> None:
        if self.batch.unusable is not None:  # those rows have their faults already
            is_bad = is_bad & ~self.batch.unusable
        for row in np.flatnonzero(is_bad)[: self._limit].tolist():
            key = int(self.batch.keys[row])
            self.faults.append(RowFault(key, name, cause(row), remedy, self._row(row), row))
        self.good &= ~is_bad

    def _row(self, row: int) -> list[str | None]:
        if self.batch.cells:
            return self.batch.cells.row(row)
        return [self._cell(name, row) for name in self.batch.columns]

    def _cell(self, name: str, row: int) -> str | None:
        cell = self.batch.column(name).slice(row, 1)
        cell = cell.dictionary_decode() if pa.types.is_dictionary(cell.type) else cell
        try:
            return words.spelled(cell)[0]
        except (ValueError, OverflowError, pa.ArrowException):
            return f"a value of type {cell.type}"


def empty_cells(batch: Batch, name: str) -> tuple[Mask, Mask]:
    """Two masks over a delimited file's column: its bare empty cells, and its quoted ones."""
    is_empty = np.zeros(len(batch), bool)
    if batch.cells and name in batch.positions:
        is_empty = np.diff(arrays.offsets(batch.column(name))) == 0
    is_quoted = batch.quoted_empty(name) if is_empty.any() else is_empty
    return is_empty & ~is_quoted, is_empty & is_quoted


def zone_complaint(is_zoned: bool) -> str:
    if is_zoned:
        return "has a time zone, and training's times have none"
    return "has no time zone, and training's times have one"


def quoted(cell: str | None) -> str:
    cell = cell or ""
    return repr(cell if len(cell) <= _SHOWN_CHARACTERS else cell[:_SHOWN_CHARACTERS] + "...")


def _out_of_range(
    numbers: NDArray[np.floating], may_be_infinite: bool = False
) -> list[tuple[Mask, str, str]]:
    is_infinite = np.isinf(numbers)
    too_large = ~is_infinite & (abs(numbers) >= np.float64(values.FLOAT32_OVERFLOW))
    return [
        (is_infinite & (not may_be_infinite), "is infinite", _IN_RANGE),
        (too_large, "is too large for XGBoost's 32-bit floats", _IN_RANGE),
    ]


def _has_large(numbers: Array, is_long: Mask) -> bool:
    long = numbers if is_long.all() else numbers.filter(arrays.from_numpy(is_long))
    if not (is_whole := arrays.matches(long, "^-?[0-9]{8}")).any():
        return False
    integers = arrays.floats(long.filter(arrays.from_numpy(is_whole)))
    return bool((abs(integers) > _LARGEST_EXACT).any())


def _scattered(flags: Mask, where: Mask) -> Mask:
    spread = np.zeros(len(where), bool)
    spread[where] = flags
    return spread
