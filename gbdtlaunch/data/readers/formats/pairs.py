"""`(X, y)` as one table: the columns of a numpy array or a frame, and then the labels.

The labels come last so that a position, as in `categorical=[0]`, is the same as in X.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from ....common.errors import Refused
from ....common.text import count
from ....config.arrays import Arrays, is_array, is_data_frame, is_instance
from ....config.spec import DataSpec
from ....config.values import SparseMatrix, is_sparse
from ...sources.files import File
from .. import base
from ..names import default_label_names, default_names, label_columns
from .frames import as_stream

_PLACE = "(X, y)"
_ONE_EACH = "Give y one label for each row of X."


def with_label(spec: DataSpec) -> DataSpec:
    """Make y the label, so that no column of X is taken for it."""
    pairs = [
        each
        for each in spec.sources
        if isinstance(each, Arrays) or (isinstance(each, SparseMatrix) and _width(each.labels) > 1)
    ]
    if not pairs or any(isinstance(each, str) for each in label_columns(spec.label)):
        return spec
    if (labels := pairs[0].labels) is None:
        if spec.label is None:
            raise Refused("the array has no labels", "DATA", "Pass (X, y).")
    elif _has_several_columns(labels):
        if spec.label is None:
            return spec.model_copy(update={"label": _columns_without_role(labels, spec)})
    elif spec.label is not None:
        raise Refused("y is the label, so it has no position", "--label", "Leave it out.")
    else:
        name, width = _own_name(labels), _width(labels)
        names = tuple(default_label_names(width)) if width > 1 else name or "label"
        return spec.model_copy(update={"label": names})
    return spec


def _columns_without_role(labels: Any, spec: DataSpec) -> tuple[str, ...] | None:
    """A frame as y may also bring the weights, and other columns that an option names."""
    roles = spec.weight, spec.offset, spec.group, spec.split_by, spec.split_group
    named = (*roles, *(spec.drop or ()), *(spec.keep or ()), spec.label_upper)
    taken = {str(each).casefold() for each in named if each is not None}
    if not (names := tuple(n for n in map(str, labels.columns) if n.casefold() not in taken)):
        raise Refused("every column of y has another role", _PLACE, "Name the label with label=.")
    return names


def named_as_in_training(
    file: File, labels: Sequence[str], columns: Sequence[str], features: Sequence[str]
) -> File:
    """Give y the names of a model's labels, and an array the model's columns by position."""
    if not isinstance(file.table, Arrays):
        return file
    pair = replace(file.table, label=tuple(labels))
    if is_array(pair.features) and pair.features.ndim == 2 and not pair.names:
        beside = {*labels, *(pair.labels.columns if _has_several_columns(pair.labels) else ())}
        choices = [tuple(n for n in each if n not in beside) for each in (columns, features)]
        width = pair.features.shape[1]
        if not (names := next((each for each in choices if len(each) == width), None)):
            cause = f"it has {count(width, 'column')}, and the model's table had {len(choices[0])}"
            raise Refused(cause, file.name, "Give it training's columns, without the label.")
        pair = replace(pair, names=names)
    return replace(file, table=pair)


def joined(pair: Arrays, label: str | int | Sequence[str | int] | None = None) -> Any:
    """The pair as an Arrow stream. `label` names y, unless the pair does."""
    features = _feature_stream(pair)
    if pair.labels is None:
        return features
    is_one_name = isinstance(label, str) and _width(pair.labels) == 1
    given = [label] if is_one_name else label_columns(label)
    labels = _label_table(pair, pair.label or [each for each in given if isinstance(each, str)])
    if len(labels) != len(pair.features):
        cause = f"there are {len(labels):,} labels for {len(pair.features):,} rows"
        raise Refused(cause, _PLACE, _ONE_EACH)
    _check_indexes(pair)
    for name in (_own_name(pair.labels), *labels.column_names):
        if name in features.schema.names:
            remedy = (
                "Drop it from X, or the model would learn the label from itself. If it is another "
                "column, give y another name."
            )
            raise Refused(f"{name!r} is both the name of y and a column of X", _PLACE, remedy)
    schema = pa.schema([*features.schema, *labels.schema], features.schema.metadata)

    def batches() -> Iterator[Any]:
        done = 0
        for batch in features:
            columns = [*batch.columns, *labels.slice(done, len(batch)).columns]
            yield from pa.table(columns, schema=schema).to_batches()
            done += len(batch)

    return pa.RecordBatchReader.from_batches(schema, batches())


def _check_indexes(pair: Arrays) -> None:
    """Rows could be matched by index or by position, and either may be the wrong one."""
    both = pair.features, pair.labels
    are_indexed = all(is_instance(each, "pandas.DataFrame", "pandas.Series") for each in both)
    if are_indexed and not pair.features.index.equals(pair.labels.index):
        remedy = "Pass y.loc[X.index] to match the rows by index, or y.to_numpy() by position."
        raise Refused("X and y have different indexes", _PLACE, remedy)


def _feature_stream(pair: Arrays) -> Any:
    if not is_array(array := pair.features):
        return as_stream(array)
    if array.ndim != 2 or not array.shape[1]:
        remedy = "Give it a row for each example and a column for each feature."
        raise Refused(f"X has the shape {array.shape}", _PLACE, remedy)
    names = list(pair.names or default_names(array.shape[1]))
    if array.dtype.kind not in "biuf" or np.ma.isMaskedArray(array):
        import pandas as pd  # the type of such a column depends on all its rows

        return as_stream(pd.DataFrame(array, columns=names))
    array, step = np.asarray(array), base.batch_rows(len(names))

    def batch(start: int) -> Any:  # a few rows at a time, as the array may be mapped from disk
        columns = np.ascontiguousarray(array[start : start + step].T)
        return pa.record_batch([pa.array(each, from_pandas=True) for each in columns], names)

    batches = map(batch, range(0, len(array), step))
    return pa.RecordBatchReader.from_batches(batch(len(array)).schema, batches)


def _label_table(pair: Arrays, names: Sequence[str]) -> Any:
    if is_instance(labels := pair.labels, "polars.Series"):
        labels = labels.to_frame()
    elif not is_instance(labels, "polars.DataFrame"):
        import pandas as pd

        if np.ndim(labels) not in (1, 2) or not _width(labels):
            raise Refused(f"y has the shape {np.shape(labels)}", _PLACE, _ONE_EACH)
        labels = pd.DataFrame(labels.toarray() if is_sparse(labels) else labels).reset_index(
            drop=True
        )
    table = as_stream(labels).read_all()
    if _has_several_columns(pair.labels):
        return table
    width, own = table.num_columns, _own_name(pair.labels)
    if len(names := names or ([own] if own else default_label_names(width))) != width:
        cause = f"y has the shape {np.shape(pair.labels)}, for {count(len(names), 'label')}"
        raise Refused(cause, _PLACE, "Give y a column for each label.")
    fields = [field.with_name(name) for field, name in zip(table.schema, names, strict=True)]
    return pa.table(table.columns, schema=pa.schema(fields))


def _width(labels: Any) -> int:
    """The columns of an array, or of a list of rows. A frame counts as one, as it has names."""
    is_rows = isinstance(labels, list) and isinstance(next(iter(labels), None), list | np.ndarray)
    if is_rows:
        return len(labels[0])
    is_matrix = (is_array(labels) or is_sparse(labels)) and labels.ndim == 2
    return int(labels.shape[1]) if is_matrix else 1


def _has_several_columns(labels: Any) -> bool:
    return is_data_frame(labels) and len(labels.columns) > 1


def _own_name(labels: Any) -> str | None:
    name = next(iter(labels.columns), "") if is_data_frame(labels) else getattr(labels, "name", "")
    return name if name and isinstance(name, str) else None
