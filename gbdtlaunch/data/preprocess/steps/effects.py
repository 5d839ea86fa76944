"""What a Python step did to a batch: which columns it rewrote, and whether it moved rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

_CHECKED_ROWS = 256
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Effect:
    rewritten: frozenset[str]  # the columns that kept their names and not their values
    keeps_rows: bool  # whether every row is still there, in its place


def effect_of(before: pl.DataFrame, after: pl.DataFrame) -> Effect:
    """Compare a batch before and after a step, which may also have dropped or reordered rows.

    A column is unchanged if it and the other unchanged columns form only rows of `before`.
    """
    kept = set(after.columns)
    pairs = {c.name: _comparable(c, after[c.name]) for c in before if c.name in kept}
    in_place = {name for name, (old, new) in pairs.items() if old.equals(new, check_dtypes=True)}
    keeps_rows = len(before) == len(after)
    if len(in_place) == len(pairs) or after.is_empty():
        return Effect(frozenset(), keeps_rows)

    # Check the most distinctive columns first, since they pin down which row is which.
    hashes = {name: (old.hash(), new.hash()) for name, (old, new) in pairs.items()}
    order = sorted(pairs, key=lambda name: (name not in in_place, -hashes[name][0].n_unique()))
    old_rows, new_rows = np.zeros(len(before), np.uint64), np.zeros(len(after), np.uint64)
    rewritten = set()
    for name in order:
        old = _mixed(old_rows, hashes[name][0])
        new = _mixed(new_rows, hashes[name][1])
        has_its_type = pairs[name][0].dtype == pairs[name][1].dtype
        if name in in_place or (has_its_type and _is_drawn_from(new, old)):
            old_rows, new_rows = old, new
            keeps_rows &= name in in_place
        else:
            rewritten.add(name)
    return Effect(frozenset(rewritten), keeps_rows)


def batch_dependent_columns(
    step: Callable[[pl.DataFrame], Any], before: pl.DataFrame, after: pl.DataFrame
) -> list[str]:
    """The columns whose last rows come out differently when the step is given only those rows."""
    if not (rows := min(len(before) // 2, _CHECKED_ROWS)):
        return []
    try:
        alone = step(before.tail(rows))
    except Exception:  # it has taken the real batch, so this is no reason to refuse it
        return []
    if not (differing := _differing(after.tail(rows), alone)):
        return []
    random = _differing(alone, step(before.tail(rows)))  # such as added noise
    return [name for name in differing if name not in random]


def has_batch_dependent_rows(step: Callable[[pl.DataFrame], Any], before: pl.DataFrame) -> bool:
    """Whether a step that moves rows gives others for the last rows than for their two halves.

    A sample does too, and is harmless. It is told apart by changing with the order of the rows.
    """
    last = before.tail(2 * _CHECKED_ROWS)
    if not (half := len(last) // 2):
        return False
    try:
        together = step(last.clone())
        apart = pl.concat([step(last[:half]), step(last[half:])], how="vertical_relaxed")
        return not _same_rows(together, apart) and _same_rows(together, step(last.reverse()))
    except Exception:  # it has taken the real batch, so this is no reason to refuse it
        return False


def _same_rows(one: pl.DataFrame, other: pl.DataFrame) -> bool:
    """Compare in any order. Floats are sorted on last, as their rounding may differ."""
    flat = [name for name, kind in one.schema.items() if not kind.is_nested()]
    order = sorted(flat, key=lambda name: one.schema[name].is_float())
    return len(one) == len(other) and not _differing(one.sort(order), other.sort(order))


def _differing(one: pl.DataFrame, other: pl.DataFrame) -> list[str]:
    def is_equal(a: pl.Series, b: pl.Series) -> bool:
        if a.dtype.is_float() and b.dtype.is_float():  # vectorised maths may round by position
            return np.allclose(a.to_numpy(), b.to_numpy(), rtol=1e-5, atol=1e-9, equal_nan=True)
        return a.dtype.is_nested() or a.equals(b) or a.to_list() == b.to_list()

    if len(one) != len(other):
        return []
    return [c.name for c in one if c.name in other.columns and not is_equal(c, other[c.name])]


def _comparable(old: pl.Series, new: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Cast both to one type if the step's own cast, to a number or a category, changes nothing."""
    if old.dtype != new.dtype and old.dtype.is_numeric() and new.dtype.is_numeric():
        return old.cast(pl.Float64), new.cast(pl.Float64)
    if isinstance(new.dtype, pl.Categorical | pl.Enum):
        return old, new.cast(pl.String)
    return old, new


def _mixed(rows: NDArray[np.uint64], column: pl.Series) -> NDArray[np.uint64]:
    mixed: NDArray[np.uint64] = (rows ^ (rows >> np.uint64(29))) * _MIXER + column.to_numpy()
    return mixed


def _is_drawn_from(new: NDArray[np.uint64], old: NDArray[np.uint64]) -> bool:
    """Whether every new row is an old one, and is no more frequent unless the step added rows."""
    (rows, counts), (known, known_counts) = (np.unique(x, return_counts=True) for x in (new, old))
    places = np.searchsorted(known, rows).clip(max=len(known) - 1)
    may_repeat = len(new) > len(old)
    return bool(((known[places] == rows) & (may_repeat | (counts <= known_counts[places]))).all())
