"""Different shards never share a Dataset's id, and a search's final model is its folds' model."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import gbdtlaunch
from gbdtlaunch import shard
from tests.support import write

BY_ITEM = {"types": {"item": "target"}, "drop": "user,shop"}
ENTITIES = "label,user,shop,item\n" + "".join(
    f"{n % 3 % 2},{n % 20},{n % 9},{n % 7}\n" for n in range(200)
)
DAYS = "label,day,x\n0,01/02/2024,1\n1,02/01/2024,2\n0,03/03/2024,3\n1,03/03/2024,4\n"
LATER = {"where": "day > '2024-01-15'", "drop": "day", "task": "regression"}
AMOUNTS = "label;x\n1,500;1\n2,250;2\n"


@pytest.mark.parametrize(
    ("content", "common", "choices"),
    [
        (ENTITIES, BY_ITEM, [{}, {"split_group": "user"}, {"split_group": "shop"}]),
        (DAYS, LATER, [{"date_order": "dmy"}, {"date_order": "mdy"}]),
        (AMOUNTS, {"where": "x > 0", "task": "regression"}, [{"decimal": "."}, {"decimal": ","}]),
    ],
    ids=["cross-fitting", "a dropped column in a condition", "the label before a step"],
)
def test_the_cache_does_not_decide_the_shards(content, common, choices):
    table = write(content)
    cached = [shard(table, **common, **each) for each in choices]
    fresh = [shard(table, **common, **each, to=f"root{n}") for n, each in enumerate(choices)]
    assert [each.manifest.train for each in cached] == [each.manifest.train for each in fresh]
    assert len({tuple(each.manifest.train) for each in fresh}) == len(choices)


def test_a_search_of_a_stream_gives_its_final_model_the_features_of_its_folds():
    hours = np.arange(90)
    times = [f"2024-01-{1 + hour // 24:02} {hour % 24:02}:00:00" for hour in hours]
    late = ["z" if hour > 80 else f"a{hour}" for hour in hours]  # frequent only past every fold
    table = pl.DataFrame({"time": times, "sales": hours % 24 / 3, "shop": late})
    options = {"split_by": "time", "folds": 2, "min_count": 5, "trials": 1, "rounds": 2}
    search = gbdtlaunch.tune(table.to_arrow().to_reader(), **options)
    features = [gbdtlaunch.Dataset(each).features for each in _datasets()]
    assert (
        features == [["time", "time_time", "shop", "time_weekday", "time_day", "time_yearday"]] * 3
    )
    assert gbdtlaunch.Dataset(search.best.to_dict()["dataset"]).label == "sales"


def test_the_best_run_of_such_a_search_makes_its_dataset_again():
    times = [f"2024-01-{1 + n % 28:02}" for n in range(60)]
    pl.DataFrame({"time": times, "sales": np.arange(60) % 7 / 2}).write_parquet("data.parquet")
    options = {"split_by": "time", "folds": 2, "shards": 2, "trials": 1, "rounds": 2}
    best = gbdtlaunch.tune("data.parquet", **options).best
    shutil.rmtree(location := best.to_dict()["dataset"])
    assert gbdtlaunch.plan(config=best.folder / "config.yaml").dataset.location == location


def _datasets():
    return sorted(path.parent for path in Path(".gbdtlaunch").glob("datasets/*/manifest.json"))
