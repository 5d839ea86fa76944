"""Parse strict libsvm: `label[:weight] [qid:n] index:value ...`, one space apart."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .spans import cast_spans

_SPACE, _COLON, _NEWLINE, _QID = b" :\n\0"


@dataclass(frozen=True)
class Layout:
    """Whether every line has a weight and a qid, besides its label and its cells."""

    weighted: bool
    grouped: bool

    @classmethod
    def of(cls, line: bytes) -> "Layout":
        first, *others = line.split(maxsplit=2) or [b""]
        return cls(b":" in first, bool(others) and others[0].startswith(b"qid:"))

    @property
    def names(self) -> list[str]:
        present = {"label": True, "weight": self.weighted, "qid": self.grouped}
        return [name for name in present if present[name]]


@dataclass(frozen=True)
class Lines:
    leading: list[NDArray[Any]]  # a column for each of the layout's names
    indptr: NDArray[np.int64]  # line i has the cells from indptr[i] to indptr[i + 1]
    indices: NDArray[np.uint32]
    values: NDArray[np.float32]


def parse(block: bytes, layout: Layout) -> Lines:
    """Raises ValueError for anything but whole lines of that layout."""
    if b"\0" in block or b"x" in block or b"X" in block:  # Arrow would read hexadecimal indices
        raise ValueError("a token is no number")
    if layout.grouped:
        block = block.replace(b" qid:", b"\0")
    text = np.frombuffer(block, np.uint8)
    ends = np.flatnonzero((text <= _SPACE) | (text == _COLON)).astype(np.int32)
    starts, after = np.append(np.int32(0), ends + 1), text[ends]
    bounds = np.append(0, np.flatnonzero(after == _NEWLINE) + 1)  # of each line's tokens
    firsts, lead = bounds[:-1], len(layout.names)
    cells, odd = np.divmod(np.diff(bounds) - lead, 2)
    if starts[bounds[-1]] != len(block) or odd.any() or (cells < 0).any():
        raise ValueError("a line has a token too many or too few")

    is_cell = np.ones(len(ends), bool)
    is_cell[firsts[:, None] + np.arange(lead)] = False
    tokens = np.flatnonzero(is_cell)
    indices, values = tokens[::2], tokens[1::2]
    within = [_COLON if name == "weight" else _QID for name in layout.names[1:]]
    is_sound = all((after[firsts + n] == mark).all() for n, mark in enumerate(within))
    before = after[indices - 1]
    if not (is_sound and (before == _SPACE).all() and (after[indices] == _COLON).all()):
        raise ValueError("a line has a separator out of place")

    def numbers(wanted: NDArray[np.int64], dtype: type) -> NDArray[Any]:
        return cast_spans(block, starts[wanted], ends[wanted], dtype)

    kinds = [np.int64 if name == "qid" else np.float64 for name in layout.names]
    return Lines(
        [numbers(firsts + n, kind) for n, kind in enumerate(kinds)],
        np.append(0, np.cumsum(cells)),
        numbers(indices, np.uint32),
        numbers(values, np.float32),
    )
