"""Cut delimited text into records, knowing each one's line and its number of cells."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from ...arrays import Integers
from .bits import Bits

NEWLINE, QUOTE = b'\n"'


@dataclass(frozen=True)
class Syntax:
    delimiter: bytes
    escape: bytes = b""


@dataclass(frozen=True)
class Record:
    line: int  # from 0
    start: int
    end: int
    cells: list[bytes]  # without their quotes and escapes
    broken: bool  # whether parsing failed, at the cell after the last of `cells`
    is_open: bool  # broken only because the text ends
    quoted_empty: frozenset[int]  # the positions of the cells written as `""`


@dataclass(frozen=True)
class Block:
    """Records whose quotes are regular: around whole cells, and doubled inside them."""

    data: bytes
    has_quotes: bool
    # Finds the delimiter or newline after each cell, once. Rows that are only copied need none.
    separators: Callable[[], Bits]
    ends: Integers  # just past each record
    lines: Integers  # where each record starts, from 0
    broken: list[Record]
    line_count: int


@cache
def _patterns(syntax: Syntax) -> tuple[re.Pattern[bytes], re.Pattern[bytes], re.Pattern[bytes]]:
    """Regexes for a cell with its separator, a cell cut off by the text's end, and an escape."""
    end, escape = re.escape(syntax.delimiter), re.escape(syntax.escape)
    pad = b"" if syntax.delimiter == b" " else b" *+"
    escaped = b"|%b." % escape if escape else b""
    inside = rb'(?:[^"%b]++|""%b)*+' % (escape, escaped)
    bare = rb'(?!%b")((?:[^%b%b\n]++%b)*+)' % (pad, end, escape, escaped)
    return (
        re.compile(rb'(?:%b"(%b)"%b|%b)(%b|\n)' % (pad, inside, pad, bare, end), re.DOTALL),
        re.compile(rb'(?:%b"%b|%b)\Z' % (pad, inside, bare), re.DOTALL),
        re.compile(rb'%b([%b%b"\n])|"(")' % (escape or b"(?!)", escape, end)),
    )


def records(data: bytes, syntax: Syntax) -> Iterator[Record]:
    """Parse records one by one: the slow path. A broken record ends with its line.

    `data` must end in a newline.
    """
    cell, unfinished, escaped = _patterns(syntax)
    at = line = 0
    while at < len(data):
        start, cells, is_open, quoted_empty = at, list[bytes](), False, []
        while found := cell.match(data, at):
            quoted, bare, separator = found.groups()
            text = bare if quoted is None else quoted
            if syntax.escape and syntax.escape in text:
                text = escaped.sub(rb"\1\2", text)
            elif quoted:
                text = text.replace(b'""', b'"')
            elif quoted is not None:
                quoted_empty.append(len(cells))
            cells.append(text)
            at = found.end()
            if separator == b"\n":
                break
        else:
            is_open = bool(unfinished.match(data, at))
            at = data.index(b"\n", at) + 1
        yield Record(line, start, at, cells, not found, is_open, frozenset(quoted_empty))
        line += data.count(b"\n", start, at)


def cut(data: bytes, syntax: Syntax) -> Block:
    if not (syntax.escape and syntax.escape in data) and (block := cut_regular(data, syntax)):
        return block
    # Quotes inside cells or with spaces around them, or escapes: each record is written anew.
    rows, lines, broken = [], [], []
    special = re.compile(rb'["\n%b]' % re.escape(syntax.delimiter)).search
    for record in records(data, syntax):
        if record.broken:
            broken.append(record)
        else:
            cells = [b'"%b"' % c.replace(b'"', b'""') if special(c) else c for c in record.cells]
            for position in record.quoted_empty:
                cells[position] = b'""'
            rows.append(syntax.delimiter.join(cells) + b"\n")
            lines.append(record.line)
    block = cut_regular(b"".join(rows), syntax)
    assert block
    numbers = np.array(lines, np.int64)
    return replace(block, lines=numbers, broken=broken, line_count=data.count(b"\n"))


def cut_regular(data: bytes, syntax: Syntax) -> Block | None:
    """Cut records in bulk: the fast path. None unless all the quotes are regular and closed."""
    text = np.frombuffer(data, np.uint8)
    newlines = Bits.where(text == NEWLINE)
    line_ends = newlines.positions()
    separators = cache(lambda: newlines | Bits.where(text == syntax.delimiter[0]))
    if b'"' not in data:
        lines = np.arange(len(line_ends))
        return Block(data, False, separators, line_ends + 1, lines, [], len(line_ends))
    if (inside := _quoted(text, separators())) is None:
        return None
    ends = (newlines - inside).positions()
    if not len(ends) or ends[-1] != line_ends[-1]:
        return None
    lines = np.append(0, np.searchsorted(line_ends, ends[:-1]) + 1)
    outside = separators() - inside
    return Block(data, True, lambda: outside, ends + 1, lines, [], len(line_ends))


def record_start(window: bytes, syntax: Syntax) -> int:
    """Guess where the first record starts, in whole lines from the middle of a file.

    They start inside a quoted cell if their quotes are regular only on that assumption.
    """
    for opening in (b"", b'"'):
        text = np.frombuffer(opening + window, np.uint8)
        newlines = Bits.where(text == NEWLINE)
        inside = _quoted(text, newlines | Bits.where(text == syntax.delimiter[0]))
        if inside is not None and len(ends := (newlines - inside).positions()):
            return int(ends[0]) if opening else 0
    return 0


def _quoted(text: np.ndarray, separators: Bits) -> Bits | None:
    """The positions inside quotes, or None if any quote is irregular."""
    quotes = Bits.where(text == QUOTE)
    inside, bounds = quotes.toggled(), separators | quotes
    may_open = bounds.advanced()
    may_open.words[0] |= np.uint64(1)
    is_irregular = (quotes & inside) - may_open or (quotes - inside).advanced() - bounds
    return None if is_irregular else inside
