"""The `data` section: the table, its columns and rows, and its shards."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from ..declaration import COLUMNS, READING, ROWS, SHARDS, Accepts, Option
from ..values import (
    Character,
    Columns,
    Distance,
    Encoding,
    FractionOrTable,
    Location,
    Markers,
    Names,
    Reference,
    Start,
    Tables,
    TimeZone,
)
from .base import SCORING, SERVING, UNSTORED, USING_A_STORE, Count, Section

Task = Literal["binary", "multiclass", "regression", "ranking"]
Kind = Literal["number", "text", "boolean", "date", "calendar", "count", "target"]
DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy"]
Order = Literal["mixed", "keep"]
ShardFormatName = Literal["csv", "binary"]


class DataSpec(Section):
    source: Tables = None
    to: Annotated[
        Location | None,
        Option(
            SHARDS,
            "DIR|s3://",
            "The store of Datasets, runs and named models, in place of the workspace.",
            also=USING_A_STORE,
            common=True,
        ),
    ] = None
    shards: Annotated[
        Count | None,
        Option(SHARDS, "N", "The shard count. By default 24, or one that suits --instances."),
    ] = None
    shard_format: Annotated[
        ShardFormatName | None,
        Option(
            SHARDS,
            "",
            "By default csv, but binary when train shards a typed or large table for our worker.",
        ),
    ] = None
    label: Annotated[
        Annotated[tuple[str | int, ...], Field(min_length=1)] | int | str | None,
        Option(
            COLUMNS,
            "COL",
            "The label's name, or its position from 0; A,B for several targets. By default the "
            "column called label, target, class or y, else the first.",
            common=True,
        ),
    ] = None
    task: Annotated[
        Task | None,
        Option(
            COLUMNS,
            "KIND",
            "binary, multiclass, regression or ranking. By default the labels decide.",
        ),
    ] = None
    validation: Annotated[
        FractionOrTable,
        Option(ROWS, "FILE|FRACTION", "A validation table, or a share to hold out.", common=True),
    ] = None
    split_by: Annotated[
        str | int | None,
        Option(ROWS, "COL", "With --validation FRACTION: hold out the latest rows by this column."),
    ] = None
    gap: Annotated[
        Distance | None,
        Option(
            ROWS,
            "SIZE",
            "With --split-by: leave out this stretch before the validation rows, such as 7d, or 7 "
            "in a column of numbers.",
        ),
    ] = None
    split_group: Annotated[
        str | int | None,
        Option(ROWS, "COL", "With --validation FRACTION: hold out whole entities, such as users."),
    ] = None
    validation_where: Annotated[
        Annotated[str, Field(min_length=1)] | None,
        Option(ROWS, "EXPR", "Hold out the rows that meet this SQL condition."),
    ] = None
    header: Annotated[
        bool | None,
        Option(
            READING, "", "Whether the first line names the columns.", flag="--header/--no-header"
        ),
    ] = None
    order: Annotated[Order, Option(SHARDS, "", "Mix the rows, or keep the file's order.")] = "mixed"
    seed: Annotated[
        int, Field(ge=0, lt=2**32), Option(ROWS, "N", "The seed for mixing and holding out rows.")
    ] = 0

    like: Annotated[
        Reference | None,
        Option(
            COLUMNS,
            "RUN|MODEL|DATASET",
            "Reuse the label, features and encodings of this. New categories get new codes.",
        ),
    ] = None
    label_upper: Annotated[
        str | int | None,
        Option(
            COLUMNS,
            "COL",
            "For survival:aft, the upper bound of a time whose lower bound is the label. An empty "
            "cell is censored.",
        ),
    ] = None
    weight: Annotated[str | int | None, Option(COLUMNS, "COL", "The column of row weights.")] = None
    group: Annotated[
        str | int | None, Option(COLUMNS, "COL", "The column of query groups, for ranking.")
    ] = None
    offset: Annotated[
        str | int | None,
        Option(COLUMNS, "COL", "A column that is added to the margin, such as log(exposure)."),
    ] = None
    drop: Annotated[Columns | None, Option(COLUMNS, "COLS", "Columns to leave out.")] = None
    keep: Annotated[
        Columns | None,
        Option(COLUMNS, "COLS", "Columns to keep even if they look like ids or free text."),
    ] = None
    categorical: Annotated[
        Columns | None,
        Option(COLUMNS, "COLS", "Columns to read as categories, whatever they hold."),
    ] = None
    positive: Annotated[
        str | int | float | tuple[str | int | float, ...] | None,
        Option(
            COLUMNS,
            "VALUE",
            "The positive class, or that of each label. By default the rare one, else the last.",
        ),
    ] = None
    names: Annotated[
        Names | None,
        Accepts(int),
        Option(READING, "A,B,C", "Names for all the columns.", adds_up=False),
    ] = None
    types: Annotated[
        dict[str | int, Kind] | None,
        Option(
            COLUMNS,
            "COL=KIND",
            "Read a column as number, text, boolean, calendar (a date with its weekday and days "
            "of the month and year) or date (without them); or encode an id by count (its number "
            "of rows) or target (its mean label).",
            flag="--type",
        ),
    ] = None
    derive: Annotated[
        dict[str, str] | None,
        Option(
            COLUMNS,
            "NAME=SQL",
            "Compute a column from the row, as in 'rate=a / b'. The model keeps it.",
        ),
    ] = None
    min_count: Annotated[
        Annotated[int, Field(ge=1)] | None,
        Option(COLUMNS, "N", "Merge categories with fewer than N training rows into one."),
    ] = None

    query: Annotated[
        Annotated[str, Field(pattern=r"\S")] | None,
        Option(
            READING, "SQL", "The query that gives the rows of a database, such as postgresql://."
        ),
    ] = None
    since: Annotated[
        Start | None,
        Option(
            READING,
            "TIME|DATASET|RUN",
            "Read a kafka:// topic from this ISO time, or from where that Dataset or run ended.",
        ),
    ] = None
    delimiter: Annotated[
        Character | None,
        Option(READING, "C", "The delimiter: a character, tab, or a code such as \\x01."),
    ] = None
    escape: Annotated[
        Character | None, Option(READING, "C", "The escape character within quotes.")
    ] = None
    missing: Annotated[
        Markers | None, Option(READING, "A,B", "Extra markers to read as missing.")
    ] = None
    not_missing: Annotated[
        Markers | None, Option(READING, "A,B", "Default markers, such as NA, to read as values.")
    ] = None
    union_columns: Annotated[
        bool | None, Option(READING, "", "Read a column as missing in files that lack it.")
    ] = None
    encoding: Annotated[
        Encoding | None, Option(READING, "NAME", "The text encoding, such as utf-16 or cp1252.")
    ] = None
    skip_lines: Annotated[
        Annotated[int, Field(ge=0, le=1000)] | None,
        Option(READING, "N", "The number of lines to skip above the table."),
    ] = None
    decimal: Annotated[DecimalMark | None, Option(READING, "", "The decimal mark.")] = None
    date_order: Annotated[DateOrder | None, Option(READING, "", "How to read 03/04/2024.")] = None
    timezone: Annotated[
        TimeZone | None,
        Option(
            READING,
            "ZONE",
            "The time zone for date features, and of times that have no zone.",
        ),
    ] = None

    bad_rows: Annotated[
        Literal["refuse", "skip"] | None,
        Option(ROWS, "", "skip writes bad rows to rejected.jsonl and goes on. By default refuse."),
    ] = None
    where: Annotated[
        str | None, Option(ROWS, "EXPR", "Keep the rows that meet this SQL condition.")
    ] = None
    sample: Annotated[
        Annotated[float, Field(gt=0, le=1)] | None,
        Option(ROWS, "FRACTION", "Keep a random share of the training rows, by --seed."),
    ] = None
    sample_negatives: Annotated[
        Annotated[float, Field(gt=0, le=1)] | None,
        Option(
            ROWS,
            "FRACTION",
            "Keep this share of the common class's training rows, and weight them back. Training "
            "then calibrates, unless you pass --no-calibrate.",
        ),
    ] = None
    dedup: Annotated[bool | None, Option(ROWS, "", "Remove duplicate rows, across all files.")] = (
        None
    )
    # A config is data, and never names code.
    steps: Annotated[
        SkipJsonSchema[tuple[Callable[[Any], Any], ...] | None],
        UNSTORED,
        Option(
            ROWS,
            "",
            "Functions that map each batch, a polars DataFrame.",
            also=(*SCORING, *SERVING),
            sdk_only=True,
        ),
    ] = None
    prepared: Annotated[
        bool | None,
        Option(
            ROWS,
            "",
            "The rows have already been through the Python steps that the model was trained with.",
            also=(*SCORING, *SERVING),
        ),
    ] = None
    # The share that the preset holds out if no option names validation rows.
    set_aside: SkipJsonSchema[Literal["auto"] | Annotated[float, Field(gt=0, lt=1)] | None] = None
    # A refit is to follow, so a category that only the validation rows have gets a code too.
    for_refit: SkipJsonSchema[bool | None] = None
    # The options that came from a config file. They are accepted with a Dataset made with them.
    inherited: Annotated[SkipJsonSchema[frozenset[str]], UNSTORED] = frozenset()
    # What `like` names, once it has been opened: a `preprocess.template.Template`.
    template: Annotated[SkipJsonSchema[Any], UNSTORED] = None
    # The two classes of the run that is being repeated, negative first. Empty if its config is from
    # a release that did not record them, where they were in sorted order.
    earlier_classes: Annotated[SkipJsonSchema[tuple[Any, ...] | None], UNSTORED] = None
    # The dates that had calendar features in that run, unless all of them did.
    earlier_calendars: Annotated[SkipJsonSchema[tuple[str, ...] | None], UNSTORED] = None
    # The tables that `since` read, once that Dataset or run has been opened.
    earlier_tables: Annotated[SkipJsonSchema[tuple[str, ...]], UNSTORED] = ()
    # The names or positions of the features that the training to follow will keep monotone.
    monotone: Annotated[SkipJsonSchema[tuple[str | int, ...]], UNSTORED] = ()
    # The columns to be copied to out-of-fold predictions, which steps pass on even if dropped.
    carried: Annotated[SkipJsonSchema[tuple[str, ...]], UNSTORED] = ()

    @property
    def sources(self) -> list[Any]:
        return self.source if isinstance(self.source, list) else [self.source]

    @property
    def names_validation(self) -> bool:
        return self.validation is not None or self.validation_where is not None

    @property
    def is_thinned(self) -> bool:
        return (self.sample_negatives or 1) < 1

    def as_given(self) -> dict[str, Any]:
        """The options that were set, without the table and where it goes."""
        given = self.model_dump(
            mode="json", exclude={"source", "to", "validation"}, exclude_unset=True
        )
        if self.validation is not None:
            is_frame = not isinstance(self.validation, str | float)
            given["validation"] = type(self.validation).__name__ if is_frame else self.validation
        return given
