"""How people write numbers, booleans and dates. Both `re` and Arrow read these patterns."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

# As pandas, R, Excel, Hive, MySQL, Snowflake and database clients write them. Case is ignored.
_MARKERS: tuple[str, ...] = (
    "",
    "NaN",
    "-nan",
    "NA",
    "N/A",
    "#N/A",
    "<NA>",
    "NULL",
    "None",
    "?",
    "NaT",
)
_MARKERS += ("\\N", "\\\\N", "(null)", "[null]")
_MISSING = frozenset(marker.lower() for marker in _MARKERS)
BOOLEANS = {"true": 1, "false": 0, "yes": 1, "no": 0, "t": 1, "f": 0, "y": 1, "n": 0}
SPACES = "\0 \t\r\n\u00a0\u202f\ufeff"
CURRENCY_SIGNS = "$€£¥₹₩₽₪₺₫₱฿\uffe5"
CURRENCY = f"(?:(?:US|AU?|CA?|NZ|HK|NT|MX|R|S)[$]|[{CURRENCY_SIGNS}])"
PADDING = "[ \u00a0\u202f]*"  # between an amount and its currency
# How Excel's accounting formats write 0: a dash beside the currency, or padded in just this way.
ACCOUNTING_ZERO = f"{CURRENCY}{PADDING}[-\u2013\u2014]|[-\u2013\u2014]{PADDING}{CURRENCY}"
PADDED_ZERO = " -   "
# Amounts with a thousands separator, by the decimal mark that they imply. Locales that put the
# symbol first use decimal points, and those that put it last use commas. Prices such as $3.459 can
# have 3 decimals, so they are not matched.
WHOLE_MONEY = {
    ".": f"(?:(?:^|[^R])[$]{PADDING}|[£¥₹₩₪₱฿\uffe5]{PADDING}|€)[-(]?[1-9][0-9]{{0,2}},[0-9]{{3}}",
    ",": f"[1-9][0-9]{{0,2}}[.][0-9]{{3}}{PADDING}[€₽₺₫]",
}
GROUPING = " '\u2019\u00a0\u202f"
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")


def number(mark: str) -> str:
    """A regex for an unsigned number with this decimal mark, and optional thousands separators."""
    between = f"[{GROUPING}{',' if mark == '.' else '.'}]"
    lakhs = "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if mark == "." else ""  # as in India: 12,34,567
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{between}[0-9]{{3}})+{lakhs})"
    return f"(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"


ISO_DATE = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
ISO_TIME = "[T ](?:[01][0-9]|2[0-3]):[0-5][0-9](?::[0-5][0-9](?:[.][0-9]+)?)?"
INFINITY = "(?i:inf|infinity)"
_MONTH = f"(?i:{'|'.join(MONTHS)})[a-zA-Z]{{0,6}}"
# Perhaps a weekday, three parts in any order, then perhaps a time and its zone.
DATE = (
    "(?:(?i:mon|tue|wed|thu|fri|sat|sun)[a-zA-Z]{0,6},? )?"
    f"(?P<a>[0-9]{{1,4}}|{_MONTH})[-/. ] ?(?P<b>[0-9]{{1,2}}|{_MONTH})(?:[-/. ]|, ?)"
    "(?P<c>[0-9]{1,4})"
    "(?:(?:T|,? )(?P<hour>[01]?[0-9]|2[0-3]):(?P<minute>[0-5][0-9])"
    "(?::(?P<second>[0-5][0-9](?:[.,][0-9]+)?))? ?(?P<half>(?i:am|pm))?"
    " ?(?:Z|UTC|GMT|(?P<sign>[+-])(?P<zone_hour>[0-9]{2}):?(?P<zone_minute>[0-9]{2})?)?)?"
)
# The end of a time that has a zone.
ZONED = ":[0-9]{2}(?:[.,][0-9]+)? ?(?i:am|pm)? ?(?:Z|UTC|GMT|[+-][0-9:]{2,5})$"

# Only whole month names match, since "Market 2014" is not a date.
_MONTH_NAME = (
    "(?i:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_YEAR, _MONTH_NUMBER = "(?:19|20)[0-9]{2}", "(?:0?[1-9]|1[0-2])"
# Each way to write a month of a year, and how its groups make the DATE of its first day.
FIRST_DAYS = {
    f"({_MONTH_NAME})[.,]?[-/ ]?({_YEAR})": r"1 \1 \2",
    f"({_MONTH_NAME})(?:-| ?')([0-9]{{2}})": r"1 \1 \2",
    f"({_YEAR})[-/M]({_MONTH_NUMBER})": r"\1-\2-1",
    f"({_YEAR})[-/ ]({_MONTH_NAME})": r"\1-\2-1",
    f"({_MONTH_NUMBER})[-/]({_YEAR})": r"\2-\1-1",
    f"({_YEAR})(?:年|년 ?)({_MONTH_NUMBER})(?:月|월)": r"\1-\2-1",
}
MONTH_AND_YEAR = f"(?:{'|'.join(FIRST_DAYS)})"
# Text that looks like a month and year but is not: the season 2012-13, 1/250, or Jan-5.
LIKE_A_MONTH = f"(?:[0-9]+[-/][0-9]+|[0-9]{{1,2}}-{_MONTH_NAME}|{_MONTH_NAME}-[1-9])"
# Dates that are taken for numbers unless the column is known to hold dates, and their DATE.
# The .0 is how pandas writes the integers of a column with gaps.
_DIGITS_OF_A_DAY = "([12][0-9]{3})([0-9]{2})([0-9]{2})"
COMPACT_DATES = {
    f"{_DIGITS_OF_A_DAY}(?:[.]0)?": r"\1-\2-\3",
    f"{_DIGITS_OF_A_DAY}[T ]?([0-9]{{2}})([0-9]{{2}})(?:[.]0)?": r"\1-\2-\3T\4:\5",
    f"{_DIGITS_OF_A_DAY}[T ]?([0-9]{{2}})([0-9]{{2}})([0-9]{{2}})(?:[.]0)?(Z|[+-][0-9:]+|)": (
        r"\1-\2-\3T\4:\5:\6\7"
    ),
    f"({_YEAR})(0[1-9]|1[0-2])(?:[.]0)?": r"\1-\2-1",
    f"({_MONTH_NUMBER})[.]({_YEAR})": r"\2-\1-1",
}

_NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_VALUE = re.compile(
    f"[-+(\u2212]*{CURRENCY}?{PADDING}[-(]?(?:{number('.')}|{number(',')}|{INFINITY})"
    f"{PADDING}(?:{CURRENCY}|%)?[-)]?|{ACCOUNTING_ZERO}|{DATE}|(?i:true|false)"
)
_STRAIGHT = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")
_ID_NAME = re.compile(
    r"(?i:|unnamed: ?\d+|#|idx|rowid|rownum|row[._]?names|"
    r"(.*[ _.-])?(id|index|uuid|key|number|nr|no\.?))"
    r"|.*[a-z](I[dD]|Number)"
)


@dataclass(frozen=True)
class Markers:
    """What stands for a missing value in text: the usual markers, and the user's changes."""

    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()

    @classmethod
    def of(cls, added: Iterable[str] | None, removed: Iterable[str] | None) -> "Markers":
        return cls(tuple(m.strip() for m in added or ()), tuple(m.strip() for m in removed or ()))

    @cached_property
    def own(self) -> frozenset[str]:
        """The markers that the user added, in lower case. They apply to typed sources too."""
        return frozenset(marker.lower() for marker in self.added)

    @cached_property
    def among_values(self) -> frozenset[str]:
        return _MISSING - {marker.lower() for marker in self.removed if marker} | self.own

    @cached_property
    def among_words(self) -> frozenset[str]:
        """The markers for text columns, in which "none" is an ordinary category."""
        return self.among_values - {"none"} | self.own

    @cached_property
    def numbers(self) -> list[float]:
        """Markers such as -999, which also stand for -999.0."""
        return [float(marker) for marker in self.added if is_number(marker)]

    @cached_property
    def spellings(self) -> frozenset[str]:
        """The usual ways to write each marker."""
        usual = {form for m in (*_MARKERS, *self.added) for form in (m, m.lower())}
        return frozenset(form for form in usual if form.lower() in self.among_values)


def is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeError:
        return False
    return True


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def is_number(word: str) -> bool:
    """Whether text is a plain number, with no currency or thousands separator."""
    return bool(re.fullmatch(_NUMBER, word))


def is_value(cell: str) -> bool:
    """Whether a cell is a number, a date, true or false."""
    return bool(_VALUE.fullmatch(cell))


def is_word(cell: str) -> bool:
    return not (is_missing(cell) or is_value(cell))


def unique_names(names: Sequence[str]) -> list[str]:
    """Make names unique: a repeated one gets .1, .2 and so on, as in pandas."""
    taken, unique = set(names), dict[str, None]()
    for name in names:
        fresh, number = name, 0
        while fresh in unique or (number and fresh in taken):
            number += 1
            fresh = f"{name}.{number}" if name else f"Unnamed: {number}"
        unique[fresh] = None
    return list(unique)


def look_alikes(words: Iterable[str]) -> tuple[str, str] | None:
    """Two words that differ only in case, width, a final dot or the shape of a quote."""
    seen: dict[str, str] = {}
    for word in words:
        bare = unicodedata.normalize("NFKC", word).translate(_STRAIGHT).casefold().rstrip(".")
        if (other := seen.setdefault(bare, word)) != word:
            return other, word
    return None


def reads_like_an_id(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(name))
