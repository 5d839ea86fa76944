"""Notices that tell the user how a table was read."""

from collections.abc import Mapping, Sequence
from shlex import quote

from ....common.text import count, listed
from ....config.spec import DataSpec
from ...readers.spellings import is_value, reads_like_an_id
from ..schema import Column, Format
from .inference import thousands_hints
from .profile import Profile
from .scan import ScanResult

_FEW_ROWS = 20  # so few rows may count up by chance
_KINDS = {
    "text": "Read as categories: {}.",
    "boolean": "Read as 0 and 1: {}.",
    "date": "Read as days since 1970, with any time of day as seconds in a second feature: {}.",
    "vector": "Read as a feature for each element: {}.",
}


def of_lines(scan: ScanResult) -> list[str]:
    return [f"{count(number, kind)} skipped." for kind, number in scan.skipped.items()]


def of_kinds(
    inputs: Sequence[Column], profiles: Mapping[str, Profile], index: set[str]
) -> list[str]:
    said = [
        sentence.format(listed(names))
        for kind, sentence in _KINDS.items()
        if (names := [each.name for each in inputs if each.kind == kind and not each.sparse])
    ]
    said += [
        f"Column {each.name!r} is sparse, with {count(each.feature_count, 'feature')}. "
        "An absent cell is missing, and a stored 0 is 0."
        for each in inputs
        if each.sparse
    ]
    for zone in dict.fromkeys(each.clock for each in inputs if each.clock):
        names = [each.name for each in inputs if each.clock == zone]
        said.append(f"Days and hours in {listed(names)} are those of {zone}; --timezone sets that.")
    for column in inputs:
        name, profile = column.name, profiles[column.name]
        if name in index:
            said.append(f"Column {name!r} is a named pandas index, and is a feature; see --drop.")
        if profile.counting and profile.counts["rows"] > _FEW_ROWS * (
            1 + profile.counting.restarts
        ):
            said.append(f"Column {name!r} counts up by one, like a row number; see --drop.")
    if ids := [
        each.name for each in inputs if each.kind == "number" and reads_like_an_id(each.name)
    ]:
        said.append(f"Kept as features, though named like ids: {listed(ids)}; see --drop.")
    return said


def of_text_that_is_mostly_numbers(name: str, profile: Profile) -> list[str]:
    counts, remedy = profile.counts, f"--type {quote(f'{name}=number')}"
    if counts["strings"]:
        if profile.distinct != set() and all(map(is_value, sorted(profile.distinct or "-")[:100])):
            return [
                f"Column {name!r} is stored as strings, so it is text; --type reads its values."
            ]
    elif len(profile.strays) == 1 and not counts["dates"]:
        if counts["numbers"]:
            [word] = profile.strays
            share = "mostly" if 2 * counts["numbers"] > profile.present else "partly"
            return [
                f"Column {name!r} is {share} numbers, and is read as text because of {word!r}; "
                f"--missing {quote(word)} makes that a missing value."
            ]
    elif profile.present > counts["numbers"] > profile.present / 2:
        return [
            f"Column {name!r} is mostly numbers, but has too many words for them to be faults, "
            f"and is read as text; {remedy} lists them, and --missing makes them missing values."
        ]
    return []


def of_spellings(
    columns: Sequence[Column],
    formats: Sequence[Format],
    profiles: Mapping[str, Profile],
    spec: DataSpec,
) -> list[str]:
    """Report the decimal marks, percentages and date orders that were detected."""
    found: dict[str, list[str]] = {}
    distinct = list(dict.fromkeys(formats))
    for column in columns:
        name, profile, sentences = column.name, profiles[column.name], []
        if column.kind == "number" and not spec.decimal:
            if any(name in each.decimal_comma for each in distinct):
                sentences.append("The decimal mark is a comma in {}; --decimal sets it.")
            elif thousands_hints(profile, ",") or (
                profile.examples("money.") and not profile.examples(".")
            ):
                sentences.append(
                    "Commas separate thousands in {}; --decimal , makes them decimals."
                )
        if column.kind == "number" and profile.counts["percent"]:
            sentences.append("Percentages are read as fractions: {}.")
        if (
            column.kind == "date"
            and profile.examples("dmy", "mdy", "order?")
            and not spec.date_order
        ):
            for first in dict.fromkeys(
                "month" if name in f.month_first else "day" for f in distinct
            ):
                sentences.append(f"Dates in {{}} have the {first} first; --date-order sets it.")
        for sentence in sentences:
            found.setdefault(sentence, []).append(name)
    return [sentence.format(listed(names)) for sentence, names in found.items()]
