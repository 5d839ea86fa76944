"""Ranking, from a table to the scores of training and of `predict`."""

import numpy as np
import polars as pl
import pytest
import xgboost

import gbdtlaunch
from gbdtlaunch.runtime.training.loading import group_weights
from tests.support import refusal


def queries(rows=600, seed=0):
    """Groups of six rows, of which many have nothing relevant."""
    random = np.random.default_rng(seed)
    x, z = random.normal(size=(2, rows)).round(1)
    labels = (x + random.normal(size=rows) > 1.5) * 1
    return pl.DataFrame({"label": labels, "q": np.arange(rows) // 6, "x": x, "z": z})


def predictions(run, table):
    return gbdtlaunch.predict(run, table).to_polars()["prediction"].to_numpy()


def assert_predict_gives_the_metrics(run, validation):
    reported = {n[11:]: value for n, value in run.metrics.items() if n.startswith("validation-")}
    scores = gbdtlaunch.predict(run, validation).scores
    assert reported
    assert {name: scores[name] for name in reported} == pytest.approx(reported, rel=1e-6)


@pytest.mark.parametrize("seed", range(20))
def test_fillers_give_every_worker_the_mean_weight_of_all(seed, monkeypatch):
    random = np.random.default_rng(seed)
    shares = [
        random.lognormal(random.normal(0, 3), 1, n).astype(np.float32) for n in (0, 1, 9, 400)
    ]
    mean = np.concatenate(shares).mean(dtype=np.float64)
    scaled_mean = (np.concatenate(shares) / mean).astype(np.float32).mean(dtype=np.float64)
    for own in shares:
        means = iter([mean, scaled_mean])
        monkeypatch.setattr(group_weights, "_mean_over_workers", lambda _, m=means: next(m))
        weights = np.concatenate(group_weights.balance_group_weights(own))
        assert weights.min() >= 0
        assert weights.mean(dtype=np.float64) == pytest.approx(scaled_mean, rel=1e-12)


@pytest.mark.parametrize(
    "objective", ["rank:ndcg", pytest.param("rank:map", marks=pytest.mark.slow)]
)
def test_weighted_groups_give_one_model_and_one_score_at_any_instance_count(objective):
    # With the file's order kept, one worker gets nearly all the weight.
    table = queries().with_columns(w=(pl.col("q") + 1) ** 2 / 7)
    dataset = gbdtlaunch.shard(
        table, validation=table, group="q", weight="w", order="keep", shards=2
    )
    params = {"objective": objective, "eval_metric": "map@3-,pre@2,ndcg"}
    one, two = (gbdtlaunch.train(dataset, instances=n, rounds=6, params=params) for n in (1, 2))
    np.testing.assert_allclose(predictions(one, table), predictions(two, table), atol=1e-5)
    assert two.metrics == pytest.approx(one.metrics)
    assert two.metrics["train-ndcg"] == pytest.approx(two.metrics["validation-ndcg"])
    assert sum(worker["rows"] for worker in two.to_dict()["workers"]) == len(table)
    assert_predict_gives_the_metrics(two, table)

    weights = table["w"].to_numpy()[::6]
    rows = xgboost.DMatrix(table["x", "z"].to_numpy(), table["label"].to_numpy(), nthread=1)
    rows.set_info(group=[6] * 100, weight=weights)
    plain = xgboost.train({"objective": objective, "base_score": 0, "nthread": 1}, rows, 6)
    np.testing.assert_allclose(predictions(two, table), plain.predict(rows), atol=1e-4)


def test_a_constant_weight_changes_nothing():
    table, held = (queries(seed=seed).with_columns(w=0.1) for seed in (0, 1))
    plain, weighted = (
        gbdtlaunch.train(table, validation=held, group="q", rounds=3, **options)
        for options in ({"drop": "w"}, {"weight": "w"})
    )
    assert weighted.metrics == pytest.approx(plain.metrics)
    np.testing.assert_array_equal(predictions(weighted, held), predictions(plain, held))


def test_a_file_with_the_relevant_rows_first_gains_nothing_from_ties():
    table = pl.DataFrame({"label": [1, 0, 0, 0] * 50, "q": np.arange(200) // 4})
    table = table.with_columns(noise=pl.col("q") % 2)
    run = gbdtlaunch.train(table, validation=table, group="q", rounds=2)
    by_chance = np.mean(1 / np.log2([2, 3, 4, 5]))
    assert run.metrics == pytest.approx(dict.fromkeys(("train-ndcg", "validation-ndcg"), by_chance))
    for ordered in (table, table.reverse()):
        assert gbdtlaunch.predict(run, ordered).scores == pytest.approx({"ndcg": by_chance})


@pytest.mark.parametrize("scale", [pytest.param(1, marks=pytest.mark.slow), 0.13])
def test_wide_and_fractional_grades_train_with_linear_gains(scale):
    table = queries().with_columns(label=(10 * (pl.col("x") + 4)).round() * scale)
    params = {"eval_metric": "ndcg@3-", "early_stopping_rounds": 2}
    run = gbdtlaunch.train(table, validation=table, group="q", rounds=5, params=params)
    assert (
        run.metrics["validation-ndcg@3-"] == max(run.status().history["validation-ndcg@3-"]) > 0.98
    )
    assert_predict_gives_the_metrics(run, table)
    refused = refusal(gbdtlaunch.plan, table, group="q", params={"ndcg_exp_gain": True})
    assert "31" in refused.cause


@pytest.mark.slow
def test_sparse_weighted_groups_give_one_model_at_any_instance_count(tmp_path):
    lines = [
        f"{label}:{1 + q * q} qid:{q} 0:{x}" + f" 3:{z}" * (z > 0)
        for label, q, x, z in queries().iter_rows()
    ]
    (path := tmp_path / "rank.libsvm").write_text("\n".join(lines) + "\n")
    dataset = gbdtlaunch.shard(path, order="keep", shards=2)
    one, two = (gbdtlaunch.train(dataset, instances=n, rounds=5) for n in (1, 2))
    np.testing.assert_allclose(predictions(one, path), predictions(two, path), atol=1e-5)
    assert two.metrics["train-ndcg"] == pytest.approx(gbdtlaunch.predict(two, path).scores["ndcg"])


@pytest.mark.slow
def test_a_worker_whose_groups_all_weigh_nothing_changes_no_score():
    table = queries().with_columns(w=(pl.col("q") >= 50) * (1 + pl.col("q") % 3))
    dataset = gbdtlaunch.shard(
        table, validation=table, group="q", weight="w", order="keep", shards=2
    )
    one, two = (gbdtlaunch.train(dataset, instances=n, rounds=4) for n in (1, 2))
    np.testing.assert_allclose(predictions(one, table), predictions(two, table), atol=1e-5)
    assert two.metrics == pytest.approx(one.metrics)
    assert_predict_gives_the_metrics(two, table)


@pytest.mark.slow
def test_rounds_that_are_added_keep_weights_and_scores_right():
    table, later = (queries(seed=seed).with_columns(w=1 + pl.col("q") ** 2) for seed in (0, 1))
    parent = gbdtlaunch.train(table, group="q", weight="w", rounds=3)
    options = {"validation": later, "order": "keep", "shards": 2, "rounds": 3}
    one, two = (gbdtlaunch.train(later, from_=parent, instances=n, **options) for n in (1, 2))
    np.testing.assert_allclose(predictions(one, table), predictions(two, table), atol=1e-5)
    assert_predict_gives_the_metrics(two, later)


@pytest.mark.slow
def test_the_model_of_a_search_is_scored_at_the_cut_off_that_chose_it():
    table, held = queries(), queries(seed=1)
    params = {"eval_metric": "ndcg@2-"}
    search = gbdtlaunch.tune(table, validation=held, group="q", trials=2, rounds=4, params=params)
    assert_predict_gives_the_metrics(search.run, held)
