"""One Dataset gives one model, however many workers train it."""

import numpy as np
import pytest

from gbdtlaunch import shard, train
from tests.support import learnable, predict, write_table


def assert_same_at(counts, dataset, features, **options):
    runs = [train(dataset, instances=count, **options) for count in counts]
    expected = predict(runs[0], features)
    assert np.ptp(expected) > 0.1
    for run in runs[1:]:
        difference = np.abs(predict(run, features) - expected)
        assert (difference <= 1e-5 * np.maximum(1, np.abs(expected))).all()
        assert run.metrics == pytest.approx(runs[0].metrics, rel=1e-5)
    return runs[-1]


@pytest.mark.slow
@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_predictions_agree_at_1_2_4_and_8_instances(task):
    """More rows than the sample holds, sorted so that no two workers see alike."""
    labels, x = learnable(task, rows=90_000, features=6)
    x[:, 3] = np.round(x[:, 3] * 3)
    order = np.lexsort([x[:, 0], labels])
    labels, x = labels[order], x[order]
    x[:5000:3, 1] = np.nan  # on one worker alone
    dataset = shard(write_table(labels, x), shards=8, order="keep", validation=0.1)
    params = {"colsample_bytree": 0.8, "colsample_bynode": 0.8, "seed": 5}
    assert_same_at([1, 2, 4, 8], dataset, x, rounds=15, params=params)


@pytest.mark.slow
def test_what_a_sample_would_miss_is_learned_at_any_count():
    random = np.random.default_rng(0)
    rows = 1_000_000
    x = np.zeros((rows, 4), np.float32)
    x[:, 1] = 2 * random.integers(0, 2, rows)
    x[:, 2] = np.nan
    flagged, between, low, high, tail = random.choice(rows, (5, 20), replace=False)
    x[flagged, 0] = 1
    x[between, 1] = 1
    x[low, 2], x[high, 2] = random.uniform(0, 1, 20), random.uniform(2, 3, 20)
    # Mostly zero, and with more distinct values than there are bins.
    x[:: rows // 2000, 3] = random.uniform(10, 20, 2000)
    x[tail, 3] = 0.5
    labels = np.zeros(rows)
    labels[np.concatenate([flagged, between, high, tail])] = 10

    dataset = shard(write_table(labels, x), shards=8, task="regression")
    rare = np.concatenate([flagged, between, low, high, np.arange(1000)])
    run = assert_same_at([1, 4], dataset, x[np.append(rare, tail)], rounds=12, params={"eta": 0.7})
    np.testing.assert_allclose(predict(run, x[rare]), labels[rare], atol=0.5)
    # These share a bin with the lowest few of the 2,000, and not with the zeros.
    assert (predict(run, x[tail]) > 7).all()
