"""Sample a table's rows while its shards are written, for the profile that a model keeps.

A row's position in its channel decides, so the sample is the same for any shards and workers.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from ...runtime.profile.binning import is_clock
from ...runtime.profile.sample import Input, Kind, Sample, feature_columns
from ...runtime.shards.rows import Rows
from ...runtime.util.hashing import hash64
from ..preprocess.ids import MISSING_KEY, IdTables, Keys
from ..preprocess.schema import Column, Schema
from ..readers import arrays
from ..readers.arrays import Array, Integers
from .decoding import DecodedRows
from .holdout.rules import TRAIN, VALIDATION
from .holdout.split_keys import SplitKey, TimeKey
from .shards.formats import ShardFormat

_MOST_ROWS, _FEWEST_ROWS, _SPARSE_ROWS, _CELLS = 16_384, 512, 4096, 2**20
_HELD_OUT_SHARE = 4  # validation gives a quarter as many rows
_KINDS: dict[str, Kind] = {"text": "category", "date": "date", "count": "id", "target": "id"}


@dataclass(frozen=True)
class SampledRows:
    """The sampled rows of one batch and one side."""

    side: int
    data: bytes  # as a shard has them
    split_keys: Keys
    missing_ids: Mapping[str, NDArray[np.bool_]]


@dataclass(frozen=True)
class RowSampler:
    """Takes one row at random from each stretch of a channel."""

    schema: Schema
    rows: Sequence[int]  # training's, and then any for validation

    @cached_property
    def _wanted_rows(self) -> int:
        dense = min(max(_CELLS // self.schema.feature_count, _FEWEST_ROWS), _MOST_ROWS)
        return _SPARSE_ROWS if self.schema.is_sparse else dense

    @cached_property
    def _ids(self) -> list[str]:
        return [each.name for each in self.schema.inputs if each.is_id]

    def stride(self, side: int) -> int:
        wanted = self._wanted_rows
        if side == VALIDATION:
            wanted = max(wanted // _HELD_OUT_SHARE, _FEWEST_ROWS)
        return max(1, -(-self.rows[side] // wanted))

    def sample(self, rows: DecodedRows, encoded: Array) -> list[SampledRows]:
        return [
            SampledRows(
                side,
                bytes(arrays.content(arrays.pick(encoded, chosen))),
                rows.keys[chosen],
                {name: rows.decoder.id_keys(name)[chosen] == MISSING_KEY for name in self._ids},
            )
            for side in range(len(self.rows))
            if len(chosen := self._chosen(rows, side))
        ]

    def _chosen(self, rows: DecodedRows, side: int) -> Integers:
        here, first = np.flatnonzero(rows.sides == side), int(rows.before[side].sum())
        stride = self.stride(side)
        stretches = np.arange(first // stride, (first + len(here)) // stride + 1)
        places = stretches * stride + (hash64(side, stretches) % stride).astype(np.int64) - first
        return here[places[(places >= 0) & (places < len(here))]]


def assemble_sample(
    sampler: RowSampler,
    batches: Sequence[SampledRows],
    format: ShardFormat,
    tables: IdTables,
    split_key: SplitKey | None,
    has_classes: bool,
    group_rows: Integers | None,
) -> Sample:
    schema, batches = sampler.schema, sorted(batches, key=lambda each: each.side)
    rows = format.parse(b"".join(each.data for each in batches))
    split_keys = np.concatenate([each.split_keys for each in batches])
    trained, inputs = sum(len(each.split_keys) for each in batches if each.side == TRAIN), []
    for column in schema.inputs:
        first, unseen, missing = schema.positions[column.name].start, 0.0, 0.0
        if column.is_id:
            is_missing = np.concatenate([each.missing_ids[column.name] for each in batches])
            is_unseen = _is_unseen_id(column, feature_columns(rows.features, [first])[0], tables)
            sides = zip(
                np.split(is_unseen, [trained]), np.split(~is_missing, [trained]), strict=True
            )
            unseen = max(_share(each[is_present]) for each, is_present in sides)
            missing = _share(is_missing[:trained])
        elif column.categories and column.rare is None:
            codes = feature_columns(rows.features, [first])[0, :trained]
            unseen = min(_singletons(codes), len(column.categories) / sampler.rows[TRAIN])
        size = column.size if column.kind == "vector" else None
        inputs.append(
            Input(column.name, _KINDS.get(column.kind, "number"), first, size, unseen, missing)
        )
    # The size of the average row's group.
    group_size = 1.0 if group_rows is None else float((group_rows**2).sum() / group_rows.sum())
    dates = [schema.positions[each.name] for each in schema.inputs if each.kind == "date"]
    times, times_are_days = _times(rows, trained, inputs, split_key, split_keys)
    if times is None:  # so no periods show which columns follow time
        inputs = [replace(e, kind="date") if _is_of_one_date(e, schema) else e for e in inputs]
    return Sample(
        inputs,
        list(chain(*dates, *schema.calendar_positions.values())),
        has_classes,
        sampler.rows[TRAIN],
        group_size,
        trained,
        rows.features,
        rows.offset,
        times,
        times_are_days,
        validation_rows=sum(sampler.rows[VALIDATION:]),
        targets=len(schema.labels),
    )


def _is_of_one_date(column: Input, schema: Schema) -> bool:
    """Whether a number is derived from one date and nothing else, as its month is."""
    derivation = schema.derivation
    if not (derivation and column.kind == "number" and column.name in derivation.names):
        return False
    stored = derivation.stored_columns([column.name])
    return [derivation.sources[name].column.kind for name in stored] == ["date"]


def _share(mask: NDArray[np.bool_]) -> float:
    return round(float(mask.mean()), 6) if len(mask) else 0.0


def _singletons(codes: NDArray[np.float32]) -> float:
    """The share of rows alone in their category: Good and Turing's estimate of unseen ones."""
    counts = np.bincount(codes[~np.isnan(codes)].astype(np.intp))
    return int(np.count_nonzero(counts == 1)) / len(codes)


def _is_unseen_id(
    column: Column, values: NDArray[np.float32], tables: IdTables
) -> NDArray[np.bool_]:
    """Whether each row's id would be unseen without that row, or without its fold."""
    if column.kind == "count":
        return values <= 1
    return np.asarray(np.isclose(values, tables[column.name].values[-1, 0], rtol=1e-6, atol=0))


def _times(
    rows: Rows, trained: int, inputs: Sequence[Input], split_key: SplitKey | None, split_keys: Keys
) -> tuple[NDArray[np.float64] | None, bool]:
    """The rows' times, and whether those are in days.

    They are those of --split-by, of a feature that runs with the table's order, or of a date.
    """
    if isinstance(split_key, TimeKey):
        return split_key.values(split_keys), split_key.column.kind == "date"
    scalars = [each for each in inputs if each.kind == "date"]
    scalars += [each for each in inputs if each.kind == "number" and each.size is None]
    columns = feature_columns(rows.features, [each.first for each in scalars])
    found = next((n for n, values in enumerate(columns) if is_clock(values[:trained])), None)
    if found is None and not (scalars and scalars[0].kind == "date"):
        return None, False
    return columns[found or 0].astype(np.float64), scalars[found or 0].kind == "date"
