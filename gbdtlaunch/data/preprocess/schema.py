"""How a table's columns become features. A manifest and a model both keep it."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, takewhile
from typing import Any, Literal

from ...runtime.shards.layout import RowLayout, in_shard_order
from ..readers.spellings import Markers, unique_names
from .cells.calendars import FIELDS
from .cells.zones import UTC, Clock

Kind = Literal["number", "text", "boolean", "date", "vector", "count", "target"]
ID_KINDS = ("count", "target")  # an id becomes its frequency, or its mean label
RULES = 3
SourceType = Literal["boolean", "integer", "real", "double", "text", "date", "timestamp"]
# A column and its name, a constant's type and its value, or a function and its count of operands.
Instruction = tuple[str, Any]


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind = "number"
    categories: list[str] | None = None  # in code order
    has_time: bool = False  # a date with a time of day gives two features
    size: int | None = None  # of a vector, or of a target encoding of several classes
    # Training's formats, which settle the ambiguous cells of a later table.
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    sparse: bool = False  # whether an element that a vector omits is missing, and takes no room
    rare: str | None = None  # the category that stands for every value outside the others
    # The fields below were not recorded before rules 3.
    zoned: bool | None = None  # whether training's times had a zone
    timezone: str | None = None  # training's --timezone, whose days and hours the features hold
    stored_zeros: list[int] | None = None  # the elements of a sparse vector that ever stored a 0
    calendar: bool = False  # whether a date also has calendar features, after all other features
    # The zone of times that have none, if a later --timezone named another than the features' zone.
    # It changes no feature of a given moment, so columns that differ only in it are equal.
    source_timezone: str | None = field(default=None, compare=False)

    @property
    def is_id(self) -> bool:
        return self.kind in ID_KINDS

    @property
    def clock(self) -> str | None:
        """The zone of the column's time-of-day feature, if it has one and the zone is known."""
        return (self.timezone or (UTC if self.zoned else None)) if self.has_time else None

    def shares_clock_with(self, later: "Column") -> bool:
        """Whether a later table's hours are in the same zone as these, or that is unknown.

        A later --timezone names the zone of times that had none here.
        """
        if self.zoned is None or later.zoned is None or (later.timezone and not self.clock):
            return True
        return self.clock == later.clock

    def clock_for(self, timezone: str | None = None) -> Clock:
        """How to read the column's times. `timezone` is the zone of those that have none."""
        timezone = timezone or self.source_timezone
        if self.timezone:
            return Clock(timezone or self.timezone, self.timezone, self.has_time)
        if self.zoned is None:
            return Clock()
        return Clock(timezone, UTC if self.zoned else timezone, self.has_time)

    def with_later_timezone(self, timezone: str | None) -> "Column":
        """This column of an earlier table, for a later one that is read with `--timezone`."""
        if self.zoned is None or timezone is None:
            return self
        if not self.zoned and not self.timezone:  # the earlier times are taken to be in this zone
            return replace(self, timezone=timezone)
        return replace(self, source_timezone=None if timezone == self.timezone else timezone)

    @property
    def after_steps(self) -> "Column":
        """This column as it comes out of the steps, with its times on the features' clock."""
        return replace(self, source_timezone=None)

    @property
    def feature_count(self) -> int:
        """The number of features in the column's own place. Calendar features come later."""
        return 1 + self.has_time if self.size is None else self.size

    @property
    def features(self) -> list[str]:
        if self.size is not None:
            return [f"{self.name}_{element}" for element in range(self.size)]
        return [self.name, f"{self.name}_time"] if self.has_time else [self.name]


@dataclass(frozen=True)
class Format:
    """How one file spells its columns, where that is not 1.5 and 31/01/2024."""

    decimal_comma: frozenset[str] = frozenset()
    month_first: frozenset[str] = frozenset()
    clocks: frozenset[tuple[str, Clock]] = frozenset()  # each date column's name and Clock
    empty_strings: frozenset[str] = frozenset()  # the columns in which a quoted "" is a category

    def clock(self, name: str) -> Clock:
        return self._clocks.get(name, Clock())

    @cached_property
    def _clocks(self) -> dict[str, Clock]:
        return dict(self.clocks)


@dataclass(frozen=True)
class Step:
    """A filter, step or hold-out, with a channel's row counts before and after it."""

    name: str
    channel: Literal["train", "validation"]
    rows_in: int
    rows_out: int


@dataclass(frozen=True)
class PythonSteps:
    """What a model must know of the `steps=` that its training rows went through."""

    names: list[str]
    rewritten: list[str]  # the source's columns that they changed and left under the same name
    inputs: list[Column]  # the source's columns, as they were read for the steps
    types: dict[str, str]  # polars' name for the type of each, as the steps were given it


@dataclass(frozen=True)
class Derived:
    """A column of `--derive`."""

    name: str
    sql: str  # as it was given; only shown
    program: list[Instruction]  # in postfix order

    @cached_property
    def reads(self) -> list[str]:
        return list(dict.fromkeys(name for kind, name in self.program if kind == "column"))


@dataclass(frozen=True)
class Source:
    """How a column of the table is read for the expressions that name it."""

    column: Column
    type: SourceType
    is_untyped: bool  # whether training's cells came from a text file


@dataclass(frozen=True)
class Derivation:
    columns: list[Derived]  # in order: each may read, or take the name of, an earlier column
    sources: dict[str, Source]

    @cached_property
    def names(self) -> list[str]:
        return [each.name for each in self.columns]

    def needed_for(self, names: Iterable[str]) -> list[Derived]:
        """The columns to compute, in order, so as to have these."""
        return self._traced(names)[0]

    def stored_columns(self, names: Iterable[str]) -> list[str]:
        """The table's own columns to read, so as to have these."""
        return self._traced(names)[1]

    def _traced(self, names: Iterable[str]) -> tuple[list[Derived], list[str]]:
        wanted, needed = dict.fromkeys(names), []
        for derived in reversed(self.columns):
            if derived.name in wanted:
                del wanted[derived.name]
                wanted |= dict.fromkeys(derived.reads)
                needed.append(derived)
        return needed[::-1], list(wanted)

    def as_stored(self, columns: Collection[Column]) -> list[Column]:
        """The table's own columns behind these, and how each is read."""
        found = {name: source.column for name, source in self.sources.items()}
        found |= {each.name: each for each in columns if each.name not in self.names}
        return [found[name] for name in self.stored_columns(each.name for each in columns)]

    def columns_after(self, stored: Collection[str]) -> list[str]:
        """The columns that a table of these has, once all that can be derived have been."""
        return [name for name in stored if name not in self.names] + self.available(stored)

    def available(self, stored: Collection[str]) -> list[str]:
        """The derived columns that can be computed from these stored ones."""
        return [n for n in self.names if all(each in stored for each in self.stored_columns([n]))]


@dataclass(frozen=True, kw_only=True)
class Schema:
    header: bool
    columns: list[str]  # every source column, to match a later table that has no header
    label: str  # the first, if there are several
    more_labels: list[str] = field(default_factory=list)  # those of the other targets
    # Of several yes-or-no labels: the negative class and then the positive one, for each.
    target_classes: list[list[int | float | str]] | None = None
    label_upper: str | None = None  # the upper bound of a censored label
    weight: str | None = None
    group: str | None = None
    offset: str | None = None
    offset_decimal: Literal[".", ","] | None = None  # the offset's decimal mark
    # The decimal marks of the label and the weight, by column name.
    decimals: dict[str, Literal[".", ","]] = field(default_factory=dict)
    inputs: list[Column]
    missing: list[str] = field(default_factory=list)
    not_missing: list[str] = field(default_factory=list)
    # The version of the rules for reading cells. Under rules 1, a category is any value as Python
    # prints it, and 7.0 is the same as 7.
    rules: int = 1
    # The encoding of training's non-Unicode files. None if there were none, or before rules 3.
    text_encoding: str | None = None
    steps: PythonSteps | None = None
    is_thinned: bool = False  # by --sample-negatives, which gives every row of a shard a weight
    derivation: Derivation | None = None

    @property
    def labels(self) -> list[str]:
        """The column of each target."""
        return [self.label, *self.more_labels]

    @property
    def outcomes(self) -> list[str]:
        """The labels and any upper bound: the columns that a row to predict does not have."""
        return in_shard_order(self.labels, self.label_upper, None, None, None)

    @property
    def text_targets(self) -> list[str]:
        """Of several labels, those whose classes are text."""
        pairs = zip(self.labels, self.target_classes or (), strict=False)
        return [name for name, classes in pairs if isinstance(classes[0], str)]

    def of_target(self, number: int) -> "Schema":
        """The schema with one of its labels alone."""
        return replace(self, label=self.labels[number], more_labels=[], target_classes=None)

    @property
    def leading(self) -> list[str]:
        """The columns that come before the features in a shard."""
        return in_shard_order(self.labels, self.label_upper, self.weight, self.offset, self.group)

    @cached_property
    def required(self) -> list[Column]:
        """The table's own columns that a row needs in order to be scored."""
        if not self.derivation:
            return self.encoded
        needed = {each.name: each for each in self.derivation.as_stored(self.encoded)}
        return [needed[name] for name in self.columns if name in needed]

    @property
    def derived_inputs(self) -> list[Derived]:
        """The expressions behind the inputs and the offset."""
        names = (each.name for each in self.encoded)
        return self.derivation.needed_for(names) if self.derivation else []

    @cached_property
    def encoded(self) -> list[Column]:
        """What the encoder reads: the inputs, and any offset in its place."""
        if self.offset is None:
            return self.inputs
        earlier = set(takewhile(self.offset.__ne__, self.columns))
        place = sum(each.name in earlier for each in self.inputs)
        offset = Column(self.offset, decimal=self.offset_decimal)
        return [*self.inputs[:place], offset, *self.inputs[place:]]

    @cached_property
    def features(self) -> list[str]:
        """The features' names, in a shard's order. A generated name never takes a column's."""
        names = [each.name for each in self.inputs]
        made_up = [name for each in self.inputs for name in each.features if name != each.name]
        made_up += [f"{each.name}_{part}" for each in self.calendars for part in FIELDS]
        fresh = iter(unique_names(names + made_up)[len(names) :])
        own = [n if n == each.name else next(fresh) for each in self.inputs for n in each.features]
        return [*own, *fresh]

    @property
    def feature_count(self) -> int:
        """Count the features without naming them, since a sparse table may have millions."""
        return self.calendar_start + len(FIELDS) * len(self.calendars)

    @cached_property
    def calendars(self) -> list[Column]:
        """The dates that have calendar features."""
        return [each for each in self.inputs if each.calendar]

    @cached_property
    def calendar_start(self) -> int:
        """The number of features before the calendar features."""
        return sum(each.feature_count for each in self.inputs)

    @cached_property
    def positions(self) -> dict[str, range]:
        """The positions of each input's features, without its calendar features."""
        ends = accumulate(each.feature_count for each in self.inputs)
        pairs = zip(self.inputs, ends, strict=True)
        return {each.name: range(end - each.feature_count, end) for each, end in pairs}

    @cached_property
    def calendar_positions(self) -> dict[str, range]:
        """The positions of the calendar features, by the name of their date."""
        starts = range(self.calendar_start, self.feature_count, len(FIELDS))
        pairs = zip(self.calendars, starts, strict=True)
        return {each.name: range(start, start + len(FIELDS)) for each, start in pairs}

    @property
    def is_sparse(self) -> bool:
        return any(each.sparse for each in self.inputs)

    @property
    def layout(self) -> RowLayout:
        """The columns of a shard's row."""
        return RowLayout(
            self.feature_count,
            has_weight=self.weight is not None or self.is_thinned,
            has_offset=self.offset is not None,
            has_group=self.group is not None,
            targets=len(self.labels),
            has_upper=self.label_upper is not None,
        )

    @property
    def category_counts(self) -> list[int]:
        """The number of categories of each feature; 0 for a numeric one."""
        own = [n for each in self.inputs for n in [len(each.categories or [])] * each.feature_count]
        return own + [0] * (self.feature_count - len(own))

    @property
    def role_decimals(self) -> dict[str, Literal[".", ","]]:
        """The decimal marks of the label, the weight and the offset, where training showed one."""
        if self.offset is None or self.offset_decimal is None:
            return self.decimals
        return self.decimals | {self.offset: self.offset_decimal}

    @property
    def has_decimal_comma(self) -> bool:
        return "," in {*self.role_decimals.values(), *(each.decimal for each in self.required)}

    @property
    def code_page(self) -> str | None:
        """The encoding of text that is not Unicode. None if each such file's is to be detected."""
        return self.text_encoding if self.rules >= 3 else "windows-1252"

    @property
    def markers(self) -> Markers:
        return Markers.of(self.missing, self.not_missing)

    @property
    def format(self) -> Format:
        """The Format of the first training file."""
        return Format(
            frozenset(each.name for each in self.required if each.decimal == ","),
            frozenset(each.name for each in self.inputs if each.date_order == "mdy"),
            frozenset((each.name, each.clock_for()) for each in self.inputs if each.kind == "date"),
        )
