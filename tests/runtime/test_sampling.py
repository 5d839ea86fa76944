"""With rows and columns sampled, a model depends neither on the instance count nor on restarts."""

import json
import tempfile
import threading
from concurrent.futures import Future, as_completed
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xgboost

import gbdtlaunch
from gbdtlaunch.runtime.job import Job
from gbdtlaunch.runtime.objectives.defaults import with_defaults
from gbdtlaunch.runtime.run_directory import RunDirectory
from gbdtlaunch.runtime.training.checkpoint import Checkpoint
from gbdtlaunch.runtime.training.loading.matrices import load
from gbdtlaunch.runtime.training.registry import TRAINERS
from gbdtlaunch.runtime.training.row_sample import RowSample, ShardSpan
from gbdtlaunch.runtime.training.trainers import Trainer
from tests.sparse import as_csr, as_libsvm
from tests.support import skip_unless_installed, slow_except

ROWS = 1200
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(ROWS, 6)).astype(np.float32)
X[X < -1] = np.nan
SIGNAL = np.nansum(X[:, :4], axis=1) + RANDOM.normal(0, 0.5, ROWS)
LABELS = {
    "regression": SIGNAL,
    "binary": (SIGNAL > 1).astype(int),
    "multiclass": np.digitize(SIGNAL, [0.3, 1.7]),
    "ranking": np.digitize(SIGNAL, [0, 1, 2]),
    "censored": np.exp(SIGNAL / 2),
}
BY_ROW = {"subsample": 0.6, "max_depth": 3}
SAMPLED = BY_ROW | {"colsample_bytree": 0.9, "colsample_bylevel": 0.9, "colsample_bynode": 0.7}
FOREST, DART = {"num_parallel_tree": 2}, {"booster": "dart", "rate_drop": 0.4}
QUANTILES = {"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.7]}
EXPECTILES = {"objective": "reg:expectileerror", "expectile_alpha": [0.2, 0.7]}

# The table, the parameters and the options. A table's name is its task, and then what it has.
CASES = {
    "plain": ("binary", {}, {}),
    "weights": ("regression weighted", {}, {}),
    "classes by row": ("multiclass", {}, {}),
    "factor": ("binary", {}, {"factor": 2}),
    "external memory": ("regression weighted", {}, {"external_memory": True}),
    "sparse": ("regression sparse", {}, {}),
    "sparse on disk": ("regression sparse", {}, {"external_memory": True}),
    "ndcg": ("ranking", {}, {}),
    "weighted pairs": ("ranking weighted", {"objective": "rank:pairwise"}, {}),
    "absolute": ("regression", {"objective": "reg:absoluteerror"}, {}),
    "quantiles": ("regression weighted", QUANTILES, {}),
    "expectiles with dart": ("regression weighted", EXPECTILES | DART, {}),
    "forest of expectiles": ("regression", FOREST | EXPECTILES, {}),
    "censored": ("censored weighted", {"aft_loss_distribution_scale": 0.6}, {}),
    "censored forest on disk": ("censored", FOREST, {"external_memory": True}),
    "dart": ("binary", DART, {}),
    "vector leaves": ("multiclass", {"multi_strategy": "multi_output_tree"}, {}),
    "forest": ("multiclass", FOREST, {}),
    "forest of vectors": ("multiclass", FOREST | {"multi_strategy": "multi_output_tree"}, {}),
    "forest of quantiles": ("regression", FOREST | QUANTILES, {}),
    "forest for ranking": ("ranking weighted", FOREST, {}),
    "sparse forest": ("regression sparse", FOREST, {}),
    "targets": ("regression weighted targets", {"objective": "reg:absoluteerror"}, {}),
    "forest for targets": ("binary targets", FOREST | {"eval_metric": "auc"}, {}),
    "by class": ("multiclass", {}, {"distribution": "classes"}),
    "forest by class": ("multiclass", FOREST, {"distribution": "classes"}),
    "experts": ("binary", {}, {"experts": 3}),
}


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    folder, made = tmp_path_factory.mktemp("sampling"), {}

    def dataset(name):
        if name not in made:
            task, queries = name.split()[0], np.arange(ROWS) // 10
            table = pd.DataFrame(X, columns=list("abcdef")).assign(label=LABELS[task])
            options = {"label": "label", "task": task}
            if task == "ranking":
                table["query"], options["group"] = queries, "query"
            if task == "censored":
                table["upper"] = table["label"] * np.resize([1, 1, 2, np.inf], ROWS)
                options |= {"task": "regression", "label_upper": "upper"}
            if "targets" in name:
                table["other"], options["label"] = np.roll(LABELS[task], 1), "label,other"
            if "weighted" in name:
                table["w"], options["weight"] = queries * 7 % 11 / 4, "w"  # some are 0
            if "sparse" in name:
                table, options = folder / "rows.libsvm", {"task": task}
                table.write_text(as_libsvm(as_csr(X), LABELS[task]))
            made[name] = gbdtlaunch.shard(
                table, shards=6, validation=0.2, to=str(folder / name), **options
            )
        return made[name]

    return dataset


def job_for(dataset, params, **options):
    plan = gbdtlaunch.plan(dataset, params=params, preset="xgboost", threads=1, **options)
    job = Job.from_dict(plan.request)
    return replace(job, params=with_defaults(job.params), storage=tempfile.mkdtemp(dir="."))


def trained(job, rounds, resumed=None):
    """Add rounds on a thread for each worker, since XGBoost has a communicator for each thread."""
    kind, results = TRAINERS[job.trainer], [Future() for _ in range(job.instances)]

    def work(rank):
        try:
            with kind.join(job, rank, RunDirectory(job.storage)) as collectively:
                own = resumed and replace(resumed, history=json.loads(json.dumps(resumed.history)))
                trainer = kind.make(job, rank, own, collectively)
                for _ in range(rounds):
                    trainer.step()
                ending = Checkpoint(trainer.model_if(True), trainer.history, job.weighted)
            results[rank].set_result(ending)
        except Exception as error:
            results[rank].set_exception(error)

    for rank in range(job.instances):  # a failed worker's peers never end
        threading.Thread(target=work, args=[rank], daemon=True).start()
    for result in as_completed(results):
        result.result()
    return results[0].result()


def margins(checkpoint):
    model = xgboost.Booster({"nthread": 1}, [], checkpoint.model)
    return model.inplace_predict(X, predict_type="margin", validate_features=False)


def assert_same(found, expected):
    np.testing.assert_allclose(margins(found), margins(expected), rtol=1e-5, atol=1e-5)
    for name, scores in expected.history.items():
        assert found.history[name] == pytest.approx(scores, rel=1e-5)


@pytest.mark.parametrize(
    "case", slow_except(CASES, "plain", "ndcg", "absolute", "sparse", "forest", "experts")
)
def test_three_workers_that_resume_as_two_give_the_model_of_one(datasets, case):
    table, params, options = CASES[case]
    skip_unless_installed(params.get("objective", "reg:squarederror"))
    one, two, three = (
        job_for(datasets(table), SAMPLED | params, instances=count, **options)
        for count in (1, 2, 3)
    )
    expected = trained(one, 6)
    assert_same(trained(two, 3, resumed=trained(three, 3)), expected)
    all_rows = trained(replace(one, params=one.params | {"subsample": 1}), 6)
    assert np.abs(margins(all_rows) - margins(expected)).max() > 0.01


@pytest.mark.parametrize(
    "params",
    [{"objective": "survival:cox"}, {"objective": "survival:cox"} | DART, FOREST | DART],
    ids=["cox", "cox with dart", "dart forest"],
)
def test_a_run_that_needs_one_worker_resumes_to_the_same_model(datasets, params):
    job = job_for(datasets("regression"), SAMPLED | params)
    assert_same(trained(job, 3, resumed=trained(job, 3)), trained(job, 6))


def test_unsampled_dart_with_cox_resumes_to_the_same_model(datasets):
    job = job_for(datasets("regression"), {"objective": "survival:cox"} | DART)
    assert_same(trained(job, 4, resumed=trained(job, 4)), trained(job, 8))


def test_with_only_rows_sampled_the_classes_divide_into_the_model_of_one_worker(datasets):
    by_class = job_for(datasets("multiclass"), BY_ROW, instances=2, distribution="classes")
    assert_same(trained(by_class, 5), trained(job_for(datasets("multiclass"), BY_ROW), 5))


@pytest.mark.parametrize("params", [{}, FOREST, {"objective": "reg:absoluteerror"}], ids=str)
@pytest.mark.parametrize("table", ["regression", "regression weighted"])
def test_the_training_score_covers_all_rows_with_their_weights(datasets, table, params):
    job = job_for(datasets(table), SAMPLED | params | {"eval_metric": "rmse"})
    ending, rows = trained(job, 4), load(job, 0).matrices["train"]
    errors = xgboost.Booster(model_file=ending.model).predict(rows) - rows.get_label()
    loss = np.average(errors**2, weights=rows.get_weight() if job.weighted else None) ** 0.5
    assert ending.history["train-rmse"][-1] == pytest.approx(loss, rel=1e-5)


@pytest.mark.parametrize(
    ("table", "params"),
    [("regression sparse", {}), ("multiclass", FOREST), ("ranking weighted", {})],
    ids=str,
)
def test_a_sampled_trial_leaves_the_matrices_as_they_were(datasets, table, params):
    def model_of(job, loaded):
        trainer = Trainer(job, loaded)
        for _ in range(3):
            trainer.step()
        return trainer.final_model(), trainer.history

    first, second = (job_for(datasets(table), each) for each in (SAMPLED | params, {}))
    model_of(first, shared := load(first, 0))
    assert model_of(second, shared) == model_of(second, load(second, 0))


@pytest.mark.parametrize(
    ("table", "params"),
    [
        ("ranking weighted", {"ndcg_exp_gain": False, "lambdarank_num_pair_per_sample": 2}),
        ("ranking", FOREST | {"objective": "rank:pairwise", "lambdarank_normalization": False}),
        ("regression sparse", {"objective": "reg:pseudohubererror", "huber_slope": 3, "eta": 0.7}),
    ],
    ids=["ndcg", "forest", "sparse"],
)
def test_a_sample_that_keeps_every_row_gives_the_unsampled_model(datasets, table, params):
    job = job_for(datasets(table), params)
    sampled = replace(job, params=job.params | {"subsample": 1 - 1e-9})
    assert_same(trained(sampled, 4), trained(job, 4))


def test_a_shards_sample_depends_neither_on_the_other_shards_nor_on_earlier_rounds():
    params, own = {"subsample": 0.5}, ShardSpan(0, 0, 101)
    beside_a_large_one = RowSample(params, [own, ShardSpan(1, 0, 300_000)])
    for iteration in [*range(8), 2]:
        alone = RowSample(params, [own]).kept(iteration)
        assert (beside_a_large_one.kept(iteration)[:101] == alone).all()


def test_each_seed_round_tree_shard_and_copy_has_an_independent_sample():
    def kept(seed=0, iteration=0, tree=0, shard=0, copy=0):
        params = {"subsample": 0.3, "seed": seed, "num_parallel_tree": 2}
        return RowSample(params, [ShardSpan(shard, copy, 40_001)]).kept(iteration, tree)

    samples = np.array([kept(*one_changed) for one_changed in np.eye(6, 5, dtype=int).tolist()])
    np.testing.assert_allclose(samples.mean(axis=1), 0.3, atol=0.01)
    np.testing.assert_allclose(np.corrcoef(samples), np.eye(6), atol=0.02)
