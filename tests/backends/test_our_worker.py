"""What our worker gives on every backend that runs it."""

import os
import signal

import numpy as np
import polars as pl
import pytest
import xgboost

import gbdtlaunch
from gbdtlaunch import RunFailed, resume, shard, train
from tests import sparse
from tests.backends.conftest import options_of
from tests.support import dataset_for, eventually, is_alive, learnable, predict, write

X = learnable(seed=5)[1]
JOB = {"rounds": 12, "params": {"eta": 0.05, "max_bin": 16, "num_parallel_tree": 2}}


def workers_at(run, rounds):
    def pids():
        status = run.to_dict()
        found = [worker["pid"] for worker in status["workers"]]
        return status["rounds"] >= rounds and all(found) and found

    return eventually(pids)


def test_the_model_is_the_same_at_any_count_and_memory_is_exact(our_worker):
    dataset = dataset_for("multiclass", validation=0.2)
    one, four = (train(dataset, instances=n, rounds=5, yes=True, **our_worker) for n in (1, 4))
    assert predict(one, X) == pytest.approx(predict(four, X), abs=1e-5)
    assert all(use["sent_bytes"] for use in four.to_dict()["workers"])
    assert all(3e7 < use["peak_memory_bytes"] < 6e8 for use in four.to_dict()["workers"])


def test_censored_times_give_the_same_model_at_any_count(our_worker):
    times, x = learnable("regression", rows=600)
    frame = pl.DataFrame(x).with_columns(time=times, upper=times * np.resize([1, 2, np.inf], 600))
    options = {"label": "time", "label_upper": "upper", "validation": 0.2}
    dataset = shard(frame.sort("time"), order="keep", shards=2, **options)
    one, two = (train(dataset, instances=n, rounds=3, yes=True, **our_worker) for n in (1, 2))
    assert predict(one, X) == pytest.approx(predict(two, X), rel=1e-5)
    assert two.metrics == pytest.approx(one.metrics, rel=1e-5)
    assert "validation-aft-nloglik" in two.metrics


def test_categories_are_split_as_sets_and_weights_count(our_worker):
    """One split can part the odd letters from the even ones only if they are categories."""
    letters = list("abcdefgh") * 100
    truth = [float(ord(letter) % 2) for letter in letters]
    frame = pl.DataFrame(
        {"y": truth + [1 - t for t in truth], "letter": letters * 2, "w": [9] * 800 + [1] * 800}
    )
    dataset = shard(frame, shards=2, weight="w", task="regression")
    params = {"max_depth": 1, "eta": 1, "lambda": 0}
    run = train(dataset, instances=2, rounds=1, params=params, yes=True, **our_worker)
    predicted = gbdtlaunch.predict(run, frame.head(4)).to_pandas()["prediction"]
    assert predicted.tolist() == pytest.approx([0.9, 0.1, 0.9, 0.1], abs=1e-4)


@pytest.mark.slow
def test_a_script_keeps_the_intercept_of_a_parent_from_another_xgboost(request):
    """`make test-worker` runs this with the worker on XGBoost 3.0, which misreads 3.1's."""
    frame = pl.DataFrame({"y": [100.0, 102.0] * 20, "letter": list("ab") * 20})
    later = frame.with_columns(letter=pl.Series(list("cb") * 20))
    parent = train(frame, task="regression", rounds=2, shards=1)
    script = options_of("script", request)
    child = train(later, from_=parent, rounds=1, params={"eta": 0}, shards=1, yes=True, **script)
    before, after = (gbdtlaunch.predict(run, later) for run in (parent, child))
    assert after.to_polars().equals(before.to_polars())
    assert child.metrics["train-rmse"] == pytest.approx(before.scores["rmse"], abs=1e-4)
    booster = xgboost.Booster(model_file=child.model)
    assert booster.get_categories(export_to_arrow=True).to_arrow()[0][1].to_pylist() == list("abc")


@pytest.mark.slow
def test_a_script_gives_each_target_its_own_intercept(request):
    """`make test-worker` runs this with the worker on XGBoost 3.0, whose models hold only one."""
    frame = pl.DataFrame({"a": [0.5, 1.5] * 20, "b": [300.0, 100.0] * 20, "x": [0, 1] * 20})
    options = {"label": "a,b", "task": "regression", "shards": 2, "instances": 2, "rounds": 1}
    params, script = {"eta": 0.1, "lambda": 0}, options_of("script", request)
    run = train(frame, params=params, yes=True, **options, **script)
    predicted = gbdtlaunch.predict(run, frame.head(1)).to_dicts()
    assert predicted == [pytest.approx({"prediction_a": 0.95, "prediction_b": 210})]


@pytest.mark.slow
def test_sparse_rows_train_to_the_model_of_plain_xgboost(our_worker):
    matrix, labels = sparse.learnable()
    dataset = shard(write(sparse.as_libsvm(matrix, labels)), shards=2)
    run = train(dataset, instances=2, rounds=5, yes=True, **our_worker)
    ours = xgboost.Booster(model_file=run.model).inplace_predict(matrix)
    assert ours == pytest.approx(sparse.plain(matrix, labels, 5).inplace_predict(matrix), abs=1e-5)


@pytest.mark.slow
def test_the_offset_is_in_the_margin_of_training(our_worker):
    """Every row has two claims a year, so nothing is left to explain unless years are ignored."""
    years = np.tile([1, 2, 4, 8], 100)
    frame = pl.DataFrame({"claims": 2 * years, "log_years": np.log(years), "constant": 1.0})
    dataset = shard(frame, shards=2, task="regression", offset="log_years")
    params = {"objective": "count:poisson", "eta": 1}
    run = train(dataset, instances=2, rounds=20, params=params, yes=True, **our_worker)
    predicted = gbdtlaunch.predict(run, frame.head(4)).to_pandas()["prediction"]
    assert predicted.tolist() == pytest.approx([2, 4, 8, 16], rel=1e-3)


def test_ranking_learns_the_order_within_groups(our_worker):
    random = np.random.default_rng(0)
    grades, query = random.integers(4, size=1200), np.arange(1200) // 10
    frame = pl.DataFrame({"y": grades, "query": query, "hint": grades + random.random(1200)})
    dataset = shard(frame, shards=2, group="query", validation=0.2)
    run = train(dataset, instances=2, rounds=5, yes=True, **our_worker)
    assert list(run.metrics.values()) == pytest.approx([1, 1], abs=0.001)


@pytest.mark.usefixtures("eager_checkpoints")
def test_a_retry_goes_on_from_the_checkpoint_to_the_undisturbed_model(our_worker, held_after):
    dataset = dataset_for()
    calm = train(dataset, **JOB, yes=True, **our_worker)
    with held_after(5):
        run = train(dataset, instances=2, retries=1, detach=True, yes=True, **JOB, **our_worker)
        victim = workers_at(run, 5)[1]
        os.kill(victim, signal.SIGKILL)
    status = run.wait().to_dict()
    assert (status["resumed"], status["rounds"]) == (True, 12)
    assert f"worker 1 (pid {victim})" in " ".join(status["notices"])
    assert "going on from the checkpoint" in run.logs()
    assert xgboost.Booster(model_file=run.model).num_boosted_rounds() == 12
    assert predict(run, X) == pytest.approx(predict(calm, X), abs=1e-5)
    expected = calm.to_dict()["history"]["train-logloss"]
    assert status["history"]["train-logloss"] == pytest.approx(expected, abs=1e-5)


@pytest.mark.slow
@pytest.mark.usefixtures("eager_checkpoints")
def test_a_frozen_worker_is_named_and_the_run_resumes_on_another_count(our_worker, held_after):
    dataset = dataset_for()
    calm = train(dataset, **JOB, yes=True, **our_worker)
    options = {"heartbeat_timeout": 6, "detach": True, "yes": True}
    with held_after(5):
        run = train(dataset, instances=2, **options, **JOB, **our_worker)
        pids = workers_at(run, 5)
        os.kill(pids[1], signal.SIGSTOP)
    with pytest.raises(RunFailed, match=rf"worker 1 \(pid {pids[1]}\).* froze.*log ends: .*round"):
        run.wait()
    eventually(lambda: not any(map(is_alive, pids)))

    again = resume(run.id, instances=1, yes=True)
    status = again.to_dict()
    assert (again.id, status["instances"], status["resumed"]) == (run.id, 1, True)
    assert "going on from the checkpoint" in again.logs()
    assert predict(again, X) == pytest.approx(predict(calm, X), abs=1e-5)
    assert resume(run.id).to_dict()["seconds"] == status["seconds"]
