"""Infer from the profiles how to read each column: its kind, decimal mark, date order and zone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ....common.errors import Refused
from ....config.spec import DataSpec
from ...readers.table import Table
from ..cells.decoder import FOR_TABLES, quoted, zone_complaint
from ..cells.habits import CHOICES, DOUBTS, as_in_training, habits_of, trained
from ..cells.zones import Clock
from ..schema import RULES, Column, Format, Kind
from .profile import PADDED_WITNESSES, Example, Profile

# A stray is a word among numbers or dates. A column with more than both limits is text.
_FEW_STRAYS, _RARE_SHARE = 2, 0.05
_REMEDIES = {
    "number": "Pass --decimal . or --decimal , to name the decimal mark.",
    "date": "Pass --date-order dmy or --date-order mdy.",
}


def guess_kind(profile: Profile) -> Kind:
    """Guess a column's kind. A few words among numbers or dates are faults; many make it text."""
    counts, present = profile.counts, profile.present
    if counts["vectors"]:
        return "vector"
    if counts["strings"] or (counts["months"] and counts["like months"]):  # 2011-12 and 2012-13
        return "text"
    flags = counts["booleans"] + counts["numbers"] * profile.bits
    mixes_letters = counts["t or f"] and counts["y or n"]  # F and N are not one answer
    if counts["booleans"] and flags == present and not mixes_letters:
        return "boolean"
    kind: Kind = "date" if counts["dates"] > counts["numbers"] else "number"
    fitting = max(counts["dates"], counts["numbers"])
    strays = present - fitting
    is_rare = strays <= max(_FEW_STRAYS, _RARE_SHARE * present) and strays < max(fitting, 2)
    return kind if (fitting and is_rare) or not strays else "text"


def has_strays(profile: Profile, kind: Kind) -> bool:
    """Whether a column of numbers or dates has a cell that cannot be read as one."""
    fitting = profile.counts[f"{kind}s"] - profile.counts["too large"]
    return kind in ("number", "date") and fitting < profile.present


def settle_formats(
    table: Table,
    profiles: Mapping[str, Profile],
    columns: Sequence[Column],
    spec: DataSpec,
    rules: int = RULES,
    targets: Sequence[Column] = (),
) -> list[Format]:
    """Choose each file's Format. An ambiguous cell is read as `habits.py` describes, or else is
    refused. `columns` carry the decimal marks and date orders that training had.

    `targets` are the label and the weight of a table to score, which are settled too. Rows may
    come without them, so they do not overrule what training says of a feature.
    """
    spelled = [each for each in (*columns, *targets) if each.kind in CHOICES]
    shown = {
        (file, kind)
        for profile in (profiles[each.name] for each in spelled)
        for kind, files in profile.evidence.items()
        for file in files
    }
    for each in spelled:
        for mark in ".,":
            hints = thousands_hints(profiles[each.name], mark)
            shown |= {(file, f"thousands{mark}") for file in hints}
    common = Format(
        frozenset(each.name for each in spelled if each.kind == "number" and spec.decimal == ","),
        frozenset(
            each.name for each in spelled if each.kind == "date" and spec.date_order == "mdy"
        ),
        settle_clocks(table, profiles, spelled, spec.timezone),
        frozenset(each.name for each in columns if rules >= 3 and "" in (each.categories or ())),
    )
    clues: dict[str, tuple[str, ...]] = {"number": () if spec.decimal else (",", "mark?")}
    clues["date"] = () if spec.date_order else ("mdy", "order?")
    doubtful = {each.name for each in spelled if profiles[each.name].examples(*clues[each.kind])}
    if not doubtful:
        return [common] * len(table.parts)

    formats: list[Format] = []
    for file, part in enumerate(table.parts):
        known = spelled
        if part.channel == "validation":  # it is read as `predict` would read it
            known = [_as_first_file_has(each, profiles[each.name], formats[0]) for each in known]
        witnesses = [each for each in known if each not in targets]
        changes = {
            choice
            for each in filter(trained, witnesses)
            for choice in CHOICES[each.kind]
            if choice != trained(each) and file in profiles[each.name].evidence.get(choice, ())
        }
        context = _Context(table, file, rules, shown, changes, habits_of(witnesses))
        found = [
            (each.name, _AmbiguousColumn(context, each, profiles[each.name]).settle())
            for each in known
            if each.name in doubtful
        ]
        commas = common.decimal_comma | {name for name, choice in found if choice == ","}
        months = common.month_first | {name for name, choice in found if choice == "mdy"}
        formats.append(replace(common, decimal_comma=commas, month_first=months))
    return formats


def _as_first_file_has(column: Column, profile: Profile, format: Format) -> Column:
    def shows(*kinds: str) -> bool:
        return any(0 in profile.evidence.get(kind, ()) for kind in kinds)

    if column.kind == "number" and shows(".", ",", "mark?"):
        return replace(column, decimal="," if column.name in format.decimal_comma else ".")
    if column.kind == "date" and shows("dmy", "mdy", "order?"):
        return replace(column, date_order="mdy" if column.name in format.month_first else "dmy")
    return column


def settle_clocks(
    table: Table, profiles: Mapping[str, Profile], columns: Sequence[Column], timezone: str | None
) -> frozenset[tuple[str, Clock]]:
    """Choose each date column's Clock. Mixing times with and without a zone requires `timezone`."""
    if table.source is not table:  # steps have been given the times on the features' clock
        timezone, columns = None, [each.after_steps for each in columns]
    clocks: dict[str, Clock] = {}
    for column in (each for each in columns if each.kind == "date"):
        if timezone and column.has_time and column.zoned is None and not column.timezone:
            cause = f"the model does not record whether the times of {column.name!r} had a zone"
            remedy = "Leave it out and give the times as training had them, or train anew."
            raise Refused(cause, "--timezone", remedy)
        clock = clocks.setdefault(column.name, column.clock_for(timezone))
        if clock.source and clock.target:
            continue
        other = "naive" if clock.target else "zoned"
        if misfits := profiles[column.name].examples(other if clock.has_time else f"{other} time"):
            first = min(misfits, key=lambda example: example.key)
            cause = f"{quoted(first.cell)} {zone_complaint(not clock.target)}"
            raise Refused(cause, table.place(first.key, column.name), FOR_TABLES.zone)
    return frozenset(clocks.items())


def thousands_hints(profile: Profile, mark: str) -> set[int]:
    """The files in which `mark` seems to be a thousands separator."""
    if len(profile.padded.get(mark, ())) < PADDED_WITNESSES:
        return set()
    return profile.evidence[f"padded{mark}"].keys() & profile.evidence.get("bare", {}).keys()


@dataclass(frozen=True)
class _Context:
    """Evidence from the rest of a file, for settling one of its ambiguous columns."""

    table: Table
    file: int
    rules: int
    shown: set[tuple[int, str]]  # the evidence that each file has, in any column
    changes: set[str]  # the marks and orders that this file shows, where training had the other
    habits: set[str]  # training's marks and orders


@dataclass(frozen=True)
class _AmbiguousColumn:
    """A column of one file whose decimal mark or date order has to be chosen."""

    context: _Context
    column: Column
    profile: Profile

    def _example(self, kind: str) -> Example | None:
        return self.profile.evidence.get(kind, {}).get(self.context.file)

    def settle(self) -> str:
        """Choose the mark or order. If the column shows both, the first one met wins."""
        context, kind = self.context, self.column.kind
        choices = CHOICES[kind]
        if own := [(example.key, c) for c in choices if (example := self._example(c))]:
            return min(own)[1]
        elsewhere = [choice for choice in choices if self.profile.evidence.get(choice)]
        if not (example := self._example("mark?" if kind == "number" else "order?")):
            return (elsewhere or choices)[0]  # nothing in this file depends on it
        known = trained(self.column)
        beside = [choice for choice in choices if (context.file, choice) in context.shown]
        if context.rules >= 3:
            beside = [each for each in beside if not known or each in context.changes]
            known = as_in_training(self.column, example.cell, context.habits)
        found = next((each[0] for each in (beside, elsewhere) if len(each) == 1), None)
        if found := found or (self._mark(example.cell, known) if kind == "number" else known):
            return found
        place = context.table.place(example.key, self.column.name)
        raise Refused(f"{quoted(example.cell)} {DOUBTS[kind]}", place, _REMEDIES[kind])

    def _mark(self, cell: str, known: str | None) -> str | None:
        """Choose the decimal mark of a column in which every cell could be read either way."""
        file, shown = self.context.file, self.context.shown
        delimiter = self.context.table.parts[file].reader.delimiter
        is_point = "." in cell and delimiter != ";"
        if is_point and self.context.rules < 3:
            return "."
        if known == "," or (known and delimiter != ";"):
            return known
        # Trust a hint only if the delimiter agrees: files with semicolons have decimal commas.
        for its_delimiter, between, mark in ((",", ",", "."), (";", ".", ",")):
            if (file, f"thousands{between}") in shown and delimiter == its_delimiter:
                return mark
        if known:
            return known
        if self._example("money,"):
            return ","
        return "." if is_point or (file, "money.") in shown else None
