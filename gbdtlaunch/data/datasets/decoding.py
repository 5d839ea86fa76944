"""Decode a table's splits into labelled training and validation rows, on any executor."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ...runtime.shards.layout import in_shard_order
from ..preprocess.bounds import read_bounds
from ..preprocess.cells.decoder import Decoder
from ..preprocess.cells.words import Dictionary
from ..preprocess.encoder import Block, Encoder, Lookup, Span, read_offsets
from ..preprocess.fitting.fit import Fitted
from ..preprocess.labels import Label, Labels, LabelTally, read_labels
from ..readers import arrays
from ..readers.arrays import Array, Integers, Mask
from ..readers.batch import Batch, RowFault
from ..readers.table import Split
from .holdout.rules import TRAIN, UNUSED, VALIDATION, Keys, Rule, Sides
from .holdout.split_keys import SplitKey


@dataclass
class SplitCounts:
    """A split's labels and groups, counted for partitioning. Rows with a fault are left out."""

    labels: list[LabelTally]  # of each target
    weighted: list[LabelTally]  # the same, of the rows whose weight is above 0
    # For ranking: the distinct pairs of a group and a weight, a batch at a time, and their rows.
    groups: list[tuple[NDArray[np.float64], Integers]] = field(default_factory=list)
    faults: list[RowFault] = field(default_factory=list)


@dataclass(frozen=True)
class _Leading:
    """The columns that come before the features."""

    labels: list[Labels]  # of each target
    weights: Array | None
    offsets: Array | None
    groups: Array | None
    uppers: Array | None


@dataclass(frozen=True)
class SplitWithOffsets:
    """A split, with counts of the rows that come before it in its table."""

    split: Split
    before: Integers  # those rows by side (training, validation) and by class
    weightless: int = 0  # how many of those training rows have a weight of 0, if that is needed

    def with_held_out(self, held: Integers) -> "SplitWithOffsets":
        """Move `held[c]` of the earlier training rows of each class c to validation."""
        before = self.before.copy()
        before[TRAIN] -= held
        before[VALIDATION] += held
        return replace(self, before=before)


@dataclass(frozen=True)
class DecodedRows:
    """A decoded batch. The arrays up to `keys` have an entry for each of its rows."""

    decoder: Decoder
    sides: Sides  # UNUSED for a row with a fault
    classes: Integers
    groups: Integers | None
    weights: Array | None
    keys: Keys
    labels: Sequence[Labels | Integers]  # of each target: its labels, or its classes' codes
    blocks: list[Block | Lookup]  # a shard's columns, if they were asked for
    before: Integers  # the table's earlier rows, by side and by class
    after: Integers  # the same, with this batch
    weightless: int  # the number of earlier training rows of weight 0
    uppers: Array | None = None  # for each row, if the labels are lower bounds

    @cached_property
    def has_weight(self) -> Mask:
        return self.decoder.good if self.weights is None else arrays.floats(self.weights) > 0

    @cached_property
    def trained(self) -> Mask:
        """The rows that dictionaries and encodings are fitted on. Weight 0 leaves a row out."""
        trained: Mask = (self.sides == TRAIN) & self.has_weight
        return trained

    @property
    def strata(self) -> Integers:
        return self.classes if self.groups is None else self.groups

    @property
    def targets(self) -> NDArray[np.float64]:
        """Each row's first label as a number, or its class's code."""
        return _as_numbers(self.labels[0])

    @property
    def all_targets(self) -> list[NDArray[np.float64]]:
        """The same for each of the labels."""
        return list(map(_as_numbers, self.labels))


def _as_numbers(labels: Labels | Integers) -> NDArray[np.float64]:
    if isinstance(labels, Labels):
        return np.asarray(labels.found, np.float64)[labels.places]
    return labels.astype(np.float64)


@dataclass(frozen=True)
class HoldOutReader:
    """Reads a split, and tells its training rows from those that are held out."""

    row_decoder: "RowDecoder"
    codes: Sequence[Mapping[Label, int]]  # for each target, the code of each class
    rule: Rule
    key: SplitKey | None
    verbatim: frozenset[str] = frozenset()  # the columns also wanted as they are stored

    def batches(
        self, split: SplitWithOffsets, names: Sequence[str] = (), with_features: bool = False
    ) -> Iterator[DecodedRows]:
        """`names` are further columns for the decoder."""
        return self.row_decoder.rows(split, self, names, with_features)


class RowDecoder:
    """Decodes the splits of one table, and notes the faults in their rows."""

    def __init__(self, fitted: Fitted, fault_limit: int | None) -> None:
        """With a `fault_limit` of None, a row with a fault is skipped and the table is accepted."""
        self._schema, self._formats = fitted.schema, fitted.formats
        self.features, self.fault_limit = Encoder(fitted.schema, fitted.id_tables), fault_limit
        self._groups = Dictionary(fitted.groups)
        self._text_labels = fitted.text_labels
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
        names = self._schema.labels
        counts = SplitCounts([LabelTally() for _ in names], [LabelTally() for _ in names])
        for decoder in self._decoders(split, check_features, self.fault_limit):
            leading = self._leading(decoder)
            if check_features:
                self.features.decoded(decoder)
            counts.faults += decoder.faults
            for tally, labels in zip(counts.labels, leading.labels, strict=True):
                tally.merge(LabelTally.of(labels, decoder))
            if leading.weights is not None:
                has_weight = arrays.floats(leading.weights) != 0
                for tally, labels in zip(counts.weighted, leading.labels, strict=True):
                    tally.merge(LabelTally.of(labels, decoder, has_weight))
            if leading.groups is not None:
                weights = leading.groups if leading.weights is None else leading.weights
                pairs = np.column_stack([arrays.floats(leading.groups), arrays.floats(weights)])
                counts.groups.append(np.unique(pairs[decoder.good], axis=0, return_counts=True))
        return counts

    def rows(
        self,
        located: SplitWithOffsets,
        reader: HoldOutReader,
        names: Sequence[str],
        with_features: bool,
    ) -> Iterator[DecodedRows]:
        is_skipping = self.fault_limit is None  # those rows were listed when they were counted
        with_features |= is_skipping  # as a feature's fault sets its row aside
        split, before, weightless = located.split, located.before, located.weightless
        limit = self.fault_limit or 0
        for decoder in self._decoders(split, with_features, limit, names, reader.verbatim):
            leading, blocks = self._leading(decoder), []
            targets = zip(self._schema.labels, leading.labels, reader.codes, strict=True)
            columns, labels = zip(*(_label_column(decoder, *each) for each in targets), strict=True)
            classes = np.zeros(len(decoder.good), np.int64)
            if len(labels) == 1 and reader.codes[0]:  # several labels do not stratify the rows
                classes = labels[0]
            if with_features:
                roles = in_shard_order(
                    columns, leading.uppers, leading.weights, leading.offsets, leading.groups
                )
                blocks = self.features.decoded(decoder, roles)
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
            rows = DecodedRows(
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
                leading.uppers,
            )
            yield rows
            before = after
            if leading.weights is not None:
                weightless += int(np.count_nonzero((sides == TRAIN) & ~rows.trained))

    def _decoders(
        self,
        split: Split,
        features: bool,
        limit: int | None,
        others: Sequence[str] = (),
        verbatim: frozenset[str] = frozenset(),
    ) -> Iterator[Decoder]:
        names = self._schema.leading + [each.name for each in self._schema.inputs if features]
        names = list(dict.fromkeys([*names, *self._split_names, *others]))
        for batch in split.batches(
            names, limit, apart=self._formats.__getitem__, verbatim=verbatim
        ):
            yield self._decoder(batch, limit)

    def _decoder(self, batch: Batch, limit: int | None) -> Decoder:
        schema, format = self._schema, self._formats[batch.file]
        return Decoder(batch, format, schema.markers, limit, upper=schema.label_upper)

    def _leading(self, decoder: Decoder) -> _Leading:
        schema, weights, groups = self._schema, None, None
        if schema.label_upper is None:
            labels = [read_labels(decoder, n, n in self._text_labels) for n in schema.labels]
            uppers = None
        else:
            lowers, bounds = read_bounds(decoder, schema.label, schema.label_upper)
            labels, uppers = [lowers], arrays.from_numpy(bounds)
        if schema.weight is not None:
            amounts = arrays.floats(weights := decoder.number(schema.weight))
            decoder.require(np.isnan(amounts), schema.weight, "weight")
            decoder.reject(amounts < 0, schema.weight, "is below 0", "Use weights of 0 or more.")
        offsets = None if schema.offset is None else read_offsets(decoder, schema.offset)
        if schema.group is not None:
            groups = decoder.codes(schema.group, self._groups)
            decoder.require(~arrays.is_valid(groups), schema.group, "group")
        self._checker.blocks(decoder)
        return _Leading(labels, weights, offsets, groups, uppers)


def _label_column(
    decoder: Decoder, name: str, labels: Labels, codes: Mapping[Label, int]
) -> tuple[Block, Labels | Integers]:
    """Return a label's column of the shard, and each row's class or else the labels.

    Labels that already equal their codes are copied from the source, digit for digit.
    """
    read: Labels | Integers = labels
    if codes:
        found: Sequence[Label | None] = list(labels.found)
        its_codes = np.array([codes.get(label, 0) for label in found], np.int64)  # type: ignore[arg-type]
        read = its_codes[labels.places]
        if any(label != code for label, code in codes.items()):
            return arrays.from_numpy(read), read
    position = decoder.plain_position(name)
    return labels.numbers if position is None else Span(position, position), read
