import gzip
import io
import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from gbdtlaunch import shard
from tests.data.preprocess.support import categories, content, in_order, manifest, noted, numbers
from tests.support import refusal, shard_lines, write

FIRST, SECOND = "y,a,b\nno,1.5,u\nyes,,v\n", "b,y,a\nu,yes,3\n"
WHOLE = FIRST + "yes,3,u\n"
EXPECTED = (["a", "b"], ["no", "yes"], {"b": ["u", "v"]}, [[0, 1.5, 0], [1, None, 1], [1, 3, 0]])


def frame():
    return pl.read_csv(WHOLE.encode())


def parts():
    Path("parts/deep").mkdir(parents=True)
    write("", "parts/_SUCCESS")
    write("# Notes\n", "parts/README.md")
    return [write(FIRST, "parts/a.csv"), write(SECOND.replace(",", "\t"), "parts/deep/b.tsv")]


def parquet():
    frame().write_parquet("data.parquet")
    return Path("data.parquet")


SOURCES = {
    "files": parts,
    "a folder": lambda: parts() and "parts",
    "a glob": lambda: parts() and "parts/**/*.?sv",
    "a file named twice": lambda: [*parts(), "parts/a.csv"],
    "a header in the first file only": lambda: [write(FIRST), write("yes,3,u\n", "b.csv")],
    "names in another case": lambda: [write(FIRST), write("B,Y,A\nu,yes,3\n", "b.csv")],
    "empty files": lambda: [write("", "a.csv"), write("y,a,b\n", "b.csv"), write(WHOLE)],
    "gzip": lambda: write(gzip.compress(WHOLE.encode()), "data.csv.gz"),
    "joined gzip": lambda: write(gzip.compress(FIRST.encode()) + gzip.compress(b"yes,3,u\n")),
    "zstd": lambda: write(pa.compress(WHOLE.encode(), "zstd", asbytes=True), "data.csv.zst"),
    "Parquet": parquet,
    "polars": frame,
    "pandas": lambda: frame().to_pandas().set_axis([7, 3, 5]),
    "pandas with a named index": lambda: frame().to_pandas().set_index("a"),
    "pandas with mixed objects": lambda: frame().to_pandas().assign(a=[1.5, "?", 3]),
    "an Arrow stream": lambda: frame().to_arrow().to_reader(max_chunksize=1),
    "DuckDB": lambda: duckdb.connect().from_arrow(frame().to_arrow()),
    "a file and a frame": lambda: [write(FIRST), frame().tail(1)],
}


@pytest.mark.parametrize("source", SOURCES)
def test_every_source_gives_the_same_rows(source):
    assert content(in_order(SOURCES[source]())) == EXPECTED


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(WHOLE.encode()))))
    assert content(in_order("-")) == EXPECTED


@pytest.mark.slow
def test_objects_prefixes_and_globs_on_s3(aws):
    aws.beyond_the_stack = True
    aws.put("raw/a.csv", FIRST.encode())
    aws.put("raw/b.csv.gz", gzip.compress(SECOND.encode()))
    aws.put("raw/_SUCCESS", b"")
    aws.put("raw.parquet", parquet().read_bytes())
    for key in ("raw", "raw/", "raw/*.csv*", "raw.parquet"):
        assert content(dataset := in_order(f"{aws.root}/{key}")) == EXPECTED
    assert manifest(dataset)["sources"][0]["name"] == f"{aws.root}/raw.parquet"
    assert "no table" in refusal(shard, f"{aws.root}/ra").cause


def test_files_of_any_sizes_give_even_shards_and_are_all_recorded():
    files = [write("y,a\n" + "1,5\n0,6\n" * pairs, f"{pairs}.csv") for pairs in (1, 50, 7)]
    dataset = shard(files, shards=4)
    assert [len(lines) for lines in shard_lines(dataset)] == [29] * 4
    sources = [(Path(each["name"]).name, each["rows"]) for each in manifest(dataset)["sources"]]
    assert sources == [("1.csv", 2), ("50.csv", 100), ("7.csv", 14)]


def test_each_file_has_its_own_decimal_mark():
    files = [write("y;a\n1;1.200,5\n0;1.200\n", "de.csv"), write("y,a\n1,2.5\n0,1.200\n", "us.csv")]
    assert [row[1] for row in numbers(in_order(files))] == [1200.5, 1200, 2.5, 1.2]


def test_folders_named_key_equals_value_give_a_column():
    for region in ("east", "west"):
        Path(f"sales/region={region}").mkdir(parents=True)
        pl.DataFrame({"y": [0, 1], "a": 5}).write_parquet(f"sales/region={region}/0.parquet")
    dataset = in_order("sales")
    assert categories(dataset) == {"region": ["east", "west"]}
    assert numbers(dataset) == [[0, 5, 0], [1, 5, 0], [0, 5, 1], [1, 5, 1]]


def test_typed_columns_keep_their_values():
    typed = {
        "y": [0, 1],
        "flag": [True, None],
        "day": [date(1970, 1, 3), None],
        "moment": [datetime(1970, 1, 2, 0, 1, tzinfo=UTC), None],
        "price": [Decimal("1.250"), None],
        "ratio": pl.Series([0.1, float("nan")], dtype=pl.Float32),
        "kind": pl.Series(["z", "a"], dtype=pl.Enum(["z", "a"])),
    }
    table = pl.DataFrame(typed).with_columns(pl.col("moment").dt.convert_time_zone("Asia/Tokyo"))
    assert numbers(in_order(table)) == [[0, 1, 2, 1, 60, 1.25, 0.1, 1], [1, *[None] * 6, 0]]


def test_the_bins_that_pandas_cuts_are_categories():
    table = pd.DataFrame({"y": [0, 1], "band": pd.cut([7, 1], [0, 5, 9])})
    assert categories(in_order(table)) == {"band": ["(0, 5]", "(5, 9]"]}
    assert "no columns" in refusal(shard, pl.DataFrame()).cause


def test_the_index_that_pandas_stores_in_parquet_is_no_column():
    pd.DataFrame({"y": [0, 1, 0], "a": [4, 5, 6]}, index=[9, 2, 4]).to_parquet("data.parquet")
    dataset = in_order("data.parquet", names=["label", "size"])
    assert (dataset.features, numbers(dataset)) == (["size"], [[0, 4], [1, 5], [0, 6]])


def test_what_a_folder_holds_besides_tables_is_named():
    parts()
    assert noted(in_order("parts"), "not read: README.md")


@pytest.mark.parametrize(
    ("second", "words"),
    [
        ("y,a\nno,1\n", "it has no column 'b'"),
        ("y,a,b,c\nno,1,u,2\n", "it has a column 'c'"),
        ("no,1\n", "no header and 2 columns"),
        (gzip.compress(WHOLE.encode(), mtime=0)[:-12], "cut short"),
        (b"PAR1 and no more", "damaged"),
        (b"PK\x03\x04", "spreadsheet"),
    ],
)
def test_a_file_that_does_not_fit_is_refused_by_name(second, words):
    error = refusal(shard, [write(FIRST), write(second, "b.csv")])
    assert error.place == "b.csv"
    assert words in error.cause
