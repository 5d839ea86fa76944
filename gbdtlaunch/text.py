"""Numbers and facts as people read them."""

from collections.abc import Mapping
from html import escape

UNKNOWN = "-"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size(in_bytes: float | None) -> str:
    if in_bytes is None:
        return UNKNOWN
    for power, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if (scaled := in_bytes / 2**power) >= 1:
            return f"{scaled:.{0 if scaled >= 100 else 1}f} {unit}"
    return f"{in_bytes:.0f} B"


def seconds(amount: float | None) -> str:
    return UNKNOWN if amount is None else f"{amount:,.1f} s"


def score(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:#.5g}".rstrip(".")


def facts_as_text(facts: Mapping[str, str]) -> str:
    width = max(map(len, facts))
    return "\n".join(f"{name:<{width}}  {value}" for name, value in facts.items())


def facts_as_html(facts: Mapping[str, str]) -> str:
    left = 'style="text-align:left"'
    rows = "".join(
        f"<tr><th {left}>{escape(name)}</th><td {left}>{escape(value)}</td></tr>"
        for name, value in facts.items()
    )
    return f"<table>{rows}</table>"


class ShownAsFacts:
    """Prints in a terminal, and displays in a notebook, as a short table of facts."""

    def _facts(self) -> dict[str, str]:
        raise NotImplementedError

    def __str__(self) -> str:
        return facts_as_text(self._facts())

    def _repr_html_(self) -> str:
        return facts_as_html(self._facts())
