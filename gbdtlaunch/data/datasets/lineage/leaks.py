"""Keep the target encodings of `--like` and `--from` away from the rows that they were fitted on.

Such a row would find its own label in its id's mean. Trees learn to read it, and then do worse on
new rows, while the validation score improves.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ....common.errors import RESTORE_IT, Refused
from ....common.text import listed
from ...preprocess.ids import IdTables
from ...preprocess.schema import Schema
from ...preprocess.template import Template
from ..dataset import Dataset
from .row_sketch import RowSketch
from .sketching import size_for_ids, sketch_shards, sketch_validation

_HARMLESS_SHARE = 0.01  # an overlap below this share of a channel's rows is allowed
_FEWEST_COMPARED = 10  # a check needs the sketch to cover at least this many new rows
_FEWEST_UNIQUE = 0.25  # the share of the rows that must be told apart when their ids are unknown


class SeenRows(Refused):
    """The table has rows that a target encoding was fitted on."""


def target_columns(schema: Schema) -> list[str]:
    return [each.name for each in schema.inputs if each.kind == "target"]


def with_fitted_rows(tables: IdTables, schema: Schema, sketch: RowSketch) -> IdTables:
    """Attach the sketch to the id tables, so that models and their children carry it."""
    first = target_columns(schema)[0]
    return {**tables, first: replace(tables[first], rows=sketch.pack())}


def fitted_rows(template: Template) -> RowSketch | None:
    """The sketch of the rows that the template's target encodings were fitted on, if it has one."""
    packed = (table.rows for table in template.unpacked_id_tables().values() if table.rows)
    try:
        return next(map(RowSketch.unpack, packed), None)
    except ValueError:
        cause = "the file is damaged (its sketch of training rows cannot be read)"
        raise Refused(cause, template.place, RESTORE_IT) from None


def sketch_of(dataset: Dataset, channel: str = "train") -> RowSketch:
    """Sketch a Dataset from its shards, for releases that stored no sketch."""
    manifest, size = dataset.manifest, size_for_ids(dataset.rows)
    shards = manifest.train if channel == "train" else manifest.validation
    if not shards:
        return RowSketch()
    return sketch_shards(dataset.storage, shards, manifest.encoding, manifest.steps, size)


def trained_share_of_validation(trained: Sequence[str], dataset: Dataset) -> float:
    """The largest share of the validation rows in any of these packed sketches; 0 if harmless."""
    held_out = sketch_validation(dataset)
    if held_out.pack() in trained:  # the very rows of a refit, however few or alike they are
        return 1.0
    try:
        sketches = list(map(RowSketch.unpack, trained))
    except ValueError:
        cause = "the parent is damaged (its sketch of training rows cannot be read)"
        raise Refused(cause, "--from", RESTORE_IT) from None
    alike = (each for each in sketches if each.has_ids == held_out.has_ids)
    share = max((each.share_of(held_out) for each in alike), default=0.0)
    return share if share >= _HARMLESS_SHARE else 0.0


def check_rows_are_new(template: Template, channels: Mapping[str, RowSketch]) -> list[str]:
    """Refuse rows that the target encodings were fitted on. Give a notice if that is unknown."""
    earlier, columns = fitted_rows(template), listed(target_columns(template.schema))
    for channel, sketch in channels.items():
        if earlier and (share := earlier.share_of(sketch)) >= _HARMLESS_SHARE:
            cause = (
                f"about {share:.0%} of the {channel} rows overlap with the rows that its target "
                f"encoding of {columns} was fitted on, so they would see their own labels"
            )
            remedy = (
                "Keep only the new rows, as with --where, or train anew without it. To add rounds "
                "on the old rows, give --from the parent's own Dataset."
            )
            raise SeenRows(cause, template.place, remedy)
    rows = sum(sketch.table_rows for sketch in channels.values())
    if earlier is None:
        why = "it has no sketch of them, and its Dataset is not here"
    elif not earlier.has_ids and earlier.unique_share < _FEWEST_UNIQUE:
        why = "its Dataset does not hold their ids, and their other features are too much alike"
    elif earlier.coverage < 1 and earlier.coverage * rows < _FEWEST_COMPARED:
        why = "this table is too small beside them"
    else:
        return []
    return [
        f"Overlap with the rows that {template.place} fitted its target encoding of {columns} on "
        f"could not be checked: {why}. Any such row here sees its own label."
    ]
