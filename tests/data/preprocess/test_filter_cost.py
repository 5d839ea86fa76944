"""--where and --sample read only the columns that they need, and leave the others as they were."""

import numpy as np
import polars as pl
import pytest

from gbdtlaunch.data.preprocess.steps import staging
from gbdtlaunch.data.readers import base
from tests.data.preprocess.support import floats, in_order, manifest, noted, parquet, read


@pytest.mark.parametrize("shard_format", ["csv", "binary"])
@pytest.mark.parametrize("suffixes", [["csv", "csv"], ["parquet", "parquet"], ["csv", "parquet"]])
def test_a_filter_decodes_few_columns_and_equals_filtering_first(
    monkeypatch, suffixes, shard_format
):
    draw, rows = np.random.default_rng(0), 600
    table = pl.DataFrame(
        {
            "gaps": pl.Series(draw.choice([1.5, -2e-7, np.nan], rows)).fill_nan(None),
            "y": draw.integers(0, 2, rows),
            "words": draw.choice(["a,b", 'c"\nd', "e"], rows),
            "large": draw.integers(2**25, 2**30, rows),
            "tested": draw.normal(size=rows).round(3),
            "other": draw.normal(size=rows).round(5),
        }
    )
    names = [f"part{number}.{suffix}" for number, suffix in enumerate(suffixes)]
    for name, suffix, part in zip(
        names, suffixes, [table[:400], table[400:].select(table.columns[::-1])], strict=True
    ):
        getattr(part, f"write_{suffix}")(name)
    decoded, typed = set(), staging.typed
    monkeypatch.setattr(base, "SPLIT_BYTES", 4000)
    monkeypatch.setattr(staging, "typed", lambda *a: decoded.add(a[1].name) or typed(*a))

    filtered = in_order(names, where="tested > 0", shard_format=shard_format)
    assert decoded == {"y", "words", "tested"}
    expected = in_order(table.filter(pl.col("tested") > 0), shard_format=shard_format)
    assert filtered.features == expected.features
    np.testing.assert_array_equal(floats(filtered), floats(expected))
    assert noted(filtered, "'large'")


def test_a_column_of_numbers_and_words_stays_text_whatever_a_filter_leaves(monkeypatch):
    monkeypatch.setattr(base, "SPLIT_BYTES", 200)
    lines = [f"{n % 2},{n},{n % 3 if n < 4000 else 'abc'[n % 3]}\n" for n in range(5000)]
    dataset = read("y,n,code\n" + "".join(lines), where="n < 9")
    assert manifest(dataset)["encoding"]["inputs"][1]["categories"] == ["0", "1", "2"]


def test_a_filter_does_not_move_the_columns_that_options_name_by_position():
    columns = {"lists": [["a"], ["b"]], "a": [1, 5], "b": [2, 7], "c": [3, 9]}
    dataset = in_order(parquet(columns), drop=[2], where="c > 0")
    assert dataset.features == ["b", "c"]
    assert manifest(dataset)["encoding"]["columns"] == ["y", *columns]
