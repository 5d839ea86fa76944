"""A plan's estimate against the peak memory of real workers, and of AWS's container."""

import subprocess
import sys
from functools import cache

import numpy as np
import pytest

from gbdtlaunch import plan, shard, train
from gbdtlaunch.jobs.estimates.memory import _LIBRARIES, peak_memory
from tests.support import dataset_for, learnable, write_table

MIB = 2**20


def noisy(classes, rows=10_000):
    labels, x = learnable("regression", rows, features=10)
    labels = np.log(labels) + np.random.default_rng(1).normal(scale=0.3, size=rows)
    if classes:
        labels = np.digitize(labels, np.quantile(labels, np.arange(1, classes) / classes))
    return shard(write_table(labels, x), task="multiclass" if classes else "regression")


@pytest.mark.parametrize(
    ("classes", "rounds", "params"),
    [
        (None, 2, {"max_depth": 0}),
        (None, 2, {"max_depth": 0, "grow_policy": "lossguide", "max_leaves": 2000}),
        (None, 2, {"max_depth": 0, "max_cached_hist_node": 1024}),
        (20, 1, {"max_depth": 0}),
        (4, 1, {"max_depth": 0, "multi_strategy": "multi_output_tree", "max_bin": 64}),
    ],
)
def test_deep_trees_take_about_the_memory_that_was_planned(classes, rounds, params):
    dataset = noisy(classes)
    job = {"rounds": rounds, "params": params, "threads": 1}
    [worker] = train(dataset, **job).to_dict()["workers"]
    estimate = plan(dataset, **job).peak_memory_bytes
    assert estimate == pytest.approx(worker["peak_memory_bytes"] + spared_by_libraries(), rel=0.25)


@cache
def spared_by_libraries():
    """The estimate allows for the libraries of XGBoost 3.2, and newer ones load less."""
    script = (
        "import sys, psutil; sys.modules.update(sklearn=None, pandas=None); "
        "import pyarrow, xgboost; print(psutil.Process().memory_info().rss)"
    )
    return max(0, _LIBRARIES - int(subprocess.check_output([sys.executable, "-c", script])))


def estimate(dataset, builtin=False, rounds=2, params=None, **shape):
    """For the Dataset's job, had it this shape."""
    record = plan(dataset, rounds=rounds, params=params or {}, threads=1).record
    resources = record.resources.model_copy(update={"is_builtin": builtin})
    return peak_memory(record.workload.model_copy(update=shape), resources)


@pytest.mark.parametrize(
    ("rows", "features", "outputs", "method", "measured_mib"),
    [
        (100, 5, 1, "hist", 291),
        (500_000, 10, 40, "hist", 655),
        (1_500_000, 5, 10, "hist", 659),
        (3_000_000, 5, 1, "hist", 600),
        (100_000, 200, 1, "hist", 615),
        (600_000, 28, 1, "hist", 485),
        (600_000, 28, 1, "approx", 595),
        (600_000, 28, 1, "exact", 546),
        (60_000, 784, 10, "hist", 1065),
    ],
)
def test_the_builtin_algorithm_is_estimated_as_its_container_was_measured(
    rows, features, outputs, method, measured_mib
):
    shape = {"rows": rows, "features": features, "bins": 256 * features, "method": method}
    found = estimate(dataset_for(rows=200), True, outputs=outputs, trees=outputs, **shape)
    assert found.value / MIB == pytest.approx(measured_mib, rel=0.2)


def test_the_model_of_many_deep_trees_counts_but_is_no_ground_for_refusal():
    """A worker was measured at 530 MiB on this shape, most of it the model and its copies."""
    dataset, params = dataset_for("regression"), {"max_depth": 0, "max_bin": 16}
    found = estimate(dataset, rounds=60, params=params, rows=50_000)
    assert found.value / MIB == pytest.approx(530, rel=0.25)
    assert found.low == estimate(dataset, rounds=1, params=params, rows=50_000).low


def test_features_of_few_values_cannot_grow_a_deep_tree():
    labels, x = learnable("regression")
    dataset = shard(write_table(labels, x > 0))
    deep, shallow = (
        estimate(dataset, params={"max_depth": depth}, rows=10**6).value for depth in (0, 6)
    )
    assert deep == pytest.approx(shallow, rel=0.01)


def test_missing_values_let_constant_features_grow_a_deep_tree():
    labels, x = learnable("regression", features=20)
    dataset = shard(write_table(labels, np.where(x > 0, 1, np.nan)))
    deep, shallow = (
        estimate(dataset, params={"max_depth": depth}, rows=10**6).value for depth in (0, 6)
    )
    assert deep > 1.5 * shallow


def test_a_tree_that_can_never_split_is_estimated_as_a_stump():
    dataset = dataset_for(rows=200)
    barred = estimate(dataset, params={"min_child_weight": 1e38, "max_depth": 0})
    assert barred.value == pytest.approx(estimate(dataset, params={"max_depth": 1}).value, rel=0.01)
