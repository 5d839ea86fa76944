"""`(X, y)` and a LazyFrame are the same table as the frame that holds their rows."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import gbdtlaunch
from tests.support import all_lines

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(700, 3)).round(2)
Y = (X[:, 0] > 0).astype(int)
X[5, 1] = np.nan
FEATURES = pd.DataFrame(X, RANDOM.permutation(700), ["f0", "f1", "f2"])
WHOLE = FEATURES.assign(label=Y)[["label", "f0", "f1", "f2"]]


def shard(data, **options):
    return gbdtlaunch.shard(data, shards=1, order="keep", **options)


@pytest.mark.parametrize(
    "pair",
    [
        (X, Y),
        (np.asfortranarray(X), Y[:, None]),
        (X.astype(object), Y.tolist()),
        (np.ma.masked_equal(np.nan_to_num(X, nan=99), 99), WHOLE["label"]),
        (FEATURES, Y),
        (FEATURES, WHOLE["label"]),
        (FEATURES, WHOLE[["label"]]),
        (pl.from_pandas(FEATURES), pl.Series(Y)),
    ],
)
def test_a_pair_is_the_table_of_its_columns(pair, small_splits):
    dataset = shard(pair)
    assert (dataset.label, dataset.features) == ("label", ["f0", "f1", "f2"])
    assert all_lines(dataset) == all_lines(shard(WHOLE))


def test_y_is_the_label_whatever_the_columns_of_x_are_called():
    features = FEATURES.set_axis(["class", "target", "y"], axis=1)
    held_out = features[:50], Y[:50]
    dataset = shard((features, WHOLE["label"].rename("left")), validation=held_out)
    assert (dataset.label, dataset.features) == ("left", ["class", "target", "y"])
    assert all_lines(dataset, "validation") == all_lines(dataset)[:50]


def test_a_position_is_that_of_a_column_in_x():
    assert shard((X, Y), drop=[0]).features == ["f1", "f2"]


def test_two_frames_in_a_tuple_are_still_one_table_of_all_their_rows():
    assert len(all_lines(shard((WHOLE, WHOLE)))) == 1400


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        ((FEATURES, pd.Series(Y)), {}, "different indexes"),
        ((FEATURES, WHOLE["label"].sort_index()), {}, "different indexes"),
        ((WHOLE, WHOLE["label"]), {}, "'label' is both"),
        ((WHOLE, Y), {}, "'label' is both"),
        ((FEATURES, FEATURES["f0"] * 2), {"label": "other"}, "'f0' is both"),
        ((X, Y), {"label": "f1"}, "'f1' is both"),
        ((X, Y), {"label": 2}, "no position"),
        ((X, Y[1:]), {}, "699 labels for 700 rows"),
        ((X, X[:, :, None]), {}, "y has the shape"),
        ((X, "label"), {}, "y has the shape"),
        ((X, X), {"label": "a"}, "a column for each label"),
        ((Y, Y), {}, "X has the shape"),
        (X, {}, "no labels"),
        ((X, Y), {"validation": (X[:, :2], Y)}, "f2"),
        (pl.LazyFrame({"label": [0, 1]}).select("absent"), {}, "query failed"),
        (pl.LazyFrame({"label": [0], "a": ["x"]}).cast({"a": pl.Int8}), {}, "query failed"),
    ],
)
def test_a_table_that_is_unclear_is_refused(data, options, cause):
    with pytest.raises(gbdtlaunch.Refused, match=cause):
        shard(data, **options)


def test_a_lazy_frame_is_read_in_batches(small_splits, monkeypatch):
    kinds = pl.Series(["a"] * 350 + ["b"] * 350, dtype=pl.Categorical)
    frame = pl.from_pandas(WHOLE).with_columns(kind=kinds)
    frame.write_parquet("table.parquet")
    expected = all_lines(shard(frame.filter(pl.col("f2") > -1)))
    sizes, collect_batches = [], pl.LazyFrame.collect_batches

    def measured(*arguments, **options):
        for batch in collect_batches(*arguments, **options):
            sizes.append(len(batch))
            yield batch

    monkeypatch.setattr(pl.LazyFrame, "collect_batches", measured)
    assert all_lines(shard(pl.scan_parquet("table.parquet").filter(pl.col("f2") > -1))) == expected
    assert max(sizes) <= 300 < sum(sizes)


def test_a_model_takes_pairs_arrays_and_lazy_frames_by_its_own_names():
    features, labels = FEATURES.set_axis(["a", "b", "c"], axis=1), WHOLE["label"].rename("left")
    whole = features.assign(left=Y)
    run = gbdtlaunch.train((features, labels), rounds=2, shards=1, name="once")
    assert gbdtlaunch.train((features, labels), rounds=2, shards=1, name="once").reused
    with pytest.raises(gbdtlaunch.Refused, match="differs"):
        gbdtlaunch.train((features, 1 - labels), rounds=2, shards=1, name="once")

    expected, model = gbdtlaunch.predict(run, whole), gbdtlaunch.load(run)
    for table in (X, Y), (features, Y), pl.from_pandas(whole).lazy():
        for found in gbdtlaunch.predict(run, table), model.predict(table):
            assert (found.to_dicts(), found.scores) == (expected.to_dicts(), expected.scores)
    assert model.predict(X).to_dicts() == expected.to_dicts()
    assert model.predict((features, Y)).to_pandas().index.equals(features.index)
    with pytest.raises(gbdtlaunch.Refused, match="4 columns"):
        model.predict(np.c_[X, Y])
