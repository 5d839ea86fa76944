"""A quoted empty cell reaches Python steps as the empty string that a typed file had."""

import polars as pl
import pytest

from tests.data.preprocess.support import features, in_order, parquet
from tests.models.containers import model_of
from tests.support import write


def length(batch):
    return batch.with_columns(length=pl.col("a").str.len_chars())


@pytest.mark.parametrize("step", [length, lambda batch: length(batch).drop("a")])
def test_a_csv_gets_the_features_that_parquet_got(step):
    typed = parquet({"a": ["", "bc", None, "bc"]})
    text = write('y,a\n0,""\n1,bc\n0,\n1,bc\n')
    dataset, model = in_order(typed, steps=[step]), model_of(typed, steps=[step])
    assert [row[-1] for row in features(dataset)] == [0, 2, None, 2]
    assert model.transform(text, steps=[step]).equals(model.transform(typed, steps=[step]))
    assert features(in_order(text, like=dataset, steps=[step])) == features(dataset)
