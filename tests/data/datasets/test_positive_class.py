"""A rare class is the positive one, and a run that is repeated keeps the class that it had."""

import shutil

import pytest

import gbdtlaunch
from gbdtlaunch import plan, shard
from tests.release.restored import restore
from tests.release.samples_4f1ee39 import SAMPLES
from tests.support import all_lines, refusal, write


def table(first="fraud", second="legit", rows_of_first=4, name="data.csv"):
    lines = [f"{first if n < rows_of_first else second},{n % 7},{n % 3}\n" for n in range(20)]
    return write("label,x,z\n" + "".join(lines), name)


@pytest.mark.parametrize(
    ("first", "second", "rows_of_first", "positive"),
    [
        ("fraud", "legit", 4, "fraud"),
        ("fraud", "legit", 5, "legit"),
        ("ham", "spam", 17, "spam"),
        ("F", "M", 4, "F"),
        ("F", "N", 4, "F"),
        ("no", "yes", 4, "yes"),
        ("false", "1", 4, "1"),
        ("-1", "1", 4, 1),
    ],
)
def test_a_named_class_under_a_quarter_is_positive(first, second, rows_of_first, positive):
    dataset = shard(table(first, second, rows_of_first), shards=1)
    ones = sum(line.startswith("1,") for line in all_lines(dataset))
    assert dataset.classes[1] == positive
    assert ones == (rows_of_first if positive == first else 20 - rows_of_first)


def test_numbers_that_are_read_as_text_keep_their_order():
    assert shard(table("1", "2"), categorical="label").classes == ["1", "2"]


def test_rows_of_weight_0_do_not_make_a_class_common():
    rows = ["fraud,1,1"] + ["legit,2,1"] * 5 + ["fraud,3,0"] * 5
    assert shard(write("\n".join(["label,x,w", *rows])), weight="w").classes[1] == "fraud"


@pytest.mark.parametrize(
    "params",
    [
        {"scale_pos_weight": 4},
        {"monotone_constraints": {"x": 1}},
        {"base_score": 0.2},
        {"eval_metric": "error@0.8"},
    ],
)
def test_a_parameter_that_depends_on_the_class_needs_it_named(params):
    assert "--positive fraud" in refusal(plan, shard(table()), params=params).remedy
    for positive in ("fraud", "legit"):
        assert plan(table(), positive=positive, params=params).dataset.classes[1] == positive
    assert plan(table("ham", "spam", 17), params=params).dataset.classes[1] == "spam"


def test_so_do_an_offset_and_a_searched_weight():
    assert "--positive" in refusal(shard, table(), offset="z").remedy
    space = {"scale_pos_weight": "1:9"}
    assert "--positive" in refusal(gbdtlaunch.tune, table(), validation=0.3, space=space).remedy


def test_a_saved_config_and_like_keep_the_class_on_a_table_where_it_is_common():
    run = gbdtlaunch.train(table(), rounds=1)
    other, dataset = table(rows_of_first=18, name="other.csv"), run.to_dict()["dataset"]
    assert plan(other, config=run.folder / "config.yaml").dataset.classes[1] == "fraud"
    assert shard(other, like=run).classes[1] == "fraud"
    shutil.rmtree(dataset)
    assert plan(config=run.folder / "config.yaml").dataset.location == dataset


def test_a_released_config_keeps_its_class_when_the_dataset_is_made_again(tmp_path, monkeypatch):
    run = gbdtlaunch.Run(restore(SAMPLES, tmp_path, monkeypatch)["runs"]["fraud-weighted"]["run"])
    shutil.rmtree("workspace/datasets")
    assert plan(config=run.folder / "config.yaml").dataset.classes == ["fraud", "legit"]
    assert shard("tables/fraud.csv").classes == ["legit", "fraud"]
