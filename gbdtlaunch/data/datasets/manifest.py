"""The manifest describes a Dataset. It is written last, so it marks the Dataset as complete."""

from collections.abc import Callable, Sequence
from shlex import quote
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field

from ...common.errors import Problem
from ...config.spec import Order, ShardFormatName, Task
from ...runtime.objectives.labels import LabelRange, LabelScale
from ...store.records import Frozen, Record
from ..preprocess.schema import Schema, Step
from ..sources.files import Channel
from .holdout.summary import HoldOut

MANIFEST = "manifest.json"
REJECTED = "rejected.jsonl"
# Part of every id. Raise it when equal input and options would give other shards.
RECIPE_VERSION = 3

Watcher = Callable[[str, int], None]  # is called with a shard's name and its size so far
# A sparse table's shards are "sparse", and become "libsvm" for a job that reads only text.
StoredFormatName = ShardFormatName | Literal["sparse", "libsvm"]


class Shard(Frozen):
    path: Annotated[str, Field(pattern=r"^(train|validation)/\w[\w.-]*$")]
    rows: int
    bytes: int
    crc32: int
    missing: int  # the number of cells that are stored as missing


class SideFile(Frozen):
    """A file beside the shards, which a run copies for its model."""

    path: ClassVar[str]
    bytes: int
    crc32: int


class IdTablesFile(SideFile):
    """The packed tables of the columns that are encoded by count or by target."""

    path: ClassVar[str] = "id-tables.json"


class SampleFile(SideFile):
    """The rows that a model's profile is made from."""

    path: ClassVar[str] = "sample.npz"


SIDE_FILES = (IdTablesFile.path, SampleFile.path)


class SourceFile(Frozen):
    channel: Channel
    name: str
    bytes: int
    sha256: str
    rows: int
    # For a libsvm file on disk, the SHA-256 of each of its side files, by suffix.
    side_files: dict[str, str] | None = None
    # The DATA that this is a split of, unless `name` reads it again. Of the splits that have a
    # `version`, only a source's first has it.
    source: str | None = None
    version: dict[str, Any] | None = None  # such as a snapshot's id, or a range of offsets


class Label(Frozen):
    low: float
    high: float
    has_zero: bool
    integers: bool
    classes: list[int | float | str] | None  # the original labels, in code order
    unvalidated_classes: list[int | float | str]  # those that a validation channel lacks
    # Whether the positive class is the first in sorted order, although no option named it.
    positive_by_rarity: bool = False
    scale: LabelScale | None = None  # of the training rows; earlier releases did not measure it

    @property
    def coded_range(self) -> LabelRange:
        """The labels as training sees them, where a class is its code."""
        if self.classes:
            return LabelRange(0, len(self.classes) - 1, has_zero=True, integers=True)
        return LabelRange(self.low, self.high, self.has_zero, self.integers)

    @classmethod
    def spanning(cls, labels: Sequence["Label"]) -> "Label":
        """Several labels as one, of no classes: all their codes or values, at the widest scale."""
        if len(labels) == 1:
            return labels[0]
        ranges, scales = [each.coded_range for each in labels], (each.scale for each in labels)
        return cls(
            low=min(each.low for each in ranges),
            high=max(each.high for each in ranges),
            has_zero=any(each.has_zero for each in ranges),
            integers=all(each.integers for each in ranges),
            classes=None,
            unvalidated_classes=[],
            scale=max(filter(None, scales), key=lambda each: each.standard_deviation),
        )


def unnamed_positive_class(option: str, classes: Sequence[int | float | str]) -> Problem:
    """Refuse an option that depends on the positive class, if that class is ambiguous."""
    last, rare = map(str, classes)
    cause = (
        f"its meaning depends on the positive class, which could be {rare!r}, the rare one, or "
        f"{last!r}, the last in sorted order"
    )
    remedy = f"Give the table with --positive {quote(rare)} or --positive {quote(last)}."
    return Problem(cause, option, remedy)


class Options(Frozen):
    shards: int
    order: Order
    seed: int
    validation_fraction: float | None
    format: StoredFormatName = "csv"


class Sparsity(Frozen):
    """Statistics of a sparse table's training rows."""

    cells: int  # the number of stored feature cells
    distinct: dict[int, int]  # about how many values -> how many features have so many
    # Whether each row of libsvm ends in a constant, so that every shard has the same width.
    padded: bool = False


class Manifest(Record):
    version: int = 3
    id: Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]
    task: Task
    label: Label
    targets: list[Label] = Field(default_factory=list)  # of several labels, which `label` spans
    encoding: Schema
    distinct: list[int]  # about how many values each feature has; empty if there is `sparsity`
    sparsity: Sparsity | None = None
    options: Options
    command: dict[str, Any]  # the data options as they were given
    sources: list[SourceFile]
    # The folders, globs and S3 locations that the sources were found in, which may gain files.
    listed: list[str] = Field(default_factory=list)
    steps: list[Step]
    hold_out: HoldOut | None = None  # of a fold, or of a split that is not random
    is_set_aside: bool = False  # the preset chose the validation rows, as the user named none
    notices: list[str]
    late_notices: int = 0  # how many notices, at the list's end, arose in writing the shards
    train: list[Shard]
    validation: list[Shard]
    id_tables: IdTablesFile | None = None
    sample: SampleFile | None = None
    # A packed `RowSketch`. None if these rows fitted target encodings, whose tables then have it.
    training_rows: str | None = None
    validation_rows: str | None = None  # likewise, only if target encodings hide their ids

    @property
    def labels(self) -> list[Label]:
        """One for each target."""
        return self.targets or [self.label]

    @property
    def features(self) -> list[str]:
        return self.encoding.features

    @property
    def missing_cells(self) -> int:
        """The number of missing feature cells in the training rows, whether stored or left out."""
        if self.sparsity is None:
            return sum(shard.missing for shard in self.train)
        rows = sum(shard.rows for shard in self.train)
        return rows * self.encoding.feature_count - self.sparsity.cells

    @property
    def instance_counts(self) -> list[int]:
        """The numbers of instances that divide the training shards evenly."""
        return [count for count in range(1, len(self.train) + 1) if not len(self.train) % count]

    @property
    def shards(self) -> list[Shard]:
        return self.train + self.validation

    @property
    def files(self) -> list[Shard | SideFile]:
        """The files that training needs."""
        return [*self.shards, *self.side_files]

    @property
    def side_files(self) -> list[SideFile]:
        return [each for each in (self.id_tables, self.sample) if each]

    def tables(self, channel: Channel) -> list[str]:
        """The DATA that reads a channel's rows again."""
        its = (each for each in self.sources if each.channel == channel)
        named = (each for each in its if each.source or not each.version)
        return list(dict.fromkeys(each.source or each.name for each in named))

    def with_notices(self, early: list[str]) -> Self:
        """Replace the notices about the sources: different commands can make one Dataset."""
        late = self.notices[len(self.notices) - self.late_notices :]
        return self.model_copy(update={"notices": early + late})
