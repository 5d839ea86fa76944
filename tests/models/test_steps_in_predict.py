"""A model whose training rows went through Python steps never scores raw rows as they are."""

import shutil

import numpy as np
import pandas as pd
import polars as pl
import pytest

import gbdtlaunch
from gbdtlaunch.data.preprocess.steps.effects import effect_of
from tests.handler import IMAGE
from tests.support import cli, refusal


def table(rows=400, seed=0):
    random = np.random.default_rng(seed)
    price = random.gamma(2, 100, rows)
    return pd.DataFrame(
        {
            "label": price / 10 + random.normal(size=rows),
            "price": price,
            "units": random.integers(1, 9, rows),
            "shop": random.choice(["a", "b", "007"], rows),
        }
    )


def log_price(batch):
    return batch.with_columns(pl.col("price").log())


def per_unit(batch):
    return batch.with_columns(each=pl.col("price") / pl.col("units")).drop("units")


def trained(*steps, **options):
    return gbdtlaunch.train(table(), steps=steps, rounds=5, shards=1, **options)


def values(predictions):
    return predictions.to_polars()["prediction"].to_list()


def test_raw_rows_are_refused_on_every_path_after_a_step_rewrote_a_column():
    run, raw = trained(log_price), table(20, seed=1)
    model = gbdtlaunch.load(run)
    for error in (
        refusal(gbdtlaunch.predict, run, raw),
        refusal(model.predict, raw),
        refusal(model.predict, raw.iloc[0].to_dict()),
        refusal(model.transform, raw),
        refusal(gbdtlaunch.export, run, "model.tar.gz"),
        refusal(gbdtlaunch.train, raw, from_=run),
        refusal(gbdtlaunch.shard, raw, like=run),
    ):
        assert "'price'" in error.cause
        assert "--prepared" in error.remedy
    assert gbdtlaunch.export(run, "model.tar.gz", prepared=True, image_version=IMAGE).archive
    assert "Python steps" in refusal(gbdtlaunch.export, run, "m.tar.gz", steps=[log_price]).cause


def test_steps_give_the_answers_of_a_prepared_table_from_every_container():
    steps, raw = [per_unit, log_price], table(50, seed=1)
    run = trained(*steps)
    ready = log_price(per_unit(pl.DataFrame(raw)))
    expected = gbdtlaunch.predict(run, ready, prepared=True)
    raw.to_csv("raw.csv", index=False)
    model = gbdtlaunch.load(run)
    for found in (
        gbdtlaunch.predict(run, raw, steps=steps),
        gbdtlaunch.predict(run, "raw.csv", steps=steps, out="parts/"),
        model.predict(raw.to_dict("records"), steps=steps),
    ):
        assert values(found) == pytest.approx(values(expected), rel=1e-6)
        assert found.scores == pytest.approx(expected.scores)
    unlabelled = gbdtlaunch.predict(run, raw.drop(columns="label"), steps=steps, carry="price")
    assert values(unlabelled) == values(expected)
    assert unlabelled.to_polars()["price"].to_list() == raw.price.tolist()

    ready.write_csv("ready.csv")
    cli("predict", run.id, "ready.csv", "--out", "p.csv", "--prepared")
    assert pl.read_csv("p.csv")["prediction"].to_list() == pytest.approx(values(expected), rel=1e-6)


def test_a_column_of_integers_in_training_keeps_its_fractions_later():
    run, raw = trained(per_unit), table(20, seed=1).assign(units=2.5)
    found = gbdtlaunch.load(run).transform(raw, steps=[per_unit])
    assert found.each.tolist() == pytest.approx((raw.price / 2.5).tolist(), rel=1e-6)


def test_a_step_that_only_adds_or_filters_needs_no_flag_but_its_column_is_never_missing():
    def cheap(batch):
        return batch.filter(pl.col("price") < 300).sort("price")

    run, raw = trained(cheap, per_unit), table(20, seed=1)
    assert gbdtlaunch.predict(run, per_unit(pl.DataFrame(raw))).rows == 20
    raw.to_json("raw.jsonl", orient="records", lines=True)
    assert "'each'" in refusal(gbdtlaunch.predict, run, "raw.jsonl").cause
    assert refusal(gbdtlaunch.predict, run, raw, steps=[cheap, per_unit]).place == "cheap"


def test_a_rewritten_label_is_refused_only_where_it_would_be_scored():
    def scaled(batch):
        return batch.with_columns(pl.col("label") * 1000)

    run, raw = trained(scaled), table(20, seed=1)
    assert gbdtlaunch.predict(run, raw.drop(columns="label")).rows == 20
    assert "'label'" in refusal(gbdtlaunch.predict, run, raw).cause
    assert gbdtlaunch.predict(run, raw, steps=[scaled]).scores["r2"] > 0.5


def test_a_replay_does_not_make_the_dataset_again_without_its_steps():
    table().to_csv("data.csv", index=False)
    run = gbdtlaunch.train("data.csv", steps=[log_price], rounds=2, shards=1)
    shutil.rmtree(run.to_dict()["dataset"])
    assert "'log_price'" in refusal(gbdtlaunch.replay, run).cause
    assert gbdtlaunch.replay(run, steps=[log_price]).metrics == run.metrics


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("move", "keeps_rows"),
    [
        (lambda frame: frame, True),
        (lambda frame: frame.filter(pl.col("x") > 0), False),
        (lambda frame: frame.sort("x"), False),
        (lambda frame: pl.concat([frame, frame.head(9)]), False),
    ],
)
def test_a_changed_column_is_found_however_the_rows_move(seed, move, keeps_rows):
    random = np.random.default_rng(seed)
    before = pl.DataFrame({"flag": random.integers(0, 2, 60), "x": random.normal(size=60)})
    cast = effect_of(before, move(before.with_columns(pl.col("flag").cast(pl.Float32))))
    flipped = effect_of(before, move(before.with_columns(flag=1 - pl.col("flag"))))
    assert (cast.rewritten, cast.keeps_rows) == (set(), keeps_rows)
    assert (flipped.rewritten, flipped.keeps_rows) == ({"flag"}, keeps_rows)


@pytest.mark.parametrize(
    "expression",
    [pl.col("price") - pl.col("price").mean(), pl.col("price").rank(), pl.col("price").shift()],
)
def test_a_step_that_looks_across_rows_is_refused(expression):
    def across(batch):
        return batch.with_columns(made=expression)

    assert "'made'" in refusal(gbdtlaunch.shard, table(), steps=[across]).cause
    assert (
        "'made'" in refusal(gbdtlaunch.predict, trained(log_price), table(), steps=[across]).cause
    )


@pytest.mark.parametrize(
    "step",
    [
        lambda batch: batch.filter(pl.col("price") > pl.col("price").quantile(0.9)),
        lambda batch: batch.with_columns(made=pl.col("price").mean()).sort("price"),
        lambda batch: batch.drop("shop").group_by("units").mean(),
    ],
)
def test_a_step_that_moves_rows_and_looks_across_them_is_refused(step):
    rising = table().sort_values("price")
    assert "one batch at a time" in refusal(gbdtlaunch.shard, rising, steps=[step]).cause


@pytest.mark.parametrize(
    "step",
    [
        lambda batch: batch.sample(fraction=0.5),
        lambda batch: batch.sample(fraction=0.5, seed=0),
        lambda batch: batch.gather_every(2).sort("price"),
    ],
)
def test_a_step_may_sample(step):
    assert gbdtlaunch.shard(table(), steps=[step]).rows == len(table()) // 2


def test_a_step_may_add_random_noise():
    random = np.random.default_rng(0)

    def noisy(batch):
        return batch.with_columns(noise=random.normal(size=len(batch)))

    assert "noise" in gbdtlaunch.shard(table(), steps=[noisy]).features
