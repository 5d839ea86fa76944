"""`(X, y)` as a table: recognise it without importing numpy, pandas or polars."""

import sys
from dataclasses import dataclass
from typing import Any

_FRAMES = ("pandas.DataFrame", "polars.DataFrame")
_COLUMNS = ("numpy.ndarray", "pandas.Series", "pandas.Index", "pandas.Categorical", "polars.Series")


@dataclass(frozen=True, eq=False)
class Arrays:
    """A numpy array or a frame, with its rows' labels or a frame of their other columns."""

    features: Any
    labels: Any = None
    label: tuple[str, ...] | None = None  # what to call the labels, in place of their own names
    names: tuple[str, ...] | None = None  # of an array's columns, in place of f0, f1 and so on


def is_instance(value: object, *kinds: str) -> bool:
    """`isinstance` for classes such as "pandas.Series", of libraries that may not be loaded."""
    paths = (kind.partition(".") for kind in kinds)
    classes = (getattr(sys.modules.get(library), name, None) for library, _, name in paths)
    return isinstance(value, tuple(filter(None, classes)))


def is_array(value: object) -> bool:
    return is_instance(value, "numpy.ndarray")


def is_data_frame(value: object) -> bool:
    return is_instance(value, *_FRAMES)


def is_lazy_frame(value: object) -> bool:
    return is_instance(value, "polars.LazyFrame")


def is_pair(value: Any) -> bool:
    """Whether this is `(X, y)`, and not two tables whose rows follow each other."""
    if not (isinstance(value, tuple) and len(value) == 2):
        return False
    features, labels = value
    if not is_data_frame(features):
        return is_array(features)
    if is_data_frame(labels):
        is_beside = set(features.columns).isdisjoint(labels.columns)
        return is_beside and len(labels) == len(features) and len(labels.columns) > 0
    is_table = str(getattr(labels, "dtype", "")).startswith("Struct")  # as an Arrow stream
    return isinstance(labels, list) or (is_instance(labels, *_COLUMNS) and not is_table)
