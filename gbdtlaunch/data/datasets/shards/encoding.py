"""A split of a table -> rows of shards. These are pure functions, which any executor can map."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ...preprocess.cells.decoder import Decoder
from ...preprocess.cells.words import Dictionary
from ...preprocess.encoder import Block, Encoder, Lookup, Span, read_offsets
from ...preprocess.fitting.fit import Fitted
from ...preprocess.labels import Label, Labels, LabelTally, read_labels
from ...readers import arrays
from ...readers.arrays import Array, Integers, Mask
from ...readers.batch import Batch, RowFault
from ...readers.table import Split
from ..fitting.cross_fitting import CrossFit
from ..fitting.label_scale import ScaleTally
from ..holdout.rules import TRAIN, UNUSED, VALIDATION, Keys, Rule, Sides
from ..holdout.split_keys import SplitKey
from .formats import Codec
from .partitioning import Partitioner


@dataclass
class SplitCounts:
    """What partitioning must know of a split, without its rows that have a fault."""

    labels: LabelTally = field(default_factory=LabelTally)
    weightless: LabelTally = field(default_factory=LabelTally)  # of the rows of weight 0
    weighted: LabelTally = field(default_factory=LabelTally)  # of the rows whose weight is above 0
    # For ranking: the distinct pairs of a group and a weight, a batch at a time, and their rows.
    groups: list[tuple[NDArray[np.float64], Integers]] = field(default_factory=list)
    faults: list[RowFault] = field(default_factory=list)


@dataclass(frozen=True)
class Piece:
    """One batch's rows, grouped by shard."""

    data: memoryview
    cuts: list[int]  # shard i has data[cuts[i]:cuts[i + 1]]
    rows: list[int]  # of each shard
    faults: list[RowFault]
    large: set[str]  # columns with integers that a float32 cannot tell apart
    scale: ScaleTally = field(default_factory=ScaleTally)


@dataclass(frozen=True)
class _Leading:
    """The columns that come before the features."""

    labels: Labels
    weights: Array | None
    offsets: Array | None
    groups: Array | None


@dataclass(frozen=True)
class SplitWithOffsets:
    """A split, and what comes before it in its table."""

    split: Split
    before: Integers  # the rows on each side, with a column for each class
    weightless: int = 0  # how many of those training rows have a weight of 0, if that is needed

    def file_lock(self, held: Integers) -> "SplitWithOffsets":
        """This portion, with `held[c]` of the earlier training rows of each class c held out."""
        before = self.before.copy()
        before[TRAIN] -= held
        before[VALIDATION] += held
        return replace(self, before=before)


@dataclass(frozen=True)
class Rows:
    """A decoded batch. The arrays up to `keys` have an entry for each of its rows."""

    decoder: Decoder
    sides: Sides  # UNUSED for a row with a fault
    classes: Integers
    groups: Integers | None
    weights: Array | None
    keys: Keys
    labels: Labels | None  # unless they are classes
    blocks: list[Block | Lookup]  # a shard's columns, if they were asked for
    before: Integers  # as in a Portion
    after: Integers
    weightless: int  # as in a Portion

    @cached_property
    def has_weight(self) -> Mask:
        return self.decoder.good if self.weights is None else arrays.floats(self.weights) > 0

    @cached_property
    def trained(self) -> Mask:
        """The rows that dictionaries and encodings are fitted on. One of weight 0 is not."""
        trained: Mask = (self.sides == TRAIN) & self.has_weight
        return trained

    @property
    def strata(self) -> Integers:
        return self.classes if self.groups is None else self.groups

    @property
    def targets(self) -> NDArray[np.float64]:
        """The class's code, or the label's number."""
        if self.labels is None:
            return self.classes.astype(np.float64)
        return np.asarray(self.labels.found, np.float64)[self.labels.places]

    def training_scale(self) -> ScaleTally:
        is_training = self.sides == TRAIN
        weights = None if self.weights is None else arrays.floats(self.weights)[is_training]
        return ScaleTally.of(self.targets[is_training], weights, int(self.before[TRAIN].sum()))


@dataclass(frozen=True)
class HoldOutReader:
    """Reads a split, and tells its training rows from those that are held out."""

    encoder: "RowEncoder"
    codes: Mapping[Label, int]  # of the classes
    rule: Rule
    key: SplitKey | None

    def batches(self, portion: SplitWithOffsets, names: Sequence[str] = ()) -> Iterator[Rows]:
        """`names` are further columns for the decoder."""
        return self.encoder.rows(portion, self, names, with_features=False)


class RowEncoder:
    def __init__(
        self, fitted: Fitted, fault_limit: int | None, cross_fit: CrossFit | None = None
    ) -> None:
        self._schema, self._formats, self._limit = fitted.schema, fitted.formats, fault_limit
        self._encoder, self._cross_fit = Encoder(fitted.schema, fitted.id_tables), cross_fit
        self._groups = Dictionary(fitted.groups)
        self._label_is_text = fitted.label_is_text
        self._split_names = [each.name for each in fitted.split_columns]
        # A column that chooses the validation rows is checked for faults once, feature or not.
        checked = {(each.name, each.kind) for each in fitted.schema.inputs}
        checked |= {(name, "number") for name in fitted.schema.leading}
        unchecked = [
            each
            for each in fitted.split_columns
            if each.kind != "text" and (each.name, each.kind) not in checked
        ]
        self._checker = Encoder(replace(fitted.schema, inputs=unchecked))

    def count(self, check_features: bool, split: Split) -> SplitCounts:
        counts = SplitCounts()
        for decoder in self._decoders(split, check_features, self._limit):
            leading = self._leading(decoder)
            if check_features:
                self._encoder.decoded(decoder)
            counts.faults += decoder.faults
            counts.labels.merge(LabelTally.of(leading.labels, decoder))
            if leading.weights is not None:
                is_zero = arrays.floats(leading.weights) == 0
                counts.weightless.merge(LabelTally.of(leading.labels, decoder, is_zero))
                counts.weighted.merge(LabelTally.of(leading.labels, decoder, ~is_zero))
            if leading.groups is not None:
                weights = leading.groups if leading.weights is None else leading.weights
                pairs = np.column_stack([arrays.floats(leading.groups), arrays.floats(weights)])
                counts.groups.append(np.unique(pairs[decoder.good], axis=0, return_counts=True))
        return counts

    def rows(
        self,
        portion: SplitWithOffsets,
        reader: HoldOutReader,
        names: Sequence[str],
        with_features: bool,
    ) -> Iterator[Rows]:
        is_skipping = self._limit is None  # those rows were listed when they were counted
        with_features |= is_skipping  # as a feature's fault sets its row aside
        split, before, weightless = portion.split, portion.before, portion.weightless
        for decoder in self._decoders(split, with_features, self._limit or 0, names):
            leading, blocks = self._leading(decoder), []
            label, classes = self._label(decoder, leading.labels, reader.codes)
            if with_features:
                roles = leading.weights, leading.offsets, leading.groups
                others = [each for each in roles if each is not None]
                blocks = self._encoder.decoded(decoder, [label, *others])
            groups = None
            if leading.groups is not None:
                groups = arrays.to_numpy(leading.groups, np.int32).astype(np.int64)

            good, keys = decoder.good, np.zeros(len(classes), np.uint64)
            sides = np.full(len(classes), UNUSED, np.int8)
            if split.channel == "validation":
                sides[good] = VALIDATION
            elif good.any():
                if reader.key:  # with a decoder of its own, so that no fault is noted twice
                    keys = reader.key(self._decoder(decoder.batch, 0))
                strata = classes if groups is None else groups
                sides[good] = reader.rule.sides(strata[good], keys[good], before.sum(axis=0))
            cells = (sides.astype(np.int64) * before.shape[1] + classes)[good]
            after = before + np.bincount(cells, minlength=before.size).reshape(before.shape)
            labels = None if reader.codes else leading.labels
            rows = Rows(
                decoder,
                sides,
                classes,
                groups,
                leading.weights,
                keys,
                labels,
                blocks,
                before,
                after,
                weightless,
            )
            yield rows
            before = after
            if leading.weights is not None:
                weightless += int(np.count_nonzero((sides == TRAIN) & ~rows.trained))

    def pieces(
        self,
        portion: SplitWithOffsets,
        reader: HoldOutReader,
        partitioners: Sequence[Partitioner],
        format: Codec,
    ) -> Iterator[Piece]:
        """With a partitioner for each channel. Validation's shards come after training's."""
        is_refused = False
        for rows in self.rows(portion, reader, (), with_features=True):
            decoder = rows.decoder
            is_refused |= bool(decoder.faults) and self._limit is not None
            if is_refused:  # the counts that partitioning relies on no longer hold
                yield Piece(memoryview(b""), [], [], decoder.faults, set())
            elif len(kept := np.flatnonzero(rows.sides != UNUSED)):
                shards = _shards(rows, partitioners)[kept]
                order = kept[np.argsort(shards.astype(np.int16), kind="stable")]
                decoded = self._cross_fit.blocks(rows) if self._cross_fit else rows.blocks
                blocks = self._encoder.looked_up(decoded)
                grouped = arrays.pick(format.encode(blocks, decoder.batch), order)
                sizes = np.bincount(shards)
                cuts = arrays.offsets(grouped)[np.append(0, np.cumsum(sizes))].tolist()
                data, scale = arrays.content(grouped), rows.training_scale()
                yield Piece(data, cuts, sizes.tolist(), [], decoder.large, scale)

    def _decoders(
        self, split: Split, features: bool, limit: int | None, others: Sequence[str] = ()
    ) -> Iterator[Decoder]:
        names = self._schema.leading + [each.name for each in self._schema.inputs if features]
        names = list(dict.fromkeys([*names, *self._split_names, *others]))
        for batch in split.batches(names, limit, apart=self._formats.__getitem__):
            yield self._decoder(batch, limit)

    def _decoder(self, batch: Batch, limit: int | None) -> Decoder:
        return Decoder(batch, self._formats[batch.file], self._schema.markers, limit)

    def _leading(self, decoder: Decoder) -> _Leading:
        schema, weights, groups = self._schema, None, None
        labels = read_labels(decoder, schema.label, self._label_is_text)
        if schema.weight is not None:
            amounts = arrays.floats(weights := decoder.number(schema.weight))
            decoder.require(np.isnan(amounts), schema.weight, "weight")
            decoder.reject(amounts < 0, schema.weight, "is below 0", "Use weights of 0 or more.")
        offsets = None if schema.offset is None else read_offsets(decoder, schema.offset)
        if schema.group is not None:
            groups = decoder.codes(schema.group, self._groups)
            decoder.require(~arrays.is_valid(groups), schema.group, "group")
        self._checker.blocks(decoder)
        return _Leading(labels, weights, offsets, groups)

    def _label(
        self, decoder: Decoder, labels: Labels, codes: Mapping[Label, int]
    ) -> tuple[Block, Integers]:
        """As a shard has it, and each row's class. A number that is its own code is copied."""
        found: Sequence[Label | None] = list(labels.found) if codes else []
        its_codes = np.array([codes.get(label, 0) for label in found], np.int64)  # type: ignore[arg-type]
        classes = its_codes[labels.places] if codes else np.zeros(len(labels.places), np.int64)
        if any(label != code for label, code in codes.items()):
            return arrays.from_numpy(classes), classes
        position = decoder.plain_position(self._schema.label)
        return labels.numbers if position is None else Span(position, position), classes


def _shards(rows: Rows, partitioners: Sequence[Partitioner]) -> Integers:
    shards, first = np.zeros(len(rows.sides), np.int64), 0
    for side, partitioner in enumerate(partitioners):
        is_here = rows.sides == side
        shards[is_here] = first + partitioner.assign(rows.strata[is_here], rows.before[side])
        first += partitioner.shards
    return shards
