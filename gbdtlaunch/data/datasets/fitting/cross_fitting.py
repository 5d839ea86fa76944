"""Keep a training row's own label out of its target encoding, which comes from the other folds."""

from dataclasses import dataclass, replace

import numpy as np

from ....runtime.util.hashing import Stream, hash64
from ...preprocess.cells.decoder import Decoder
from ...preprocess.encoder import Block, Encoder, Lookup
from ...preprocess.ids import IdTables, Keys
from ...preprocess.schema import Schema
from ..decoding import DecodedRows
from ..holdout.rules import TRAIN
from ..holdout.split_keys import MISSING
from ..lineage.row_sketch import row_hashes
from .id_sums import FOLDS, NO_FOLD


@dataclass(frozen=True)
class FoldAssigner:
    seed: int
    by_entity: bool  # whether the rows' keys are those of --split-group
    group_numbers: Keys | None = None  # each ranking group's number among the training groups
    # Set if a step added rows. They may be copies, so equal features must share a fold.
    copied: Schema | None = None

    def folds(self, rows: DecodedRows) -> Keys:
        """Choose each row's fold by its position among the training rows, never by its label.

        A group that validation would hold out whole stays in one fold too, so that training rows
        know no more of their group than validation rows do.
        """
        earlier = rows.before[TRAIN].sum() - rows.weightless
        units = (earlier + rows.trained.cumsum()).astype(np.uint64)
        if self.copied:
            units = _feature_hashes(self.copied, rows.decoder)
        if rows.groups is not None and self.group_numbers is not None:
            units = self.group_numbers[np.where(rows.trained, rows.groups, 0)]
        if self.by_entity:
            units = np.where(rows.keys == MISSING, units, rows.keys)
        return np.where(rows.trained, hash64(self.seed, Stream.CROSS_FIT, units) % FOLDS, NO_FOLD)


def _feature_hashes(schema: Schema, decoder: Decoder) -> Keys:
    hashes = hash64(*(decoder.id_keys(each.name) for each in schema.inputs if each.is_id))
    if others := [each for each in schema.inputs if not each.is_id]:
        schema = replace(schema, inputs=others)
        hashes = hash64(hashes, row_hashes(schema, 0, Encoder(schema).matrix(decoder)))
    return hashes


@dataclass(frozen=True)
class CrossFit:
    assigner: FoldAssigner
    tables: IdTables  # keyed by id and fold

    def blocks(self, rows: DecodedRows) -> list[Block | Lookup]:
        """The rows' blocks, with each target encoding looked up by id and fold."""
        folds = self.assigner.folds(rows)
        return [
            self.tables[block.column].look_up(block.keys | folds)
            if isinstance(block, Lookup) and block.column in self.tables
            else block
            for block in rows.blocks
        ]
