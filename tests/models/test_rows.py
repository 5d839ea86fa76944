"""Rows of Python values are read as the same cells of a table are."""

import dataclasses
import datetime
import itertools
import json
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import xgboost

from gbdtlaunch.data.preprocess.cells.decoder import Decoder
from gbdtlaunch.data.preprocess.schema import Column, Schema
from gbdtlaunch.models.description import ATTRIBUTE, Description
from gbdtlaunch.models.predicting.predictor import Predictor
from gbdtlaunch.models.predicting.rows import batches
from tests.support import refusal

NAN = float("nan")
UTC_PLUS_2 = datetime.timezone(datetime.timedelta(hours=2))
MISSING = [None, NAN, np.float32(NAN), pd.NA, pd.NaT, np.datetime64("NaT", "ns"), "", "NA"]
NOON = [19816, 43200]  # of 3 April 2024


def describe(*inputs, **schema):
    names = [column.name for column in inputs]
    schema = Schema(header=True, columns=names, label="y", inputs=list(inputs), rules=2, **schema)
    task = {"task": "regression", "objective": "reg:squarederror", "outputs": ["prediction"]}
    return Description(
        run="r", dataset="d", classes=None, features=schema.features, encoding=schema, **task
    )


def predictor(*inputs, **schema):
    about = describe(*inputs, **schema)
    rows = xgboost.DMatrix(np.eye(len(about.features)), np.arange(len(about.features)), nthread=1)
    booster = xgboost.train({"nthread": 1}, rows, 1)
    booster.set_attr(**{ATTRIBUTE: about.to_json()})
    return Predictor(booster)


CELLS = {
    "number": (
        Column("x", decimal="."),
        [(cell, [3.5]) for cell in (3.5, "3.5", " 3.50 ", "3,5", "$3.5", np.float32(3.5))]
        + [(Decimal("3.5"), [3.5]), (datetime.timedelta(seconds=3.5), [3.5])]
        + [(cell, [1500]) for cell in (1500, np.int16(1500), "1,500", "1.500,0")]
        + [(True, [1]), (np.False_, [0]), (2**70, [2**70]), (-999, [NAN]), ("-999.0", [NAN])],
    ),
    "decimal comma": (
        Column("x", decimal=","),
        [("3,5", [3.5]), ("3.5", [3.5]), (1.5, [1.5]), ("1,500", [1.5]), ("1.500", [1500])],
    ),
    "text": (
        Column("x", "text", ["007", "7", "Oslo", "true", "0.1"]),
        [(cell, [1]) for cell in ("7", 7, 7.0, np.int8(7), Decimal(7))]
        + [(cell, [2]) for cell in ("Oslo", " Oslo", np.str_("Oslo"), b"Oslo")]
        + [("007", [0]), (True, [3]), (0.1, [4]), (np.float32(0.1), [4])]
        + [("Lima", [NAN]), ("\ud800", [NAN])],
    ),
    "boolean": (
        Column("x", "boolean"),
        [(cell, [1]) for cell in (True, np.True_, 1, 1.0, "yes", "TRUE")] + [("0", [0])],
    ),
    "date": (
        Column("x", "date", has_time=True, date_order="dmy"),
        [
            ("2024-04-03T12:00:00", NOON),
            ("03/04/2024 12:00", NOON),
            ("Apr 3, 2024 12:00", NOON),
            (datetime.datetime(2024, 4, 3, 12), NOON),
            (datetime.datetime(2024, 4, 3, 14, tzinfo=UTC_PLUS_2), NOON),
            (pd.Timestamp("2024-04-03 12:00"), NOON),
            (np.datetime64("2024-04-03T12:00", "ns"), NOON),
            (datetime.date(2024, 4, 3), [19816, 0]),
            ("04/13/2024", [19826, 0]),
        ],
    ),
    "month first": (
        Column("x", "date", date_order="mdy"),
        [("04/03/2024", [19816]), ("13/04/2024", [19826]), ("2024-04-03", [19816])],
    ),
}


@pytest.mark.parametrize("kind", CELLS)
def test_a_cell_has_one_value_alone_and_among_cells_of_other_types(kind):
    column, cases = CELLS[kind]
    cases = cases + [(cell, [NAN] * len(column.features)) for cell in MISSING]
    model = predictor(column, Column("n"), missing=["-999"])
    rows = [{"x": cell, "n": n if n % 3 else str(n)} for n, (cell, _) in enumerate(cases)]
    expected = np.array([[*features, n] for n, (_, features) in enumerate(cases)], np.float32)
    np.testing.assert_array_equal(model.encode(rows).matrix, expected)
    for _ in ("decoded", "recalled"):
        np.testing.assert_array_equal([model.encode([row]).matrix[0] for row in rows], expected)


def test_a_repeated_cell_is_decoded_once_unless_it_has_a_notice_or_a_fault(monkeypatch):
    since = Column("since", "date", has_time=True, date_order="dmy")
    model = predictor(since, Column("town", "text", ["1", "Oslo"]))
    row = {"since": "03/04/2024 12:00", "town": "Oslo"}
    for _ in range(2):
        assert model.encode([row | {"town": "Lima"}]).unseen == {"town": 1}
        assert model.encode([row | {"town": "01"}]).respelled == {"town": 1}
        assert "not a date" in refusal(model.encode, [row | {"since": "soon"}]).cause
    month_first = [dataclasses.replace(since, date_order="mdy")]
    assert model.encode([row], spelled=month_first).matrix[0, 0] == NOON[0] - 30
    model.encode([row]).matrix[:] = 0  # the caller's own
    for method in ("moment", "codes"):
        monkeypatch.delattr(Decoder, method)
    np.testing.assert_array_equal(model.encode([row]).matrix, [[*NOON, 1]])


@pytest.mark.parametrize("mark", ".,")
def test_plain_numbers_read_in_one_step_are_what_the_decoder_makes_of_them(mark):
    halfway = "1.00000005960464477539062500001"  # rounded twice, it would be 1
    cells = [0.1, -0.0, 2**24 + 1, 2**53, 3e38, None, "0.1", "-7", "1.500", ".5e-3", halfway, "1\n"]
    inputs = [Column("a", decimal=mark), Column("b", "boolean"), Column("c")]
    rows = [{"a": a, "b": True, "c": c} for a, c in itertools.product(cells, repeat=2)]
    quick, decoding = predictor(*inputs), predictor(*inputs, missing=["-999"])
    expected = decoding.encode(rows).matrix
    np.testing.assert_array_equal(quick.encode(rows).matrix, expected)
    np.testing.assert_array_equal([quick.encode([row]).matrix[0] for row in rows], expected)
    [(batch, _)] = batches([{"a": 1, "b": True, "c": "2"}], inputs, as_floats={"a", "c"})
    assert (list(batch.floats), list(batch.columns)) == (["a", "c"], ["b"])


def test_integers_beside_floats_share_a_batch():
    rows = [{"x": 1, "y": 2.5}, {"x": 0.5, "y": 2**53}]
    [(batch, _)] = batches(rows, [Column("x"), Column("y")])
    assert batch.column("y").to_pylist() == [2.5, 2**53]


def test_vectors_are_any_sequence_of_numbers():
    cells = [[1, 2.5], (1, 2.5), np.array([1, 2.5], np.float32), [None, None], None]
    model = predictor(Column("x", "vector", size=2))
    expected = [[1, 2.5]] * 3 + [[NAN, NAN]] * 2
    np.testing.assert_array_equal(model.encode([{"x": cell} for cell in cells]).matrix, expected)
    np.testing.assert_array_equal(model.encode([{"x": [None, None]}]).matrix, expected[-1:])
    assert "2 elements" in refusal(model.encode, [{"x": [1]}]).cause


def test_a_sparse_vector_is_a_mapping_by_index():
    spark = {"size": 4, "indices": [1], "type": 0, "values": [2.5]}
    cells = [{3: 0, 1: 2.5}, [1, None, 2, 3], {"1": 2.5, "9": 1}, {}, spark, None]
    model = predictor(Column("n"), Column("x", "vector", size=4, sparse=True))
    encoded = model.encode([{"n": 7, "x": cell} for cell in cells])
    stored = [dict(zip(row.indices, row.data, strict=True)) for row in encoded.matrix]
    expected = [{2: 2.5, 4: 0}, {1: 1, 3: 2, 4: 3}, {2: 2.5}, {}, {2: 2.5}, {}]
    assert stored == [{0: 7} | each for each in expected]
    assert (encoded.unseen, model.encode([]).matrix.shape) == ({"x": 1}, (0, 5))
    for bad in ({"one": 1}, {1: "a"}, {-1: 1}, {1.5: 1}):
        assert refusal(model.encode, [{"n": 7, "x": bad}]).place == "row 1, column 'x'"


def test_keys_are_matched_as_a_tables_columns_are():
    rows = [{"AGE": 1, "home": {"size": 2}}, {"age": 3, "home.size": 4}, {"age": 5, "home": None}]
    matrix = predictor(Column("age"), Column("home.size")).encode(rows).matrix
    np.testing.assert_array_equal(matrix, [[1, 2], [3, 4], [5, NAN]])


def test_an_absent_key_is_refused_by_name_unless_it_may_be_missing():
    model, rows = predictor(Column("age"), Column("town")), [{"age": 1, "towns": 2}]
    error = refusal(model.encode, rows)
    assert (error.place, error.cause) == ("row 1", "it has no column 'town'")
    assert "'towns'" in error.remedy
    np.testing.assert_array_equal(model.encode(rows, absent_is_missing=True).matrix, [[1, NAN]])
    assert refusal(model.encode, [{"age": 1, "town": 2}, [1, 2]]).place == "row 2"


@pytest.mark.parametrize("cell", ["old", float("inf"), 1e39, [1], {"a": 1}, object(), [1, "a"]])
def test_a_bad_cell_is_refused_with_its_row_and_column(cell):
    error = refusal(predictor(Column("age")).encode, [{"age": 1}, {"age": cell}, {"age": "2"}])
    assert [problem.place for problem in error.problems] == ["row 2, column 'age'"]
    assert "--" not in error.remedy  # a caller can give no flag


def test_a_description_is_read_back_whole_or_refused():
    about = describe(Column("a", "text", ["é"]), Column("b", "date", date_order="mdy"))
    assert Description.of(about.to_json(), "m") == about
    stored = json.loads(about.to_json())
    assert (
        "newer"
        in refusal(
            Description.of, json.dumps(stored | {"version": stored["version"] + 1}), "m"
        ).cause
    )
    for damage in ({"task": "other"}, {"features": [1]}, {"encoding": {}}, {"version": "2"}):
        assert "damaged" in refusal(Description.of, json.dumps(stored | damage), "m").cause


def test_the_predictor_needs_nothing_that_the_serving_image_lacks():
    blocked = dict.fromkeys(["polars", "pydantic", "rich", "typer", "boto3", "sklearn"])
    code = (
        f"import sys; sys.modules.update({blocked}); import gbdtlaunch.models.predicting.predictor"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
