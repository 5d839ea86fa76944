"""An index labels rows: it is no feature, and predictions keep it."""

import pandas as pd
import polars as pl
import pytest

from gbdtlaunch import predict, shard, train
from tests.support import learnable, refusal


class Subclass(pd.DataFrame):
    pass


def frame():
    labels, x = learnable(rows=200, features=3)
    return pd.DataFrame({"y": labels, "a": x[:, 0], "b": x[:, 1]})


def saved(table, name, **options):
    (table.to_csv if name.endswith(".csv") else table.to_parquet)(name, **options)
    return name


ORDERS = {
    "filtered": lambda: frame().query("a > 0.5"),
    "shuffled": lambda: frame().sample(frac=1, random_state=0),
    "repeated": lambda: pd.concat([frame().tail(9), frame()]),
    "two levels": lambda: pd.concat({7: frame().tail(9), 3: frame()}),
}
FORMS = {
    "a frame": lambda table: table,
    "a subclass": Subclass,
    "a frame, as row_id": lambda table: table.reset_index(drop=True).rename_axis("row_id")[::-2],
    "Parquet": lambda table: saved(table, "t.parquet"),
    "Parquet, as id": lambda table: saved(
        table.reset_index(drop=True).rename_axis("id").sample(frac=1, random_state=0), "t.parquet"
    ),
    "Parquet through polars": lambda table: pl.read_parquet(saved(table, "t.parquet")),
    "CSV": lambda table: saved(table, "t.csv"),
    "CSV read back": lambda table: pd.read_csv(saved(table, "t.csv")),
    "CSV saved again": lambda table: saved(
        pd.read_csv(saved(table, "t.csv")), "u.csv", index=False
    ),
}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("form", FORMS)
def test_an_index_is_no_feature(order, form):
    assert shard(FORMS[form](ORDERS[order]()), shards=1).features == ["a", "b"]


def test_an_index_is_left_out_with_a_notice_unless_it_is_kept():
    table = ORDERS["shuffled"]().rename_axis("id")
    assert "'id' is a row number or an index" in " ".join(shard(table).notices)
    assert shard(table, keep=["id"]).features == ["id", "a", "b"]


def test_an_index_is_never_guessed_to_be_the_label():
    table = saved(ORDERS["shuffled"]().rename(columns={"y": "sold"}), "t.csv")
    assert "--label" in refusal(shard, table).remedy


def test_predictions_align_with_the_frame_that_was_scored():
    run = train(frame(), rounds=3)
    expected = predict(run, frame()).to_pandas()["probability_1"]
    for make in ORDERS.values():
        for table, out in [(make(), None), (Subclass(make()), "p.parquet")]:
            scores = predict(run, table, out=out).to_pandas()
            pd.testing.assert_index_equal(scores.index, table.index)
            table["p"] = scores["probability_1"]
            assert table["p"].tolist() == expected[table.index.get_level_values(-1)].tolist()
    both = predict(run, [frame().tail(2), frame().head(1)]).to_pandas()
    assert both.index.tolist() == [198, 199, 0]
