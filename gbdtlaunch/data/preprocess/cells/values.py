"""Parse columns of text as numbers, booleans and dates. A cell that does not parse is null."""

from collections.abc import Collection, Mapping
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...readers import arrays, spellings
from ...readers.arrays import Array, Mask, matches

# Halfway between the largest float32 and 2**128: from here on a value rounds to infinity.
FLOAT32_OVERFLOW = 2.0**128 - 2.0**103
# Numbers that every shard reader parses alike. `delimited.grammar` accepts the same ones.
PLAIN = r"^-?(?:[0-9]{1,15}|[0-9]{0,15}\.[0-9]+)(?:[eE](?:-[0-9][0-9]?|\+?[01]?[0-9]))?$"
BIT = r"^[01](?:[.,]00?)?$"
_DAY = 86_400 * 10**6  # in microseconds


def trimmed(cells: Array) -> Array:
    if (cell := arrays.only_cell(cells)) is not None and cell == cell.strip(spellings.SPACES):
        return cells
    return pc.utf8_trim(cells, spellings.SPACES)


def is_marked(numbers: Array, markers: spellings.Markers) -> Mask:
    """Which numbers are missing markers. They are compared in the column's own precision."""
    dtype = np.float32 if numbers.type == pa.float32() else np.float64
    with np.errstate(over="ignore"):
        return np.isin(arrays.floats(numbers, dtype), np.array(markers.numbers, dtype))


def is_among(cells: Array, words: Collection[str]) -> Mask:
    """Which cells are among the lower-case `words`, ignoring case."""
    if (cell := arrays.only_cell(cells)) is not None:
        return np.array([cell.lower() in words])
    return arrays.is_true(pc.is_in(pc.utf8_lower(cells), arrays.strings(list(words))))


def present(cells: Array, markers: Collection[str]) -> Array:
    """Trim the cells, and make the missing markers null."""
    cells = trimmed(cells)
    return arrays.only(cells, ~is_among(cells, markers))


def with_padded_zeros(text: Array, cells: Array) -> Array:
    """Trimmed `text`, with 0 where the untrimmed cell was the dash of an accounting format."""
    if not _holds(text, "-"):
        return text
    is_zero = arrays.is_true(pc.equal(cells, arrays.strings([spellings.PADDED_ZERO])[0]))
    if not (is_zero := is_zero & arrays.is_valid(text)).any():
        return text
    return pc.if_else(arrays.from_numpy(is_zero), arrays.strings(["$-"])[0], text)


def number_text(cells: Array, mark: str) -> Array:
    """Strip currency signs and separators from numbers, and keep their digits as written."""
    text = _replaced(cells, "\u2212", "-", "\u2212")
    if _holds(text, spellings.CURRENCY_SIGNS):
        sign, padding = spellings.CURRENCY, spellings.PADDING
        text = pc.replace_substring_regex(text, f"^(?:{spellings.ACCOUNTING_ZERO})$", "0")
        text = pc.replace_substring_regex(text, f"^([-+(]?){sign}{padding}", r"\1")
        text = pc.replace_substring_regex(text, f"{padding}{sign}([)]?)$", r"\1")
    if (negative := matches(text, r"[-)]$")).any():
        text = pc.replace_substring_regex(text, r"^\((.*)\)$|^(.*[0-9])-$", r"-\1\2")
    percent = arrays.is_true(pc.ends_with(cells, "%")) & ~negative
    text = _replaced(text, " ?%$", "", "%")
    readable = matches(text, f"^[+-]?(?:{spellings.number(mark)}|{spellings.INFINITY})$")
    for between in spellings.GROUPING + ("," if mark == "." else "."):
        if _holds(text, between):
            text = pc.replace_substring(text, between, "")
    text = pc.replace_substring(text, ",", ".") if mark == "," else text
    if percent.any():
        readable &= ~(percent & matches(text, "[a-zA-Z]"))
        text = arrays.join([text, arrays.pick(arrays.strings(["", "e-2"]), percent)])
    return arrays.only(text, readable)


def booleans(cells: Array) -> Array:
    """Parse truth values, including 0 and 1, as 0 and 1."""
    words = {
        truth: [w for w, its in spellings.BOOLEANS.items() if its == truth] for truth in (0, 1)
    }
    bits = matches(cells, BIT)
    is_true = is_among(cells, words[1]) | (bits & arrays.is_true(pc.starts_with(cells, "1")))
    return arrays.from_numpy(is_true.astype(np.int8), is_true | bits | is_among(cells, words[0]))


def iso_timestamps(cells: Array) -> Array:
    """Parse the cells that are in ISO 8601, which Arrow does quickly. Others are null."""
    found = pa.nulls(len(cells), pa.timestamp("us"))
    time = spellings.ISO_TIME.replace("[0-9]+", "[0-9]{1,6}")
    for ending, zone in ((f"(?:{time})?", None), (f"{time}(?:Z|[+-][01][0-9]:[0-5][0-9])", "UTC")):
        if found.null_count > cells.null_count:
            if not (is_standard := matches(cells, f"^{spellings.ISO_DATE}{ending}$")).any():
                continue
            standard = arrays.only(cells, is_standard)
            with suppress(pa.ArrowInvalid):  # such as the 30th of February
                found = pc.coalesce(found, standard.cast(pa.timestamp("us", zone)).view(found.type))
    return found


def parse_timestamps(cells: Array, month_first: bool) -> Array:
    """Parse dates and times, converting any zone to UTC. `month_first` settles 03/04/2024."""
    found = iso_timestamps(cells)
    if not (others := arrays.is_valid(cells) & ~arrays.is_valid(found)).any():
        return found
    if others.all():
        return _non_iso_timestamps(cells, month_first)
    mask = arrays.from_numpy(others)
    return pc.replace_with_mask(found, mask, _non_iso_timestamps(cells.filter(mask), month_first))


def has_zone(cells: Array) -> Mask:
    # The pattern is slow, and every zone has one of these characters among its last six.
    if not _holds(pc.binary_slice(cells.view(pa.binary()), -6), "ZCT+-"):
        return np.zeros(len(cells), bool)
    return matches(cells, spellings.ZONED)


def is_month(cells: Array) -> Mask:
    return matches(cells, f"^{spellings.MONTH_AND_YEAR}$")


def with_compact_dates_expanded(cells: Array) -> Array:
    """Rewrite 20240131 as 2024-01-31, in a column that is known to hold dates."""
    is_compact = matches(cells, "^(?:[0-9]{6}|[0-9]{1,2}[.][0-9]{4}$)")
    return _rewritten(cells, spellings.COMPACT_DATES) if is_compact.any() else cells


def _rewritten(cells: Array, replacements: Mapping[str, str]) -> Array:
    for pattern, replacement in replacements.items():
        cells = pc.replace_substring_regex(cells, f"^{pattern}$", replacement)
    return cells


def _non_iso_timestamps(cells: Array, month_first: bool) -> Array:
    if is_month(cells).any():
        cells = _rewritten(cells, spellings.FIRST_DAYS)
    parts = arrays.groups(cells, f"^{spellings.DATE}$")

    def amount(name: str) -> NDArray[np.float64]:
        """One part of each date as a number; 0 where it is absent or is a word."""
        if not (is_number := matches(parts[name], "^[0-9]")).any():
            return np.zeros(len(cells))
        text = _replaced(parts[name], ",", ".", ",")
        return arrays.floats(arrays.only(text, is_number), null=0)

    def month_named(name: str) -> NDArray[np.float64]:
        if not matches(parts[name], "^[^0-9]").any():
            return np.zeros(len(cells))
        start = pc.utf8_lower(pc.utf8_slice_codeunits(parts[name], 0, 3))
        return arrays.floats(pc.index_in(start, arrays.strings(["-", *spellings.MONTHS])), null=0)

    (a, b, c), named_a, named_b = map(amount, "abc"), month_named("a"), month_named("b")
    year_first = matches(parts["a"], "^[0-9]{4}$")
    has_month_first = (named_a > 0) | (~year_first & (named_b == 0) & month_first)
    day = np.select([year_first, has_month_first], [c, b], a)
    month = np.where(has_month_first, a + named_a, b + named_b)
    is_short = ~year_first & matches(parts["c"], "^[0-9]{2}$")
    year = np.where(year_first, a, c) + is_short * np.where(c < 69, 2000, 1900)
    months = (12 * (year - 1970) + month - 1).astype(np.int64).astype("M8[M]")
    starts = months, months + np.timedelta64(1, "M")
    first, following = (start.astype("M8[D]").astype(np.int64) for start in starts)
    valid = year_first | is_short | matches(parts["c"], "^[0-9]{4}$")
    valid &= (month >= 1) & (month <= 12) & (day >= 1) & (day <= following - first)

    hour, has_half = amount("hour"), matches(parts["half"], ".")
    hour = np.where(has_half, hour % 12 + 12 * matches(parts["half"], "[pP]"), hour)
    ahead = (60 * amount("zone_hour") + amount("zone_minute")) * (
        1 - 2 * matches(parts["sign"], "-")
    )
    seconds = 60 * (60 * hour + amount("minute") - ahead) + amount("second")
    ticks = (first + day.astype(np.int64) - 1) * _DAY + np.rint(seconds * 1e6).astype(np.int64)
    return arrays.from_numpy(ticks, valid).view(pa.timestamp("us"))


def _holds(text: Array, characters: str) -> bool:
    content = arrays.content(text).tobytes()
    return any(character.encode() in content for character in characters)


def _replaced(text: Array, pattern: str, replacement: str, signs: str) -> Array:
    """Replace a pattern, but skip the slow regex if the column has none of the `signs` it needs."""
    return pc.replace_substring_regex(text, pattern, replacement) if _holds(text, signs) else text
