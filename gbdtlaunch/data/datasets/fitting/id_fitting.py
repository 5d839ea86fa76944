"""Fit the tables of the columns that are encoded by count or by target, on the training rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from ....common.errors import Refused
from ....common.executor import Executor
from ....common.text import count
from ....config.spec import DataSpec
from ...preprocess.ids import IdTable, IdTables
from ...preprocess.schema import Column, Schema
from ...readers import arrays
from ...readers.arrays import Integers
from ...readers.batch import MAX_FAULTS, RowFault
from ..decoding import DecodedRows, HoldOutReader, SplitWithOffsets
from ..holdout.rules import TRAIN
from ..holdout.splitter import TrainValidationSplit
from ..preparing import Prepared
from .cross_fitting import CrossFit, FoldAssigner
from .id_sums import FOLDS, IdSums, count_table, target_encoding


@dataclass(frozen=True)
class FittedIds:
    tables: IdTables
    portions: list[
        SplitWithOffsets
    ]  # the splits, with the counts of earlier rows that `cross_fit` needs
    cross_fit: CrossFit | None = None
    notices: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _FixedPoint:
    """Turns weights and weighted labels into integers, whose sum over all rows fits 63 bits."""

    rows: int
    largest_weight: float = 1.0
    largest_label: float = 1.0

    def integers(self, weights: NDArray[np.float64], labels: NDArray[np.float64] | int) -> Integers:
        shares = weights / self.largest_weight * (labels / self.largest_label)
        return np.rint(shares * 2.0 ** (62 - self.rows.bit_length())).astype(np.int64)


@dataclass(frozen=True)
class _Task:
    """Sums the training rows of each id in some splits."""

    reader: HoldOutReader
    columns: Sequence[Column]
    assigner: FoldAssigner
    scale: _FixedPoint

    def empty_sums(self) -> dict[str, IdSums]:
        return {each.name: IdSums(each.name, len(each.features)) for each in self.columns}

    def __call__(
        self, portions: Sequence[SplitWithOffsets]
    ) -> tuple[dict[str, IdSums], list[RowFault]]:
        sums, faults = self.empty_sums(), list[RowFault]()
        read = self.assigner.copied.inputs if self.assigner.copied else self.columns
        for portion in portions:
            for rows in self.reader.batches(portion, [each.name for each in read]):
                for column in self.columns:
                    self._add(sums[column.name], column, rows)
                faults += rows.decoder.faults[: MAX_FAULTS + 1 - len(faults)]
        return sums, faults

    def _add(self, sums: IdSums, column: Column, rows: DecodedRows) -> None:
        used = rows.trained
        keys = rows.decoder.id_keys(column.name)[used]
        if column.kind == "count":
            sums.add(keys, np.ones(len(keys), np.int64))
            return
        cells, weights = keys | self.assigner.folds(rows)[used], _weights(rows)[used]
        weight_units = replace(self.scale, largest_label=1).integers(weights, 1)
        if column.size:
            sums.add(cells, weight_units, weight_units, rows.classes[used])
        else:
            sums.add(cells, weight_units, self.scale.integers(weights, rows.targets[used]))


@dataclass
class _Extent:
    """The ranges of one split's weights and labels, which set the fixed-point scale of the sums."""

    largest_weight: float = 0.0
    largest_label: float = 0.0  # in absolute value
    weightless: int = 0  # rows of weight 0
    # the codes of the groups that have a weight
    groups: list[Integers] = field(default_factory=list)


def fit_ids(
    prepared: Prepared,
    schema: Schema,
    division: TrainValidationSplit,
    spec: DataSpec,
    executor: Executor,
) -> FittedIds:
    columns = [each for each in schema.inputs if each.is_id]
    reader, has_targets = division.reader, any(each.kind == "target" for each in columns)
    scale = _FixedPoint(int(division.strata["train"].sum()))
    has_grown = has_targets and any(step.rows_out > step.rows_in for step in prepared.steps)
    assigner = FoldAssigner(
        spec.seed, spec.split_group is not None, copied=schema if has_grown else None
    )
    if has_targets and (schema.weight is not None or not reader.codes[0]):
        measure = partial(_measure, reader)
        extents = list(executor.map(measure, division.training_portions, "Measuring labels"))
        scale = _scaled(scale.rows, extents, bool(reader.codes[0]))
        earlier = [*accumulate((each.weightless for each in extents), initial=0)]
        portions = [
            replace(portion, weightless=earlier[min(number, len(extents))])
            for number, portion in enumerate(division.portions)
        ]
        division = replace(division, portions=portions)
        if groups := len(prepared.fitted.groups):
            is_trained = np.zeros(groups, bool)
            for codes in (codes for each in extents for codes in each.groups):
                is_trained[codes] = True
            numbers = (is_trained.cumsum() - is_trained).astype(np.uint64)
            assigner = replace(assigner, group_numbers=numbers)

    task = _Task(reader, columns, assigner, scale)
    sums = task.empty_sums()
    for _, (more, faults) in executor.map_runs(task, division.training_portions, "Counting ids"):
        prepared.rejects.add_in_later_pass(faults)
        for name, its_sums in more.items():
            sums[name].merge(its_sums)
    prepared.rejects.close()

    tables: dict[str, IdTable] = {}
    by_fold: dict[str, IdTable] = {}
    notices = []
    for column in columns:
        name = column.name
        if column.kind == "count":
            tables[name] = count_table(sums.pop(name))
            notices.append(f"{_has_ids(name, tables[name])}, each read as its number of rows.")
            continue
        encoding = target_encoding(sums.pop(name), scale.rows, scale.largest_label)
        tables[name], by_fold[name] = encoding.table, encoding.by_fold
        notices.append(
            f"{_has_ids(name, tables[name])}, each read as its mean label over {FOLDS} folds, "
            f"smoothed by {count(int(encoding.smoothing), 'row')} of the overall mean."
        )
        if not encoding.repeated:
            notices.append(f"No id of {name!r} occurs in two folds, so the column tells nothing.")
    if has_grown and not (assigner.by_entity or schema.group):
        notices.append(
            "A step added rows, so rows with equal features share a fold of the target encoding. "
            "If it makes varied rows of one record, name the record's column in --split-group."
        )
    cross_fit = CrossFit(assigner, by_fold) if by_fold else None
    return FittedIds(tables, division.portions, cross_fit, notices)


def _has_ids(name: str, table: IdTable) -> str:
    return f"Column {name!r} has {count(len(table.keys), 'id')} in the training rows"


def _measure(reader: HoldOutReader, portion: SplitWithOffsets) -> _Extent:
    extent = _Extent()
    for rows in reader.batches(portion):
        used = rows.trained
        extent.largest_weight = _weights(rows)[used].max(initial=extent.largest_weight)
        extent.largest_label = abs(rows.targets[used]).max(initial=extent.largest_label)
        extent.weightless += int(np.count_nonzero((rows.sides == TRAIN) & ~used))
        if rows.groups is not None:
            extent.groups.append(np.unique(rows.groups[used]))
    return extent


def _scaled(rows: int, extents: Sequence[_Extent], has_classes: bool) -> _FixedPoint:
    if not (weight := float(max(each.largest_weight for each in extents))):
        raise Refused("every training row has a weight of 0", "--weight", "Use another column.")
    label = 1.0 if has_classes else float(max(each.largest_label for each in extents)) or 1.0
    return _FixedPoint(rows - sum(each.weightless for each in extents), weight, label)


def _weights(rows: DecodedRows) -> NDArray[np.float64]:
    return np.ones(len(rows.sides)) if rows.weights is None else arrays.floats(rows.weights)
