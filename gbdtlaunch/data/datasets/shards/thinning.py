"""`--sample-negatives`: write only some training rows of the common class, and weight them back.

Rows are left out in the last pass. So the hold-out, the categories and the tables of ids are those
of the whole table, and the validation rows are the same at any share.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ....common.errors import Refused
from ....common.text import count
from ....config.spec import DataSpec
from ....runtime.util.hashing import Stream, hash64
from ...preprocess.encoder import Block, Lookup, Span
from ...preprocess.schema import Step
from ...readers import arrays
from ...readers.arrays import Array, Integers
from ..decoding import DecodedRows
from ..fitting.target import Target
from ..holdout.rules import TRAIN, UNUSED, RandomRows


@dataclass(frozen=True)
class Thinning:
    left_out: RandomRows  # picks among the training rows, as a hold-out picks among all rows
    common: int  # the class's code

    @classmethod
    def of(cls, spec: DataSpec, target: Target, class_rows: Integers) -> "Thinning | None":
        """`class_rows` counts the training rows. None if all of them are kept."""
        if (share := spec.sample_negatives) is None:
            return None
        place = f"--sample-negatives {share:g}"
        if target.task != "binary":
            cause = f"this is for two classes, and the task is {target.task}"
            raise Refused(cause, place, "Leave it out, or use --sample, which thins all rows.")
        common = int(class_rows.argmax())
        rows = int(class_rows[common])
        if not (kept := round(share * rows)):
            raise Refused(f"this keeps none of {count(rows, 'row')}", place, "Raise it.")
        dropped = np.where(np.arange(2) == common, rows - kept, 0)
        seed = int(hash64(spec.seed, Stream.NEGATIVES)[0])
        return cls(RandomRows(class_rows, dropped, seed), common) if kept < rows else None

    @property
    def kept(self) -> Integers:
        """The training rows of each class that are written."""
        return self.left_out.rows - self.left_out.held

    @property
    def weight(self) -> float:
        """The rows that a kept one stands for, in few digits, since text shards repeat it."""
        return float(f"{self.left_out.rows[self.common] / self.kept[self.common]:.6g}")

    @property
    def step(self) -> Step:
        return Step("sample negatives", "train", int(self.left_out.rows.sum()), int(sum(self.kept)))

    def notice(self, target: Target) -> str:
        name, rows = (target.classes or [])[self.common], int(self.left_out.rows[self.common])
        return (
            f"Kept {self.kept[self.common]:,} of the {count(rows, 'training row')} of class "
            f"{name!r}, each weighted by {self.weight:g}."
        )

    def applied_to(self, rows: DecodedRows) -> DecodedRows:
        """The batch as the shards have it: with fewer rows, and a weight after the label."""
        is_training, sides, before = rows.sides == TRAIN, rows.sides.copy(), rows.before.copy()
        if is_training.any():
            classes, keys = rows.classes[is_training], rows.keys[is_training]
            is_left_out = self.left_out.sides(classes, keys, before[TRAIN])
            sides[is_training] = np.where(is_left_out, UNUSED, TRAIN)
        before[TRAIN] -= self.left_out.held_among(before[TRAIN])
        factors = np.where(is_training & (rows.classes == self.common), self.weight, 1.0)
        given = 1.0 if rows.weights is None else arrays.floats(rows.weights)
        weights = arrays.from_numpy(factors * given)
        weighted = _with_weights(rows.blocks, weights, has_weights=rows.weights is not None)
        return replace(rows, sides=sides, before=before, weights=weights, blocks=weighted)


def _with_weights(
    blocks: Sequence[Block | Lookup], weights: Array, has_weights: bool
) -> list[Block | Lookup]:
    label, *others = blocks
    if isinstance(label, Span) and label.last > label.first:  # it runs on into the features
        label, others = Span(label.first, label.first), [Span(label.first + 1, label.last), *others]
    return [label, weights, *others[has_weights:]]
