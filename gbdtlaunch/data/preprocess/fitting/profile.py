"""Profile what a column holds. Merged profiles are the same however the table was split."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...readers import arrays, arrow_types, spellings
from ...readers.arrays import Array, Integers, Mask, matches
from ...readers.batch import PLACE_BITS, Batch
from ...readers.spellings import Markers
from ..cells import values, vectors, words
from ..cells.decoder import empty_cells
from ..cells.zones import has_time_of_day

MAX_CATEGORIES = 100_000
PADDED_WITNESSES = 3
_BYTES_OF_A_VALUE = 300  # the average size allowed for each distinct value that is kept
_MAY_BE_A_VALUE = (
    "(?i)^(?:[^a-z]{0,3}[0-9]|[+-]?inf|[a-z]{3,9}[-/., ]+(?:[a-z]{3,9} )?[0-9]"
    f"|.{{0,4}}[{spellings.CURRENCY_SIGNS}]|{spellings.MONTH_AND_YEAR}$)"
)
_DECIMAL = "^-?[0-9]+[.,][0-9]+$"
_WORDS = {
    "booleans": list(spellings.BOOLEANS),
    "true or false": ["true", "false"],
    "t or f": ["t", "f"],
    "y or n": ["y", "n"],
}
_COUNTED = ("dates", "times", "months", "like months", "percent", "too large", *_WORDS)
_EVIDENCE = (".", ",", "mark?", "dmy", "mdy", "order?", "money.", "money,")


@dataclass(frozen=True)
class Example:
    key: int  # the key of the cell's row
    cell: str


@dataclass(frozen=True)
class Counting:
    """A column that counts up by one. It may start anew in each file, or at 0 or 1."""

    numbers: tuple[float, float]  # the first and the last
    files: tuple[int, int]  # the files that hold those two numbers
    restarts: int

    @staticmethod
    def of(numbers: NDArray[np.float64], files: Integers, restarts: int = 0) -> "Counting | None":
        if not np.isfinite(numbers).all():
            return None
        jumps = 1 + np.flatnonzero(np.diff(numbers) != 1)
        in_one_file = jumps[files[jumps] == files[jumps - 1]]
        if not np.isin(numbers[in_one_file], [0, 1]).all():
            return None
        return Counting((numbers[0], numbers[-1]), (files[0], files[-1]), restarts + len(jumps))

    def then(self, later: "Counting") -> "Counting | None":
        numbers, files = (self.numbers[1], later.numbers[0]), (self.files[1], later.files[0])
        seam = Counting.of(np.array(numbers), np.array(files), self.restarts + later.restarts)
        ends = (self.numbers[0], later.numbers[1]), (self.files[0], later.files[1])
        return seam and Counting(*ends, seam.restarts)


@dataclass
class Profile:
    most: int  # the most distinct words to keep
    # Rows: in all, those that are missing, and those that are or read as "numbers", "booleans",
    # "dates" or "vectors". "strings" are typed ones, and "unreadable" ones can be no feature.
    # "sparse" ones are vectors that omit elements.
    counts: Counter[str] = field(default_factory=Counter)
    # The first cell of each file that reads only one way ("." "," "dmy" "mdy"), that reads
    # differently in each ("mark?" "order?"), or that hints at thousands ("bare" "padded,"
    # "money."). Likewise the first date with a zone and without ("zoned" "naive"), the first that
    # is not at midnight ("zoned time" "naive time"), and the first empty cells ("empty" '""').
    evidence: dict[str, dict[int, Example]] = field(default_factory=dict)
    padded: dict[str, set[str]] = field(default_factory=dict)  # by mark, a few cells like 5,130
    distinct: set[str] | None = field(default_factory=set)  # None once there are too many
    distinct_bytes: int = 0
    strays: set[str] = field(default_factory=set)  # up to two words that are no number or date
    types: set[str] = field(default_factory=set)  # Arrow's, where the column is typed
    sizes: set[int] = field(default_factory=set)  # up to two distinct lengths of its vectors
    least_size: int = 0  # the length needed by vectors that state none, such as libsvm's rows
    zeros: set[int] = field(default_factory=set)  # the elements at which a vector stores a 0
    whole: bool = True  # every number is written as an integer, of up to 38 digits
    wide: bool = False  # some such integer may not fit 64 bits with a sign
    bits: bool = True  # every number is 0 or 1
    counting: Counting | None = None

    def merge(self, later: "Profile") -> None:
        if not self.counts["rows"]:
            self.counting = later.counting
        elif later.counts["rows"]:
            self.counting = self.counting and later.counting and self.counting.then(later.counting)
        self.counts += later.counts
        for kind, examples in later.evidence.items():
            ours = self.evidence.setdefault(kind, {})
            ours.update({file: each for file, each in examples.items() if file not in ours})
        for mark, cells in later.padded.items():
            self.padded[mark] = set(sorted({*self.padded.get(mark, ()), *cells})[:PADDED_WITNESSES])
        self.strays = set(sorted(self.strays | later.strays)[:2])
        self.types |= later.types
        self.sizes = set(sorted(self.sizes | later.sizes)[:2])
        self.least_size = max(self.least_size, later.least_size)
        self.zeros |= later.zeros
        self.whole &= later.whole
        self.wide |= later.wide
        self.bits &= later.bits
        self.add_distinct(later.distinct)

    def add_distinct(self, found: set[str] | None) -> None:
        if self.distinct is None or found is None:
            self.distinct = None
            return
        self.distinct_bytes += sum(map(len, found - self.distinct))
        self.distinct |= found
        room = _BYTES_OF_A_VALUE * max(self.most, MAX_CATEGORIES)
        if len(self.distinct) > self.most or self.distinct_bytes > room:
            self.distinct = None

    @property
    def present(self) -> int:
        return self.counts["rows"] - self.counts["missing"]

    @property
    def size(self) -> int:
        return max([*self.sizes, self.least_size])

    def examples(self, *kinds: str) -> list[Example]:
        return [each for kind in kinds for each in self.evidence.get(kind, {}).values()]


def profile_column(
    batch: Batch, name: str, markers: Markers, most: int, parse: bool, is_date: bool = False
) -> Profile:
    """Profile one column of a batch. With `parse`, typed strings are read like CSV cells.

    With `is_date`, the column is known to hold dates, so 20240131 is one.
    """
    cells = batch.column(name)
    profile = Profile(most, Counter(rows=len(cells)))
    stored, is_untyped = arrow_types.stored_as(cells.type), name in batch.untyped
    if not is_untyped and stored != "null":
        profile.types = {str(getattr(cells.type, "value_type", cells.type))}
    if stored in ("null", "vector", None):
        profile.counts["missing"] = cells.null_count
        profile.counts["vectors" if stored else "unreadable"] = len(cells) - cells.null_count
        if stored == "vector":
            sizes, valid = vectors.sizes(cells)
            forms = vectors.forms(cells)
            is_open = forms == arrow_types.OPEN
            profile.sizes = set(np.unique(sizes[valid & ~is_open])[:2].tolist())
            profile.least_size = int(sizes[is_open].max(initial=0))
            profile.counts["sparse"] = int((forms != arrow_types.DENSE).sum())
            profile.zeros = vectors.stored_zeros(cells)
        return profile

    found, places = arrays.distinct(cells)
    if is_date and stored == "number":
        found = arrays.strings([word or "" for word in words.spelled(found)])
        stored, parse = "text", True
    tally = _Tally(found, places, np.bincount(places), batch.keys)
    if stored == "text" and not is_untyped and not _is_text(found):
        profile.counts["unreadable"] = len(cells)
    elif is_untyped or (stored == "text" and parse):
        _add_untyped(profile, tally, markers, is_date)
        if profile.counts["missing"]:
            _add_empty_cells(profile, batch, name)
    else:
        _add_typed(profile, tally, stored, markers)
    return profile


@dataclass(frozen=True)
class _Tally:
    """A column as its distinct values, so that each value is classified only once."""

    values: Array
    places: Integers  # each row's index into `values`
    uses: Integers
    keys: Integers

    def rows(self, mask: Mask) -> int:
        return int(self.uses[mask].sum())

    def firsts(self, mask: Mask) -> dict[int, Example]:
        """For each file, the first cell whose value is selected by `mask`."""
        rows = _first_of_each_file(mask[self.places], self.keys)
        cells = words.spelled(arrays.pick(self.values, self.places[rows]))
        examples = zip(self.keys[rows].tolist(), cells, strict=True)
        return {key >> PLACE_BITS: Example(key, cell or "") for key, cell in examples}


def _first_of_each_file(is_wanted: Mask, keys: Integers) -> Integers:
    rows = np.flatnonzero(is_wanted)
    return rows[np.flatnonzero(np.diff(keys[rows] >> PLACE_BITS, prepend=-1))]


def _add_empty_cells(profile: Profile, batch: Batch, name: str) -> None:
    for kind, mask in zip(("empty", '""'), empty_cells(batch, name), strict=True):
        if keys := batch.keys[_first_of_each_file(mask, batch.keys)].tolist():
            profile.evidence[kind] = {key >> PLACE_BITS: Example(key, "") for key in keys}


def _add_zones(
    profile: Profile, tally: _Tally, is_date: Mask, has_time: Mask, is_zoned: Mask
) -> None:
    for kind, mask in (("zoned", is_date & is_zoned), ("naive", is_date & ~is_zoned)):
        if mask.any():
            profile.evidence[kind] = tally.firsts(mask)
        if (mask & has_time).any():
            profile.evidence[f"{kind} time"] = tally.firsts(mask & has_time)


def _is_text(found: Array) -> bool:
    try:
        found.view(pa.string()).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _add_typed(profile: Profile, tally: _Tally, stored: str, markers: Markers) -> None:
    found, counts = tally.values, profile.counts
    present = arrays.is_valid(found)
    if stored == "number":
        numbers = arrays.floats(found)
        present &= ~np.isnan(numbers) & ~values.is_marked(found, markers)
        largest = float(abs(numbers[present]).max(initial=0))
        profile.whole = not pa.types.is_floating(found.type) and largest < 1e38
        profile.wide = largest >= 2**63 and found.type != pa.int64()
        profile.bits = bool(np.isin(numbers[present], [0, 1]).all())
        profile.counting = Counting.of(numbers[tally.places], tally.keys >> PLACE_BITS)
    elif stored == "date":
        counts["times"] = tally.rows(has_time := has_time_of_day(found))
        is_zoned = np.full(len(found), arrow_types.has_zone(found.type))
        _add_zones(profile, tally, present, has_time, is_zoned)
    elif stored == "text" and markers.own:
        present &= ~values.is_among(found.view(pa.string()), markers.own)
    if stored == "text" and (is_empty := present & (np.diff(arrays.offsets(found)) == 0)).any():
        profile.evidence["empty string"] = tally.firsts(is_empty)
    kinds = {"text": ["strings"], "boolean": ["booleans", "true or false"]}.get(stored)
    counts.update(dict.fromkeys(kinds or [f"{stored}s"], tally.rows(present)))
    counts["missing"] = tally.rows(~present)
    kept = found.filter(arrays.from_numpy(present))
    profile.add_distinct(_known(words.spelled(kept)) if len(kept) <= profile.most else None)


def _add_untyped(profile: Profile, tally: _Tally, markers: Markers, is_date: bool) -> None:
    cells = tally.values.view(pa.string())
    counts, text = profile.counts, values.trimmed(cells)

    def note(kind: str, mask: Mask) -> None:
        if mask.any():
            profile.evidence[kind] = tally.firsts(mask)

    is_missing = ~arrays.is_valid(text) | values.is_among(text, markers.among_values)
    spelled = values.with_compact_dates_expanded(text) if is_date else text
    is_integer = matches(spelled, "^-?[0-9]{1,18}$") & ~is_missing
    others = values.with_padded_zeros(arrays.only(spelled, ~is_missing & ~is_integer), cells)
    kinds = _classified(others)
    is_number = is_integer | kinds["numbers"]
    counts["missing"], counts["numbers"] = tally.rows(is_missing), tally.rows(is_number)
    for kind in _COUNTED:
        counts[kind] = tally.rows(kinds[kind])
    for kind in _EVIDENCE:
        note(kind, kinds[kind])
    if counts["dates"]:
        _add_zones(profile, tally, kinds["dates"], kinds["times"], values.has_zone(spelled))

    if counts["numbers"]:
        if kinds["."].any():
            profile.whole = False
        elif kinds["numbers"].any():
            others = text.filter(arrays.from_numpy(kinds["numbers"]))
            profile.whole = bool(matches(others, "^-?[0-9]{19,38}$").all())
            profile.wide = profile.whole and bool(abs(arrays.floats(others)).max() >= 2**63)
        if (may_be_decimal := kinds[","] | kinds["mark?"]).any():
            counts["commas"] = tally.rows(may_be_decimal & matches(text, ","))
        profile.bits = is_number.sum() < 20 and not (is_number & ~matches(text, values.BIT)).any()
        # A writer that gives 279 no decimals would shorten 5,130 to 5,13, so 5,130 is an integer.
        note("bare", is_integer & ~arrays.is_true(pc.starts_with(text, "0")))
        for mark in ".," if kinds["mark?"].any() else "":
            note(f"padded{mark}", padded := kinds["mark?"] & matches(text, f"[{mark}][0-9]{{2}}0$"))
            profile.padded[mark] = set(_picked(text, padded, PADDED_WITNESSES))
    if is_number.all() and (profile.whole or matches(text, r"^-?[0-9]{1,18}(?:\.0)?$").all()):
        profile.counting = Counting.of(arrays.floats(text)[tally.places], tally.keys >> PLACE_BITS)
    strays = text.filter(arrays.from_numpy(~(is_missing | is_number | kinds["dates"])))
    profile.strays = _known(pc.min_max(strays).as_py().values())

    if len(text) > profile.most and len(pc.unique(text)) > 2 * profile.most:
        profile.distinct = None
    else:
        tidy = map(words.tidied, _known(text.to_pylist()))
        profile.add_distinct({word for word in tidy if word.lower() not in markers.among_words})


def _classified(text: Array) -> dict[str, Mask]:
    """Classify cells by kind, and mark those that show a decimal mark or a date order."""
    kinds = {name: np.zeros(len(text), bool) for name in ("numbers", *_COUNTED, *_EVIDENCE)}
    left = np.flatnonzero(arrays.is_valid(text))  # the cells that no rule has claimed yet

    def settle(settled: Mask, **found: Mask) -> None:
        nonlocal left
        for kind, mask in found.items():
            kinds[kind][left] |= mask
        left = left[~settled]

    if len(left):
        cells = arrays.pick(text, left)
        is_candidate = matches(cells, _MAY_BE_A_VALUE)
        is_boolean = values.is_among(cells, _WORDS["booleans"])
        found = (
            {k: values.is_among(cells, w) for k, w in _WORDS.items()} if is_boolean.any() else {}
        )
        settle(~is_candidate, **found)
    if len(left) and (is_simple := matches(cells := arrays.pick(text, left), _DECIMAL)).any():
        is_doubtful = matches(cells, "^-?[1-9][0-9]{0,2}[.,][0-9]{3}$")
        has_comma, is_sure = (
            arrays.is_true(pc.match_substring(cells, ",")),
            is_simple & ~is_doubtful,
        )
        marks = {",": is_sure & has_comma, ".": is_sure & ~has_comma, "mark?": is_doubtful}
        settle(is_simple, numbers=is_simple, **marks)
    if len(left):
        moments = values.iso_timestamps(arrays.pick(text, left))
        is_date = arrays.is_valid(moments)
        settle(is_date, dates=is_date, times=has_time_of_day(moments))
    if len(left):
        cells = arrays.pick(text, left)
        point, comma = (values.number_text(cells, mark) for mark in ".,")
        is_number = arrays.is_valid(point) | arrays.is_valid(comma)
        percent = is_number & arrays.is_true(pc.ends_with(cells, "%"))
        readings = arrays.floats(point), arrays.floats(comma)
        marks = _two_readings((".", ",", "mark?"), *readings)
        marks["too large"] = np.fmin(*map(abs, readings)) >= values.FLOAT32_OVERFLOW
        for mark, pattern in spellings.WHOLE_MONEY.items() if marks["mark?"].any() else ():
            marks[f"money{mark}"] = marks["mark?"] & matches(cells, pattern)
        settle(is_number, numbers=is_number, percent=percent, **marks)
    if len(left):
        cells = arrays.pick(text, left)
        dmy, mdy = (values.parse_timestamps(cells, month_first) for month_first in (False, True))
        ticks = (arrays.floats(moments.view(pa.int64())) for moments in (dmy, mdy))
        found = _two_readings(("dmy", "mdy", "order?"), *ticks)
        is_date = arrays.is_valid(either := pc.coalesce(dmy, mdy))
        found["months"] = values.is_month(cells)
        found["like months"] = ~is_date & matches(cells, f"^{spellings.LIKE_A_MONTH}$")
        settle(is_date, dates=is_date, times=has_time_of_day(either), **found)
    return kinds


def _two_readings(
    names: tuple[str, str, str], one: NDArray[np.float64], other: NDArray[np.float64]
) -> dict[str, Mask]:
    has_one, has_other = ~np.isnan(one), ~np.isnan(other)
    masks = has_one & ~has_other, has_other & ~has_one, has_one & has_other & (one != other)
    return dict(zip(names, masks, strict=True))


def _picked(text: Array, mask: Mask, most: int | None = None) -> list[str]:
    found: list[str] = arrays.pick(text, np.flatnonzero(mask)[:most]).to_pylist()
    return found


def _known(found: Iterable[str | None]) -> set[str]:
    return {word for word in found if word is not None}
