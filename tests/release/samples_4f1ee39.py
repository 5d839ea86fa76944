"""The samples that release 4f1ee39 stored, and the options that it was given for each.

`tables/` has NAME to train on and NAME-new to predict from. `predictions/` has each model's
answers, `documents.json` the `to_dict()` of each result, and `bucket/` what was left in S3.
"""

import polars as pl

from tests.support import REPOSITORY

SAMPLES = REPOSITORY / "tests/formats/4f1ee39"
ROUNDS, STOPPED_AFTER = 8, 4
TRAINING = {"rounds": ROUNDS, "threads": 1}
SHARDING = {"shards": 2, "validation": 0.2}
PARAMS = {"max_depth": 3, "min_child_weight": 0}


def in_thousands(batch):
    """A step that rewrites one column and adds another."""
    return batch.with_columns(price=pl.col("price") / 1000, area=pl.col("width") * pl.col("depth"))


def case(table, params=None, training=None, **sharding):
    """The table, the options of `shard` and the options of `train`."""
    training = TRAINING | {"params": PARAMS | (params or {})} | (training or {})
    return table, SHARDING | sharding, training


QUANTILES = {"objective": "reg:quantileerror", "quantile_alpha": [0.4, 0.5, 0.6]}
IDS = {"types": {"user": "target", "device": "count"}, "min_count": 6}
CASES = {
    "zoned": case("zoned"),
    "zoned-typed": case("zoned-typed", split_by="seen"),
    "western": case("western"),
    "fraud": case("fraud"),
    "fraud-weighted": case("fraud", {"scale_pos_weight": 4}),
    "spellings": case("spellings", categorical=["code", "hash"], missing=["-999"]),
    "steps": case("houses", steps=[in_thousands]),
    "quantiles": case("houses", QUANTILES),
    "dart": case("houses", {"booster": "dart", "rate_drop": 0.3}),
    "experts": case("houses", training={"experts": 2, "instances": 2}),
    "uniform-experts": case("houses", training={"experts": 2, "gate": "uniform"}),
    "ranking": case("queries", group="query", drop=["weight"]),
    "weighted-ranking": case("queries", group="query", weight="weight"),
    "offset": case(
        "claims",
        {"objective": "count:poisson", "max_bin": 8},
        task="regression",
        offset="log_years",
        weight="weight",
        shard_format="binary",
    ),
    "ids": case("visits", **IDS),
    "classes": case("visits", training={"distribution": "classes", "instances": 2}, **IDS),
    "sparse": case("clicks"),
    "vectors": case("vectors", shard_format="binary"),
}
# Each of these was also stopped after STOPPED_AFTER rounds, and is stored as "NAME, stopped".
STOPPED = ("fraud-weighted", "offset", "experts", "classes", "sparse", "weighted-ranking", "child")
# The other models, each with the table that it was trained on.
OTHER_MODELS = {
    "child": "visits",
    "search": "fraud",
    "script": "visits",
    "builtin": "clicks",
}
TABLES = {name: table for name, (table, _, _) in CASES.items()} | OTHER_MODELS
SEARCH = {"trials": 3, "folds": 2, "shards": 2, "space": {"eta": "0.1:0.5"}, "params": PARAMS}


def table_to_predict(name):
    """The release's `predict` applied no step, so the model of "steps" takes a prepared table."""
    return "houses-prepared" if name == "steps" else f"{TABLES[name]}-new"
