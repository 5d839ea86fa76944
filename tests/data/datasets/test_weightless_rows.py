"""Rows of weight 0 decide neither the task, nor the classes, nor which columns are features."""

import pandas as pd
import pytest

import gbdtlaunch
from tests.data.preprocess.support import categories, in_order, noted
from tests.support import refusal, write


def table(labels, weight=1, **columns):
    rows = range(len(labels))
    return pd.DataFrame({"label": labels, "w": weight, "x": [n % 7 for n in rows]} | columns)


@pytest.mark.parametrize(
    ("labels", "junk"),
    [
        ([0, 1] * 20, [-1, 2]),
        ([0, 1, 2] * 20, [0.5]),
        ([1, 2, 3] * 20, list(range(100, 130))),
        (["fraud"] * 5 + ["legit"] * 35, ["unknown"] * 9 + ["fraud"] * 40),
    ],
)
def test_they_change_neither_the_task_nor_the_classes(labels, junk):
    clean = in_order(table(labels), weight="w")
    rows = pd.concat([table(labels), table(junk, 0)], ignore_index=True)
    padded = in_order(rows, weight="w")
    assert in_order(rows, like=padded).classes == clean.classes
    assert (padded.manifest.task, padded.classes) == (clean.manifest.task, clean.classes)
    assert noted(padded, "Only rows of weight 0 have the label")


def test_a_label_that_only_they_have_does_not_change_the_model():
    clean = table([int(n % 7 > 3) for n in range(60)])
    padded = pd.concat([table([-1] * 9, 0), clean], ignore_index=True)
    runs = [gbdtlaunch.train(each, weight="w", rounds=2, shards=1) for each in (clean, padded)]
    first, second = (gbdtlaunch.predict(run, clean).to_dicts() for run in runs)
    assert first == second


def test_a_class_that_validation_weighs_is_kept():
    train = pd.concat([table([0, 1] * 9), table([2], 0)], ignore_index=True)
    assert in_order(train, validation=table([0, 1, 2]), weight="w").classes == [0, 1, 2]


def test_one_class_with_a_weight_is_nothing_to_learn():
    rows = pd.concat([table([0] * 9), table([1] * 9, 0)], ignore_index=True)
    assert "nothing to learn" in refusal(in_order, rows, weight="w").cause


@pytest.mark.parametrize("junk", [100, 10_100])
@pytest.mark.parametrize("spelling", [{}, {"sep": ";", "decimal": ","}])
def test_they_do_not_make_categories_look_like_ids(junk, spelling):
    clean = table([0, 1] * 20, 0.5, shop=["a", "b"] * 20)
    rows = pd.concat([clean, table([0] * junk, 0.0, shop=[f"s{n}" for n in range(junk)])])
    dataset = in_order(write(rows.to_csv(index=False, **spelling)), weight="w")
    assert categories(dataset) == {"shop": ["a", "b"]}


def test_they_do_not_make_ids_look_like_features():
    clean = table([0, 1] * 20, name=[f"n{n}" for n in range(40)], id=range(40))
    rows = pd.concat([clean, table([0] * 99, 0, name="none", id=0)], ignore_index=True)
    assert in_order(rows, weight="w").features == in_order(clean, weight="w").features == ["x"]
