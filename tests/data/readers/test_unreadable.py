"""What is no table is refused by name."""

import gzip
import json

import pytest

from gbdtlaunch import Refused, load, plan, predict, shard, train
from tests.data.preprocess.support import read, with_column
from tests.support import refusal, write

ARFF = "% Iris\n\n@RELATION iris\n@attribute a numeric\n@attribute y {0,1}\n@data\n1,0\n2,1\n"


@pytest.mark.parametrize(
    "text", [ARFF.encode(), gzip.compress(ARFF.encode(), mtime=0), ARFF.encode("utf-16")]
)
def test_arff_is_refused_by_name(text):
    write(text, "in/iris.arff")
    for source in ("in", write(text)):
        assert "ARFF" in refusal(shard, source).cause


def test_a_header_that_starts_like_arff_is_a_header():
    assert read("@relation,y\n5,0\n7,1\n").features == ["@relation"]


@pytest.mark.parametrize("empty", ["", " ", [], ["data.csv", ""]])
def test_an_empty_name_is_not_the_current_folder_or_the_last_dataset(empty):
    table = write(with_column(range(40)))
    shard(table)
    write(json.dumps({"data": {"source": empty}}), "job.yaml")
    for verb in (shard, plan):
        assert "empty" in str(refusal(verb, empty))
    assert "empty" in str(refusal(plan, config="job.yaml"))
    assert "validation" in str(refusal(shard, table, validation=empty))


def test_an_empty_name_is_not_scored():
    run = train(write(with_column(range(40))), rounds=1)
    for empty in ("", []):
        assert "empty" in str(refusal(predict, run, empty))
        with pytest.raises(Refused, match="empty"):
            load(run).predict(empty or " ")
