"""Check one block: every cell and the width of every row.

A clean block comes back as it is. In any other, only the irregular cells are rewritten.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..text import count
from . import pieces
from .cells import MISSING, BadCell, respell
from .grammar import Scan, scan
from .layout import Layout
from .rows import Rows

MAX_FAULTS = 20

Change = Literal["blank", "missing", "respelled"]


class Fault(NamedTuple):
    line: int  # from 0, within the block
    column: int | None
    cause: str
    remedy: str


@dataclass(frozen=True)
class Checked:
    rows: Rows
    row_lines: NDArray[np.intp]  # each row's line within the block
    line_count: int
    untouched: bool
    faults: list[Fault] = field(default_factory=list)  # the first few, in order
    changes: Counter[Change] = field(default_factory=Counter)


def check(block: bytes, layout: Layout) -> Checked:
    data = block if block.endswith(b"\n") else block + b"\n"
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n")
    found = scan(data)
    lines = len(found.line_ends)
    if found.irregular or (found.widths != layout.width).any():
        checked = _mend(data, found, layout)
    else:
        rows = Rows.of(data, layout, found.line_ends)
        checked = Checked(rows, np.arange(lines), lines, untouched=data is block)

    remedy = "Fill in the label, or delete the row."
    for line in checked.row_lines[np.isnan(checked.rows.labels)][: MAX_FAULTS + 1]:
        checked.faults.append(Fault(int(line), layout.label, "the label is missing", remedy))
    checked.faults.sort(key=lambda fault: (fault.line, fault.column or 0))
    return checked


def _mend(data: bytes, found: Scan, layout: Layout) -> Checked:
    lines = pieces.between(data, np.concatenate([[0], found.line_ends + 1]))
    fitting = found.widths == layout.width
    faults: list[Fault] = []
    changes: Counter[Change] = Counter()
    for line in np.flatnonzero(~fitting).tolist():
        if not lines[line].as_py().strip(b" \t\n"):
            changes["blank"] += 1
        elif len(faults) > MAX_FAULTS:
            break
        else:
            cause = f"the row has {count(found.widths[line], 'cell')}, not {layout.width}"
            remedy = "Give every row the same cells, and keep commas out of numbers."
            faults.append(Fault(line, None, cause, remedy))

    row_lines = np.flatnonzero(fitting)
    rows: pieces.Buffer = data
    if not fitting.all():
        rows = pieces.content(pieces.pick(lines, row_lines))
    cells = found if rows is data else scan(rows)
    if cells.irregular:
        rows, bad_cells = _respell_irregular(rows, cells, changes)
        for number, bad in bad_cells:
            row, column = divmod(number, layout.width)
            faults.append(Fault(int(row_lines[row]), column, bad.cause, bad.remedy))
    return Checked(Rows.of(rows, layout), row_lines, len(lines), False, faults, changes)


def _respell_irregular(
    data: pieces.Buffer, found: Scan, changes: Counter[Change]
) -> tuple[pieces.Buffer, list[tuple[int, BadCell]]]:
    """The rewritten block, and its first bad cells by number. A spelling is judged once."""
    ends = found.irregular.positions()
    numbers = found.separators.count_before(ends)
    starts = np.where(numbers > 0, found.separators.positions()[numbers - 1] + 1, 0)
    encoded = pieces.spans(data, starts, ends).dictionary_encode()
    spelling_of = pieces.as_numpy(encoded.indices, np.int32)

    replacements: list[bytes] = []
    bad: dict[int, BadCell] = {}
    uses = np.bincount(spelling_of).tolist()
    for index, spelling in enumerate(encoded.dictionary.to_pylist()):
        try:
            replacement = respell(spelling)
        except BadCell as fault:
            # The block is refused; a stand-in lets its labels be checked as well.
            replacement = b"0"
            if len(bad) <= MAX_FAULTS:
                bad[index] = fault
        if replacement != spelling:
            changes["missing" if replacement == MISSING else "respelled"] += uses[index]
        replacements.append(replacement)

    kept = pieces.spans(data, np.append(0, ends), np.append(starts, len(data)))
    after_last = len(replacements)
    fresh = pieces.pick(pieces.of([*replacements, b""]), np.append(spelling_of, after_last))
    faulty = np.flatnonzero(np.isin(spelling_of, list(bad)))[: MAX_FAULTS + 1]
    bad_cells = [(int(numbers[cell]), bad[spelling_of[cell]]) for cell in faulty]
    return pieces.content(pieces.join(kept, fresh)), bad_cells
