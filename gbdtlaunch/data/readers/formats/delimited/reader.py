"""A delimited file, whose ranges are runs of bytes."""

from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
import pyarrow.compute as pc

from .....common.text import count
from .....config.spec import DataSpec
from .....runtime.util.parallel import ordered_map
from ....sources.files import Content
from ... import arrays, base, spellings
from ...arrays import Integers
from ...base import Expected, Range, Reader, RecordGoesOn, Request
from ...batch import Batch, RowFault, row_keys
from ...text_encoding import UTF8
from ...unpacking import MAX_LINE_BYTES, line_end, line_too_long
from .cells import Cells, PlainColumns
from .dialect import Dialect, escape_remedy, sniff, unclosed
from .footnotes import Footnote, find_footnote
from .records import Block, cut, record_start
from .text import Text, is_ascii, is_ascii_lines, offset_before_decoding

_HEAD_BYTES, _WINDOW_BYTES = 2**19, 2**14
# A range grows to hold this many rows, up to this many times the usual bytes.
_GROWTH = {4096: 1.5, 1024: 8}
_FIT = "Give every row the same cells, and quote any that holds the delimiter."
_SECOND_TITLE = "the line is the title of a second table", "Save each table as a file of its own."
_DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", " ": "spaces", "\x01": "Ctrl-A"}


@dataclass(frozen=True)
class Hint:
    """What the first reading of a range found."""

    columns: PlainColumns
    has_fillers: bool
    is_ascii: bool
    is_verbatim: bool  # whether `text` had nothing to change
    every_line_fits: bool  # as a row of the table's width


def open_delimited(
    content: Content, spec: DataSpec, expected: Expected, is_utf8: bool
) -> "DelimitedReader | None":
    """Open a delimited file, or return None if it is empty. `is_utf8` skips encoding detection."""
    head = content.read(0, line_end(content, _HEAD_BYTES))
    text = Text(content, expected.code_page, UTF8 if is_utf8 or head.startswith(BOM_UTF8) else None)
    text.start_with(head)
    if not (dialect := _dialect_of(head, text, spec, expected.like)):
        return None
    footnote = find_footnote(content, head, dialect, text.encoding or UTF8)
    if footnote and footnote.start < len(head):  # its lines must not count as rows of the sample
        dialect = _dialect_of(head[: footnote.start], text, spec, expected.like) or dialect
    return DelimitedReader(text, dialect, spec, footnote)


def _dialect_of(
    head: bytes, text: Text, spec: DataSpec, like: Reader | list[str] | None
) -> Dialect | None:
    head = head.removesuffix(b"\n") + b"\n"
    decoded = text.as_utf8(head)
    start = len(BOM_UTF8) if decoded.startswith(BOM_UTF8) else 0
    lines = decoded[start:]
    dialect = like.dialect.carried_to(lines, start) if isinstance(like, DelimitedReader) else None
    names = (like.names or []) if isinstance(like, Reader) else like
    dialect = dialect or sniff(lines, start, text.content.name, spec, names)
    if not dialect or decoded is head:
        return dialect
    return replace(
        dialect,
        data_start=offset_before_decoding(head, decoded, dialect.data_start),
        sample_end=offset_before_decoding(head, decoded, dialect.sample_end),
    )


class DelimitedReader(Reader):
    def __init__(
        self, text: Text, dialect: Dialect, spec: DataSpec, footnote: Footnote | None
    ) -> None:
        self._text, self._content, self.dialect = text, text.content, dialect
        self.names, self.width, self.encoding = dialect.names, dialect.width, text.encoding
        self.delimiter, self.first_line = dialect.delimiter, dialect.first_line
        self.footnote = footnote.text if footnote else None
        self._data_end = footnote.start if footnote else self._content.size
        self._markers = spellings.Markers.of(spec.missing, spec.not_missing)

    def find_encoding(self) -> str:
        return self.encoding or self._text.find_encoding()

    def set_encoding(self, encoding: str | None, read: Sequence[Range]) -> None:
        if self.encoding:
            return
        if not all(each.hint.is_ascii for each in read):
            encoding = UTF8  # they were read as that, so the rest of the file must be too
        self.encoding = self._text.encoding = encoding

    @property
    def layout(self) -> Hashable:
        return self.delimiter, self.width, self.dialect.header_line, self.dialect.names is None

    def facts(self) -> object:
        return self.names, self.delimiter, self.dialect.data_start, self._data_end, self.encoding

    def notices(self, spec: DataSpec) -> list[str]:
        dialect, found = self.dialect, []
        if dialect.delimiter != "," and not spec.delimiter:
            name = _DELIMITERS[dialect.delimiter]
            found.append(f"Cells are separated by {name}; --delimiter sets another.")
        if dialect.skipped:
            lines = count(dialect.skipped, "title or comment line")
            found.append(f"{lines} above the table skipped; --skip-lines sets how many.")
        if dialect.names is None and spec.header is None:
            found.append("The first line is read as data; --header makes it the column names.")
        elif spec.header is None and not dialect.has_values:
            found.append("The first line is read as column names; --no-header makes it data.")
        return found

    def ranges(self, file: int) -> list[Range]:
        """Cut the file into ranges. Wide rows get longer ones, to amortise each column's cost."""
        usual, row_bytes = base.SPLIT_BYTES, self.dialect.row_bytes
        wanted = (min(rows * row_bytes, int(most * usual)) for rows, most in _GROWTH.items())
        step, first, size = max(usual, *wanted), self.dialect.data_start, self._data_end
        near = range(first + step - 1, size, step)
        cuts = sorted({first, size, *ordered_map(self._record_after, near, self._content.threads)})
        return [Range(file, a, b, b - a) for a, b in pairwise(cuts) if first <= a and b <= size]

    def _record_after(self, position: int) -> int:
        """A guess at where the next record starts."""
        end = line_end(self._content, position)
        if b'"' in (window := self._content.read(end, _WINDOW_BYTES)):
            end += record_start(window[: window.rfind(b"\n") + 1], self.dialect.syntax)
        return end

    def read(self, run: Sequence[tuple[Self, Range]], request: Request) -> Iterator[Batch]:
        batch, blocks, keys, verbatim = Batch(np.empty(0, np.int64)), [], [], []
        for reader, part in run:
            text, is_verbatim = reader.text(part)
            block, its_keys = reader.fitting(text, part, batch, request.fault_limit)
            verbatim.append(is_verbatim)
            blocks.append(block)
            keys.append(its_keys)
        batch.keys, syntax = np.concatenate(keys), self.dialect.syntax
        if len(blocks) == 1:
            cells = Cells(blocks[0], self.width, syntax)
        else:
            cells = Cells.of(b"".join(block.data for block in blocks), self.width, syntax)

        hint, rows = run[0][1].hint, cells.rows
        if hint is None or hint.has_fillers:
            cells = self._without_fillers(cells, batch, request.keep_empty_rows)
        if hint is None or hint.columns.has_markers:
            columns = cells.plain_columns(self._markers.spellings)
        else:
            columns = hint.columns
        for (reader, part), block, is_verbatim in zip(run, blocks, verbatim, strict=True):
            if part.hint is None:
                part.hint = Hint(
                    columns,
                    has_fillers=cells.rows < rows,
                    is_ascii=not reader.encoding and (is_verbatim or is_ascii(block.data)),
                    is_verbatim=is_verbatim,
                    every_line_fits=len(block.ends) == part.lines,
                )

        batch.cells, batch.positions, batch.untyped = cells, request.columns, set(request.columns)
        if not self._markers.numbers:  # else a plain number may be a marker
            plain = columns.plain.tolist()
            batch.numeric = {name for name, position in request.columns.items() if plain[position]}
            large = set(np.flatnonzero(columns.large).tolist())
            batch.large = {
                name for name in batch.numeric if large and request.columns[name] in large
            }
        yield batch

    def head(self, file: int, request: Request) -> Batch | None:
        start, end = self.dialect.data_start, self.dialect.sample_end
        return (
            next(self.read([(self, Range(file, start, end, 0))], request)) if start < end else None
        )

    def text(self, part: Range) -> tuple[bytes, bool]:
        """The range as UTF-8 with LF line ends, and whether it is ASCII that is stored so."""
        data = self._content.read(part.start, part.end - part.start)
        if (
            len(data) > MAX_LINE_BYTES
            and (last := len(data) - data.rfind(b"\n", 0, -1)) > MAX_LINE_BYTES
        ):
            raise line_too_long(self._content.name, part.end - last)
        if part.hint.is_verbatim if part.hint else is_ascii_lines(data):
            return data, True
        data = self._text.as_utf8(data, is_checked=part.hint is not None)
        if not data.endswith(b"\n"):
            data += b"\n"
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n")
        if BOM_UTF8[0] in data:  # each of some joined files may start with one
            data = data.removeprefix(BOM_UTF8).replace(b"\n" + BOM_UTF8, b"\n")
        return data, False

    def fitting(
        self, data: bytes, part: Range, batch: Batch, limit: int | None
    ) -> tuple[Block, Integers]:
        """The records of the right width, with their keys. The others are noted in `batch`.

        A row's place is the range's start plus its line in the range, as the lines before the
        range have yet to be counted.
        """
        block = cut(data, self.dialect.syntax)
        if part.bytes and part.end < self._data_end:
            open_records = (each for each in block.broken if each.is_open)
            if any(len(data) - each.start < MAX_LINE_BYTES for each in open_records):
                raise RecordGoesOn
        part.lines = block.line_count
        first, keys = (
            int(row_keys(part.file, np.array(part.start))),
            row_keys(part.file, part.start + block.lines),
        )
        for record in block.broken[:limit]:
            text = data[record.start : record.end].decode().removesuffix("\n")
            cause, remedy = unclosed(data[record.start : record.end], self.dialect.syntax)
            batch.faults.append(
                RowFault(first + record.line, len(record.cells), cause, remedy, text)
            )

        if part.hint and part.hint.every_line_fits:
            return block, keys
        widths = np.diff(block.separators().count_before(block.ends), prepend=0)
        if (fitting := widths == self.width).all():
            return block, keys
        lines, described = arrays.between(block.data, np.append(0, block.ends)), 0
        for row in np.flatnonzero(~fitting).tolist():
            text, width = lines[row].as_py().removesuffix("\n"), int(widths[row])
            if not text.replace('""', "").strip(spellings.SPACES + self.dialect.delimiter):
                batch.skipped["blank line"] += 1
            elif text == self.dialect.header_line:
                batch.skipped["repeated header"] += 1
            elif limit is None or (described := described + 1) <= limit:
                cause = f"the row has {count(width, 'cell')}, not {self.width}"
                remedy = escape_remedy(text.encode(), self.dialect.syntax) or _FIT
                column = min(width, self.width)
                batch.faults.append(RowFault(int(keys[row]), column, cause, remedy, text))
            else:
                break
        kept = arrays.content(arrays.pick(lines, np.flatnonzero(fitting))).tobytes()
        return cut(kept, replace(self.dialect.syntax, escape=b"")), keys[fitting]

    def _without_fillers(self, cells: Cells, batch: Batch, keep_empty_rows: bool) -> Cells:
        """Drop rows of empty cells, and headers that repeat where files were joined."""
        first = pc.utf8_trim(cells.column(0), spellings.SPACES)

        def equal_to(expected: Sequence[str], rows: Integers, start: int = 0) -> Integers:
            for position, cell in enumerate(expected[start:], start):
                if not len(rows):
                    break
                found = (
                    pc.utf8_trim(cells.column(position, rows), spellings.SPACES)
                    if position
                    else first
                )
                rows = rows[arrays.is_true(pc.equal(found, arrays.strings([cell])[0]))]
            return rows

        every, blank = np.arange(cells.rows), [""] * self.width
        headers, empty = (
            equal_to(self.names, every) if self.names else every[:0],
            equal_to(blank, every),
        )
        fillers = {"repeated header": headers, "empty row": empty[:0] if keep_empty_rows else empty}
        kept, skipped = np.ones(cells.rows, bool), Counter[str]()
        for kind, rows in fillers.items():
            skipped[kind], kept[rows] = int(kept[rows].sum()), False
        if self.dialect.skipped and len(headers):  # under a title, a header starts another table
            filled = np.setdiff1d(every, empty)
            above = filled[np.maximum(np.searchsorted(filled, headers) - 1, 0)]
            for row in equal_to(blank, np.unique(above[kept[above]]), start=1).tolist():
                batch.faults.append(
                    RowFault(int(batch.keys[row]), -1, *_SECOND_TITLE, cells.row(row))
                )
                kept[row] = False
        if kept.all():
            return cells
        batch.keys, batch.skipped = batch.keys[kept], batch.skipped + skipped
        data = arrays.content(arrays.pick(cells.lines, np.flatnonzero(kept))).tobytes()
        return Cells.of(data, self.width, self.dialect.syntax)
