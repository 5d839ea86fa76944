"""Read a table again for the rows that its folds held out. Shards hold no carried columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...common.errors import Refused
from ...common.executor import Executor
from ...config.spec import DataSpec
from ..preprocess.cells.decoder import Decoder
from ..readers.arrays import Integers
from ..readers.carry import Carried, find_carried
from ..sources.files import File
from .decoding import HoldOutReader, SplitWithOffsets
from .fitting.several_targets import find_targets
from .holdout.rules import VALIDATION, Rule
from .holdout.splitter import Splitter
from .manifest import Manifest
from .preparing import prepare

NO_FOLD = -1


@dataclass(frozen=True)
class FoldReader:
    reader: HoldOutReader
    rules: Sequence[Rule]  # of each fold
    carried: Sequence[Carried]

    def batches(self, portion: SplitWithOffsets) -> Iterator[tuple[Decoder, Integers]]:
        """Each batch, with the index of the fold that holds out each row, or NO_FOLD."""
        names = [each.name for each in self.carried]
        reader = replace(self.reader, verbatim=frozenset(names))
        for rows in reader.batches(portion, names, with_features=True):
            good, before = np.flatnonzero(rows.decoder.good), rows.before.sum(axis=0)
            folds = np.full(len(rows.sides), NO_FOLD)
            for fold, rule in enumerate(self.rules if len(good) else ()):
                sides = rule.sides(rows.strata[good], rows.keys[good], before)
                folds[good[sides == VALIDATION]] = fold
            yield rows.decoder, folds


def read_folds(
    files: Sequence[File], spec: DataSpec, folds: Sequence[Manifest], executor: Executor
) -> tuple[FoldReader, list[SplitWithOffsets]]:
    """Divide the table as it was for these folds, or refuse it if that gives other rows."""
    remedy = "Give the table and the steps that the search had, or search again."
    changed = Refused("the table is not the one that the folds were made from", "DATA", remedy)
    prepared = prepare({"train": files}, spec, executor)
    if [each.sha256 for each in prepared.sources] != [each.sha256 for each in folds[0].sources]:
        raise changed
    carried = find_carried(prepared.table, spec.carried, bool(spec.union_columns))
    splitter = Splitter(prepared, find_targets(prepared, spec), spec, executor, len(folds))
    divisions = splitter.divisions()
    for division, fold in zip(divisions, folds, strict=True):
        found, stored = division.hold_out, fold.hold_out
        if not (found and stored and found.has_rows_of(stored)):
            raise changed
    rules = [division.reader.rule for division in divisions]
    return FoldReader(divisions[0].reader, rules, carried), divisions[0].portions
