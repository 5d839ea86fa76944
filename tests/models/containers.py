"""The features that one model makes of the same rows, from each thing that can hold them."""

import datetime
import json
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np
import pandas as pd
import polars as pl
import xgboost

import gbdtlaunch
from gbdtlaunch.models.description import ATTRIBUTE, Description
from gbdtlaunch.models.predicting.predictor import Predictor
from gbdtlaunch.models.serving import handler, payloads
from tests.data.preprocess.support import in_order
from tests.support import write

_numbers = count()


def model_of(table, released=False, **options):
    """A model with this table's encoding, and no trees worth the name.

    If `released`, it records only what rules 2 did.
    """
    schema = in_order(table, **options).manifest.encoding
    if released:
        inputs = [
            replace(c, zoned=None, timezone=None, stored_zeros=None, calendar=False)
            for c in schema.inputs
        ]
        schema = replace(schema, rules=2, inputs=inputs, decimals={})
    task = {"task": "regression", "objective": "reg:squarederror", "outputs": ["prediction"]}
    about = Description(
        run="r", dataset="d", classes=None, features=schema.features, encoding=schema, **task
    )
    rows = xgboost.DMatrix(np.eye(schema.feature_count), np.zeros(schema.feature_count), nthread=1)
    booster = xgboost.train({"nthread": 1}, rows, 1)
    booster.set_attr(**{ATTRIBUTE: about.to_json()})
    booster.save_model(path := f"model-{next(_numbers)}.ubj")
    return gbdtlaunch.load(path)


def as_text(rows, delimiter=","):
    """polars quotes an empty string, and leaves a missing cell bare."""
    return as_frame(rows).write_csv(separator=delimiter)


def as_frame(rows):
    return pl.DataFrame(rows, schema=dict.fromkeys(rows[0], pl.String))


def as_lines(rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows)


def _as_parquet(rows):
    as_frame(rows).write_parquet("new.parquet")
    return "new.parquet"


class _Watched(Predictor):
    def scores(self, matrix, offsets=None):
        self.seen = matrix
        return super().scores(matrix, offsets)


def _served(content_type, as_body, model, rows):
    predictor = _Watched(xgboost.Booster(model_file=model.path))
    request = payloads.read(as_body(rows).encode(), content_type, predictor.about.encoding)
    handler.answer(predictor, request)
    return predictor.seen


def _transformed(as_table, model, rows):
    return model.transform(as_table(rows)).to_numpy()


_TABLES = {
    "commas": lambda rows: write(as_text(rows), "new.csv"),
    "semicolons": lambda rows: write(as_text(rows, ";"), "new.csv"),
    "tabs": lambda rows: write(as_text(rows, "\t"), "new.tsv"),
    "bars": lambda rows: write(as_text(rows, "|"), "new.csv"),
    "JSON lines": lambda rows: write(as_lines(rows), "new.jsonl"),
    "Parquet": _as_parquet,
    "pandas": pd.DataFrame,
    "polars": as_frame,
    "dicts": list,
}
_BODIES = {
    "a request in JSON": (payloads.JSON, json.dumps),
    "a request in JSON lines": (payloads.JSON_LINES, as_lines),
    "a request with commas": (payloads.CSV, as_text),
    "a request with semicolons": (payloads.CSV, partial(as_text, delimiter=";")),
}
# Each takes a model, and rows whose cells are text or None.
CONTAINERS = {name: partial(_transformed, as_table) for name, as_table in _TABLES.items()}
CONTAINERS |= {name: partial(_served, *body) for name, body in _BODIES.items()}


def with_calendars(model, rows):
    """Add the calendar features, by Python's calendar, to rows of the model's other features."""
    schema = Description.of(model.booster.attr(ATTRIBUTE), "").encoding

    def calendar(days):
        if days is None or np.isnan(days):
            return [None] * 3
        day = datetime.date(1970, 1, 1) + datetime.timedelta(int(days))
        return [day.weekday(), day.day, day.timetuple().tm_yday]

    dates = [schema.positions[each.name].start for each in schema.calendars]
    return [[*row, *(n for at in dates for n in calendar(row[at]))] for row in rows]


def assert_read_everywhere_as(model, rows, expected):
    expected = with_calendars(model, expected)
    for name, read in CONTAINERS.items():
        np.testing.assert_array_equal(read(model, rows), np.float32(expected), err_msg=name)
