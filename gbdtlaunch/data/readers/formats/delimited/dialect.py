"""Detect a text file's delimiter, preamble and header from its first lines."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from .....common.errors import Refused
from .....config.spec import DataSpec
from ...base import check_width
from ...names import LABEL_NAMES
from ...spellings import SPACES, is_missing, is_value, is_word
from .header import is_header
from .records import Record, Syntax, records

_DELIMITERS = "\x01\t;|,"  # the comma is last, as it also occurs inside numbers
_SPARK_VECTOR = re.compile(rb"[(\[][0-9]+,\[[0-9,]*\],\[[-+0-9.,E]*\][)\]]")
_EXCEL_HINT = re.compile(rb"sep=([\t;|,])\r?\n")
_SAMPLE_LINES, _SAMPLE_CELLS, _WORD_ROWS = 300, 6000, 20


@dataclass(frozen=True)
class Row:
    line: int  # from 1
    last_line: int
    start: int
    end: int
    cells: list[str]
    broken: bool

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def is_comment(self) -> bool:
        """Whether this is a `#` comment. `#,name`, `#ff0000,12` and `#N/A,12` are not."""
        first, *others = self.cells or [""]
        if not first.startswith("#") or is_missing(first) or (first == "#" and self.filled > 1):
            return False
        return first.startswith(("# ", "##")) or not any(map(is_value, others))


@dataclass(frozen=True)
class Dialect:
    syntax: Syntax
    width: int
    names: list[str] | None  # None without a header
    header_line: str | None  # as it is written
    data_start: int  # in bytes
    first_line: int
    skipped: int  # lines of a preamble
    # From the first rows of data.
    sample_end: int
    row_bytes: int
    has_values: bool
    words: frozenset[int]  # the columns that contain words

    @property
    def delimiter(self) -> str:
        return self.syntax.delimiter.decode()

    def carried_to(self, head: bytes, start: int) -> "Dialect | None":
        """Reuse this dialect for another file, without detection. None if it starts differently."""
        first = next(records(_quotes_ending_lines(head[: head.index(b"\n") + 1]), self.syntax))
        if self.first_line != 1 + (self.header_line is not None) or first.broken:
            return None
        if self.names is None:
            cells = [cell.decode().strip(SPACES) for cell in first.cells]
            words = {position for position, cell in enumerate(cells) if is_word(cell)}
            if len(cells) != self.width or not (words <= self.words and any(map(is_value, cells))):
                return None
        elif _line(head[: first.end]) != self.header_line:
            return None
        data_start = start + (0 if self.names is None else first.end)
        return replace(self, data_start=data_start, sample_end=data_start)


def unclosed(text: bytes, syntax: Syntax) -> tuple[str, str]:
    """The cause and remedy for a broken record."""
    if b'\\"' in text and not syntax.escape:
        return "a quote follows a backslash", "Pass --escape '\\' if that escapes it."
    return "a quote is never closed, or is followed by more text", "Close the quote."


def escape_remedy(text: bytes, syntax: Syntax) -> str:
    """Suggest --escape for a record of the wrong width, if a backslash may be the cause."""
    if syntax.escape or not any(b"\\" + mark in text for mark in (syntax.delimiter, b'"')):
        return ""
    return "Pass --escape '\\' if a backslash escapes the character after it."


def sniff(
    head: bytes, start: int, place: str, spec: DataSpec, like: list[str] | None
) -> Dialect | None:
    """Detect the dialect from `head`, the whole lines from byte `start`. None if they are empty.

    `like` has the names of the table that this continues, and is empty if that had no header.
    """
    lines_skipped, escape = spec.skip_lines or 0, (spec.escape or "").encode()
    delimiter = spec.delimiter
    if spec.skip_lines is None and (hint := _EXCEL_HINT.match(head)):
        lines_skipped, delimiter = 1, delimiter or hint[1].decode()
    for _ in range(lines_skipped):
        cut = head.find(b"\n") + 1
        head, start = head[cut:], start + cut
    choices = delimiter or [d for d in _DELIMITERS + " " if d == "," or d.encode() in head]
    options = {d: _rows(head, Syntax(d.encode(), escape), start, lines_skipped) for d in choices}
    delimiter = delimiter or _best(options)
    if not (rows := options[delimiter]):
        return None
    syntax = Syntax(delimiter.encode(), escape)
    _refuse_spark_vectors(head[: rows[-1].end - start], syntax, place)
    has_row_names = _has_row_names(rows)
    top = 0 if spec.skip_lines is not None or has_row_names else _preamble(rows)
    first, skipped = rows[top], top
    place, text = f"{place}, line {first.line}", head[first.start - start : first.end - start]
    if first.broken:
        cause, remedy = unclosed(text, syntax)
        raise Refused(cause, f"{place}, column {len(first.cells)}", remedy)
    check_width(len(first.cells), place)

    if has_row_names and spec.header is not False:
        first = replace(first, cells=["", *first.cells])
    first = _match_trailing_delimiter(first, rows[top + 1 :])
    width, header = len(first.cells), spec.header
    body = [
        row.cells for row in rows[top + 1 :] if len(row.cells) == width and row.cells != first.cells
    ]
    if len(rows) > top + 2 and not body and spec.bad_rows != "skip" and spec.skip_lines is None:
        _refuse_odd_first_line(first, rows[top + 1 :], place, escape_remedy(text, syntax))
    # numpy writes its header as a comment.
    above = rows[top - 1] if top and rows[top - 1].is_comment else None
    commented = None
    if above and len(above.cells) == width > 1 and not any(map(is_value, above.cells)):
        commented = [above.cells[0].lstrip("# "), *above.cells[1:]]
    if header is None or (header and commented):
        header = has_row_names or is_header(first.cells, body, place, like)
    names: list[str] | None
    if header:
        names, data_start, line = first.cells, first.end, first.line + text.count(b"\n")
    else:
        names = None if spec.header is False else commented
        data_start, line, body = first.start, first.line, [first.cells, *body]
        skipped -= names is not None
    has_values = not body or any(is_value(cell) for row in body for cell in row)
    if skipped and names and not has_values and not names[-1] and spec.header is None:
        cause = "titles come before this line, and nothing shows that it is the header"
        raise Refused(cause, place, "Give --skip-lines the number of lines above the header.")
    columns: list[Sequence[str]] = (
        list(zip(*body[:_WORD_ROWS], strict=True)) if names is None else []
    )
    return Dialect(
        syntax=syntax,
        width=width,
        names=names,
        header_line=_line(text) if header else None,
        data_start=data_start,
        first_line=line,
        skipped=skipped,
        sample_end=rows[: top + _WORD_ROWS][-1].end,
        row_bytes=(rows[-1].end - data_start) // max(1, len(body)),
        has_values=has_values,
        words=frozenset(n for n, column in enumerate(columns) if any(map(is_word, column))),
    )


def _line(text: bytes) -> str:
    return text.decode().rstrip("\r\n")


def _refuse_spark_vectors(text: bytes, syntax: Syntax, place: str) -> None:
    """Refuse Spark's printed vectors in CSV.

    A quoted one is just a text cell, and is let through.
    """
    found = _SPARK_VECTOR.search(text)
    if found and syntax.delimiter == b"," and text[found.start() - 1 : found.start()] != b'"':
        cause = f"{found[0][:40].decode()!r} is one of Spark's printed vectors"
        raise Refused(cause, place, "Write the table as Parquet, which keeps them as vectors.")


def _refuse_odd_first_line(first: Row, others: Sequence[Row], place: str, remedy: str) -> None:
    widths = {len(row.cells) for row in others if not row.broken}
    if len(widths) == 1 and len(first.cells) not in widths:
        cause = f"the line has {len(first.cells)} cells, and the rows below it have {widths.pop()}"
        skip = f"Pass --skip-lines {first.line} if it is a title, or give it the same cells."
        raise Refused(cause, place, remedy or skip)


def _has_row_names(rows: Sequence[Row]) -> bool:
    """Whether rows start with a name that has no header, as R's `write.table` writes them."""
    names, *others = (row.cells for row in rows)
    if len(names) < 2 or not others or rows[0].is_comment or not all(map(is_word, names)):
        return False
    is_one_wider = all(len(row) == len(names) + 1 for row in others) and any(r[-1] for r in others)
    with_values = [any(map(is_value, row)) for row in others]
    has_no_header = with_values[0] or not any(with_values)
    return is_one_wider and has_no_header and len({row[0] for row in others}) == len(others)


def _match_trailing_delimiter(first: Row, others: Sequence[Row]) -> Row:
    """Match the header's width to the rows', where only one of them ends in a delimiter."""
    names = first.cells if first.cells[-1] else first.cells[:-1]
    if others and all(map(is_word, names)):
        if all(row.cells[len(names) :] == [""] for row in others):
            return replace(first, cells=[*names, ""])
        if all(len(row.cells) == len(names) for row in others):
            return replace(first, cells=names)
    return first


def _quotes_ending_lines(head: bytes) -> bytes:
    """Replace a CR after a closing quote with a space, so it parses at the same offsets."""
    return head.replace(b'"\r\n', b'" \n')


def rows_of(text: bytes, syntax: Syntax, start: int = 0, line: int = 0) -> Iterator[Row]:
    """Yield the non-empty rows of `text`, which is at byte `start`, after `line` lines."""
    for record in records(_quotes_ending_lines(text), syntax):
        if row := _row(record, start, line):
            yield row


def _row(record: Record, start: int, line: int) -> Row | None:
    cells = [cell.decode().strip(SPACES) for cell in record.cells]
    if not (any(cells) or record.broken):
        return None
    first = line + record.line + 1
    last = first + sum(cell.count(b"\n") for cell in record.cells)
    return Row(first, last, start + record.start, start + record.end, cells, record.broken)


def _rows(head: bytes, syntax: Syntax, start: int, line: int) -> list[Row]:
    rows: list[Row] = []
    cells_seen = 0
    for record in islice(records(_quotes_ending_lines(head), syntax), _SAMPLE_LINES):
        if record.is_open and len(rows) > 2:  # the head may end inside a quoted cell
            break
        if row := _row(record, start, line):
            rows.append(row)
        cells_seen += len(record.cells)
        if cells_seen > _SAMPLE_CELLS and len(rows) > 12:
            break
    return rows


def _usual_width(rows: Sequence[Row]) -> int:
    widths = Counter(len(row.cells) for row in rows if not (row.broken or row.is_comment))
    return max(widths, key=lambda width: (widths[width], width), default=1)


def _best(options: dict[str, list[Row]]) -> str:
    """The delimiter that gives the most rows one width; on a tie, the most numbers and dates."""

    def merit(delimiter: str) -> tuple[int, float]:
        width = _usual_width(rows := options.get(delimiter, []))
        fitting = [row.cells for row in rows if len(row.cells) == width > 1 and not row.broken]
        cells = [cell for row in fitting[:20] for cell in row]
        return len(fitting), sum(map(is_value, cells)) / max(1, len(cells))

    best = max(_DELIMITERS, key=merit)
    return best if merit(best)[0] else " " if merit(" ")[1] > 0.5 else ","


def _is_lone_title(row: Row, below: Row) -> bool:
    """Whether a row is a title: words in only its first cell, which are not a column's name."""
    stands_apart = len(row.cells) > 2 or below.line > row.line + 1
    is_name = row.cells[0].lower() in LABEL_NAMES
    return (
        bool(row.cells[0])
        and row.filled == 1
        and stands_apart
        and is_value(below.cells[0])
        and not is_name
    )


def _names_values(header: Row, rows: Sequence[Row]) -> bool:
    below = [row for row in rows if row.line > header.line]
    return bool(below) and all(any(map(is_value, row.cells)) for row in below)


def _tops_values(header: Row, rows: Sequence[Row]) -> bool:
    """Whether most of the rows below have a value in some column that this one names."""
    below = [row.cells for row in rows if row.line > header.line][:_WORD_ROWS]
    pairs = (zip(header.cells, cells, strict=False) for cells in below)
    valued = sum(any(is_word(name) and is_value(cell) for name, cell in each) for each in pairs)
    return 2 * valued > len(below)


def _preamble(rows: list[Row]) -> int:
    """Count the leading titles and comments. A row that could be data is never counted."""
    width = _usual_width(rows)
    for number, row in enumerate(rows[:-1]):
        if row.is_comment:
            continue
        below = next((r for r in rows[number + 1 :] if 2 * r.filled > len(r.cells) == width), None)
        if row.broken or not below or not is_word(next(filter(None, row.cells))):
            return number
        above_header = not any(map(is_value, below.cells))
        is_short = len(row.cells) < width
        is_padded = len(row.cells) == width > row.filled and not any(row.cells[2:])
        is_padded |= len(row.cells) == width >= 2 * row.filled and _tops_values(below, rows)
        is_prose = len(row.cells) != width and all(map(is_word, filter(None, row.cells)))
        is_prose |= len(row.cells) > width and _names_values(below, rows)
        is_title = len(row.cells) == 1 < width
        is_title |= is_padded and _is_lone_title(row, below)
        if not (is_title or (above_header and (is_short or is_padded or is_prose))):
            return number
    return len(rows) - 1
