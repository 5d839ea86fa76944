"""Fit what only the training rows may decide: the categories, and the tables of ids."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial

from ....common.executor import Executor
from ....common.text import listed
from ....config.spec import DataSpec
from ...preprocess.fitting.fit import Fitted
from ...preprocess.ids import are_equal
from ...preprocess.template import Template
from ..holdout.splitter import TrainValidationSplit
from ..lineage.leaks import check_rows_are_new, fitted_rows, target_columns, with_fitted_rows
from ..lineage.row_sketch import RowSketch
from ..lineage.sketching import sketch_table
from ..preparing import Prepared
from .dictionaries import fit_dictionaries
from .id_fitting import FittedIds, fit_ids
from .target import Target


@dataclass(frozen=True)
class Encodings:
    fitted: Fitted  # with its final categories, and its tables of ids
    ids: FittedIds
    notices: list[str]
    training_rows: RowSketch | None = None  # if they have been sketched for a check
    validation_rows: RowSketch | None = None  # with target encodings, whose ids the shards lack
    is_for_refit: bool = False  # some categories are those of the validation rows alone


def fit_encodings(
    prepared: Prepared,
    target: Target,
    division: TrainValidationSplit,
    spec: DataSpec,
    executor: Executor,
    required: Collection[str] = (),
) -> Encodings:
    """Fit categories and id tables. A `required` column stays even if it gets no category."""
    counted = division.with_set_aside or division  # categories owe nothing to the labels
    schema, notices, is_for_refit = fit_dictionaries(prepared, counted, spec, executor, required)
    size = len(target.classes or []) if target.task == "multiclass" else None
    inputs = [replace(each, size=size) if each.kind == "target" else each for each in schema.inputs]
    fitted = replace(prepared.fitted, schema=replace(schema, inputs=inputs))
    encodings = _with_ids(fitted, prepared, division, spec, executor, notices)
    return replace(encodings, is_for_refit=is_for_refit)


def _with_ids(
    fitted: Fitted,
    prepared: Prepared,
    division: TrainValidationSplit,
    spec: DataSpec,
    executor: Executor,
    notices: list[str],
) -> Encodings:
    if not any(each.is_id for each in fitted.schema.inputs):
        return Encodings(fitted, FittedIds({}, division.portions), notices)

    fit = partial(fit_ids, prepared, fitted.schema, division, spec, executor)
    sketch = partial(sketch_table, division=division, steps=prepared.steps, executor=executor)
    ids = _earlier_ids(fitted, division, spec.template, fit) if spec.template else fit()
    fitted, notices = replace(fitted, id_tables=ids.tables), notices + ids.notices
    if not target_columns(fitted.schema):
        return Encodings(fitted, ids, notices)
    if ids.cross_fit:
        training, validation = sketch(fitted)
        tables = with_fitted_rows(ids.tables, fitted.schema, training)
        return Encodings(replace(fitted, id_tables=tables), ids, notices, None, validation)
    training, validation = sketch(fitted, like=fitted_rows(spec.template))
    notices += check_rows_are_new(spec.template, {"training": training, "validation": validation})
    return Encodings(fitted, ids, notices, training, validation)


def _earlier_ids(
    fitted: Fitted, division: TrainValidationSplit, template: Template, fit: Callable[[], FittedIds]
) -> FittedIds:
    """Reuse the template's id tables. If these are the rows that gave them, cross-fit again."""
    earlier, rows = fitted_rows(template), int(division.strata["train"].sum())
    tables = fitted.id_tables or {}
    # A sketch does not count rows of weight 0.
    may_be_same = earlier is None or fitted.schema.weight is not None or earlier.table_rows == rows
    if target_columns(fitted.schema) and may_be_same:
        refitted = fit()
        if are_equal(refitted.tables, tables):
            return refitted
    notice = (
        f"Read by the earlier tables of ids, which these rows do not change: {listed([*tables])}."
    )
    return FittedIds(tables, division.portions, notices=[notice])
