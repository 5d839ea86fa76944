"""How a table is cut into splits, and which format holds it, changes nothing."""

import csv
import io
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import xgboost
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import gbdtlaunch
from gbdtlaunch.data.datasets.sharding import build
from gbdtlaunch.data.datasets.shards import writing
from gbdtlaunch.data.datasets.shards.conversion import CsvConversion
from gbdtlaunch.store.folder import Folder
from tests.data.preprocess.support import floats, manifest, parquet
from tests.support import learnable, shard_lines, write

CELLS = [
    st.sampled_from(["1", "0", "2", "1.50", "", "NA", " 7", "1e3"]),
    st.sampled_from(["1", "0", "true", "0.0", "maybe"]),
    st.sampled_from(["u", 'say "v"', "two\nlines", '\n"', "3,x\n1,2,3,4,5", ""]),
    st.sampled_from(["2024-01-31", "31.01.2024 06:00", "", "2024-02-30"]),
]
OPTIONS = [{}, {"order": "keep"}, {"dedup": True}, {"sample": 0.9}]


def outcome(**options):
    shutil.rmtree(".gbdtlaunch", ignore_errors=True)
    try:
        dataset = gbdtlaunch.shard("data.csv", header=True, delimiter=",", shards=2, **options)
    except gbdtlaunch.Refused as refusal:
        return str(refusal)
    rejected = [path.read_text() for path in Path(dataset.location).glob("rejected.jsonl")]
    return manifest(dataset), rejected


@settings(max_examples=15, phases=[Phase.generate])  # shrinking would take minutes
@given(
    st.lists(st.tuples(st.sampled_from("aab"), *CELLS), min_size=12, max_size=40),
    st.sampled_from(OPTIONS),
    st.sampled_from(["skip", "refuse"]),
    st.integers(3, 20),
)
def test_the_size_of_a_split_changes_no_shard_and_no_message(rows, options, bad_rows, split_bytes):
    csv.writer(text := io.StringIO()).writerows([["y", "n", "flag", "word", "on"], *rows])
    write(text.getvalue())
    options = options | {"bad_rows": bad_rows, "validation": 0.3}
    expected = outcome(**options)
    with patch("gbdtlaunch.data.readers.base.SPLIT_BYTES", split_bytes):
        assert outcome(**options) == expected


def test_a_large_row_group_waits_on_disk(monkeypatch, small_splits):
    path = parquet({"a": np.arange(3000) / 4}, row_group_size=1500)
    expected = shard_lines(gbdtlaunch.shard(path, shards=3))
    monkeypatch.setattr(writing, "_HELD_BYTES", 5000)
    assert shard_lines(gbdtlaunch.shard(path, shards=3, to="other")) == expected


def test_threads_that_share_the_only_row_group_keep_its_rows_in_order(monkeypatch, small_splits):
    path, found = parquet({"a": np.arange(3000) / 4}), []
    for cores in (1, 4):
        monkeypatch.setattr("gbdtlaunch.data.datasets.builder.cores", lambda cores=cores: cores)
        found.append(manifest(gbdtlaunch.shard(path, shards=3, validation=0.2, to=f"on-{cores}")))
    assert found[0] == found[1]


@pytest.fixture
def table():
    labels, x = learnable(rows=600)
    x[::7, 1] = np.nan
    columns = {"y": labels, "q": np.arange(600) % 30, "word": np.where(x[:, 2] > 0, "u", "v")}
    return parquet(columns | {f"x{n}": x[:, n].astype(float) / 3 for n in range(3)})


@pytest.mark.parametrize("options", [{"validation": 0.2}, {"group": "q"}])
def test_both_formats_and_a_conversion_hold_the_same_numbers(table, options):
    text, binary = (
        gbdtlaunch.shard(table, shards=3, shard_format=f, **options) for f in (None, "binary")
    )
    converted = build(CsvConversion(binary), Folder(Path("converted").absolute()))
    converted.verify()
    assert [each.manifest.options.format for each in (text, binary, converted)] == [
        "csv",
        "binary",
        "csv",
    ]
    for other in (binary, converted):
        np.testing.assert_array_equal(floats(other), floats(text))
        assert [s.missing for s in other.manifest.shards] == [
            s.missing for s in text.manifest.shards
        ]


@pytest.mark.slow
def test_training_takes_binary_shards_of_a_typed_table_and_gives_the_same_model(table):
    runs = [
        gbdtlaunch.train(table, rounds=3, shards=2, **given)
        for given in ({}, {"shard_format": "csv"})
    ]
    assert [
        Path(path).suffix
        for path in sorted(Path().glob(".gbdtlaunch/datasets/*/train/*0.*"), key=lambda p: p.suffix)
    ] == [".csv", ".f32"]
    first, second = (xgboost.Booster(model_file=run.model).get_dump() for run in runs)
    assert first == second


def test_a_large_csv_gets_binary_shards_only_on_the_way_to_training(monkeypatch):
    path = write("y,x\n" + "".join(f"{n / 7},{n % 9}\n" for n in range(50)), "long.csv")

    def formats():
        datasets = gbdtlaunch.shard(path), gbdtlaunch.plan(path, rounds=1).dataset
        return [each.shard_format.name for each in datasets]

    assert formats() == ["csv", "csv"]
    shutil.rmtree(".gbdtlaunch")
    monkeypatch.setattr("gbdtlaunch.data.datasets.sharding._MANY_CELLS", 100)
    assert formats() == ["csv", "binary"]


def test_the_encoder_needs_only_numpy_and_pyarrow():
    code = "import sys, gbdtlaunch.data.preprocess.encoder; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert "pyarrow" in loaded.stdout.split()
    assert not {"polars", "pandas", "pydantic", "xgboost"} & set(loaded.stdout.split())
