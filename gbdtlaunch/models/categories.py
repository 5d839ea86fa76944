"""A model's categories in XGBoost's own fields, so that plain XGBoost recodes a frame by name."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..common import machine
from ..common.text import listed
from ..data.preprocess.schema import Schema

if TYPE_CHECKING:
    import xgboost

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def category_names(schema: Schema) -> list[list[str] | list[int]] | None:
    """The names of each categorical feature's codes, or None if the model is to store none.

    Plain integers are stored as integers, as a frame has them.
    """
    if _misread_columns(schema):
        return None
    return [
        [int(name) for name in names] if all(map(_INTEGER.fullmatch, names)) else names
        for names in (column.categories for column in schema.inputs)
        if names
    ] or None


def saved_with_categories(booster: "xgboost.Booster", schema: Schema) -> bytearray:
    """The model's file, with the types and categories of its features."""
    from ..runtime.model_file.categories import save_with_categories  # loads XGBoost

    return save_with_categories(booster, schema.category_counts, category_names(schema))


def non_ascii_notices(schema: Schema) -> Iterator[str]:
    if columns := _misread_columns(schema):
        yield (
            f"XGBoost before 3.4 garbles categories outside ASCII, as in {listed(columns)}, so "
            "plain XGBoost will not recode a frame for this model. `predict` is not affected."
        )


def _misread_columns(schema: Schema) -> list[str]:
    """The columns with non-ASCII categories, which XGBoost before 3.4 misreads in a frame.

    It splits pandas' category names by characters instead of bytes, and then maps each to the
    nearest stored name, even if the frame's codes were right.
    """
    if machine.xgboost_version() >= (3, 4):
        return []
    return [each.name for each in schema.inputs if not "".join(each.categories or []).isascii()]
