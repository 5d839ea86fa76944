import polars as pl
import pytest

from gbdtlaunch import shard
from tests.data.preprocess.support import (
    categories,
    in_order,
    manifest,
    noted,
    numbers,
    read,
    with_column,
)
from tests.support import refusal, write

PEOPLE = """\
id,y,age,home town,member,paid,since
1,0,17,Oslo,Yes,true,2020-01-01
2,1,45,Rome,No,true,2022-06-01
3,0,NA,Oslo,Yes,false,2023-01-01
4,1,30,Oslo,No,false,2024-01-01
"""
ROWS = [
    [0, 17, 0, 1, 1, 18262],
    [1, 45, 1, 0, 1, 19144],
    [0, None, 0, 1, 0, 19358],
    [1, 30, 0, 0, 0, 19723],
]


def steps_of(dataset):
    return [tuple(step.values()) for step in manifest(dataset)["steps"]]


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("age > 18", [1, 3]),
        ("age IS NULL OR age % 2 = 0", [2, 3]),
        ("\"home town\" = 'Oslo'", [0, 2, 3]),
        ("member = 'Yes'", [0, 2]),
        ("paid AND id < 4", [0, 1]),
        ("since >= '2023-01-01'", [2, 3]),
        ("since < '2022-06-01 12:00:00'", [0, 1]),
    ],
)
def test_where_sees_values_as_they_are_written_and_changes_none(where, kept):
    dataset = read(PEOPLE, where=where, task="regression")
    assert numbers(dataset) == [ROWS[row] for row in kept]
    assert steps_of(dataset) == [(f"where {where}", "train", 4, len(kept))]


@pytest.mark.parametrize(
    ("where", "words"),
    [("height > 1", "height"), ("age >", "--where"), ("age + 1", "not a condition"),
     ("age > 99", "no train row is left"), ("paid = 'yes'", "--where"),
     ("age > avg(age)", "depend on other rows"),
     ("count(*) OVER (PARTITION BY member) > 1", "depend on other rows")],
)  # fmt: skip
def test_a_condition_that_cannot_work_is_refused(where, words):
    assert words in str(refusal(read, PEOPLE, where=where))


def test_where_reads_text_as_dates_by_a_format_and_never_by_a_guess_for_each_batch():
    frame = pl.DataFrame({"y": [0, 1, 0], "day": ["01/02/2024", "03/02/2024", "01/03/2024"]})
    assert "format" in refusal(shard, frame, where="date(day) > '2024-02-02'").remedy
    assert shard(frame, where="date(day, '%d/%m/%Y') > '2024-02-02'").rows == 2


def test_where_may_use_a_dropped_column_and_remove_unlabelled_rows():
    text = "y,a,split\n1,5,train\n,6,test\n0,7,train\n"
    assert numbers(read(text, where="split = 'train'", drop=["split"])) == [[1, 5], [0, 7]]


def test_a_filter_does_not_turn_text_into_numbers():
    dataset = read(with_column(["10", "20", "x", "x", "x"]), where="a <> 'x'")
    assert categories(dataset) == {"a": ["10", "20"]}


def test_a_sample_follows_the_seed_and_spares_a_validation_file(request):
    table = write(with_column(range(0, 6000, 2)))
    first = in_order(table, sample=0.25, validation=write(with_column([1, 3]), "other.csv"))
    assert 680 < first.rows < 820
    assert len(numbers(first, "validation")) == 2
    request.getfixturevalue("small_splits")
    assert numbers(in_order(table, sample=0.25)) == numbers(first)
    assert numbers(in_order(table, sample=0.25, seed=1)) != numbers(first)


def test_dedup_keeps_the_first_of_equal_rows_across_files_and_spellings(small_splits):
    first = write(with_column([row % 700 for row in range(2000)]))
    second = write("a;y\n5,0;1\n5;0\n;1\nNA;1\n", "other.csv")
    dataset = in_order([first, second], dedup=True)
    assert numbers(dataset) == [[row % 2, row] for row in range(700)] + [[0, 5], [1, None]]
    assert steps_of(dataset) == [("dedup", "train", 2004, 702)]
    assert noted(dataset, "1,302 train rows removed by dedup")


def test_dedup_tells_long_integers_apart_and_looks_past_a_row_number():
    text = ",y,a\n0,1,9007199254740993\n1,1,9007199254740992\n2,0,5\n3,0,5\n"
    assert read(text, dedup=True).rows == 3


@pytest.mark.parametrize("cell", ["7", "u"])
def test_validation_rows_that_also_occur_in_training_are_reported(cell):
    other = write(f"y,a,b\n1,5,{cell}\n1,5,{cell}\n0,9,{cell}\n0,9,{cell}\n", "other.csv")
    dataset = read(f"y,a,b\n1,5,{cell}\n0,6,{cell}\n", validation=other)
    assert noted(dataset, "2 validation rows also in training")


def test_dedup_comes_before_rows_are_held_out():
    table = write(with_column([row % 20 for row in range(200)]))
    assert noted(shard(table, validation=0.2), "40 validation rows also in training")
    assert not noted(shard(table, validation=0.2, dedup=True), "also in training")


def test_own_steps_may_remove_rows_and_make_columns_even_the_label():
    def adults(batch):
        return batch.filter(pl.col("age") >= 18)

    def derive(batch):
        return batch.select(senior=pl.col("age") > 40, year=pl.col("since").dt.year())

    dataset = read(PEOPLE, steps=[adults, derive], label="senior")
    assert (dataset.features, numbers(dataset)) == (["year"], [[1, 2022], [0, 2024]])
    assert steps_of(dataset) == [("adults", "train", 4, 2), ("derive", "train", 2, 2)]


def test_rows_that_a_step_adds_are_reported():
    def twice(batch):
        return pl.concat([batch, batch])

    dataset = read(PEOPLE, steps=[twice])
    assert numbers(dataset) == ROWS * 2
    assert noted(dataset, "4 train rows added by twice")


def test_a_step_that_gives_other_values_gives_another_dataset():
    one, two = (read(PEOPLE, steps=[lambda b, n=n: b.with_columns(age=n)]) for n in (1, 2))
    assert [numbers(dataset)[0][1] for dataset in (one, two)] == [1, 2]


def test_a_step_must_return_a_batch_and_cannot_come_from_a_config():
    assert "NoneType" in refusal(read, PEOPLE, steps=[lambda batch: None]).cause
    config = write("data:\n  steps: [math.sqrt]\n", "config.yaml")
    assert "steps" in str(refusal(read, PEOPLE, config=config))


@pytest.mark.parametrize(
    ("condition", "rows"),
    [
        ("user > 1", 3),
        ("\"user\" > 1 AND user_kind = 'user'", 2),
        ("seen >= '2024-03-11T00:00:00Z'", 3),
        ("seen >= '2024-03-11 10:00:00+09:00'", 2),
        ("seen < '2024-03-10 18:00 -0700'", 2),
    ],
)
def test_a_condition_may_name_a_user_and_a_time_with_its_zone(condition, rows):
    table = """\
y,user,user_kind,seen
0,1,user,2024-03-11T08:00:00+09:00
1,2,user,2024-03-11T00:00:00Z
0,3,user,2024-03-10T20:00:00-05:00
1,4,robot,2024-03-11T02:00:00Z
"""
    assert read(table, where=condition).rows == rows
