"""`like` prepares a new table with the roles and encodings of an earlier one."""

import os
import shutil

import polars as pl
import pytest

from gbdtlaunch import shard
from tests.support import all_lines, refusal, write

FIRST = """\
ref,town,zip,day,price,w,kind
a1,Oslo,007,25/01/2024,"1,5",1,cat
a2,Bern,A1,26/01/2024,?,2,dog
a3,Oslo,007,27/01/2024,"2,25",1,emu
a4,Rome,A1,28/01/2024,"3,5",1,cat
"""
HEADER = "ref,town,zip,day,price,w,kind\n"
ROW = "b1,Oslo,007,25/01/2024,1,1,cat\n"
OPTIONS = {"label": "kind", "weight": "w", "drop": "ref", "missing": "?", "shards": 1}


@pytest.fixture
def first():
    return shard(write(FIRST, "first.csv"), order="keep", **OPTIONS)


def like(first, content, **options):
    return shard(write(content), like=first, shards=1, order="keep", **options)


def categories(dataset):
    return {c.name: c.categories for c in dataset.manifest.encoding.inputs if c.categories}


@pytest.mark.parametrize("steps", [{}, {"where": "w > 0"}])
def test_old_codes_stay_and_all_that_one_day_leaves_open_is_settled_as_before(first, steps):
    later = like(
        first,
        "extra,kind,w,price,day,zip,town\n"
        'x,EMU,3,"1,250",02/03/2024,007,Rome\n'
        "y,EMU,1,?,02/03/2024,12,Athens\n",
        **steps,
    )
    assert categories(later) == {
        "town": ["Bern", "Oslo", "Rome", "Athens"],
        "zip": ["007", "A1", "12"],
    }
    assert (later.task, later.classes, later.features) == (
        first.task,
        first.classes,
        first.features,
    )
    rows = [list(map(float, line.split(","))) for line in all_lines(later)]
    assert rows[0] == [2, 3, 2, 0, 19784, 1.25, 5, 2, 62]
    assert rows[1][:5] == [2, 1, 3, 2, 19784]
    assert "New columns are left out: 'extra'." in later.notices
    assert "Column 'town' gets 1 new code, for 'Athens'." in later.notices


def test_the_options_of_the_first_table_may_be_repeated(first):
    again = shard("first.csv", like=first, order="keep", **OPTIONS)
    assert all_lines(again) == all_lines(first)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_an_absent_class_keeps_its_place_when_rows_are_held_out(first):
    later = like(first, HEADER + ROW * 10 + ROW.replace("cat", "emu") * 10, validation=0.2)
    assert sorted(line[0] for line in all_lines(later, "validation")) == list("0022")
    assert sorted(line[0] for line in all_lines(later)) == ["0"] * 8 + ["2"] * 8


def test_a_table_without_a_header_is_matched_by_position(first):
    assert all_lines(like(first, ROW * 2)) == all_lines(like(first, HEADER + ROW * 2))


def test_a_typed_table_follows_one_of_text(first):
    frame = pl.DataFrame(
        {"kind": ["dog"], "w": 1, "town": "Rome", "zip": 7, "day": "2024-01-25", "price": "2.5"}
    )
    later = shard(frame, like=first.location, shards=1)
    assert all_lines(later) == ["1,1,2,0,19747,2.5,3,25,25"]


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        (HEADER + ROW + ROW.replace("cat", "yak"), {}, ["'yak'", "line 3"]),
        ((HEADER + ROW).replace("town", "towm"), {}, ["no column 'town'", "'towm'"]),
        ((HEADER + ROW).replace("kind", "other"), {}, ["no column 'kind'"]),
        (HEADER + ROW.replace(",1,1,", ",free,1,"), {}, ["'free' is not a number"]),
        (HEADER + ROW, {"task": "regression"}, ["--task"]),
        (HEADER + ROW, {"label": "ref"}, ["--label"]),
        (HEADER + ROW, {"types": {"price": "text"}}, ["'price'", "--type"]),
        (HEADER + ROW, {"drop": "town"}, ["'town'"]),
        (HEADER + ROW, {"keep": "ref"}, ["'ref'", "no feature can be added"]),
    ],
)
def test_what_would_change_the_meaning_is_refused_by_name(first, content, options, words):
    error = str(refusal(like, first, content, **options))
    assert all(each in error for each in words), error


def test_the_positive_class_is_kept():
    content = "label,x\nyes,1\nno,2\n"
    first = shard(write(content, "first.csv"), positive="no", shards=1)
    assert like(first, content).classes == ["yes", "no"]
    assert "--positive" in str(refusal(like, first, content, positive="yes"))


def test_a_dataset_is_reused_only_if_what_like_names_is_unchanged(first, monkeypatch):
    monkeypatch.setattr("gbdtlaunch.data.datasets.reuse._is_settled", lambda *_: True)
    other = shard(write(FIRST.replace("Bern", "Zug"), "other.csv"), **OPTIONS)
    table, found = write(HEADER + ROW), []
    for dataset in (first, other):
        shutil.rmtree("earlier", ignore_errors=True)
        shutil.copytree(dataset.location, "earlier")
        found.append(categories(shard(table, like="earlier", shards=1))["town"])
    assert found == [["Bern", "Oslo", "Rome"], ["Oslo", "Rome", "Zug"]]


def test_a_config_names_it_by_a_path_from_its_own_folder(first):
    config = write(f"data: {{like: {os.path.relpath(first.location, 'in')}}}", "in/config.yaml")
    assert shard(write(HEADER + ROW), config=config, shards=1).classes == first.classes


def test_ids_and_rare_categories_are_encoded_by_the_earlier_tables():
    users, towns = ["u1", "u1", "u1", "u2"] * 5, ["a"] * 19 + ["b"]
    frame = pl.DataFrame({"label": [1, 0, 1, 0] * 5, "n": users, "t": users, "town": towns})
    first = shard(frame, types={"n": "count", "t": "target"}, min_count=5, shards=1)
    new = pl.DataFrame({"label": [0, 1], "n": ["u1", "u9"], "t": ["u1", "u2"], "town": ["a", "c"]})
    later = shard(new, like=first, shards=1, order="keep")

    assert later.id_tables() == first.id_tables()
    assert any(notice.endswith("do not change: 'n', 't'.") for notice in later.notices)
    assert later.manifest.encoding.inputs == first.manifest.encoding.inputs
    seen, unseen = ([float(cell) for cell in line.split(",")] for line in all_lines(later))
    assert seen[1] > 0 == unseen[1]
    assert seen[2] > unseen[2]  # by the earlier labels, which the new ones contradict
    town = first.manifest.encoding.inputs[2]
    assert [town.categories[int(row[3])] for row in (seen, unseen)] == ["a", town.rare]


def test_min_count_may_be_repeated_though_no_value_was_rare():
    first = shard(write("y,town\n" + "0,a\n1,b\n" * 3), min_count=2, shards=1)
    later = shard(write("y,town\n0,a\n1,c\n", "new.csv"), like=first, min_count=2, shards=1)
    assert later.manifest.encoding.inputs[0].categories == ["a", "b", "c"]
    assert "--min-count does not apply to 'town', which had no rare category." in later.notices
