"""A back-test shows each fold's dates and score, and gives its out-of-fold predictions."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import gbdtlaunch
from tests.support import cli_json, refusal

ROWS = 400
BACK_TEST = {"label": "y", "folds": 3, "split_by": "day", "gap": "5d", "shards": 2}


def demand():
    """Four rows a day, out of order."""
    random = np.random.default_rng(0)
    day = pd.Series(pd.date_range("2024-01-01", periods=ROWS // 4).repeat(4))
    x, shop = random.normal(size=ROWS).round(2), random.choice(list("abcdef"), ROWS)
    y = 3 * (day.dt.day_of_week > 4) + x + (shop == "a") + random.normal(0, 0.2, ROWS)
    columns = {"ref": [f"{n:05d}" for n in range(ROWS)], "day": day, "x": x, "shop": shop}
    return pd.DataFrame(columns | {"y": y.round(3)}).sample(frac=1, random_state=0)


def test_a_back_test_gives_each_folds_dates_and_the_predictions_behind_its_score(small_splits):
    frame = demand()
    frame.to_csv("demand.csv", index=False)
    options = {"drop": "ref", "where": "x > -9", "types": {"shop": "target"}, "rounds": 8}
    search = gbdtlaunch.tune(
        "demand.csv", trials=3, out="oof.csv", carry="ref,day,y", **BACK_TEST, **options
    )
    folds = search.to_dict()["fold_scores"]
    assert [(f["train"]["last"], f["validation"]["first"], f["gap_rows"]) for f in folds] == [
        ("2024-01-20", "2024-01-26", 20),
        ("2024-02-14", "2024-02-20", 20),
        ("2024-03-10", "2024-03-16", 20),
    ]
    for shown in (str(search), Path(search.report).read_text()):
        assert all(day in shown for day in ("2024-02-14", "2024-02-20", "2024-03-15"))
    assert "oof.csv" in str(search)

    found = pd.read_csv("oof.csv", dtype={"ref": str})
    assert list(found) == ["ref", "day", "y", "fold", "prediction"]
    assert found.ref.tolist() == frame.ref[frame.day >= "2024-01-26"].tolist()
    errors = ((found.y - found.prediction) ** 2).groupby(found.fold).mean() ** 0.5
    assert errors.tolist() == pytest.approx([fold["score"] for fold in folds], rel=1e-5)
    assert any("100 rows before fold 1" in notice for notice in search.predictions.notices)
    assert [path.name for path in Path().glob(".gbdtlaunch/runs/*")] == [search.run.id]

    frame.assign(y=1 - frame.y).to_csv("demand.csv", index=False)
    assert "not the one" in refusal(gbdtlaunch.Search(search.id).out_of_fold).cause


@pytest.mark.slow
def test_random_folds_predict_every_good_row_once_and_alike_on_dask():
    frame = demand().assign(ref=2**60 + np.arange(ROWS), y=lambda f: np.where(f.y > 1, "hi", "lo"))
    frame.loc[frame.index[7], "y"] = None
    frame.to_parquet("demand.parquet", index=False)
    command = "tune demand.parquet --label y --drop ref --bad-rows skip --folds 2 --trials 1"
    command += " --rounds 5 --carry ref --carry y --out"
    result = cli_json(*command.split(), "dask.parquet", "--on", "dask", "--workers", "2")
    found = pd.read_parquet(result["predictions"]["out"])
    assert found.ref.tolist() == frame.ref[frame.y.notna()].tolist()
    loss = -np.log(np.where(found.y == "hi", found.probability_hi, found.probability_lo))
    scores = [fold["score"] for fold in result["fold_scores"]]
    assert pd.Series(loss).groupby(found.fold).mean().tolist() == pytest.approx(scores, rel=1e-5)
    here = gbdtlaunch.Search(result["study"]).out_of_fold(carry=["ref", "y"])
    pd.testing.assert_frame_equal(here.to_pandas(), found)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"out": None, "carry": "ref"}, "requires --out"),
        ({"folds": None, "validation": 0.2}, "require --folds"),
        ({"carry": "rfe"}, "'rfe'"),
        ({"carry": "rfe", "name": "nightly"}, "'rfe'"),
        ({"carry": "fold"}, "of their own"),
        ({"out": "oof/"}, "one file"),
        ({"out": "demand.csv"}, "demand.csv"),
        ({"detach": True}, "must wait"),
    ],
)
def test_predictions_that_could_not_be_written_are_refused_before_the_search(options, cause):
    demand().assign(fold=1).to_csv("demand.csv", index=False)
    given = BACK_TEST | {"out": "oof.csv"} | options
    assert cause in str(refusal(gbdtlaunch.tune, "demand.csv", **given))
    assert not list(Path().glob(".gbdtlaunch/runs/*/run.json"))


def test_a_stream_cannot_be_read_again_for_its_predictions():
    stream = pa.Table.from_pandas(demand()).to_reader()
    assert "twice" in refusal(gbdtlaunch.tune, stream, out="oof.csv", **BACK_TEST).cause
