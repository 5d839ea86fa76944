"""The notes that reports put under a table: its source, a legend, a row of totals.

A row of data with one filled cell, or one that was cut short, looks much like a note. So a line
is a note only if something also sets it apart from the rows above it.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from ....sources.files import Content
from ...spellings import is_number, is_value, is_word
from .dialect import Dialect, Row, rows_of
from .records import record_start

_TAIL_BYTES, _TAIL_ROWS, _MOST_NOTES = 2**13, 4, 50
_MARK = re.compile(
    r"(?i)[*\u2020\u2021\u00a9\u203b]|#[# ]|\(\d+ rows?( affected)?\)$|\d+ rows? selected\.?$"
    r"|(\(\w\)|\[\w\]|\w\)) \w"
    r"|((data )?sources?|(foot)?notes?|quelle|fuente|fonte|bron|nota|hinweis|источник|примечание"
    r"|(数据|资料|資料)?[来來]源|[备備]?[注註]|出典|출처|자료|주)( ?\d)? ?[:\uff1a]"
)
_GROUPING = str.maketrans("", "", ", $€£¥")
_TOTAL = re.compile(
    r"(?i)((grand )?totals?|sum|summe|gesamt|totaal|totale|итого|[合总總][计計]|합계):?"
)


@dataclass(frozen=True)
class Footnote:
    start: int  # in the file's bytes
    text: str  # of its first line


def find_footnote(
    content: Content, head: bytes, dialect: Dialect, encoding: str
) -> Footnote | None:
    """Find the notes under a table. `head` is the start of the undecoded file, or all of it."""
    start = max(dialect.data_start, content.size - _TAIL_BYTES - _TAIL_ROWS * dialect.row_bytes)
    tail = head[start:] if len(head) >= content.size else content.read(start, content.size - start)
    lines = tail.removesuffix(b"\n").split(b"\n")
    if start > dialect.data_start:  # the first is part of a line
        start += len(lines.pop(0)) + 1

    def decoded(some: Sequence[bytes]) -> bytes:
        return b"\n".join([*some, b""]).decode(encoding, "replace").encode()

    # Most files end in a row of data, and one line shows that.
    padding = b' "\r\t' + dialect.syntax.delimiter
    last = next(([line] for line in reversed(lines) if line.strip(padding)), [])
    ends_in_data = (
        not (row.broken or _may_be_note(row, dialect) or _TOTAL.fullmatch(row.cells[0]))
        for row in rows_of(decoded(last), dialect.syntax)
    )
    if all(ends_in_data):
        return None
    text = decoded(lines).replace(b"\r\n", b"\n")
    skipped = record_start(text, dialect.syntax) if start > dialect.data_start else 0
    rows = list(rows_of(text[skipped:], dialect.syntax, line=text.count(b"\n", 0, skipped)))
    if any(row.broken for row in rows):
        return None
    first = _first_note(rows, dialect)
    above = rows[: rows.index(first)] if first else rows
    if above and _is_totals(above[-1], above[:-1], dialect, is_whole=start == dialect.data_start):
        first = above[-1]
    if not first:
        return None
    start += sum(len(line) + 1 for line in lines[: first.line - 1])
    return Footnote(start, dialect.delimiter.join(first.cells).rstrip(dialect.delimiter))


def _first_note(rows: Sequence[Row], dialect: Dialect) -> Row | None:
    """The first of the notes that end the file. None if earlier rows of data look the same."""
    alike = [_may_be_note(row, dialect) for row in rows]
    first = alike.index(True) if any(alike) else 0
    if first and all(alike[first:]) and _stands_apart(rows[first], rows[:first], dialect.width):
        return rows[first] if len(rows) - first <= _MOST_NOTES else None
    return None


def _is_totals(row: Row, above: Sequence[Row], dialect: Dialect, is_whole: bool) -> bool:
    """Whether a row is a total. A company may be called Total, so a cell must sum its column.

    Unless `is_whole`, `above` has only the last rows, and the cell must exceed their sum.
    """
    if not _TOTAL.fullmatch(row.cells[0]) or any(r.cells[0] == row.cells[0] for r in above):
        return False
    marks = str.maketrans(",", ".", ". $€£¥") if dialect.delimiter == ";" else _GROUPING
    for position, cell in enumerate(row.cells):
        written = [cell, *(each.cells[position] for each in above if len(each.cells) > position)]
        if is_number(cell.translate(marks)):
            total, *parts = (float(w) for c in written if is_number(w := c.translate(marks)))
            is_sum = math.isclose(total, sum(parts), rel_tol=1e-4)
            if sum(map(bool, parts)) > 2 and (is_sum if is_whole else total > sum(map(abs, parts))):
                return True
    return False


def _may_be_note(row: Row, dialect: Dialect) -> bool:
    """Whether a row has words in its first cell, and in the others only a sentence's remainder."""
    first, *others = row.cells or [""]
    if row.broken or not is_word(first):
        return False
    if len(row.cells) == dialect.width:
        is_cut_prose = all(cell == "" or is_word(cell) for cell in others)
        return row.filled == 1 or (is_cut_prose and bool(_MARK.match(first)))
    return bool(_MARK.match(first)) or not any(map(is_value, others))


def _stands_apart(row: Row, above: Sequence[Row], width: int) -> bool:
    first = row.cells[0]
    is_marked = bool(_MARK.match(first)) and not any(_MARK.match(each.cells[0]) for each in above)
    column = [each.cells[0] for each in above]
    is_under_values = any(map(is_value, column)) and not any(map(is_word, column))
    if width == 1:  # any line could be a row, and a blank one a missing value
        return is_marked and is_under_values
    if len(row.cells) == width and row.filled > 1:
        has_values = all(any(map(is_value, each.cells[1:])) for each in above)
        return is_marked and (is_under_values or has_values)
    is_phrase = " " in first
    gaps = [
        below.line > each.last_line + 1
        for each, below in zip(above, [*above[1:], row], strict=True)
    ]
    follows_gap = gaps[-1] and (len(gaps) == 1 or not gaps[-2])
    is_alone = len(row.cells) == 1
    if is_marked or (is_phrase and is_under_values):
        return True
    return follows_gap and (is_phrase or is_alone or is_under_values)
