"""Several files as one table: columns matched by name, and rows in splits."""

import re
from bisect import bisect_right
from collections.abc import (
    Callable,
    Collection,
    Hashable,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
    Set,
)
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import groupby
from operator import methodcaller
from typing import Protocol, Self, TypeVar

import numpy as np
import pyarrow as pa

from ...common.executor import Executor
from ..sources.files import Channel, File
from . import arrays, base, spellings
from .arrow_types import Leaf
from .base import NotUtf8, Range, Reader, RecordGoesOn, Request, shared_code_page
from .batch import MAX_FAULTS, PLACE_BITS, Batch

_MOST_FILES = 256  # in one split


class Mergeable(Protocol):
    def merge(self, later: Self) -> None: ...


class Computation(Protocol):
    """Columns that are computed from a row's stored ones as it is read. They may replace some."""

    @property
    def names(self) -> Collection[str]: ...

    @property
    def operands(self) -> Collection[str]:
        """The columns that others are computed from."""

    def stored_columns(self, names: Iterable[str]) -> list[str]:
        """The columns to read from the files, in order to have these."""

    def layout(self, file: int) -> Hashable:
        """A key for how the file is read. Only files with equal keys share a batch."""

    def narrowed(self, files: Iterable[int]) -> "Computation":
        """The same for only these files, which is smaller to send to a worker."""

    def add_to(self, batch: Batch, names: Iterable[str], fault_limit: int | None) -> None: ...


R = TypeVar("R", bound=Mergeable)


@dataclass(frozen=True)
class Part:
    """One file of a table."""

    file: File
    reader: Reader
    channel: Channel
    positions: Mapping[str, int]  # where each of the table's columns is in the file, if there
    has_header: bool


@dataclass(frozen=True)
class Split:
    """A range of a large file, or a run of small files. It holds all that reading it needs."""

    ranges: Sequence[Range]
    parts: Mapping[int, Part]  # by the number of the file
    words: Set[str]  # the partition columns that are text, even if they look like numbers
    keep_empty_rows: bool
    computed: Computation | None = None

    @property
    def channel(self) -> Channel:
        return self.parts[self.ranges[0].file].channel

    def batches(
        self,
        names: Sequence[str],
        fault_limit: int | None = MAX_FAULTS + 1,
        skim: Set[str] = frozenset(),
        apart: Callable[[int], Hashable] = lambda file: None,
        verbatim: Set[str] = frozenset(),
    ) -> Iterator[Batch]:
        """Yield batches of the named columns. Files that differ in `apart` never share a batch."""
        computed = self.computed
        if not (computed and (made := [name for name in names if name in computed.names])):
            yield from self._stored_batches(names, fault_limit, skim, apart, verbatim)
            return
        for batch in self._stored_batches(
            computed.stored_columns(names),
            fault_limit,
            skim - {*computed.stored_columns(made)},
            lambda file: (apart(file), computed.layout(file)),
            verbatim,
        ):
            replaced = verbatim & {*made} & {*batch.columns, *batch.positions}
            batch.verbatim |= {name: batch.as_stored(name) for name in replaced}
            computed.add_to(batch, made, fault_limit)
            yield batch

    def _stored_batches(
        self,
        names: Sequence[str],
        fault_limit: int | None,
        skim: Set[str],
        apart: Callable[[int], Hashable],
        verbatim: Set[str],
    ) -> Iterator[Batch]:
        def layout(each: Range) -> Hashable:
            part = self.parts[each.file]
            return type(part.reader), part.reader.layout, id(part.positions), apart(each.file)

        for _, ranges in groupby(self.ranges, layout):
            run = [(self.parts[each.file].reader, each) for each in ranges]
            part = self.parts[run[0][1].file]
            own = {name: part.positions[name] for name in names if name in part.positions}
            request = Request(own, skim, fault_limit, self.keep_empty_rows, verbatim)
            for batch in part.reader.read(run, request):
                yield self._completed(batch, [name for name in names if name not in own])

    def head(self, names: Sequence[str]) -> Batch | None:
        """The first few rows of the first file."""
        file, part = self.ranges[0].file, self.parts[self.ranges[0].file]
        stored = self.computed.stored_columns(names) if self.computed else names
        own = {name: part.positions[name] for name in stored if name in part.positions}
        if batch := part.reader.head(file, Request(own, fault_limit=0)):
            self._completed(batch, [name for name in stored if name not in own])
            if self.computed:
                self.computed.add_to(batch, names, 0)
        return batch

    def _completed(self, batch: Batch, absent: Sequence[str]) -> Batch:
        """Add the columns that the files lack, from their partition folders or as nulls."""
        if absent:
            files, rows = np.unique(batch.keys >> PLACE_BITS, return_inverse=True)
            partitions = [self.parts[f].file.partition if f in self.parts else {} for f in files]
        for name in absent:
            values = [partition.get(name) for partition in partitions]
            known = np.array([value is not None for value in values], bool)
            if not known.any():
                batch.columns[name] = pa.nulls(len(batch))
                continue
            spelled = arrays.strings([value or "" for value in values])
            batch.columns[name] = arrays.pick(spelled, rows, known[rows])
            if name not in self.words:
                batch.untyped.add(name)
        return batch


class Table:
    def __init__(
        self,
        parts: Sequence[Part],
        names: Sequence[str],
        keep_empty_rows: bool = False,
        ranges: Sequence[Range] | None = None,
    ) -> None:
        """`ranges` are those of all the parts, if they are known."""
        self.parts, self.names, self._keep_empty_rows = list(parts), list(names), keep_empty_rows
        self.has_header = any(part.has_header for part in parts)
        self.source = self  # the table whose lines the keys of the rows refer to
        self.computed: Computation | None = None
        if ranges is None:
            ranges = [each for n, part in enumerate(parts) for each in part.reader.ranges(n)]
        self.splits = list(self._planned(ranges))

    def add_computed(self, computed: Computation) -> None:
        """Give the table more columns, after its own or in their places."""
        self.computed, self.names = computed, list(dict.fromkeys([*self.names, *computed.names]))
        self.splits = [self._split(each.ranges) for each in self.splits]
        self.leaves = [(name, leaf) for name, leaf in self.leaves if name not in computed.names]

    def _planned(self, ranges: Sequence[Range]) -> Iterator[Split]:
        run: list[Range] = []
        size = 0
        for each in ranges:
            is_full = size + each.bytes > base.SPLIT_BYTES or len(run) == _MOST_FILES
            channel = self.parts[each.file].channel
            if run and (is_full or self.parts[run[0].file].channel != channel):
                yield self._split(run)
                run, size = [], 0
            run.append(each)
            size += each.bytes
        if run:
            yield self._split(run)

    def _split(self, ranges: Sequence[Range]) -> Split:
        parts = {}
        for file, (*its,) in groupby(ranges, lambda each: each.file):
            part = self.parts[file]
            reader = part.reader.narrowed(its[0].start, its[-1].end)
            parts[file] = part if reader is part.reader else replace(part, reader=reader)
        computed = self.computed and self.computed.narrowed(parts)
        return Split(ranges, parts, self._partition_words, self._keep_empty_rows, computed)

    @cached_property
    def _partition_words(self) -> set[str]:
        """The partition columns that are text, so that region=NA is not read as missing."""
        pairs = {pair for part in self.parts for pair in part.file.partition.items()}
        declared = {key for part in self.parts for key in part.file.words}
        words = ((key, value) for key, value in pairs if value and spellings.is_word(value))
        return declared | {
            k for k, word in words if not re.fullmatch(spellings.MONTH_AND_YEAR, word)
        }

    @cached_property
    def leaves(self) -> list[tuple[str, Leaf]]:
        """Each column's type, once for every distinct way in which the typed files store it."""
        layouts = {(p.reader.layout, id(p.positions)): p for p in self.parts if p.reader.leaves}
        return [
            (name, part.reader.leaves[position])
            for part in layouts.values()
            for name, position in part.positions.items()
            if position < part.reader.width
        ]

    def scan(
        self, function: Callable[[Split], R], executor: Executor, description: str
    ) -> Iterator[R]:
        """Run the first pass, which also fixes the splits' boundaries and counts their lines.

        Where a record starts in the middle of a text file is a guess. It is proved when the split
        before it ends outside quotes; otherwise the two are joined, and read again. The results
        of a run of splits come merged.

        A file that starts as ASCII is taken for UTF-8. If a split proves that wrong, encodings are
        chosen, and the scan goes on from that split.
        """
        task, waiting, self.splits = partial(_scan_run, function), self.splits, []
        unfinished = None
        while waiting:
            planned, done = waiting, 0
            for run, outcome in executor.map_runs(task, planned, description):
                if unfinished is not None:
                    again = [_started_at(unfinished, run[0]), *run[1:]]
                    [outcome] = executor.map(task, [again], description)
                if outcome is None:
                    break
                settled, result, unfinished = outcome
                self.splits += map(self._split, settled)
                self.__dict__.pop("first_lines", None)
                done += len(run)
                if result is not None:
                    yield result
            if waiting := planned[done:]:
                self._settle_encodings(waiting, executor)

    def _settle_encodings(self, waiting: Sequence[Split], executor: Executor) -> None:
        """Choose the encodings of all remaining files, so the scan is interrupted only once."""
        files = sorted({file for split in waiting for file in split.parts})
        files = [file for file in files if self.parts[file].reader.delimiter]
        readers = [self.parts[file].reader for file in files]
        found = list(executor.map(methodcaller("find_encoding"), readers, "Finding encodings"))
        read = [each for split in self.splits for each in split.ranges if each.file == files[0]]
        for file, reader, encoding in zip(files, readers, found, strict=True):
            reader.set_encoding(encoding, read if file == files[0] else [])

    @property
    def text_encoding(self) -> str | None:
        """The encoding of the training files that are not Unicode, if they share one.

        It is known once the table has been scanned.
        """
        return shared_code_page(p.reader for p in self.source.parts if p.channel == "train")

    @cached_property
    def first_lines(self) -> dict[int, tuple[list[int], list[int]]]:
        """For each text file, where its ranges start, and how many lines come before each."""
        found: dict[int, tuple[list[int], list[int]]] = {}
        for each in (each for split in self.splits for each in split.ranges if each.lines):
            starts, before = found.setdefault(each.file, ([], [0]))
            starts.append(each.start)
            before.append(before[-1] + each.lines)
        return found

    def locate(self, key: int) -> tuple[Part, int]:
        """A row's file and line. In a typed file the line is the row's number."""
        file, place = divmod(key, 1 << PLACE_BITS)
        part = self.source.parts[file]
        if file not in self.source.first_lines:
            return part, place
        starts, before = self.source.first_lines[file]
        number = bisect_right(starts, place) - 1
        return part, part.reader.first_line + before[number] + place - starts[number]

    def place(self, key: int, column: str | int) -> str:
        part, line = self.locate(key)
        return ", ".join(filter(None, [part.file.name, f"line {line}", self.column(part, column)]))

    def column(self, part: Part, column: str | int) -> str | None:
        """Describe a column for an error, by its position in this file and its name."""
        if isinstance(column, str):
            position, name = part.positions.get(column), column
        else:
            position = column
            name = next((n for n, p in part.positions.items() if p == position), "")
        if position is None:
            return f"column {name!r}"
        if position < 0:
            return None
        is_named = part.has_header and position < part.reader.width
        return f"column {position} ({repr(name) if is_named else 'counting from 0'})"


def _scan_run(
    function: Callable[[Split], R], run: Sequence[Split]
) -> tuple[list[Sequence[Range]], R | None, int | None] | None:
    """Scan splits, and return their ranges, their merged result, and where an open record starts.

    None if a file's encoding must be chosen first. An exception would cancel a cluster's tasks.
    """
    settled, whole, unfinished = [], None, None
    for split in run:
        if unfinished is not None:
            split, unfinished = _started_at(unfinished, split), None
        try:
            result = function(split)
        except NotUtf8:
            return None
        except RecordGoesOn:
            unfinished = split.ranges[0].start
            continue
        settled.append(split.ranges)
        if whole is None:
            whole = result
        else:
            whole.merge(result)
    return settled, whole, unfinished


def _started_at(start: int, split: Split) -> Split:
    ranges = [replace(each, hint=None) for each in split.ranges]
    ranges[0].start = start
    return replace(split, ranges=ranges)
