"""Plain XGBoost recodes a frame's categories by the names that a saved model carries."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost

import gbdtlaunch
from gbdtlaunch.data.preprocess.schema import Column, Schema
from gbdtlaunch.models.categories import category_names, non_ascii_notices, saved_with_categories
from gbdtlaunch.models.description import ATTRIBUTE, Description
from tests.release.samples import SAMPLES

FLOORS = ["-1", "2", "10", "300"]


def with_categories(booster, schema):
    return xgboost.Booster(model_file=saved_with_categories(booster, schema))


def schema_of(words):
    inputs = [Column("word", "text", words), Column("x"), Column("floor", "text", FLOORS)]
    return Schema(header=True, columns=[], label="y", inputs=inputs)


def trained(words, types="cqc", **params):
    """A model of codes, in which every category has an effect of its own; and its rows."""
    random = np.random.default_rng(0)
    word, floor = random.integers(len(words), size=300), random.integers(4, size=300)
    codes = np.column_stack([word, random.normal(size=300), floor]).astype(np.float32)
    labels = word * 7 % 5 + floor**2 + codes[:, 1]
    names = {"feature_names": ["word", "x", "floor"], "feature_types": list(types)}
    matrix = xgboost.DMatrix(codes, labels, enable_categorical=True, nthread=1, **names)
    return xgboost.train({"nthread": 1, **params}, matrix, 4), codes


def backwards(values):
    """A categorical whose codes are not training's."""
    return pd.Categorical(values, sorted(set(values), reverse=True))


def frame_of(words, codes):
    word, x, floor = codes.T
    return pd.DataFrame(
        {
            "word": backwards([words[int(code)] for code in word]),
            "x": x,
            "floor": backwards([int(FLOORS[int(code)]) for code in floor]),
        }
    )


@pytest.mark.parametrize(
    ("types", "params"), [("cqc", {}), ("cqc", {"booster": "dart"}), ("qqq", {})]
)
def test_a_frame_in_another_order_is_scored_as_its_codes_are(types, params):
    words = ["b", "", "a b", "ab", "a", "Z"]  # not sorted, as after --like
    bare, codes = trained(words, types, **params)
    model, frame = with_categories(bare, schema_of(words)), frame_of(words, codes)
    right = bare.inplace_predict(codes)

    assert not np.allclose(bare.inplace_predict(frame), right)
    np.testing.assert_array_equal(model.inplace_predict(frame), right)
    matrix = xgboost.DMatrix(frame, enable_categorical=True)
    np.testing.assert_allclose(model.predict(matrix), right, atol=1e-5)
    np.testing.assert_array_equal(model.inplace_predict(codes), right)
    assert model.feature_types == list(types)  # the built-in algorithm splits codes as numbers
    assert model.get_dump() == bare.get_dump()
    assert with_categories(model, schema_of(words)).save_raw() == model.save_raw()


def test_the_field_is_what_xgboost_itself_would_store(monkeypatch):
    monkeypatch.setattr("gbdtlaunch.common.machine.xgboost_version", lambda: (3, 4))
    words = ["Zürich", "Aachen", "東京", "Zug", "Åre"]
    bare, codes = trained(words)
    inputs = [Column("word", "text", words), Column("x"), Column("floor")]
    schema = Schema(header=True, columns=[], label="y", inputs=inputs)
    frame = pl.DataFrame(codes, schema=["word", "x", "floor"]).with_columns(
        pl.Series("word", [words[int(code)] for code in codes[:, 0]], pl.Enum(words))
    )
    own = xgboost.train({}, xgboost.DMatrix(frame, codes[:, 1], enable_categorical=True), 1)

    def cats(model):
        return json.loads(model.save_raw("json"))["learner"]["gradient_booster"]["model"]["cats"]

    assert cats(with_categories(bare, schema)) == cats(own)


def test_no_names_are_stored_that_the_installed_xgboost_would_garble(monkeypatch):
    monkeypatch.setattr("gbdtlaunch.common.machine.xgboost_version", lambda: (3, 2))
    words = ["Köln", "München", "Ulm", "Würzburg"]
    bare, codes = trained(words)
    frame = frame_of(words, codes)
    frame["word"] = frame["word"].cat.reorder_categories(words)
    frame["floor"] = frame["floor"].cat.reorder_categories(list(map(int, FLOORS)))

    model = with_categories(bare, schema_of(words))
    np.testing.assert_array_equal(model.inplace_predict(frame), bare.inplace_predict(codes))
    [notice] = non_ascii_notices(schema_of(words))
    assert "'word'" in notice


def test_only_plain_integers_are_stored_as_numbers():
    assert category_names(schema_of(["007", "8"])) == [["007", "8"], [-1, 2, 10, 300]]


def test_a_model_of_the_release_gets_its_categories():
    seen = 0
    for path in SAMPLES.glob("workspace/runs/*/model.ubj"):
        stored = xgboost.Booster(model_file=path)
        schema = Description.of(stored.attr(ATTRIBUTE), "").encoding
        model = with_categories(stored, schema)
        assert model.attributes() == stored.attributes()
        if names := category_names(schema):
            found = model.get_categories(export_to_arrow=True).to_arrow()
            assert [column.to_pylist() for _, column in found if column is not None] == names
            seen += 1
    assert seen


@pytest.mark.parametrize(
    "options",
    [
        {},
        pytest.param({"distribution": "classes", "instances": 2}, marks=pytest.mark.slow),
        pytest.param({"experts": 2}, marks=pytest.mark.slow),
    ],
)
def test_a_run_saves_its_categories(options):
    words = ["north", "east", "south", "west", "centre"]
    _, codes = trained(words)
    frame = frame_of(words, codes)
    labels = (codes[:, 0] + codes[:, 2]).astype(int) % 3
    run = gbdtlaunch.train(frame.assign(label=labels), rounds=3, shards=2, **options)

    ours = gbdtlaunch.predict(run, frame).to_polars().drop("prediction").to_numpy()
    np.testing.assert_array_equal(
        xgboost.Booster(model_file=run.model).inplace_predict(frame), ours
    )
