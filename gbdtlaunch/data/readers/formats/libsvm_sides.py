"""Join a libsvm file with its side files, in a copy whose lines have their weight and `qid`.

`FILE.query` or `FILE.group` has the size of each group of consecutive rows. `FILE.weight` has a
weight for each row, or for each group. The copy keeps every line's number, for faults to name.
"""

import codecs
import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, groupby, repeat, zip_longest
from pathlib import Path

from ....common.errors import Refused
from ....common.executor import Shared
from ....common.text import count
from ...sources.files import Content, stored
from ...sources.side_files import GROUPS, WEIGHTS
from ..spellings import is_number
from ..unpacking import MAX_LINE_BYTES, line_too_long

_MATCH = "Write it again for the rows that the file has now, or move it away."


def joined(
    content: Content, sides: Mapping[str, Content], shared: Shared, unit_weights: bool
) -> Content:
    """Write the joined copy. With `unit_weights`, every row gets the weight 1."""
    rows = sum(1 for _ in _rows(content))
    sizes = _group_file(sides, content, rows)

    def groups() -> Iterator[int]:
        return _sizes(sizes) if sizes else _qid_runs(content)

    weights: Iterator[bytes] = repeat(b":1" if unit_weights else b"")
    if side := sides.get(WEIGHTS):
        weights = (b":" + word for _, word in _numbers(side))
        if (given := sum(1 for _ in _numbers(side))) != rows:
            if given != (group_count := sum(1 for _ in groups())) or not given:
                has = count(rows, "row") + (
                    f" in {count(group_count, 'group')}" if group_count else ""
                )
                cause = f"it has {count(given, 'weight')}, and {content.name} has {has}"
                raise Refused(cause, side.name, _MATCH)
            weights = _repeated(weights, groups())
    qids: Iterator[bytes] = repeat(b"")
    if sizes:
        qids = _repeated((b" qid:%d" % number for number in range(2**62)), groups())

    def write(path: Path) -> None:
        with path.open("wb") as copy:
            for line in _lines(content):
                if line:
                    label, *rest = line.split(maxsplit=1)
                    line = b" ".join([label + next(weights) + next(qids), *rest])
                copy.write(line + b"\n")

    return stored(write, shared, content.name)


def _group_file(sides: Mapping[str, Content], content: Content, rows: int) -> Content | None:
    first, second = [*(sides[suffix] for suffix in GROUPS if suffix in sides), None, None][:2]
    if first and second and any(a != b for a, b in zip_longest(_sizes(first), _sizes(second))):
        raise Refused(f"its groups differ from {second.name}'s", first.name, "Keep one of the two.")
    if first and (total := sum(_sizes(first))) != rows:
        cause = f"its groups have {count(total, 'row')} in all, and {content.name} has {rows:,}"
        raise Refused(cause, first.name, _MATCH)
    return first


def _repeated(values: Iterable[bytes], sizes: Iterable[int]) -> Iterator[bytes]:
    return chain.from_iterable(map(repeat, values, sizes))


def _lines(content: Content) -> Iterator[bytes]:
    """Every line, without its comment and the spaces around it."""
    with content.open() as file:
        while line := file.readline(MAX_LINE_BYTES + 1):
            if len(line) > MAX_LINE_BYTES:
                raise line_too_long(content.name, file.tell() - len(line))
            yield line.removeprefix(codecs.BOM_UTF8).partition(b"#")[0].strip()


def _rows(content: Content) -> Iterator[bytes]:
    return filter(None, _lines(content))


def _qid_runs(content: Content) -> Iterator[int]:
    """The sizes of the groups that the lines themselves name."""
    for second, run in groupby(b"".join(row.split(maxsplit=2)[1:2]) for row in _rows(content)):
        if second.startswith(b"qid:"):
            yield sum(1 for _ in run)


def _numbers(side: Content) -> Iterator[tuple[int, bytes]]:
    """Yield each number in a side file as (line number, text)."""
    for number, line in enumerate(_lines(side), 1):
        for word in line.split():
            text = word.decode(errors="replace")
            if not (is_number(text) and 0 <= float(text) < math.inf):
                cause = f"{text[:40]!r} is not a number of 0 or more"
                raise Refused(cause, f"{side.name}, line {number}", "Write one on each line.")
            yield number, word


def _sizes(side: Content) -> Iterator[int]:
    for number, word in _numbers(side):
        if not (size := float(word)).is_integer():  # numpy's savetxt writes 10 as 1.0e+01
            cause = f"a group cannot have {word.decode()} rows"
            raise Refused(cause, f"{side.name}, line {number}", "Write each group's count of rows.")
        yield int(size)
