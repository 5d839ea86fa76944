"""libsvm files, scipy matrices and Spark's sparse vectors become shards of their stored cells."""

import gzip
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

from gbdtlaunch import plan, shard
from tests.data.preprocess.support import in_order, noted, parquet, replayed
from tests.sparse import as_csr, as_libsvm, learnable, stored
from tests.support import refusal, write

TEXT = "1 0:0 3:1.5\n-1\n+1 2:4 1:-2 3:nan\n"
ROWS = [(1, {0: 0, 3: 1.5}), (0, {}), (1, {1: -2, 2: 4})]
N = np.nan
MATRIX = as_csr([[0, N, N, 1.5], [N, N, N, N], [N, -2, 4, N]])


def spark(indices, values, size=4):
    return {"type": 0, "size": size, "indices": indices, "values": values}


def dense(*values):
    return {"type": 1, "size": None, "indices": None, "values": list(values)}


def folder():
    write(TEXT[:12], "parts/part-0")
    write(gzip.compress(TEXT[12:15].encode()), "parts/part-1.gz")
    write(TEXT[15:], "parts/part-2.svm")
    write("", "parts/_SUCCESS")
    return "parts"


def spark_table():
    vectors = [spark([0, 3], [0, 1.5]), spark([], []), spark([2, 1], [4.0, -2.0])]
    return pa.table({"label": [1, -1, 1], "features": vectors})


@pytest.mark.parametrize(
    "source",
    [
        lambda: write(TEXT, "rows.txt"),
        folder,
        lambda: (MATRIX, np.array([1, -1, 1])),
        lambda: (sparse.csc_matrix(MATRIX), [1, -1, 1]),
        lambda: [(MATRIX[:1].tocoo(), pd.Series([1])), (MATRIX[1:], [-1, 1])],
        spark_table,
    ],
)
def test_an_absent_cell_is_missing_and_a_stored_zero_is_zero(source):
    dataset = in_order(source())
    assert stored(dataset) == ROWS
    assert (dataset.classes, len(dataset.features)) == ([-1, 1], 4)
    assert dataset.manifest.sparsity.cells == 4
    assert noted(dataset, "An absent cell is missing")


def test_the_labels_of_a_matrix_may_be_given_as_the_label():
    assert stored(in_order(MATRIX, label=np.array([1, -1, 1]))) == ROWS


def test_indices_are_as_written_and_the_widest_file_sets_the_width():
    dataset = in_order(write("1 1:5 2:6\n0 2:7\n"), validation=write("0 4:1\n", "held.svm"))
    assert stored(dataset) == [(1, {1: 5, 2: 6}), (0, {2: 7})]
    assert (stored(dataset, "validation"), len(dataset.features)) == ([(0, {4: 1})], 5)


def test_weights_and_query_ids_play_their_parts_unasked():
    table = write("2:3 qid:9 0:1\n1:0.5 qid:4 0:2\n0:3 qid:9 1:3\n")
    ranking = in_order(table)
    assert ranking.task == "ranking"
    assert stored(ranking) == [(1, 0.5, 0, {0: 2}), (2, 3, 1, {0: 1}), (0, 3, 1, {1: 3})]
    assert stored(in_order(table, task="regression"))[0] == (2, 3, {0: 1})
    assert stored(in_order(table, drop="weight,qid"))[0] == (2, {0: 1})
    assert stored(in_order(table, task="regression", weight="qid"))[0] == (2, 9, {0: 1})
    held = in_order(table, task="regression", split_group="qid", validation=0.3)
    sides = sorted([stored(held), stored(held, "validation")], key=len)
    assert sides == [[(1, 0.5, {0: 2})], [(2, 3, {0: 1}), (0, 3, {1: 3})]]


def test_other_columns_join_a_sparse_one():
    columns = pd.DataFrame({"y": ["b", "a", "b"], "w": [1, 2, 3], "x": [0, N, 7], "c": list("uvu")})
    dataset = in_order((MATRIX, columns), weight="w")
    assert dataset.features[:3] == ["x", "c", "features_0"]
    assert stored(dataset)[:2] == [(1, 1, {0: 0, 1: 0, 2: 0, 5: 1.5}), (0, 2, {1: 1})]


def test_one_sparse_vector_makes_sparks_column_sparse():
    dataset = in_order(parquet({"v": [dense(1.0, 0.0, 3.0, 4.0), spark([2], [5.0]), None]}))
    assert stored(dataset) == [(0, {0: 1, 1: 0, 2: 3, 3: 4}), (1, {2: 5}), (0, {})]


def test_after_training_on_dense_vectors_an_absent_element_is_zero():
    vectors = pa.array([dense(1.0, 0.0, 3.0, 4.0)] * 2 + [spark([2], [5.0])])
    dataset = in_order(parquet({"v": vectors[:2]}))
    assert not dataset.manifest.encoding.is_sparse
    assert replayed(dataset, parquet({"v": vectors[2:]}, "new.parquet"))[0] == [[0, 0, 5, 0]]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("1 3:red", "the value in '3:red' is not a number"),
        ("1 3:1 4", "'4' is not an index"),
        ("1 -3:1", "'-3:1' is not an index"),
        ("1 3:", "'3:' is not an index"),
        ("yes 3:1", "the label 'yes' is not a number"),
        ("1,2 3:1", "one label"),
        ("nan 3:1", "the label is missing"),
        ("1:2 3:1", "has a weight, and the file's first row has none"),
        ("1 qid:2 3:1", "has a qid"),
        ("1 3:1 2:1 3:2", "index 3 is given twice"),
        ("1 2:1 3:-inf", "index 3 has a value that is infinite"),
        ("1 16777216:1", "past the limit"),
    ],
)
def test_a_malformed_line_is_named_by_file_and_line(small_splits, line, words):
    good = "1 0:1\n0 1:1\n" * 50
    table = write(f"# made by hand\n{good}\n{line}\n{good}", "rows.txt")
    refused = refusal(shard, table)
    assert refused.place.startswith("rows.txt, line 103")
    assert words in f"{refused.cause} {refused.remedy}"
    dataset = shard(table, bad_rows="skip", shards=2)
    assert dataset.rows == 200
    assert '"line": 103' in Path(dataset.location, "rejected.jsonl").read_text()


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        (MATRIX, {}, "features and no label"),
        ((MATRIX, [1, 0]), {}, "2 labels for 3 rows"),
        ((MATRIX, np.ones((3, 2, 2))), {}, "labels cannot be read"),
        ((MATRIX * 1j, [1, 0, 1]), {}, "real numbers"),
        ((MATRIX, [1, 0, 1]), {"shard_format": "csv"}, "sparse"),
        (pa.table({"y": [0, 1], "v": [spark([4], [1.0])] * 2}), {}, "does not have 4 elements"),
    ],
)
def test_what_cannot_be_sharded_is_refused(source, options, words):
    assert words in str(refusal(shard, source, **options))


def test_experts_are_refused():
    assert refusal(plan, write(TEXT), instances=1, experts=2).place == "--experts 2"


def test_shards_do_not_depend_on_the_source_or_on_how_it_is_split(request):
    matrix, labels = learnable()
    whole = shard((matrix, labels), shards=4, validation=0.2)
    request.getfixturevalue("small_splits")
    split = shard(write(as_libsvm(matrix, labels)), shards=4, validation=0.2)
    assert split.manifest.shards == whole.manifest.shards


def test_steps_and_splits_keep_rows_sparse():
    table = write(TEXT * 2 + "-1 2:9\n")
    assert stored(in_order(table, dedup=True)) == [*ROWS, (0, {2: 9})]
    held = in_order(write("1 qid:1 0:0\n0 qid:1 1:1\n1 qid:2 2:2\n"), task="binary",
                    validation_where="qid = 2")  # fmt: skip
    assert (stored(held), stored(held, "validation")) == (
        [(1, {0: 0}), (0, {1: 1})],
        [(1, {2: 2})],
    )


def test_a_million_features_cost_little_to_shard():
    table = write("".join(f"{n % 2} {n}:1 {999_999 - n}:2\n" for n in range(2000)))
    shard(write(TEXT, "first.txt"), shards=1)  # so that imports are not counted
    tracemalloc.start()
    try:
        dataset = shard(table, shards=2)
        assert "1,000,000 features, with 4,000 stored cells" in str(dataset)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 100e6
    sizes = {path.name: path.stat().st_size for path in Path(dataset.location).rglob("*.*")}
    sample = sizes.pop("sample.npz")  # for drift; of so small a table, it has every row
    assert sample < sum(sizes.values()) < 60_000


def test_labels_may_be_a_matrix_of_one_column():
    assert stored(in_order((MATRIX, np.array([[1], [0], [1]])))) == ROWS
