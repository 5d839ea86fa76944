"""Format numbers, sizes, times and small tables for people to read."""

import csv
import io
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape

UNKNOWN = "-"
# A spreadsheet would run such a cell as a formula. A lone sign or a signed number is harmless.
FORMULA = r"^[\t\r\n]*[=+\-@]"
HARMLESS = r"^(?:.|[+-][0-9.,]*(?:[0-9][eE][+-]?[0-9]+|%)?)$"
# Characters that a terminal acts on: control codes, and text direction overrides.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Escape control codes, so that text from a user's table cannot control the terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def as_csv(rows: Iterable[Iterable[object]]) -> str:
    content = io.StringIO()
    csv.writer(content, lineterminator="\n").writerows(rows)
    return content.getvalue()


def escape_formula(cell: str) -> str:
    return f"'{cell}" if re.match(FORMULA, cell) and not re.fullmatch(HARMLESS, cell) else cell


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Sequence[str], most: int = 6) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


def dotted(version: Sequence[int]) -> str:
    return ".".join(map(str, version))


def size(in_bytes: float | None) -> str:
    if in_bytes is None:
        return UNKNOWN
    for power, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if (scaled := in_bytes / 2**power) >= 1:
            return f"{scaled:.{0 if scaled >= 100 else 1}f} {unit}"
    return f"{in_bytes:.0f} B"


def seconds(amount: float | None) -> str:
    return UNKNOWN if amount is None else f"{amount:,.1f} s"


def span(in_seconds: float) -> str:
    """Format an estimated time, rounded to suit its precision."""
    for unit, length in (("h", 3600), ("min", 60)):
        if in_seconds >= 2 * length:
            return f"{in_seconds / length:.1f} {unit}"
    return f"{in_seconds:.{int(in_seconds < 10)}f} s"


def duration(in_seconds: int) -> str:
    """Format an exact time, in the syntax of `--max-runtime`."""
    amounts = {"h": in_seconds // 3600, "m": in_seconds // 60 % 60, "s": in_seconds % 60}
    return "".join(f"{amount}{unit}" for unit, amount in amounts.items() if amount) or "0s"


def dollars(amount: float | None) -> str:
    if amount is None:
        return UNKNOWN
    return f"${amount:,.2f}" if amount >= 0.1 else f"${amount:.4f}"


def worst_case(amount: float | None) -> str:
    return "its price is unknown" if amount is None else f"at most {dollars(amount)}"


def columns(rows: Sequence[Sequence[str]], align: Callable[[str, int], str] = str.ljust) -> str:
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(align, row, widths)).rstrip() for row in rows)


def score(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:#.5g}".rstrip(".")


def facts_as_text(facts: Mapping[str, str]) -> str:
    return columns(list(facts.items()))


def facts_as_html(facts: Mapping[str, str]) -> str:
    left = 'style="text-align:left"'
    rows = "".join(
        f"<tr><th {left}>{escape(name)}</th><td {left}>{escape(value)}</td></tr>"
        for name, value in facts.items()
    )
    return f"<table>{rows}</table>"


class ShownAsFacts(ABC):
    """Prints in a terminal, and displays in a notebook, as a short table of facts."""

    @abstractmethod
    def facts(self) -> dict[str, str]:
        """The rows of the table, by their headings."""

    def __str__(self) -> str:
        return facts_as_text(self.facts())

    def _repr_html_(self) -> str:
        return facts_as_html(self.facts())
