"""Iceberg tables, from a folder, a metadata file or a catalog."""

import gzip
import json
import shutil
import sys
from datetime import date
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import parquet
from pyiceberg.catalog import load_catalog
from pyiceberg.manifest import DataFileContent, FileFormat
from pyiceberg.types import DoubleType, LongType, StringType

import gbdtlaunch
from gbdtlaunch.data.sources.iceberg.data_file import DataFile
from tests.data.preprocess.support import categories, features, in_order, noted
from tests.iceberg_tables import (
    FOLDER,
    URL,
    commit,
    configure,
    deletion_vectors,
    new_table,
    on_disk,
    paths,
    position_deletes,
)
from tests.support import refusal, write

SECRET = "hunter2-of-iceberg"


@pytest.fixture
def table(monkeypatch):
    with new_table(monkeypatch, rows(0, 1).schema) as created:
        yield created


def rows(start, end, **more):
    numbers = pa.array(range(start, end), pa.int32())
    return pa.table({"y": [n % 2 for n in range(start, end)], "n": numbers, **more})


def shard(source, **options):
    return in_order(source, label="y", task="binary", **options)


def numbers(dataset):
    return sorted(row[0] for row in features(dataset))


def test_the_current_snapshot_is_read_however_the_table_is_named(table):
    table.append(rows(0, 6))
    old = table.metadata_location
    table.append(rows(6, 10))
    table.delete("n = 2 or n = 7")
    current = on_disk(table.metadata_location)
    packed = write(gzip.compress(current.read_bytes()), "copy.gz.metadata.json")
    for source in (URL, FOLDER, str(current), packed):
        dataset = shard(source)
        assert [row[0] for row in features(dataset)] == table.scan().to_arrow()["n"].to_pylist()
        assert numbers(dataset) == [0, 1, 3, 4, 5, 6, 8, 9]
        snapshots = {each.version["snapshot"] for each in dataset.manifest.sources}
        assert snapshots == {table.current_snapshot().snapshot_id}
    assert noted(shard(FOLDER), current.name)
    assert numbers(shard(str(on_disk(old)))) == list(range(6))


@pytest.mark.parametrize("source", [URL, FOLDER])
def test_an_unchanged_table_is_reused_unread_and_its_snapshot_can_be_read_again(
    table, source, workspace, monkeypatch
):
    table.append(rows(0, 6))
    first = shard(source)
    with monkeypatch.context() as patch:
        patch.setattr(DataFile, "fetch", lambda *_: pytest.fail("a data file was read"))
        assert shard(source).id == first.id
    with table.update_schema() as update:  # which makes no snapshot
        update.rename_column("n", "amount")
    renamed = shard(source)
    assert renamed.features == ["amount"]
    table.append(rows(6, 8).rename_columns(["y", "amount"]))
    assert numbers(shard(source)) == list(range(8))
    again = [(each.id, each.manifest.tables("train")) for each in (first, renamed)]
    shutil.rmtree(workspace)
    assert [shard(tables).id for _, tables in again] == [id for id, _ in again]


def test_columns_follow_their_ids_and_not_their_names(table):
    with table.update_schema() as update:
        update.add_column("a", DoubleType()).add_column("b", DoubleType())
        update.add_column("again", DoubleType())
    table.append(rows(0, 2, a=[1.5, 1.5], b=[2.5, 2.5], again=[9.5, 9.5]))
    for old, new in (("a", "swapped"), ("b", "a"), ("swapped", "b")):
        table.update_schema().rename_column(old, new).commit()
    table.update_schema().delete_column("again").update_column("n", LongType()).commit()
    table.update_schema().add_column("again", DoubleType()).commit()
    table.append(rows(2, 4, a=[3.5, 3.5], b=[4.5, 4.5], again=[5.5, 5.5]))
    dataset = shard(URL)
    assert dataset.features == ["n", "b", "a", "again"]
    assert sorted(features(dataset))[1:3] == [[1, 1.5, 2.5, None], [2, 4.5, 3.5, 5.5]]


def test_partitions_are_columns_with_their_own_types(table):
    table.update_schema().add_column("code", StringType()).commit()
    table.append(rows(0, 2, code=["1", "1"]))
    table.update_spec().add_identity("code").commit()
    table.append(rows(2, 6, code=["01", "01", None, "a/b"]))
    lacking = on_disk(next(path for path in paths(table) if "code=01" in path))
    stored = parquet.ParquetFile(lacking).read(["y", "n"])  # as in a table that came from Hive
    parquet.write_table(stored, lacking)
    dataset = shard(FOLDER)
    assert categories(dataset) == {"code": ["01", "1", "a/b"]}
    assert [row[1] for row in sorted(features(dataset))] == [1, 1, 0, 0, None, 2]
    assert in_order(FOLDER, label="code", where="code is not null").classes == ["01", "1", "a/b"]


def test_a_renamed_column_gives_the_features_of_a_plain_file(table):
    more = {"day": [date(2024, 1, n) for n in (1, 9)], "word": ["a", None]}
    more |= {"box": [{"x": 1.5}, None], "vector": [[1.0, 2.0], [3.0, 4.0]]}
    table.update_schema().union_by_name(rows(0, 2, **more).schema).commit()
    table.append(rows(0, 2, **more))
    plain = shard(URL)
    assert plain.manifest.sources[0].bytes == on_disk(paths(table)[0]).stat().st_size
    table.update_schema().rename_column("box.x", "z").commit()
    renamed = shard(URL)
    assert "box.z" in renamed.features
    assert features(renamed) == features(plain) == features(shard(rows(0, 2, **more)))


def test_a_file_without_field_ids_is_read_by_name_unless_that_is_unclear(table):
    parquet.write_table(rows(0, 4), "added.parquet")
    table.add_files([f"file://{Path('added.parquet').absolute()}"])
    table.update_schema().rename_column("n", "amount").commit()
    assert numbers(shard(URL)) == [0, 1, 2, 3]
    table.update_schema().add_column("n", LongType()).commit()
    assert "'n' has been the name of two columns" in refusal(shard, URL).cause


@pytest.mark.parametrize(
    ("deletes", "format"),
    [(position_deletes, FileFormat.PARQUET), (deletion_vectors, FileFormat.PUFFIN)],
)
def test_deleted_rows_are_left_out(table, deletes, format, monkeypatch):
    monkeypatch.setattr("gbdtlaunch.data.sources.iceberg.data_file._BATCH_CELLS", 100)
    for start, end in ((0, 10), (10, 12), (12, 16), (16, 18)):
        table.append(rows(start, end))
    first, second, third, _ = paths(table)
    commit(table, deletes("one", {first: [0, 4, 9], second: [0, 1]}), format=format)
    commit(table, deletes("two", {third: [1]}), format=format)
    expected = [1, 2, 3, 5, 6, 7, 8, 12, 14, 15, 16, 17]
    assert numbers(shard(URL)) == sorted(table.scan().to_arrow()["n"].to_pylist()) == expected
    stored = json.loads(on_disk(table.metadata_location).read_text())
    upgraded = json.dumps(stored | {"format-version": 3, "next-row-id": 0})
    assert numbers(shard(write(upgraded, "v3.metadata.json"))) == expected


@pytest.mark.parametrize(
    ("content", "format", "feature"),
    [
        (DataFileContent.EQUALITY_DELETES, FileFormat.PARQUET, "equality deletes"),
        (DataFileContent.POSITION_DELETES, FileFormat.AVRO, "AVRO files"),
        (DataFileContent.DATA, FileFormat.ORC, "ORC files"),
    ],
)
def test_a_feature_that_cannot_be_read_is_refused_by_name(table, content, format, feature):
    table.append(rows(0, 4))
    commit(table, write("unread", "file"), content, format)
    assert refusal(shard, URL).cause == f"the Iceberg table has {feature}"


def test_a_folder_is_refused_unless_it_shows_which_metadata_is_current(table):
    table.append(rows(0, 4))
    hint = on_disk(table.metadata_location).name
    table.append(rows(4, 6))
    current = on_disk(table.metadata_location)
    shutil.copy(current, current.with_name("00002-failed-commit.metadata.json"))
    assert "which Iceberg metadata file" in refusal(shard, FOLDER).cause
    write(hint, f"{FOLDER}/metadata/version-hint.text")
    assert numbers(shard(FOLDER)) == [0, 1, 2, 3]
    shutil.copy(current, current.with_name("v10.metadata.json"))
    assert numbers(shard(FOLDER)) == list(range(6))


def test_the_folder_of_a_table_that_was_dropped_and_created_again_is_refused(table):
    for start in (0, 2):
        table.append(rows(start, start + 2))
    table.catalog.drop_table("shop.orders")
    table.catalog.create_table("shop.orders", rows(0, 1).schema).append(rows(10, 12))
    assert "more than one Iceberg table" in refusal(shard, FOLDER).cause
    assert numbers(shard(URL)) == [10, 11]


def test_a_damaged_table_gives_no_dataset(table, workspace):
    assert "no rows" in refusal(shard, URL).cause
    for start in (0, 4):
        table.append(rows(start, start + 4))
    assert FOLDER in refusal(shard, f"{FOLDER}/data").remedy
    path = on_disk(paths(table)[0])
    parquet.write_table(parquet.read_table(path)[:3], path)
    assert "its table says 4" in refusal(shard, URL).cause
    path.write_bytes(path.read_bytes()[:-9])
    assert "cannot be read" in refusal(shard, URL).cause
    path.unlink()
    assert path.name in refusal(shard, URL).cause
    assert not list(workspace.glob("datasets/*/manifest.json"))


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("iceberg://lake", "not the URL"),
        ("iceberg://pond/shop.orders", "no catalog 'pond'"),
        ("iceberg://lake/shop.absent", "does not exist"),
        (f"{URL}?snapshot=5", "snapshot 5 has expired"),
    ],
)
def test_a_url_that_names_no_table_is_refused(table, url, cause):
    assert cause in refusal(shard, url).cause


def test_a_catalogs_secrets_go_nowhere(table, monkeypatch, capfd, caplog):
    table.append(rows(0, 4))
    configure(monkeypatch, **{"token": SECRET, "s3.secret-access-key": SECRET})
    shard(URL)
    configure(monkeypatch, uri=f"odd://me:{SECRET}-2@lake/{SECRET}")
    refused = refusal(shard, URL)
    assert "@lake/***" in refused.cause
    stored = [path.read_bytes() for path in Path().rglob("*") if path.is_file()]
    monkeypatch.setenv("PYICEBERG_HOME", ".")
    write(f"catalog:\n  lake:\n    token: '{SECRET}", ".pyiceberg.yaml")
    unparsed = refusal(shard, URL)
    assert "configuration" in unparsed.cause
    assert SECRET not in repr([refused, unparsed, stored, capfd.readouterr(), caplog.text])


@pytest.mark.parametrize("source", [URL, FOLDER])
def test_a_missing_client_names_its_extra(table, source, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyiceberg", None)
    assert 'pip install ".[iceberg]"' in refusal(shard, source).remedy


@pytest.mark.slow
def test_a_run_is_retried_and_replayed_on_its_snapshot(table, workspace, caplog):
    table.append(rows(0, 40))
    commit(table, position_deletes("deletes", {paths(table)[0]: [3]}))
    options = {"label": "y", "rounds": 2, "name": "first"}
    run = gbdtlaunch.train(FOLDER, **options)
    assert gbdtlaunch.train(FOLDER, **options).id == run.id
    table.append(rows(40, 60))
    assert "differs" in refusal(gbdtlaunch.train, FOLDER, **options).cause
    assert gbdtlaunch.predict(run, URL).rows == gbdtlaunch.evaluate(run, URL).rows == 59
    shutil.rmtree(workspace / "datasets")
    assert gbdtlaunch.replay(run).to_dict()["dataset"] == run.to_dict()["dataset"]
    assert "has changed" not in caplog.text


def in_bucket(minio):
    keys = {"s3.access-key-id": minio.environment["AWS_ACCESS_KEY_ID"]}
    keys["s3.secret-access-key"] = minio.environment["AWS_SECRET_ACCESS_KEY"]
    return keys | {"s3.endpoint": minio.endpoint, "s3.region": "us-east-1"}


@pytest.mark.slow
def test_a_table_in_s3_is_read_with_our_account_or_as_its_catalog_says(minio, monkeypatch):
    settings = in_bucket(minio)
    with new_table(monkeypatch, rows(0, 1).schema, warehouse=minio.root, **settings) as table:
        table.append(rows(0, 4))
        table.update_schema().rename_column("n", "amount").commit()
        table.append(rows(4, 6).rename_columns(["y", "amount"]))
    for source in (URL, table.location(), table.metadata_location):
        assert numbers(shard(source)) == list(range(6))
    remote = {"on": "sagemaker", "role": "arn:aws:iam::123456789012:role/r", "to": minio.root}
    assert "Iceberg" in refusal(shard, table.location(), **remote).cause

    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-the-key")
    refusal(shard, URL, seed=1)
    configure(monkeypatch, **settings)
    assert numbers(shard(URL, seed=1)) == list(range(6))


@pytest.mark.slow
def test_a_table_is_found_in_glue(minio, monkeypatch):
    """Glue is moto's."""
    catalog = load_catalog("lake", type="glue", warehouse=minio.root, **in_bucket(minio))
    catalog.create_namespace(minio.name)
    catalog.create_table(f"{minio.name}.orders", rows(0, 1).schema).append(rows(0, 4))
    configure(monkeypatch, type="glue")
    assert numbers(shard(f"iceberg://lake/{minio.name}.orders", region="us-east-1")) == [0, 1, 2, 3]
