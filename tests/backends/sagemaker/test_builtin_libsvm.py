"""The built-in algorithm misreads loose libsvm without a word, so its shards must be strict."""

import re
from pathlib import Path

import numpy as np
import pytest
import xgboost

import gbdtlaunch
from gbdtlaunch.data.datasets.sharding import build
from gbdtlaunch.data.datasets.shards.conversion import LibsvmConversion
from gbdtlaunch.store.folder import Folder
from tests.backends.sagemaker.fake import container
from tests.backends.sagemaker.fixtures import STACK
from tests.data.preprocess.support import in_order
from tests.sparse import as_dense, as_libsvm, learnable, plain, stored
from tests.support import refusal, shard_lines, write

pytestmark = pytest.mark.filterwarnings("ignore:.*Text file input")
BUILT_IN = {"backend": "sagemaker", "stack": STACK, "mode": "builtin"}


def converted(dataset):
    return build(LibsvmConversion(dataset), Folder(Path("converted").absolute()))


def as_read(text):
    return container.read_channel(Path(write(text, "channel/part")).parent, False, "text/libsvm")


def test_the_fake_misreads_as_the_real_one_does():
    rows = as_read("1:2 0:1 1:nan\nred 0:red 2:inf\n0:3 1:0\n")
    assert rows.get_label().tolist() == [1, 0, 0]
    assert rows.get_weight().tolist()[:2] == [2, 3]
    np.testing.assert_array_equal(
        as_dense(rows.get_data()), [[1, 0, np.nan], [0, np.nan, 0], [np.nan, 0, np.nan]]
    )
    for top in ("1\t0:1 1:1\n", "1 0:1 1:1 \n", "# note\n", "\n", "1,2 0:1\n"):
        with pytest.raises(container.UserError):
            as_read(top + "0 0:1 1:1\n")


def test_lines_are_strict_and_keep_weights_queries_and_zeros():
    text = "# note\n+1:2 qid:7  3:0\t1:nan 2:1.18 \r\n0:2 qid:7\n2:0.5 qid:5 3:-1e-7\n"
    dataset = in_order(write(text))
    assert shard_lines(libsvm := converted(dataset)) == [
        ["2:0.5 qid:0 3:-1e-7", "1:2 qid:1 2:1.18 3:0", "0:2 qid:1"]
    ]
    assert stored(libsvm) == stored(dataset)


def test_every_shard_has_one_width_and_no_cell_changes():
    dataset = gbdtlaunch.shard(learnable(), shards=4, validation=0.1, seed=1)
    libsvm = converted(dataset)
    for lines in shard_lines(libsvm):
        assert all(re.fullmatch(r"[01]( \d+:[\d.]+)* 40:0", line) for line in lines)
    assert stored(libsvm) == stored(dataset)


def test_what_it_would_misread_in_ranking_is_refused(aws):
    lines = "".join(f"{n % 3}{{0}} qid:{n // 3} 0:{n}\n" for n in range(12))
    options = {"instances": 2, "shards": 2, **BUILT_IN}
    assert refusal(gbdtlaunch.plan, write(lines.format(":2")), **options).place == "--weight"
    table = write(lines.format(""), "plain.svm")
    assert refusal(gbdtlaunch.plan, table, factor=2, **options).place == "--factor"
    stopping = {"validation": 0.5, "params": {"early_stopping_rounds": 2}}
    assert "break ties" in refusal(gbdtlaunch.plan, table, **stopping, **options).cause
    [channel] = gbdtlaunch.plan(table, **options).request["InputDataConfig"]
    assert channel["ContentType"] == "text/libsvm"


@pytest.mark.slow
def test_its_ranking_scores_which_follow_the_order_of_the_rows_are_not_reported(aws):
    best_first = write("".join(f"{2 - n % 3} qid:{n // 3} 0:1\n" for n in range(12)))
    run = gbdtlaunch.train(best_first, shards=1, rounds=1, yes=True, **BUILT_IN)
    assert "train-ndcg:1.00000" in run.logs()
    assert (run.state, run.metrics, run.status().history) == ("completed", {}, {})


@pytest.mark.slow
def test_hosts_of_different_widths_train_xgboosts_own_model(aws):
    matrix, labels = learnable()
    weights = 1 + np.arange(len(labels)) % 3
    table = write(as_libsvm(matrix, map("{}:{}".format, labels, weights)))
    options = {"instances": 2, "shards": 2, "rounds": 5, "params": {"base_score": 0.5}}
    run = gbdtlaunch.train(table, yes=True, **options, **BUILT_IN)
    assert "csv_weights" not in aws.job.request["HyperParameters"]
    assert xgboost.Booster(model_file=run.model).num_features() == matrix.shape[1]
    expected = plain(matrix, labels, 5, weights, base_score=0.5).inplace_predict(matrix)
    scored = gbdtlaunch.predict(run, table).to_polars()["probability_1"]
    np.testing.assert_allclose(scored, expected, atol=1e-5)
