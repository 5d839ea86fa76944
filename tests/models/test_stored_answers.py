"""A model that crosses versions of XGBoost gives its stored answers there, or is refused."""

import json
from pathlib import Path

import pytest
import xgboost

import gbdtlaunch
from gbdtlaunch.runtime.model_file.categories import forest_of
from gbdtlaunch.runtime.model_file.stored_answers import ATTRIBUTE
from gbdtlaunch.runtime.util import ubjson
from gbdtlaunch.runtime.util.xgboost_version import XGBOOST_VERSION
from tests.support import learnable, refusal, write_table


@pytest.fixture
def document():
    run = gbdtlaunch.train(write_table(*learnable(rows=300)), rounds=3, shards=1)
    return ubjson.loads(Path(run.model).read_bytes())


def from_another_xgboost(document):
    attributes = document["learner"]["attributes"]
    attributes[ATTRIBUTE] = json.dumps(json.loads(attributes[ATTRIBUTE]) | {"xgboost": "9.0.0"})
    Path("other.ubj").write_bytes(ubjson.dumps(document))
    return "other.ubj"


def test_a_model_that_is_read_rightly_crosses_versions(document):
    assert gbdtlaunch.predict(from_another_xgboost(document), "data.csv").rows == 300


def test_a_model_that_is_misread_is_refused_wherever_it_is_opened(document):
    tree = forest_of(document)["trees"][-1]  # as if a field that scales its leaves were skipped
    tree["split_conditions"] = (tree["split_conditions"] * 2).astype(">f4")
    model = from_another_xgboost(document)
    for error in (
        refusal(gbdtlaunch.predict, model, "data.csv"),
        refusal(gbdtlaunch.load, model),
        refusal(gbdtlaunch.export, model, "model.tar.gz"),
        refusal(gbdtlaunch.train, "data.csv", from_=model),
    ):
        assert "XGBoost 9.0.0 saved the model" in error.cause


def test_a_model_that_its_user_cut_short_is_not_held_to_the_answers_of_the_whole(document):
    whole = xgboost.Booster(model_file=from_another_xgboost(document))
    first = whole[:1]
    first.set_attr(**whole.attributes())
    first.save_model("first.ubj")
    assert gbdtlaunch.predict("first.ubj", "data.csv").rows == 300


def test_damaged_answers_are_named(document):
    document["learner"]["attributes"][ATTRIBUTE] = "{"
    Path("damaged.ubj").write_bytes(ubjson.dumps(document))
    assert "stored answers" in refusal(gbdtlaunch.load, "damaged.ubj").cause


def test_drop_weights_that_this_xgboost_would_skip_are_refused_without_stored_answers(document):
    del document["learner"]["attributes"][ATTRIBUTE]
    forest_of(document)["weight_drop"] = [0.5, 0.5, 0.5]  # where 3.3 and later keep them
    Path("dart.ubj").write_bytes(ubjson.dumps(document))
    if XGBOOST_VERSION < (3, 3):
        assert "dart" in refusal(gbdtlaunch.load, "dart.ubj").cause
    else:
        assert b"weight_drop" in gbdtlaunch.load("dart.ubj").booster.save_raw()
