"""What is no table is refused by name."""

import gzip

import pytest

from gbdtlaunch import shard
from tests.preprocess.support import read
from tests.support import refusal, write

ARFF = "% Iris\n\n@RELATION iris\n@attribute a numeric\n@attribute y {0,1}\n@data\n1,0\n2,1\n"


@pytest.mark.parametrize(
    "text", [ARFF.encode(), gzip.compress(ARFF.encode()), ARFF.encode("utf-16")]
)
def test_arff_is_refused_by_name(text):
    write(text, "in/iris.arff")
    for source in ("in", write(text)):
        assert "ARFF" in refusal(shard, source).cause


def test_a_header_that_starts_like_arff_is_a_header():
    assert read("@relation,y\n5,0\n7,1\n").features == ["@relation"]
