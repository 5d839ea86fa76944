"""The first reading: what each column holds, from all of its rows."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import polars as pl

from . import values
from .batch import LINE, Batch
from .faults import MAX_FAULTS, SKIP, Rejects
from .table import Table

MAX_CATEGORIES = 100_000
_BYTES_OF_A_VALUE = 300  # on average, before a column counts as having too many
_DICTIONARY_CELLS = 4_000_000  # in all columns together, while their kinds are unknown


@dataclass(frozen=True)
class Example:
    part: int
    line: int
    cell: str


@dataclass
class Profile:
    # Rows: in all, and those that are missing, or read as a number, a boolean, a date or a time.
    counts: Counter[str] = field(default_factory=Counter)
    # The first cell of each part that reads only one way ("." "," "dmy" "mdy"), or that reads
    # differently in each ("mark?" "order?").
    evidence: dict[tuple[int, str], Example] = field(default_factory=dict)
    distinct: set[str] | None = field(default_factory=set)  # None once there are too many
    distinct_bytes: int = 0
    plain: bool = True  # every cell is empty or a number that needs no mending
    run: tuple[float, float] | None = None  # the first and last number, while they count up by one

    def merge(self, later: "Profile", most: int) -> None:
        if not self.counts["rows"]:
            self.run = later.run
        elif later.counts["rows"]:
            joins = self.run is not None and later.run and later.run[0] in (self.run[1] + 1, 0, 1)
            self.run = later.run if joins else None
        self.counts += later.counts
        self.evidence = later.evidence | self.evidence
        self.plain &= later.plain
        if self.distinct is None or later.distinct is None:
            self.distinct = None
            return
        self.distinct_bytes += sum(map(len, later.distinct - self.distinct))
        self.distinct |= later.distinct
        if len(self.distinct) > most or self.distinct_bytes > _BYTES_OF_A_VALUE * max(most, 10**5):
            self.distinct = None

    def is_pure(self, kind: str) -> bool:
        return self.counts[f"{kind}s"] + self.counts["missing"] == self.counts["rows"]

    def example(self, kind: str, part: int | None = None) -> Example | None:
        found = (
            e for (p, k), e in sorted(self.evidence.items()) if k == kind and part in (p, None)
        )
        return next(found, None)


def profile_table(
    table: Table, limits: Mapping[int, int], ignored: Collection[int], skip_bad_rows: bool
) -> list[Profile]:
    """`limits` has the columns that may have more distinct values than others, and how many."""
    usual = min(MAX_CATEGORIES, max(1000, _DICTIONARY_CELLS // len(table.names)))
    profiles = [Profile() for _ in table.names]
    most: Mapping[int, int] = defaultdict(lambda: usual, limits)

    def examine(part: int, batch: Batch) -> tuple[Batch, dict[int, Profile]]:
        lines = batch.cells[LINE]
        return Batch(pl.DataFrame(), batch.faults), {
            position: _profile(batch.cells.to_series(position), lines, part, so_far, most[position])
            for position, so_far in enumerate(profiles)
            if position not in ignored and len(lines)
        }

    # A few faults wait for the second reading, to be listed with those that it finds.
    hopeless = Rejects(None, SKIP)
    for batch, found in table.map(examine, "Reading columns", MAX_FAULTS + 1):
        if not skip_bad_rows:
            hopeless.add(batch.faults, "train")
        for position, profile in found.items():
            profiles[position].merge(profile, most[position])
    return profiles


def _profile(cells: pl.Series, lines: pl.Series, part: int, so_far: Profile, most: int) -> Profile:
    """`so_far` only spares work, so it does no harm that it may be a few batches behind."""
    found = Profile(Counter(rows=len(cells), missing=cells.null_count()), distinct=None)
    if so_far.distinct is not None:
        tally = cells.drop_nulls().rename("cell").value_counts()
        if len(tally) <= most:
            found.distinct = set(tally["cell"].to_list())
    numbers = values.as_floats(cells)
    is_plain = (numbers.abs() < values.FLOAT32_OVERFLOW).fill_null(False)
    found.counts["numbers"] = plain = int(is_plain.sum())
    found.plain = plain + cells.null_count() == len(cells)
    if plain == len(cells) and (so_far.run or not so_far.counts["rows"]):
        steps = numbers.diff()
        if ((steps == 1) | ((steps < -1) & (numbers <= 1))).all():  # it starts anew in joined files
            found.run = numbers[0], numbers[-1]

    def note(kind: str, spelled: pl.Series) -> None:
        if len(spelled):
            row = cells.is_in(spelled.implode()).arg_max() or 0
            found.evidence[part, kind] = Example(part, lines[row], cells[row])

    if plain and (part, ".") not in so_far.evidence:
        pointed = cells.filter(is_plain & cells.str.contains(".", literal=True))
        could_be_thousands = pointed.str.contains(r"^[+-]?[1-9][0-9]{0,2}\.[0-9]{3}$")
        note("mark?", pointed.filter(could_be_thousands).head(1))
        note(".", pointed.filter(~could_be_thousands).head(1))
    if not found.plain:
        if found.distinct is None or plain:
            tally = cells.filter(~is_plain).drop_nulls().rename("cell").value_counts()
        for kind, spelled in _classify(tally, found.counts).items():
            note(kind, spelled)
    return found


def _classify(tally: pl.DataFrame, counts: Counter[str]) -> dict[str, pl.Series]:
    """Count the cells that are no plain numbers by what they are, judging each spelling once."""
    spelled, uses = tally["cell"], tally["count"]
    cells = values.present(spelled)

    def rows(mask: pl.Series) -> int:
        return int(uses.filter(mask).sum())

    counts["missing"] += rows(cells.is_null())
    counts["nones"] += rows(cells.is_null() & values.present(spelled, "words").is_not_null())
    counts["booleans"] += rows(values.booleans(cells).is_not_null())
    digits = cells.str.contains(
        "(?i)^([^a-z]{0,3}[0-9]|[+-]?inf|[a-z]{3,9}[-/. ]+[0-9])"
    ).fill_null(False)
    if not digits.any():
        return {}
    spelled, uses, cells = spelled.filter(digits), uses.filter(digits), cells.filter(digits)

    evidence = {}
    point, comma = (values.as_floats(values.number_text(cells, mark)) for mark in (".", ","))
    is_number = point.is_not_null() | comma.is_not_null()
    counts["numbers"] += rows(is_number)
    counts["percent"] += rows(is_number & cells.str.ends_with("%"))
    readings = [("mark?", {".": point, ",": comma})]
    if not is_number.all():
        parts = values.date_parts(cells)
        dmy, mdy = values.moments(parts, "dmy"), values.moments(parts, "mdy")
        is_date = (dmy.is_not_null() | mdy.is_not_null()) & ~is_number
        counts["dates"] += rows(is_date)
        counts["times"] += rows(is_date & (values.days_and_seconds(dmy.fill_null(mdy))[1] > 0))
        readings.append(("order?", {"dmy": dmy, "mdy": mdy}))
    for question, both in readings:
        (one, first), (other, second) = both.items()
        evidence[one] = spelled.filter(first.is_not_null() & second.is_null())
        evidence[other] = spelled.filter(first.is_null() & second.is_not_null())
        evidence[question] = spelled.filter(first != second)
    return evidence
