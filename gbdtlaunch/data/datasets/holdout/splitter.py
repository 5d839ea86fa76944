"""Divide a table's rows between training and validation: choose the rule, and count each side."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from ....common.errors import Refused
from ....common.executor import Executor
from ....common.text import count
from ....config.options import flag
from ....config.spec import DataSpec
from ...preprocess.labels import LabelTally
from ...preprocess.schema import Step
from ...readers.arrays import Integers
from ...readers.batch import RowFault
from ...sources.files import Channel
from .. import counts
from ..decoding import HoldOutReader, SplitWithOffsets
from ..fitting.target import Target, describe_classes
from ..preparing import Prepared
from ..shards.grouping import balanced, held_out_groups
from .quantiles import quantile_cuts
from .rules import (
    SIDES,
    TRAIN,
    UNUSED,
    VALIDATION,
    ByGroup,
    ByKey,
    Keys,
    NoHoldOut,
    RandomFold,
    RandomRows,
    Rule,
    WithGap,
)
from .split_keys import MISSING, TimeKey, split_key
from .summary import HoldOut, Side

_LARGEST_KEY = np.iinfo(np.uint64).max


@dataclass(frozen=True)
class TrainValidationSplit:
    reader: HoldOutReader
    portions: list[SplitWithOffsets]  # one for each split of the table
    # The rows of each stratum (a class, a group, or all of a regression) in each channel.
    strata: dict[Channel, Integers]
    steps: list[Step] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    hold_out: HoldOut | None = None
    # If the preset set the validation rows aside: the whole table, which a refit trains on.
    with_set_aside: "TrainValidationSplit | None" = None

    @property
    def training_portions(self) -> list[SplitWithOffsets]:
        """The splits of the training files, leaving out those of a validation file."""
        return [each for each in self.portions if each.split.channel == "train"]


@dataclass
class _Tally:
    """Counts of some splits under one rule. The arrays have an entry for each side."""

    classes: Integers  # a column for each class
    label_sums: NDArray[np.float64] = field(default_factory=lambda: np.zeros((len(SIDES), 1)))
    low: Keys = field(default_factory=lambda: np.full(len(SIDES), _LARGEST_KEY, np.uint64))
    high: Keys = field(default_factory=lambda: np.zeros(len(SIDES), np.uint64))
    missing: int = 0  # rows without a key
    # For ranking: the distinct pairs of a side and a group, a batch at a time, and their rows.
    groups: list[tuple[Integers, Integers]] = field(default_factory=list)
    faults: list[RowFault] = field(default_factory=list)


def _tally(reader: HoldOutReader, portion: SplitWithOffsets) -> _Tally:
    tally = _Tally(np.zeros_like(portion.before))
    for rows in reader.batches(portion):
        good = rows.decoder.good
        tally.faults += rows.decoder.faults
        tally.classes = rows.after - portion.before
        sums = [np.bincount(rows.sides[good], each[good], len(SIDES)) for each in rows.all_targets]
        tally.label_sums = tally.label_sums + np.column_stack(sums)  # a column for each target
        has_key = good & (rows.keys != MISSING)
        tally.missing += int(good.sum() - has_key.sum())
        for side in SIDES:
            keys = rows.keys[has_key & (rows.sides == side)]
            tally.low[side] = keys.min(initial=tally.low[side])
            tally.high[side] = keys.max(initial=tally.high[side])
        if rows.groups is not None:
            pairs = rows.groups[good] * len(SIDES) + rows.sides[good]
            tally.groups.append(np.unique(pairs, return_counts=True))
    return tally


def _present_keys(reader: HoldOutReader, portion: SplitWithOffsets) -> Iterator[Keys]:
    for rows in reader.batches(portion):
        yield rows.keys[rows.decoder.good & (rows.keys != MISSING)]


class Splitter:
    """Divides a table into training and validation rows, once or for each fold."""

    def __init__(
        self,
        prepared: Prepared,
        target: Target,
        spec: DataSpec,
        executor: Executor,
        folds: int | None = None,
    ) -> None:
        self._prepared, self._target, self._spec = prepared, target, spec
        self._executor, self._folds = executor, folds
        self._key = split_key(prepared.fitted, spec)
        self._option = counts.hold_out_option(spec, folds)
        if spec.gap and isinstance(self._key, TimeKey):
            self._key.check_gap(spec.gap)
        self._place = flag(self._option or "folds")
        self._fraction = spec.validation if isinstance(spec.validation, float) else None

        portions, before = [], np.zeros((len(SIDES), len(target.classes or [0])), np.int64)
        for split, tally in zip(prepared.table.splits, prepared.split_labels, strict=True):
            portions.append(SplitWithOffsets(split, before.copy()))
            before[TRAIN if split.channel == "train" else VALIDATION] += self._class_rows(tally)
        strata = prepared.group_rows or {
            channel: self._class_rows(tally) for channel, tally in prepared.labels.items()
        }
        self.undivided = TrainValidationSplit(self._reader(NoHoldOut()), portions, strata)

    def divisions(self) -> list[TrainValidationSplit]:
        if self._folds:
            return [self._counted(self._rule(fold), fold) for fold in range(self._folds)]
        if self._option:
            return [self._counted(self._rule(None), None)]
        return [self._at_random(self._fraction) if self._fraction else self.undivided]

    def _class_rows(self, tally: LabelTally) -> Integers:
        if not self._target.classes:
            return np.array([tally.rows])
        rows = np.zeros(len(self._target.classes), np.int64)
        for label, occurrences in (tally.labels or {}).items():
            rows[self._target.codes[label]] += occurrences.rows
        return rows

    def _reader(self, rule: Rule) -> HoldOutReader:
        codes = [each.codes for each in self._target.each]
        return HoldOutReader(self._prepared.row_decoder, codes, rule, self._key)

    def _at_random(self, fraction: float) -> TrainValidationSplit:
        """Hold out a random fraction. The counts are chosen beforehand, so this needs no pass."""
        whole, portions = self.undivided.strata["train"], self.undivided.portions
        seed, place = self._spec.seed, self._prepared.table.parts[0].file.name
        rule: Rule
        if self._prepared.group_rows:
            held = held_out_groups(whole, fraction, seed, place)
            rule = ByGroup((held > 0).astype(np.int8))
        else:
            held = np.array(counts.held_out_counts(whole.tolist(), fraction, place))
            rule = random = RandomRows(whole, held, seed)
            portions = [
                each.with_held_out(random.held_among(each.before[TRAIN])) for each in portions
            ]
        step = Step("hold out", "train", int(whole.sum()), int((whole - held).sum()))
        strata: dict[Channel, Integers] = {"train": whole - held, "validation": held}
        return TrainValidationSplit(self._reader(rule), portions, strata, [step])

    def _rule(self, fold: int | None) -> Rule:
        if self._key is None:
            return self._random_fold(fold or 0)
        ranges = np.arange(len(self._cuts) + 1)
        if self._option == "split_group" and fold is not None:
            return ByKey(self._cuts, (ranges == fold).astype(np.int8))
        # The ranges up to the fold's are its past, the next is validated, and the rest its future.
        return ByKey(self._cuts, np.clip(ranges - (fold or 0), TRAIN, UNUSED).astype(np.int8))

    def _random_fold(self, fold: int) -> Rule:
        rows, folds, seed = self.undivided.strata["train"], self._folds or 1, self._spec.seed
        is_ranking = bool(self._prepared.group_rows)
        units = np.count_nonzero(rows) if is_ranking else rows.sum()
        if units < folds:
            unit = "group" if is_ranking else "row"
            cause = f"{count(int(units), unit)} cannot fill {folds} folds"
            raise Refused(cause, self._place, "Use fewer folds.")
        if is_ranking:
            return ByGroup((balanced(rows, folds, seed) == fold).astype(np.int8))
        return RandomFold(rows, fold, folds, seed)

    @cached_property
    def _cuts(self) -> Keys:
        if self._option == "validation_where":
            return np.ones(1, np.uint64)
        if self._folds:
            parts = self._folds + (self._option == "split_by")
            shares = np.arange(1, parts) / parts
        else:
            shares = np.array([1 - (self._fraction or 0)])
        keys = partial(_present_keys, self.undivided.reader)
        cuts = quantile_cuts(keys, self.undivided.portions, shares, self._executor)
        if cuts is None:
            cause = (
                f"column {self._subject!r} has fewer than {len(shares) + 1} distinct values, "
                "so a side would be empty"
            )
            remedy = "Use another column, or fewer folds." if self._folds else "Use another column."
            raise Refused(cause, self._place, remedy)
        return cuts

    @property
    def _subject(self) -> str | None:
        """The column or the condition that chooses the validation rows."""
        columns = self._prepared.fitted.split_columns
        return self._spec.validation_where or (columns[0].name if columns else None)

    def _counted(self, rule: Rule, fold: int | None) -> TrainValidationSplit:
        portions, tally, strata = self._count(rule)
        notices = []
        on_several_sides = int((np.count_nonzero(strata, 0) > 1).sum())
        if self._prepared.group_rows and on_several_sides:
            notices.append(self._divided_groups(on_several_sides, fold))
            portions, tally, strata = self._count(rule := _by_latest_row(strata))
        self._check_sides(tally.classes, fold)

        earlier, validation, unused = tally.classes.sum(axis=1).tolist()
        if (gap := self._spec.gap) and isinstance(self._key, TimeKey):
            rule = WithGap(rule, self._key.before(tally.low[VALIDATION], gap))
            portions, tally, strata = self._count(rule)
            if self._prepared.group_rows and (np.count_nonzero(strata, 0) > 1).any():
                portions, tally, strata = self._count(rule := _by_latest_row(strata))
            self._check_sides(tally.classes, fold, f"--gap {gap}")

        train, used = int(tally.classes[TRAIN].sum()), earlier + validation
        steps = [Step("later rows", "train", used + unused, used)] if unused else []
        steps += [Step("gap", "train", used, train + validation)] if train < earlier else []
        steps.append(Step("hold out", "train", train + validation, train))
        hold_out = HoldOut(
            option=self._option,
            subject=self._subject,
            fold=None if fold is None else fold + 1,
            folds=self._folds,
            train=self._side(tally, TRAIN),
            validation=self._side(tally, VALIDATION),
            unused_rows=unused,
            gap=gap or None,
            gap_rows=earlier - train,
        )
        notices = [hold_out.sentence(), *self._missing_notices(tally.missing), *notices]
        channels: dict[Channel, Integers] = {
            "train": strata[TRAIN],
            "validation": strata[VALIDATION],
        }
        return TrainValidationSplit(
            self._reader(rule), portions, channels, steps, notices, hold_out
        )

    def _count(self, rule: Rule) -> tuple[list[SplitWithOffsets], _Tally, Integers]:
        """Apply a rule in one pass. Return the splits, a tally, and rows by side and stratum."""
        undivided, rejects = self.undivided.portions, self._prepared.rejects
        portions, whole = [], _Tally(np.zeros_like(undivided[0].before))
        groups = np.zeros(len(self._prepared.fitted.groups) * len(SIDES), np.int64)
        task = partial(_tally, self._reader(rule))
        tallies = self._executor.map(task, undivided, "Counting held-out rows")
        for portion, tally in zip(undivided, tallies, strict=True):
            rejects.add_in_later_pass(tally.faults)
            portions.append(replace(portion, before=whole.classes.copy()))
            whole.classes += tally.classes
            whole.label_sums = whole.label_sums + tally.label_sums
            whole.low = np.minimum(whole.low, tally.low)
            whole.high = np.maximum(whole.high, tally.high)
            whole.missing += tally.missing
            for pairs, rows in tally.groups:
                groups[pairs] += rows
        rejects.close()
        return portions, whole, groups.reshape(-1, len(SIDES)).T if len(groups) else whole.classes

    def _divided_groups(self, groups: int, fold: int | None) -> str:
        """The notice for ranking groups that the rule would cut in two."""
        if self._option == "split_group":
            cause = f"the rows of a ranking group differ in {self._subject!r}"
            remedy = "Use a column that has one value in each group, or leave it out."
            raise Refused(cause, self._place, remedy)
        fate = "goes with its latest row" if self._option == "split_by" else "is held out whole"
        return (
            f"The cut{_in_fold(fold)} would divide {count(groups, 'ranking group')}; each {fate}."
        )

    def _check_sides(self, classes: Integers, fold: int | None, gap: str | None = None) -> None:
        """`gap` is that option, if the sides were in order before it was applied."""
        remedy = "Use fewer folds." if self._folds else "Hold out other rows."
        if gap:
            remedy = "Use a smaller gap."
            if not classes[TRAIN].any():
                raise Refused(f"the gap leaves no training row{_in_fold(fold)}", gap, remedy)
        for side, cause in ((VALIDATION, "no row is held out"), (TRAIN, "every row is held out")):
            if not classes[side].any():
                place = f"{self._place} {self._subject}" if self._subject else self._place
                raise Refused(f"{cause}{_in_fold(fold)}, so a side is empty", place, remedy)
        names = self._target.classes or []
        # With --like, a class may have no rows at all.
        is_untrained = (classes[TRAIN] == 0) & classes.any(axis=0)
        if absent := list(compress(names, is_untrained)):
            cause = f"no training row{_in_fold(fold)} is of class {describe_classes(absent)}"
            remedy += " Or leave the class out with --where."
            raise Refused(cause, gap or self._place, remedy)

    def _side(self, tally: _Tally, side: int) -> Side:
        rows, key = int(tally.classes[side].sum()), self._key
        names = map(str, self._target.classes or [])
        first = last = None
        if isinstance(key, TimeKey) and tally.high[side] != MISSING:
            first, last = key.spelled(tally.low[side]), key.spelled(tally.high[side])
        has_mean = self._target.task != "multiclass" and not self._target.several
        means = (tally.label_sums[side] / rows).tolist()
        labels = self._prepared.fitted.schema.labels
        return Side(
            rows=rows,
            label_mean=means[0] if has_mean else None,
            label_means=dict(zip(labels, means, strict=True)) if self._target.several else {},
            class_rows=dict(zip(names, tally.classes[side].tolist(), strict=False)),
            first=first,
            last=last,
        )

    def _missing_notices(self, rows: int) -> list[str]:
        if not rows or self._option not in ("split_by", "split_group"):
            return []
        is_fold_of_entities = self._folds and self._option == "split_group"
        fate = "held out together, in fold 1" if is_fold_of_entities else "kept for training"
        return [f"{count(rows, 'row')} with no {self._subject!r} {fate}; --where can remove them."]


def _by_latest_row(strata: Integers) -> Rule:
    """Put each ranking group on the last side that has any of its rows."""
    return ByGroup(((strata > 0).T * np.array(SIDES)).max(axis=1).astype(np.int8))


def _in_fold(fold: int | None) -> str:
    return "" if fold is None else f" in fold {fold + 1}"
