"""Categories and ids are fitted on the rows that are trained on, however files spell them."""

import numpy as np
import polars as pl
import pytest

import gbdtlaunch
from gbdtlaunch.data.preprocess import ids
from tests.data.preprocess.support import categories, floats, in_order, noted
from tests.support import write


def shops(rows=120):
    """Many shops have one row, so that any split holds some out."""
    row = np.arange(rows)
    shop = [f"s{n % 4 if n % 3 else n}" for n in row]
    return pl.DataFrame({"label": row % 5 / 2, "shop": shop, "row": row / 1})


@pytest.mark.parametrize(
    "split",
    [
        {"validation": 0.3},
        {"validation": 0.3, "split_by": "row"},
        {"validation": 0.3, "split_group": "shop"},
        {"validation_where": "row > 80"},
        {"validation": shops(150)[120:]},
    ],
    ids=["random", "time", "entity", "condition", "file"],
)
def test_a_category_of_held_out_rows_alone_is_missing(split, small_splits):
    dataset, names = in_order(write(shops().write_csv()), **split), shops(150)["shop"]
    trained = sorted({names[int(row)] for row in floats(dataset)[:, 2]})
    assert dataset.manifest.encoding.inputs[0].categories == trained
    _, codes, rows = floats(dataset, "validation").T
    expected = [trained.index(n) if n in trained else np.nan for n in names[rows.astype(int)]]
    np.testing.assert_array_equal(codes, expected)
    assert np.isnan(codes).any()


def test_like_gives_new_codes_to_training_rows_alone():
    first = in_order(write("label,shop\n0,a\n1,b\n", "first.csv"))
    held = write("label,shop\n0,c\n1,d\n", "held.csv")
    later = in_order(write("label,shop\n0,a\n1,d\n"), like=first, validation=held)
    np.testing.assert_array_equal(floats(later, "validation")[:, 1], [np.nan, 2])
    assert "Column 'shop' gets 1 new code, for 'd'." in later.notices


@pytest.mark.parametrize("options", [{}, {"min_count": 2}, {"where": "label < 9"}])
@pytest.mark.parametrize(
    ("second", "expected"), [("1.0 2.0", [0, 1, 0, 1]), ("1.0 1", [0, 2, 1, 0])]
)
def test_spellings_of_a_number_are_one_category_unless_a_file_has_both(second, expected, options):
    files = [write("label,s\n0,1\n1,2\n", "a.csv")]
    files.append(write("label,s\n0,{}\n1,{}\n".format(*second.split()), "b.csv"))
    if "min_count" in options and expected != [0, 1, 0, 1]:
        options = {"min_count": 1}
    dataset = in_order(files, categorical="s", **options)
    assert floats(dataset)[:, 1].tolist() == expected
    assert bool(noted(dataset, "'1.0' as '1'")) == (second == "1.0 2.0")


def test_letters_of_one_truth_value_in_different_files_stay_apart():
    files = [write(f"label,s\n0,{s}\n1,M\n", f"{s}.csv") for s in "FN"]
    assert in_order(files).manifest.encoding.inputs[0].categories == ["F", "M", "N"]


def test_a_validation_file_is_matched_by_value():
    held = write("label,s\n0,2.0\n1,\n1,1.0\n", "held.csv")
    dataset = in_order(write("label,s\n0,1\n1,2\n"), validation=held, categorical="s")
    np.testing.assert_array_equal(floats(dataset, "validation")[:, 1], [1, np.nan, 0])


@pytest.mark.parametrize(("second", "groups"), [("1.0 2.0", 2), ("1.0 1", 3)])
def test_ranking_groups_follow_the_same_rule(second, groups):
    files = [write("label,q,x\n0,1,5\n1,2,6\n", "a.csv")]
    files.append(write("label,q,x\n1,{},7\n0,{},8\n".format(*second.split()), "b.csv"))
    assert len(set(floats(in_order(files, group="q"))[:, 1])) == groups


@pytest.mark.parametrize("options", [{}, {"min_count": 3}, {"group": "q"}])
def test_rows_of_weight_0_change_no_encoding(options, small_splits):
    random, rows = np.random.default_rng(0), 400
    query = random.integers(0, 60, rows)
    is_junk = query % 4 == 0
    user = random.integers(0, 30, rows) + 20 * is_junk
    table = pl.DataFrame(
        {
            "label": np.where(is_junk, 30, user % 3 + random.integers(0, 2, rows)),
            "w": np.where(is_junk, 0, 1 + query % 3),
            "q": query,
            "user": user,
            "device": user // 2,
            "shop": [f"s{n}" for n in user],
        }
    )
    options = {"types": {"user": "target", "device": "count"}, "weight": "w", **options}
    options |= {} if "group" in options else {"task": "regression"}
    clean, padded = (
        in_order(write(each.write_csv()), **options) for each in (table.filter(~is_junk), table)
    )
    assert categories(clean) == categories(padded)
    assert ids.are_equal(*(ids.unpack(each.id_tables()) for each in (clean, padded)))
    kept = floats(padded)[floats(padded)[:, 1] > 0]
    np.testing.assert_array_equal(kept[:, -3:], floats(clean)[:, -3:])


def test_a_column_that_only_held_out_rows_fill_can_be_trained_on():
    held = write("label,x,shop\n0,1,a\n1,2,a\n1,2,a\n", "held.csv")
    run = gbdtlaunch.train(write("label,x,shop\n0,1,\n1,2,\n"), validation=held, rounds=1)
    loss = gbdtlaunch.predict(run, held).scores["logloss"]
    assert loss == pytest.approx(run.metrics["validation-logloss"])
