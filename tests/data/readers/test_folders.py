"""Folders as Spark, Hive, Athena, Redshift, Dask and the lakehouses write them."""

import bz2
import gzip
import json
from glob import glob
from pathlib import Path

import deltalake
import pyarrow as pa
import pytest

from tests.data.preprocess.support import (
    categories,
    content,
    features,
    in_order,
    noted,
    parquet,
    replayed,
)
from tests.support import refusal, write

ROWS = "y,a\n0,5\n1,7\n"


@pytest.fixture
def hive():
    for region in ("NA", "eu%2Fwest", "__HIVE_DEFAULT_PARTITION__"):
        write(ROWS, f"hive/region={region}/year=2024/part-0.csv")
    write("", "hive/_SUCCESS")
    write("y,a\n1,999\n", "hive/_temporary/0/region=NA/part-0.csv")
    return in_order("hive")


def test_folders_named_by_key_and_value_are_columns(hive):
    assert hive.features == ["a", "region", "year"]
    assert categories(hive) == {"region": ["NA", "eu/west"]}
    assert features(hive)[::2] == [[5, 0, 2024], [5, None, 2024], [5, 1, 2024]]


@pytest.mark.parametrize(
    "pattern", ["hive/*/*/*.csv", "hive/region=*", "hive/**/*.csv", "hi*", "hive/*"]
)
def test_a_glob_gives_the_same_table_as_its_folder(hive, pattern):
    assert content(in_order(pattern)) == content(hive)


def test_a_key_that_varies_is_a_column_when_the_shell_has_expanded_the_glob(hive):
    dataset = in_order(sorted(glob("hive/*")))  # noqa: PTH207
    assert content(dataset) == content(hive)
    assert in_order(sorted(glob("hive/r*/*/*.csv"))).features == ["a", "region"]  # noqa: PTH207


def test_one_partition_is_scored_with_the_columns_of_its_path(hive):
    assert replayed(hive, "hive/region=NA/year=2024/part-0.csv")[0] == [[5, 0, 2024], [7, 0, 2024]]


@pytest.mark.parametrize("rows", ["a,b\n5,6\n", "5,6\n"])
def test_a_partition_may_be_the_label(rows):
    for outcome in ("won", "lost"):
        write(rows, f"t/outcome={outcome}/part-0.csv")
    dataset = in_order("t", label="outcome")
    assert (dataset.classes, features(dataset)) == (["lost", "won"], [[5, 6], [5, 6]])


@pytest.mark.parametrize(
    ("part", "companion"),
    [
        ("0000_part_00", "manifest"),
        ("0.part", "README.md"),
        ("000000_0", "t_$folder$"),
        ("part-00000-1f.c000.csv", ".part-00000-1f.c000.csv.crc"),
        ("result.csv", "result.csv.metadata"),
        ("20240101_000000_1_abcde", "12345678-1234-1234-1234-123456789abc-manifest.csv"),
        ("shipping_manifest.csv", "schema.json"),
    ],
)
def test_what_lies_beside_the_parts_is_not_read(part, companion):
    write(ROWS, f"t/{part}")
    write('{\n "entries": []\n}\n', f"t/{companion}")
    assert features(in_order("t")) == [[5], [7]]


def test_empty_parts_are_passed_over_compressed_or_not():
    for name, data in {
        "0.csv": b"",
        "1.csv.gz": gzip.compress(b""),
        "2.csv.bz2": bz2.compress(b"\n"),
    }.items():
        write(data, f"t/{name}")
    write("y,a\n", "t/3.csv")
    write(bz2.compress(ROWS.encode()), "t/4.csv.bz2")
    parquet({"a": pa.array([], pa.null())}, "t/5.parquet")
    dataset = in_order("t")
    assert features(dataset) == [[5], [7]]
    assert noted(dataset, "3 files are empty")


def test_parts_come_in_the_order_of_their_numbers():
    for number in (10, 2, 1):
        write(f"y,a\n{number % 2},{number}\n", f"t/part.{number}.csv")
    assert features(in_order("t")) == features(in_order("t/*.csv")) == [[1], [2], [10]]


def test_a_column_that_some_files_lack_needs_a_choice():
    paths = [
        parquet({"a": [1, 5]}, "jan.parquet"),
        parquet({"a": [3, 9], "b": [7, 7]}, "feb.parquet"),
    ]
    for order in (paths, paths[::-1]):
        assert {"--union-columns", "--drop"} <= set(refusal(in_order, order).remedy.split())
    assert in_order(paths, drop=["b"]).features == ["a"]
    dataset = in_order(paths, union_columns=True)
    assert features(dataset) == [[1, None], [5, None], [3, 7], [9, 7]]
    assert replayed(dataset, "jan.parquet", union_columns=True)[0] == [[1, None], [5, None]]


@pytest.fixture
def _delta():
    def table(values, **more):
        return pa.table({"y": [0, 1], "a": values, "k": ["u v", "w"]} | more)

    deltalake.write_deltalake("lake/t", table([111, 222]), partition_by=["k"])
    deltalake.write_deltalake("lake/t", table([1, 2]), mode="overwrite")
    deltalake.write_deltalake("lake/t", table([3, 4], b=[8, 9]), mode="append", schema_mode="merge")


@pytest.mark.usefixtures("_delta")
def test_a_delta_table_gives_its_current_version():
    dataset = in_order("lake/t")
    rows = sorted(
        (dict(zip(dataset.features, row, strict=True)) for row in features(dataset)),
        key=lambda row: row["a"],
    )
    assert [(row["a"], row["b"], row["k"]) for row in rows] == [
        (1, None, 0),
        (2, None, 1),
        (3, 8, 0),
        (4, 9, 1),
    ]
    assert categories(dataset) == {"k": ["u v", "w"]}


@pytest.mark.usefixtures("_delta")
@pytest.mark.parametrize("source", ["lake", "lake/t/k=w", "lake/t/*/*.parquet"])
def test_a_delta_table_is_never_read_as_a_plain_folder(source):
    assert "Delta" in refusal(in_order, source).cause


@pytest.mark.usefixtures("_delta")
def test_a_delta_table_with_deletion_vectors_is_refused():
    features = {"readerFeatures": ["deletionVectors"], "writerFeatures": ["deletionVectors"]}
    protocol = {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7} | features}
    Path(f"lake/t/_delta_log/{3:020d}.json").write_text(json.dumps(protocol) + "\n")
    assert "deletion vectors" in refusal(in_order, "lake/t").cause


@pytest.mark.parametrize(
    ("marker", "name"),
    [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/hoodie.properties", "Hudi")],
)
@pytest.mark.parametrize("source", ["t", "t/data", "t/data/*.parquet"])
def test_other_lakehouses_are_refused_by_name(marker, name, source):
    parquet({"a": [1, 2]}, "t/data/0.parquet")
    write("{}", f"t/{marker}")
    assert name in refusal(in_order, source).cause


def test_the_partitions_of_a_delta_table_have_their_declared_types():
    table = pa.table({"y": [0, 1], "a": [3, 9], "code": ["01", "1"], "year": [2023, 2024]})
    deltalake.write_deltalake("lake", table, partition_by=["code", "year"])
    dataset = in_order("lake")
    assert categories(dataset) == {"code": ["01", "1"]}
    assert features(dataset) == [[3, 0, 2023], [9, 1, 2024]]


def test_the_files_of_a_delta_table_do_not_merge_text_that_looks_like_one_number():
    for code in ("01", "1"):
        deltalake.write_deltalake(
            "lake", pa.table({"y": [0, 1], "code": [code] * 2}), mode="append"
        )
    assert categories(in_order("lake")) == {"code": ["01", "1"]}
    assert in_order("lake", label="code").classes == ["01", "1"]
