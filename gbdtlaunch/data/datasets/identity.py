"""A Dataset's id: a digest of everything that decides its shards.

Datasets with one id replace each other in the cache, so a fact that is left out here lets an
earlier command decide a later one's model.
"""

import hashlib
import json
from dataclasses import fields
from typing import Any

from ...config.spec import DataSpec
from .fitting.encodings import Encodings
from .fitting.target import Target
from .holdout.splitter import TrainValidationSplit
from .manifest import RECIPE_VERSION, Options
from .preparing import Prepared

# These options enter the id only through their effect, so that two ways of saying one thing
# share a Dataset. Every other option, including any new one, enters the id as it was given.
_BY_OUTCOME = {
    *("source", "to", "shards", "shard_format", "order", "seed", "like"),
    *("label", "task", "positive", "weight", "group", "offset", "min_count", "gap"),
    "label_upper",
    *("validation", "split_by", "split_group", "validation_where", "where", "sample", "dedup"),
    *("header", "delimiter", "skip_lines", "union_columns", "missing", "not_missing", "since"),
    "for_refit",
}
# The schema and formats capture the effect of these too, but not their effect on steps.
_BY_OUTCOME_WITHOUT_STEPS = {"decimal", "date_order", "types", "categorical", "drop", "keep"}


def dataset_id(
    prepared: Prepared,
    target: Target,
    division: TrainValidationSplit,
    encodings: Encodings,
    id_tables: bytes | None,
    spec: DataSpec,
    options: Options,
) -> str:
    schema, hold_out = encodings.fitted.schema, division.hold_out
    is_staged = prepared.table.source is not prepared.table
    settled = _BY_OUTCOME if is_staged else _BY_OUTCOME | _BY_OUTCOME_WITHOUT_STEPS
    given = spec.model_dump(mode="json", exclude=settled, exclude_none=True)
    by_entity = encodings.ids.cross_fit and encodings.ids.cross_fit.assigner.by_entity
    split = prepared.fitted.split_columns if hold_out or by_entity else ()
    read = {*schema.leading, *(each.name for each in (*schema.inputs, *split))}
    facts = [
        [RECIPE_VERSION, prepared.facts, given, options.model_dump()],
        [(source.channel, source.sha256) for source in prepared.sources],
        [_fields_within(format, read) for format in prepared.fitted.formats],
        [schema, prepared.steps],
        [target.task, target.classes, target.positive_by_rarity],
        [hold_out and hold_out.model_dump(exclude={"train", "validation"}), split],
        # None without cross-fitting, as when --like looks the same rows up in the same tables.
        [id_tables and hashlib.sha256(id_tables).hexdigest(), by_entity],
        *([each.classes, each.positive_by_rarity] for each in target.several),
        *((source.source, source.version) for source in prepared.sources if source.version),
    ]
    return hashlib.sha256(json.dumps(facts, default=_fields).encode()).hexdigest()[:16]


def _fields(record: Any) -> list[Any]:
    if isinstance(record, frozenset):
        return sorted(record)
    return [getattr(record, each.name) for each in fields(record) if each.compare]


def _fields_within(format: Any, names: set[str]) -> list[Any]:
    """A file's format, as far as it concerns these columns."""
    return [each & names if isinstance(each, frozenset) else each for each in _fields(format)]
