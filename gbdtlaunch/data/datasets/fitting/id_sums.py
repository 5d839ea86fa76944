"""Sums over the training rows of each id, and the count and target encodings that follow from them.

The sums are integers. Floats would depend on the order of adding, and so on how a table is split.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ....common.errors import Refused
from ...preprocess.ids import FOLD_BITS, IdTable, Keys
from ...readers.arrays import Integers

MAX_VALUES = 40_000_000  # in a column's table: its ids times its features
FOLDS = 5
NO_FOLD = np.uint64(2**FOLD_BITS - 1)  # the fold of a row that is not trained on
_SMOOTHINGS = 2.0 ** np.arange(11)  # the prior's weight, in rows
_TRIED_VALUES = 2**19  # the size of the sample on which a smoothing is chosen

Floats = NDArray[np.float64]


def check_size(name: str, ids: int, features: int = 1) -> None:
    if ids * features > MAX_VALUES:
        cause = f"it has more than the limit of {MAX_VALUES // features:,} distinct values"
        cause += f" for {features:,} classes" if features > 1 else ""
        raise Refused(cause, f"column {name!r}", "Use --drop or --sample, or a coarser id.")


class IdSums:
    """One column's sums. A cell is the rows of one id in one fold; its key has the fold's number.

    The first row of sums has each cell's weight. Any others have its weighted labels.
    """

    def __init__(self, name: str, features: int) -> None:
        self._name, self._features = name, features
        self._parts: list[tuple[Keys, Integers]] = []

    def add(
        self,
        keys: Keys,
        weights: Integers,
        amounts: Integers | None = None,
        outputs: Integers | int = 0,
    ) -> None:
        """Add rows to the sums. `outputs` gives the feature of each of the `amounts`."""
        cells, places = np.unique(keys, return_inverse=True)
        self._check(cells)
        sums = np.zeros((1 if amounts is None else 1 + self._features, len(cells)), np.int64)
        np.add.at(sums[0], places, weights)
        if amounts is not None:
            np.add.at(sums[1:].reshape(-1), outputs * len(cells) + places, amounts)
        self._extend([(cells, sums)])

    def merge(self, later: "IdSums") -> None:
        self._extend(later._parts)  # noqa: SLF001

    def _extend(self, parts: list[tuple[Keys, Integers]]) -> None:
        """Buffer parts, and merge them when the total has doubled, which takes n log n."""
        self._parts += parts
        sizes = [len(cells) for cells, _ in self._parts]
        if sizes and sum(sizes) >= 2 * sizes[0]:
            self.merged()

    def merged(self) -> tuple[Keys, Integers]:
        """The cells in ascending order, and their sums."""
        if len(self._parts) > 1:
            keys = np.concatenate([cells for cells, _ in self._parts])
            order = keys.argsort(kind="stable")  # which merges sorted runs in one pass
            keys = keys[order]
            ends = _ends(keys)
            cells = keys[ends]
            self._check(cells)
            sums = np.empty((len(self._parts[0][1]), len(cells)), np.int64)
            for number, row in enumerate(sums):
                row[:] = _run_sums(np.concatenate([s[number] for _, s in self._parts])[order], ends)
            self._parts = [(cells, sums)]
        return self._parts[0]

    def _check(self, cells: Keys) -> None:
        if len(cells) * self._features > MAX_VALUES:
            check_size(self._name, len(_ends(cells | NO_FOLD)), self._features)


def count_table(sums: IdSums) -> IdTable:
    keys, [counts] = sums.merged()
    return IdTable(keys, np.append(counts, 0).astype(np.float32)[:, None])


@dataclass(frozen=True)
class TargetEncoding:
    table: IdTable  # from all the training rows
    by_fold: IdTable  # for each cell, from the other folds; and `table`'s values under NO_FOLD
    smoothing: float
    repeated: int  # ids that occur in several folds


def target_encoding(sums: IdSums, rows: int, label_unit: float) -> TargetEncoding:
    """An id's mean label, shrunk towards the prior, which is the mean of all the `rows`.

    Every fold has the same prior. A fold's own would be lower where the fold's labels are higher,
    and a tree could read that from ids that occur once.
    """
    cells, (weights, *outputs) = sums.merged()
    ends, total = _ends(cells | NO_FOLD), int(weights.sum())
    owners = np.repeat(np.arange(len(ends)), np.diff(ends, prepend=-1))
    priors = [int(amounts.sum()) / total for amounts in outputs]

    def in_rows(amounts: Integers) -> tuple[Floats, Floats]:
        """The sum of each id, and for each cell that of its id in the other folds."""
        of_ids = _run_sums(amounts, ends)
        others, scale = of_ids[owners] - amounts, rows / total
        return np.asarray(of_ids * scale, np.float64), np.asarray(others * scale, np.float64)

    id_rows, other_rows = in_rows(weights)
    excesses = list(map(in_rows, outputs))  # each sum, minus what the prior alone would give
    for prior, (whole, others) in zip(priors, excesses, strict=True):
        whole -= prior * id_rows
        others -= prior * other_rows

    tried = slice(_TRIED_VALUES // len(outputs))  # keys are hashes, so these are a random sample
    errors = sum(
        _errors(id_rows[owners[tried]], other_rows[tried], whole[owners[tried]], others[tried])
        for whole, others in excesses
    )
    smoothing = float(_SMOOTHINGS[np.argmin(errors)])

    # In `by_fold`, each id's cells are followed by its own entry.
    of_cells, of_ids = np.arange(len(cells)) + owners, ends + np.arange(1, len(ends) + 1)
    keys = np.empty(len(cells) + len(ends), np.uint64)
    keys[of_cells], keys[of_ids] = cells, cells[ends] | NO_FOLD
    values = np.empty((len(keys) + 1, len(outputs)), np.float32)
    for column, prior, (whole, others) in zip(values.T, priors, excesses, strict=True):
        column[of_cells] = (prior + others / (other_rows + smoothing)) * label_unit
        column[of_ids] = (prior + whole / (id_rows + smoothing)) * label_unit
        column[-1] = prior * label_unit
    table = IdTable(keys[of_ids] - NO_FOLD, values[np.append(of_ids, -1)])
    repeated = int(np.count_nonzero(np.diff(ends, prepend=-1) > 1))
    return TargetEncoding(table, IdTable(keys, values), smoothing, repeated)


def _errors(id_rows: Floats, other_rows: Floats, whole: Floats, others: Floats) -> Floats:
    """The out-of-fold squared error of each smoothing, up to a constant."""
    own_rows, own = id_rows - other_rows, whole - others
    shifts = (others / (other_rows + smoothing) for smoothing in _SMOOTHINGS)
    return np.array([(shift * (own_rows * shift - 2 * own)).sum() for shift in shifts])


def _ends(ascending: Keys) -> Integers:
    """The last place of each run of equal keys."""
    is_last = np.ones(len(ascending), bool)
    is_last[:-1] = ascending[1:] != ascending[:-1]
    return np.flatnonzero(is_last)


def _run_sums(amounts: Integers, ends: Integers) -> Integers:
    return np.diff(amounts.cumsum()[ends], prepend=0)
