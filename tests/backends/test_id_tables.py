"""The tables of ids reach the model file on every backend, and no record holds them."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xgboost

import gbdtlaunch
from tests.data.preprocess.support import floats
from tests.support import refusal, write

IDS = {"types": {"user": "target", "device": "count"}, "min_count": 5}
SLOW = [pytest.param(name, marks=pytest.mark.slow) for name in ("dask", "builtin", "script")]


def log(rows, seed):
    random = np.random.default_rng(seed)
    user = random.integers(0, 1_500, rows)
    label = np.where(random.random(rows) < 0.8, user % 3, random.integers(0, 3, rows))
    shop = [f"shop {n}" for n in random.geometric(0.2, rows)]
    columns = {"label": label, "user": 2**60 + user, "device": user // 7, "shop": shop}
    return pl.DataFrame(columns).with_columns(pl.col("device").replace(3, None))


@pytest.mark.parametrize("backend", ["local", *SLOW], indirect=True)
def test_the_model_file_alone_encodes_ids_as_sharding_did(backend):
    train, test = write(log(6_000, 0).write_csv()), write(log(200, 1).write_csv(), "test.csv")
    dataset = gbdtlaunch.shard(train, validation=test, shards=1, order="keep", **IDS)
    validation, tables = floats(dataset, "validation"), dataset.id_tables()
    consent = {"yes": True} if backend["backend"] == "sagemaker" else {}

    run = gbdtlaunch.train(dataset, rounds=3, **backend, **consent)

    for record in ("run.json", "job.json", "config.yaml"):
        assert all(path.stat().st_size < len(tables) / 3 for path in run.folder.glob(record))
    shutil.copy(run.model, "model.ubj")
    shutil.rmtree(dataset.location)
    plain, model = xgboost.Booster(model_file="model.ubj"), gbdtlaunch.load("model.ubj")
    expected = plain.inplace_predict(validation[:, 1:], validate_features=False)
    assert (expected.argmax(axis=1) == validation[:, 0]).mean() > 0.7
    for table in (test, log(200, 1), log(200, 1).to_dicts()):
        assert model.predict(table).to_polars()[:, 1:].to_numpy().tolist() == expected.tolist()
    assert model.importance()["feature"][0] == "user"

    for attribute, cause in ((None, "lacks the tables"), ("{}", "damaged")):
        plain.set_attr(gbdtlaunch_ids=attribute)
        plain.save_model("other.ubj")
        assert cause in refusal(gbdtlaunch.load, Path("other.ubj")).cause
