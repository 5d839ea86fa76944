"""Typed tables, binary shards and folders on S3, from the source to a prediction."""

from pathlib import Path

import deltalake
import numpy as np
import pyarrow as pa
import pytest

from gbdtlaunch import predict, shard, train
from tests.data.preprocess.support import content, in_order, noted
from tests.support import refusal


def upload(aws, folder):
    for path in filter(Path.is_file, Path(folder).rglob("*")):
        aws.put(str(path), path.read_bytes())
    return f"{aws.root}/{folder}"


@pytest.mark.slow
def test_binary_shards_train_on_every_backend(backend):
    codes = np.array(["01", "1", "NA", "1"] * 50)
    table = pa.table({"y": codes == "1", "code": codes, "size": [1.5, None] * 100})
    dataset = shard(table, shards=2, shard_format="binary")
    run = train(dataset, instances=2, rounds=3, yes=True, **backend)
    predict(run, table, out="out.csv")
    lines = Path("out.csv").read_text().lower().splitlines()[1:5]
    assert ["true" in line for line in lines] == [False, True, False, True]


@pytest.mark.slow
def test_a_delta_table_on_s3_gives_its_current_version(aws):
    aws.beyond_the_stack = True
    table = pa.table({"y": [0, 1, 0, 1], "a": [3, 9, 4, 7], "region": ["a b", "eu", "eu", "a b"]})
    deltalake.write_deltalake("lake", table, partition_by=["region"])
    deltalake.DeltaTable("lake").delete("a = 4")
    uri = upload(aws, "lake")
    assert content(in_order(uri)) == content(in_order("lake"))
    assert in_order(uri).rows == 3
    assert "older versions" in refusal(in_order, f"{uri}/region=eu").cause


@pytest.mark.parametrize("pattern", ["", "/", "/*/*.csv", "/**/*.csv", "/y=*", "/*"])
def test_a_partitioned_folder_on_s3_is_one_table_through_any_glob(aws, pattern):
    aws.beyond_the_stack = True
    for key, cell in {"y=0/part-10.csv": 5, "y=0/part-2.csv": 3, "y=1/part-0.csv": 8}.items():
        aws.put(f"hive/{key}", f"a\n{cell}\n".encode())
    for key in ("_SUCCESS", "y=0/", "y=0_$folder$", "_temporary/y=1/part-1.csv"):
        aws.put(f"hive/{key}", b"a\n999\n")
    dataset = in_order(f"{aws.root}/hive{pattern}")
    assert content(dataset) == (["a"], [0, 1], {}, [[0, 3], [0, 5], [1, 8]])
    assert not noted(dataset, "not read")
