"""Fit what only the training rows may decide: the categories, and the tables of ids."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from ..common.executor import Executor
from ..common.text import listed
from ..config.spec import DataSpec
from ..preprocess.fitting import Fitted
from .dictionaries import fit_dictionaries
from .division import Division
from .id_fitting import FittedIds, fit_ids
from .preparing import Prepared
from .target import Target


@dataclass(frozen=True)
class Encodings:
    fitted: Fitted  # with its final categories, and its tables of ids
    ids: FittedIds
    notices: list[str]


def fit_encodings(
    prepared: Prepared,
    target: Target,
    division: Division,
    spec: DataSpec,
    executor: Executor,
    required: Collection[str] = (),
) -> Encodings:
    """The `required` columns stay features, even if these training rows give them no category."""
    schema, notices = fit_dictionaries(prepared, division, spec, executor, required)
    size = len(target.classes or []) if target.task == "multiclass" else None
    inputs = [replace(each, size=size) if each.kind == "target" else each for each in schema.inputs]
    fitted = replace(prepared.fitted, schema=replace(schema, inputs=inputs))

    ids = FittedIds({}, division.portions)
    if fitted.id_tables:
        names = listed(list(fitted.id_tables))
        notice = f"Read by the earlier tables of ids, which these rows do not change: {names}."
        ids = FittedIds(fitted.id_tables, division.portions, notices=[notice])
    elif columns := [each for each in inputs if each.is_id]:
        ids = fit_ids(prepared, columns, division, spec, executor)
    return Encodings(replace(fitted, id_tables=ids.tables), ids, notices + ids.notices)
