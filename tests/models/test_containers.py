"""A cell reads alike from a file, a frame, a dict and a request."""

import datetime
import random

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import gbdtlaunch
from gbdtlaunch.data.preprocess.cells.words import Dictionary
from tests.data.preprocess.support import categories, features, in_order, parquet
from tests.models.containers import CONTAINERS, as_text, assert_read_everywhere_as, model_of
from tests.support import refusal, slow_except, write

NAN = float("nan")
EUROPEAN = "y;amount;share;count\n1;45.500;0,5;1\n0;1.200;1,25;20\n"
ENGLISH = 'y,amount,share,count\n1,"45,500",0.5,1\n0,1.200,1.25,20\n'
WORDS = ["", "NA", "a;b", 'say "x", y', "007", "7", "12e45678", "Zürich"]


def draw_row(draw, mark, order):
    """The cells as a user with these habits writes them, and the features that they mean."""
    whole, part = draw.choice([7, 45, 45_500, 1_200_300]), draw.choice(["", "", "5", "500"])
    digits = draw.choice([f"{whole}", f"{whole:_}"]).replace("_", "," if mark == "." else ".")
    amount = digits + (part and mark + part)
    day = datetime.date(2024, draw.randint(1, 12), draw.choice([1, 3, 11, 25]))
    cells = {
        "amount": (draw.choice(["{}", "{}", " {} ", "${}"]).format(amount), f"{whole}.{part}"),
        "day": (
            day.strftime(draw.choice(["%F", "%Y%m%d", "%d %b %Y", order, order, order])),
            (day - datetime.date(1970, 1, 1)).days,
        ),
        "paid": draw.choice([("yes", 1), ("FALSE", 0), ("1", 1)]),
        "word": draw.choice([*zip(sorted(WORDS), range(9), strict=False), ("34e99999", NAN)]),
    }
    cells = {name: (None, NAN) if draw.random() < 0.1 else each for name, each in cells.items()}
    row = {name: cell for name, (cell, _) in cells.items()}
    return row | {"note": "x"}, [float(meaning) for _, meaning in cells.values()]


@pytest.mark.parametrize(
    ("mark", "order"), slow_except([(",", "%d.%m.%Y"), (".", "%m/%d/%Y")], ",")
)
def test_rows_written_as_training_was_mean_the_same_in_every_container(mark, order):
    day = datetime.date(2024, 1, 31).strftime(order)
    known = [{"y": "1", "amount": f"2{mark}5", "day": day, "paid": "yes", "word": w} for w in WORDS]
    known.append(known[0] | {"y": "0", "paid": "no", "word": None})
    model = model_of(write(as_text(known, ";")), not_missing=["NA"])
    draw = random.Random(0)
    for _ in range(8):
        drawn = [draw_row(draw, mark, order) for _ in range(draw.choice([1, 1, 2, 6]))]
        assert_read_everywhere_as(model, *map(list, zip(*drawn, strict=True)))


@pytest.mark.parametrize(
    ("training", "cells", "expected"),
    [
        (EUROPEAN, [["45.500", "1", "2"]], [[45500, 1, 2]]),
        (ENGLISH, [["45.500", "1", "2"]], [[45.5, 1, 2]]),
        # A column that had only whole numbers follows training's other columns.
        (EUROPEAN, [["1", "1", "2.500"]], [[1, 1, 2500]]),
        (ENGLISH, [["1", "1", "2,500"]], [[1, 1, 2500]]),
        # The rows show that they are no longer written as training's were.
        (EUROPEAN, [["45.500", "1", "2"], ["2.5", "1", "2"]], [[45.5, 1, 2], [2.5, 1, 2]]),
        (EUROPEAN, [["45.500", "0.5", "2"]], [[45.5, 0.5, 2]]),
        # Each column keeps its own mark.
        (
            "y;amount;share;count\n1;2,5;0.5;1\n0;1;1;2\n",
            [["45.500", "0.5", "2"]],
            [[45500, 0.5, 2]],
        ),
    ],
)
def test_a_number_that_reads_two_ways_is_settled_alike(training, cells, expected):
    rows = [dict(zip(["amount", "share", "count"], each, strict=True)) for each in cells]
    assert_read_everywhere_as(model_of(write(training)), rows, expected)


@pytest.mark.parametrize("cells", [{"amount": "1,500"}, {"day": "03/04/2024"}])
def test_a_cell_that_nothing_settles_is_refused_in_every_container(cells):
    model = model_of(write("y,amount,day\n1,5,2024-01-31\n0,7,2024-02-01\n"))
    for name, read in CONTAINERS.items():
        error = refusal(read, model, [{"amount": "5", "day": "2024-01-31"} | cells])
        assert "no other cell tells" in error.cause, name


def test_a_validation_file_and_a_later_table_are_read_as_predict_reads_them():
    later = write("y\tamount\tshare\tcount\n1\t45.500\t1\t2\n0\t7\t1\t2\n", "later.tsv")
    dataset = in_order(write(EUROPEAN), validation=later)
    [shard] = dataset.to_dict()["validation"]
    assert np.loadtxt(shard["uri"], delimiter=",")[:, 1].tolist() == [45500, 7]
    assert features(in_order(later, like=dataset)) == [[45500, 1, 2], [7, 1, 2]]


def test_a_label_is_scored_in_the_decimal_mark_of_training():
    model = model_of(write("price;a\n45.500;1\n1.200;2\n7.300;3\n"), decimal=",")
    for table in (write("price\ta\n45.500\t1\n", "new.tsv"), [{"price": "45.500", "a": 1}]):
        assert model.predict(table).scores["rmse"] == pytest.approx(45500)


def test_a_released_model_reads_cells_as_it_did():
    model = model_of(write(EUROPEAN), released=True)
    row = {"amount": "45.500", "share": "1", "count": "2"}
    found = {name: read(model, [row])[0, 0] for name, read in CONTAINERS.items()}
    assert [found[name] for name in ("dicts", "semicolons", "pandas")] == [45500, 45500, 45.5]
    assert Dictionary(["12e45678"], rules=2).loose_code("34e99999") == 0


def test_a_quoted_empty_string_keeps_its_category_and_a_bare_cell_is_missing():
    model = model_of(parquet({"note": ["", "a", None, "a"], "n": [1, 2, 3, 4]}))
    rows = [{"note": note, "n": "1"} for note in ("", None, "a")]
    assert_read_everywhere_as(model, rows, [[0, 1], [NAN, 1], [1, 1]])
    padded = write('n, note\n1, ""\n1,\n', "padded.csv")
    np.testing.assert_array_equal(model.transform(padded).to_numpy()[:, 0], [0, NAN])


@pytest.mark.parametrize("options", [{}, {"where": "y >= 0"}])
def test_training_has_the_empty_category_only_if_its_file_tells_it_from_a_missing_cell(options):
    both = in_order(write('y,note\n1,""\n0,\n1,a\n'), **options)
    assert (categories(both), features(both)) == ({"note": ["", "a"]}, [[0], [None], [1]])
    all_quoted = in_order(write('"y","note"\n"1",""\n"0","a"\n'), **options)
    assert features(all_quoted) == [[None], [0]]


@pytest.mark.parametrize(
    ("known", "word", "code"),
    [
        (["12e45678", "ab12cd34"], "34e99999", None),  # both overflow
        (["00000000", "ab12cd34"], "0e123456", None),
        (["00001e03", "ab12cd34"], "00001000", None),
        (["100000", "7"], "1e+05", 0),  # as R writes it
        (["0.00001", "7"], "1e-05", 0),
        (["F", "M"], "N", None),
        (["0", "1", "a"], "f", None),
        (["N", "U", "Y"], "true", 2),
        (["false", "true"], "T", 1),
    ],
)
def test_an_unseen_word_matches_only_a_category_that_is_surely_the_same_value(known, word, code):
    assert Dictionary(known).loose_code(word) == code


def stored(matrix):
    return [dict(zip(row.indices.tolist(), row.data.tolist(), strict=True)) for row in matrix]


DENSE = np.array([[0, 1, 2, 0], [3, 0, 0, 0], [0, 0, 0, 4], [0, 0, 0, 0]], float)
SPARSE_FORMS = {
    "dicts of lists": lambda: [{"features": row} for row in DENSE.tolist()],
    "a frame of lists": lambda: pl.DataFrame({"features": DENSE.tolist()}),
    "a frame of arrays": lambda: pd.DataFrame({"features": list(DENSE)}),
    "libsvm with zeros": lambda: write(
        "".join("0 " + " ".join(f"{n}:{v}" for n, v in enumerate(row)) + "\n" for row in DENSE),
        "new.libsvm",
    ),
    "BSR": lambda: sparse.bsr_matrix(DENSE, blocksize=(2, 2)),
    "BSR made CSR": lambda: sparse.bsr_matrix(DENSE, blocksize=(2, 2)).tocsr(),
    **{
        kind: lambda kind=kind: sparse.csr_array(DENSE).asformat(kind)
        for kind in ("csc", "coo", "dia", "lil", "dok")
    },
}


def test_a_zero_is_absent_in_every_form_if_training_stored_none():
    model = model_of((sparse.csr_matrix(DENSE), [0, 1, 0, 1]))
    for name, form in SPARSE_FORMS.items():
        assert stored(model.transform(form())) == stored(sparse.csr_matrix(DENSE)), name


def test_a_dense_row_keeps_a_zero_only_where_training_stored_one():
    model = model_of(write("1 0:0 1:5\n0 0:2 2:7\n", "train.libsvm"))
    rows = [{"features": [0, 5, 0]}, {"features": [None, 0, 7]}, {"features": {0: 0, 1: 0}}]
    assert stored(model.transform(rows)) == [{0: 0, 1: 5}, {2: 7}, {0: 0, 1: 0}]


def test_the_zeros_of_a_validation_file_do_not_count_as_trainings():
    held_out = write("1 0:0 1:5\n", "held.libsvm")
    dataset = gbdtlaunch.shard(write("1 1:5\n0 0:2\n", "a.libsvm"), validation=held_out, shards=1)
    assert dataset.manifest.encoding.inputs[0].stored_zeros == []
