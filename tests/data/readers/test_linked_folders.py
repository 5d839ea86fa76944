from pathlib import Path

import pytest

from gbdtlaunch import shard
from tests.support import all_lines, write

pytestmark = pytest.mark.parametrize("source", ["data", "data/**/*.csv", "d*/**"])


@pytest.fixture(autouse=True)
def _tables():
    for number, folder in enumerate(["data", "data/own", "other/linked", "other/linked/deep"]):
        Path(folder).mkdir(parents=True)
        write(f"y,a\n0,{number}\n1,{number}\n", f"{folder}/t.csv")
    write("y,a\n0,9\n1,9\n", "neighbour.csv")
    Path("data/link").symlink_to("../other/linked")


def read(source):
    dataset = shard(source, shards=1, order="keep")
    return sorted(all_lines(dataset)), " ".join(dataset.notices)


EVERY_ROW_ONCE = [f"{label},{number}" for label in (0, 1) for number in range(4)]


def test_a_linked_folder_is_read(source):
    assert read(source)[0] == EVERY_ROW_ONCE


@pytest.mark.parametrize(
    ("link", "target"),
    [
        ("data/own/again", ".."),
        ("data/again", ".."),
        ("other/linked/deep/again", "../../../data"),
        ("data/again", "own"),
        ("data/again", "again"),
        ("data/again", "unmounted"),
        ("data/zz-again.csv", "t.csv"),
    ],
)
def test_a_link_that_loops_repeats_or_is_broken_is_named_and_adds_no_row(source, link, target):
    Path(link).symlink_to(target)
    rows, notices = read(source)
    assert rows == EVERY_ROW_ONCE
    assert Path(link).name in notices
