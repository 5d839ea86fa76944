"""The interface that each file format implements."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, Self

import pyarrow as pa

from ...common.errors import Refused
from ...config.spec import DataSpec
from .arrow_types import Leaf
from .batch import Batch

MAX_COLUMNS = 100_000
SPLIT_BYTES = 4 * 2**20
_BATCH_CELLS, _MOST_BATCH_CELLS, _FEWEST_ROWS = 2**21, 2**23, 4096


@dataclass
class Range:
    """Part of a file: bytes of text, or row groups. Reading it fills in `lines` and `hint`."""

    file: int
    start: int
    end: int
    bytes: int
    lines: int = 0  # of text
    hint: Any = None  # what the reader learned in the first pass, to speed up later ones


@dataclass(frozen=True)
class Request:
    """Which columns to read from a run of ranges, and how."""

    columns: Mapping[str, int]  # each column's position in the file
    skim: Set[str] = field(default_factory=frozenset)  # need no decoding if in `Batch.numeric`
    fault_limit: int | None = None
    keep_empty_rows: bool = False
    verbatim: Set[str] = frozenset()  # also wanted in the types that they are stored in


class RecordGoesOn(Exception):
    """A range of text ends inside a quoted cell, and must be read along with the next one."""


class NotUtf8(Exception):
    """A file that started as ASCII has bytes that are not UTF-8, so its encoding must be chosen."""


@dataclass(frozen=True)
class Expected:
    """The format that a file is expected to have, given a model or the table's earlier files."""

    like: "Reader | list[str] | None" = None  # the first file's reader, or the columns' names
    code_page: str | None = None  # the encoding of a file that is not Unicode
    is_validation: bool = False


class Reader(ABC):
    """An opened file. It holds no handle, so it can be sent to another machine."""

    names: list[str] | None  # None without a header
    width: int
    delimiter: str | None = None
    first_line = 1  # the line on which a text file's rows start
    leaves: Sequence[Leaf] = ()  # of a typed file, by position; its structs follow its columns
    index: Sequence[str] = ()  # the columns that pandas stored its index in
    allows_missing_columns = False  # as with a key that JSON lines leave out
    encoding: str | None = None  # of the original file; None unless it had to be determined
    footnote: str | None = None  # the text under the table, which is not read

    @property
    @abstractmethod
    def layout(self) -> Hashable:
        """A key for the file's format. Small files with equal keys are read together."""

    @abstractmethod
    def ranges(self, file: int) -> list[Range]: ...

    @abstractmethod
    def read(self, run: Sequence[tuple[Self, Range]], request: Request) -> Iterator[Batch]:
        """The rows of some ranges in order, from this file and others of its layout."""

    @abstractmethod
    def head(self, file: int, request: Request) -> Batch | None:
        """The first few rows."""

    def types(self, position: int) -> set[Any]:
        """The Arrow types that a column is stored in."""
        return {self.leaves[position].type if self.leaves else pa.string()}

    def narrowed(self, start: int, end: int) -> Self:
        """A reader for only this span of ranges, if that is smaller to send to a worker."""
        return self

    def find_encoding(self) -> str | None:
        """Read until the encoding is clear. This changes no state, so it can run in a task."""
        return self.encoding

    def set_encoding(self, encoding: str | None, read: Sequence[Range]) -> None:
        """Store the result of `find_encoding`. `read` has the ranges that were already read."""
        self.encoding = encoding

    def with_roles(self, spec: DataSpec) -> DataSpec:
        """The options, plus any column roles that the format implies, such as libsvm's qid."""
        return spec

    def facts(self) -> object:
        """The detected settings which, with the file's bytes, determine its rows."""
        return self.names


def shared_code_page(readers: Iterable[Reader]) -> str | None:
    """The encoding of those files that are not Unicode, if they have the same one."""
    found = {each.encoding for each in readers if each.encoding}
    code_pages = {name for name in found if not name.startswith("utf-")}
    return code_pages.pop() if len(code_pages) == 1 else None


def batch_rows(columns: int) -> int:
    """The rows per batch. Wide tables get more cells, to amortise the cost of each column."""
    columns = max(columns, 1)
    return max(1, _BATCH_CELLS // max(columns, 16), min(_FEWEST_ROWS, _MOST_BATCH_CELLS // columns))


def check_width(columns: int, place: str) -> None:
    if columns > MAX_COLUMNS:
        cause = f"the table has more than the limit of {MAX_COLUMNS:,} columns"
        raise Refused(cause, place, "Use fewer columns.")
