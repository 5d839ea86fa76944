import pytest

from gbdtlaunch import shard
from tests.support import all_lines, refusal, write


def with_labels(labels, header="y,a", **options):
    content = "".join(f"{line}\n" for line in [header, *(f"{label},7" for label in labels)])
    return shard(write(content), shards=1, order="keep", **options)


@pytest.mark.parametrize(
    ("labels", "task", "classes", "written"),
    [
        ([1, 0, 1], "binary", [0, 1], [1, 0, 1]),
        ([1, -1, 1], "binary", [-1, 1], [1, 0, 1]),
        ([2.5, 0.5], "binary", [0.5, 2.5], [1, 0]),
        ([10, 2, 5, "2.0"], "multiclass", [2, 5, 10], [2, 0, 1, 0]),
        (range(20), "multiclass", list(range(20)), list(range(20))),
        (range(21), "regression", None, list(range(21))),
        ([1, 2.5, 3], "regression", None, [1, 2.5, 3]),
    ],
)
def test_the_labels_decide_the_task_and_classes_are_numbered(labels, task, classes, written):
    dataset = with_labels(labels)
    assert (dataset.task, dataset.classes) == (task, classes)
    assert all_lines(dataset) == [f"{label},7" for label in written]
    assert any("--task" in notice for notice in dataset.notices)


def test_a_label_in_the_last_column_is_moved_and_numbered():
    dataset = shard(write("a,b,y\n1,2,9\n3,4,-9\n"), shards=1, order="keep")
    assert all_lines(dataset) == ["1,1,2", "0,3,4"]
    assert "The positive class is 9; the negative one is -9." in dataset.notices


def test_a_given_task_overrules_the_guess_if_the_labels_allow():
    assert all_lines(with_labels([5, 3], task="regression")) == ["5,7", "3,7"]
    assert "3 distinct values" in refusal(with_labels, [1, 2, 3], task="binary").cause


@pytest.mark.parametrize(
    ("header", "labels"),
    [("a,b", range(5)), ("a,b", range(100, 900, 7)), ("user_id,b", [4, 9, 4]), (",b", [4, 9, 4])],
)
def test_an_id_is_not_taken_for_the_label_unless_it_is_named(header, labels):
    assert "--label" in refusal(with_labels, labels, header).remedy
    assert with_labels(labels, header, label=0).rows == len(labels)


def test_the_first_column_is_the_label_with_a_notice():
    assert "label is the first column ('paid')" in with_labels([1, 0], "paid,b").notices[0]


def test_a_validation_file_shares_the_numbering_of_classes():
    dataset = with_labels([3, 5, 9], validation=write("9,1\n5,2\n", "test.csv"))
    assert all_lines(dataset, "validation") == ["2,1", "1,2"]
    assert dataset.rows == 3


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("y,a\n1,1\n4,1\n", "test.csv, line 3, column 0 ('y'): class 4 is not in the training"),
        ("y,a,b\n1,1,1\n", "test.csv: it has a column 'b', which data.csv lacks"),
        ("y\n1\n", "test.csv: it has no column 'a'"),
        ("y,a\n1,5\n1,x\n", "test.csv, line 3"),
    ],
)
def test_a_validation_file_that_does_not_match_is_refused(content, words):
    assert words in str(refusal(with_labels, [0, 1], validation=write(content, "test.csv")))


def test_classes_that_a_float_cannot_tell_apart_are_refused():
    assert "told apart" in refusal(with_labels, [2**53, 2**53 + 1, 5]).cause


def test_a_validation_file_may_lack_the_header_of_the_training_file():
    assert (
        len(all_lines(with_labels([0, 1], validation=write("0,1\n", "t.csv")), "validation")) == 1
    )
