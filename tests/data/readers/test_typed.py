"""A typed source is believed, and every Arrow type has an outcome."""

import struct
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

from gbdtlaunch.data.datasets.builder import DatasetBuilder
from tests.data.preprocess.support import categories, features, in_order, noted, parquet, replayed
from tests.support import refusal, write

SPARK_VECTOR = pa.struct(
    {
        "type": pa.int8(),
        "size": pa.int32(),
        "indices": pa.list_(pa.int32()),
        "values": pa.list_(pa.float64()),
    }
)
DENSE = {"type": 1, "values": [1.0, 2.0, 3.0]}


def sources(column):
    """The same table as Parquet, as an Arrow file and in memory."""
    table = pa.table({"y": np.arange(len(column)) % 2, "a": column, "b": np.ones(len(column))})
    feather.write_feather(table, "data.arrow")
    try:
        pq.write_table(table, "data.parquet")
    except pa.ArrowNotImplementedError:
        return ["data.arrow", table]
    return ["data.parquet", "data.arrow", table]


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        ([1.5, float("nan")], pa.float16(), [[1.5], [None]]),
        ([2**64 - 2**11, None], pa.uint64(), [[2**64 - 2**11], [None]]),
        ([Decimal("1.50"), Decimal(2)], pa.decimal256(50, 2), [[1.5], [2]]),
        ([Decimal(-7), None], pa.decimal128(5, 0), [[-7], [None]]),
        ([True, None], pa.bool_(), [[1], [None]]),
        ([date(1, 1, 1), date(9999, 12, 31)], pa.date32(), [[-719162], [2932896]]),
        ([date(1969, 12, 31), None], pa.date64(), [[-1], [None]]),
        ([-1, 86_400 * 10**7], pa.timestamp("s"), [[-1, 86399], [10**7, 0]]),
        ([1_500_000_000, 0], pa.timestamp("ns", "Asia/Tokyo"), [[0, 1.5], [0, 0]]),
        ([time(1, 0, 1), None], pa.time32("s"), [[3601], [None]]),
        ([time(0, 0, 0, 250_000), time(0)], pa.time64("ns"), [[0.25], [0]]),
        ([timedelta(days=-1), None], pa.duration("ms"), [[-86400], [None]]),
        ([b"red", "é".encode()], pa.large_binary(), [[0], [1]]),
        (["b", "a"], pa.string_view(), [[1], [0]]),
        ([b"\xff" * 16, None], pa.uuid(), [[0], [None]]),
        (["b", "b"], pa.run_end_encoded(pa.int32(), pa.string()), [[0], [0]]),
        ([{"p": 1, "q": {"r": "u"}}, None], None, [[1, 0], [None, None]]),
        ([[1, None], [3, 4]], pa.list_(pa.int8(), 2), [[1, None], [3, 4]]),
        ([None, [3.5, 4]], pa.large_list(pa.float32()), [[None, None], [3.5, 4]]),
        ([DENSE, None], SPARK_VECTOR, [[1, 2, 3], [None] * 3]),
        ([None, None], pa.null(), [[None], [None]]),
    ],
)
def test_a_type_becomes_features_in_training_and_in_prediction(values, kind, expected):
    expected = [[*row, 1] for row in expected]
    for source in sources(pa.array(values, kind)):
        dataset = in_order(source)
        assert features(dataset) == expected
        found = np.array(replayed(dataset, source)[0], np.float32)
        np.testing.assert_array_equal(found, np.array(expected, np.float32))


@pytest.mark.parametrize(
    "column",
    [
        pa.array([[1], [1, 2]]),
        pa.array([["u"], ["v"]]),
        pa.array([[[1]], [[2]]]),
        pa.array([b"\xff", b"u"]),
        pa.array([{"k": 1}, {}], pa.map_(pa.string(), pa.int8())),
        pa.array([(1, 2, 3), None], pa.month_day_nano_interval()),
        pa.array(pd.period_range("2024", periods=2, freq="M").array),
        pa.UnionArray.from_sparse(
            pa.array([0, 1], pa.int8()), [pa.array([1, 2]), pa.array(["u", "v"])]
        ),
    ],
    ids=lambda column: str(column.type),
)
def test_any_other_type_is_left_out_by_name(column):
    for source in sources(column):
        dataset = in_order(source)
        assert dataset.features == ["b"]
        assert noted(dataset, "Column 'a' ")
    assert refusal(in_order, source, keep=["a"]).place == "column 'a'"
    assert not noted(in_order(source, drop=["a"]), "'a'")


def test_int96_keeps_the_years_that_nanoseconds_cannot_hold():
    column = pa.array([datetime(9999, 12, 31), datetime(1500, 1, 1)], pa.timestamp("us"))
    path = parquet({"a": column}, use_deprecated_int96_timestamps=True, store_schema=False)
    assert features(in_order(path)) == [[2932896], [-171664]]


def test_strings_stay_categories_and_only_a_null_is_missing():
    dataset = in_order(parquet({"a": ["01", "1", "1.0", "NA", "", " 1", None] * 2}))
    assert categories(dataset) == {"a": ["", " 1", "01", "1", "1.0", "NA"]}
    assert features(dataset)[:7] == [[2], [3], [4], [5], [0], [1], [None]]


@pytest.mark.parametrize(
    ("cells", "kind", "expected"), [(["1.5", "NA"], "number", 1.5), (["1970-01-03", ""], "date", 2)]
)
def test_strings_are_read_as_values_only_on_request(cells, kind, expected):
    assert noted(in_order(parquet({"a": cells[:1] * 2})), "stored as strings")
    assert features(in_order(parquet({"a": cells}), types={"a": kind})) == [[expected], [None]]


def test_declared_categories_stay_categories():
    frame = pd.DataFrame({"y": [0, 1] * 15, "a": pd.Categorical(range(300, 0, -10))})
    frame.to_parquet("data.parquet")
    for source in (
        frame,
        "data.parquet",
        pl.DataFrame({"y": frame.y, "a": frame.a.astype(str)}).cast({"a": pl.Categorical}),
    ):
        assert categories(in_order(source)) == {"a": list(map(str, range(10, 301, 10)))}


def test_a_column_that_a_frame_cannot_hand_to_arrow_costs_only_itself():
    frame = pd.DataFrame({"y": [0, 1, 0], "z": [1j, 2j, 3j], "mixed": [1.5, "?", 2]})
    frame["sparse"] = pd.arrays.SparseArray([0, 0, 4])
    dataset = in_order(frame)
    assert features(dataset) == [[1.5, 0], [None, 0], [2, 4]]
    assert noted(dataset, "Column 'z' is of type complex128")
    others = pl.DataFrame(
        {"y": [0, 1], "o": [object(), object()], "i": pl.Series([5, 7], dtype=pl.Int128)}
    )
    assert features(in_order(others)) == [[5], [7]]


def test_a_dropped_column_is_never_decoded():
    path = parquet({"a": np.arange(100.0), "b": np.ones(100)}, compression="none")
    page = pq.read_metadata(path).row_group(0).column(1).data_page_offset
    with open(path, "r+b") as file:  # noqa: PTH123
        file.seek(page)
        file.write(b"\xff" * 20)
    assert "damaged" in refusal(in_order, path).cause
    assert in_order(path, drop=["a"]).features == ["b"]


def test_a_struct_is_dropped_whole_or_by_field():
    path = parquet({"s": [{"p": 1, "q": 2}] * 2, "b": [5, 7]})
    assert in_order(path, drop=["s"]).features == ["b"]
    assert in_order(path, drop=["s.p"]).features == ["s.q", "b"]


def test_a_fault_in_a_typed_file_names_its_row(small_splits):
    path = parquet({"a": [1.0] * 999 + [float("inf")]}, row_group_size=100)
    assert refusal(in_order, path).place == "data.parquet, line 1000, column 1 ('a')"
    assert in_order(path, bad_rows="skip").rows == 999


@pytest.mark.parametrize(
    ("second", "expected"),
    [([1.0, 0.0], [1, 0, 1, 0]), ([None, None], [1, 0, None, None]), (["u", "u"], [1, 0, 2, 2])],
)
def test_files_may_store_a_column_in_different_types(second, expected):
    paths = [parquet({"a": [True, False]}, "1.parquet"), parquet({"a": second}, "2.parquet")]
    assert features(in_order(paths)) == [[value] for value in expected]


def test_a_parquet_file_that_changes_is_refused(monkeypatch):
    original = DatasetBuilder.write

    def meddle(*arguments):
        parquet({"a": [1, 2, 3, 4]})
        return original(*arguments)

    monkeypatch.setattr(DatasetBuilder, "write", meddle)
    assert "changed while" in refusal(in_order, parquet({"a": [5, 6]})).cause


def test_json_lines_are_typed_and_may_lack_keys(small_splits):
    first = '{"y":1,"a":3.5,"code":"01","on":"1970-01-02","in":{"x":true}}\n\n'
    dataset = in_order(write(first + '{"y":0,"a":2,"code":"1"}\n' * 60 + '{"y":1,"late":[1,2]}'))
    assert dataset.features[:-3] == ["a", "code", "on", "in.x", "late_0", "late_1"]
    rows = features(dataset)
    assert rows[:2] == [[3.5, 0, 1, 1, None, None], [2, 1, *[None] * 4]]
    assert rows[-1] == [*[None] * 4, 1, 2]


def test_a_json_key_of_several_types_is_typed_like_text():
    dataset = in_order(write('{"y":1,"a":1,"b":2.5}\n' + '{"y":0,"a":"u","b":"n/a"}\n' * 3))
    assert categories(dataset) == {"a": ["1", "u"]}
    assert features(dataset)[:2] == [[0, 2.5], [1, None]]


def test_json_strings_are_dates_in_any_spelling():
    path = write('{"y":1,"on":"31/01/1970","v":"1.2.0"}\n{"y":0,"on":"01/02/1970","v":"1.3.0"}\n')
    assert features(in_order(path)) == [[30, 0], [31, 1]]


def test_a_comment_above_json_lines_is_a_bad_row():
    path = write('// exported\n{"y":1,"a":1}\n{"y":0,"a":5}\n')
    assert "not a JSON object" in refusal(in_order, path).cause
    assert features(in_order(path, bad_rows="skip")) == [[1], [5]]


@pytest.mark.parametrize("line", ['{"y":0,"a":', "[1,2]", "null", '{"y":0,"a":1}{"y":0,"a":1}'])
def test_a_line_that_is_no_json_object_is_a_bad_row(line):
    path = write('{"y":1,"a":1}\n\n' + line + '\n{"y":0,"a":5}\n', "rows.jsonl")
    assert refusal(in_order, path).place == "rows.jsonl, line 3"
    assert features(in_order(path, bad_rows="skip")) == [[1], [5]]


@pytest.mark.parametrize("content", ['[{"y":1,"a":1},\n{"y":0,"a":2}]', '{\n "y": 1,\n "a": 2\n}'])
def test_json_that_is_not_in_lines_is_refused(content):
    assert "object on each line" in refusal(in_order, write(content)).remedy


@pytest.mark.parametrize("kind", [pa.float32(), pa.float64()])
def test_a_number_that_marks_missing_values_is_matched_as_it_is_stored(kind):
    path = parquet({"a": pa.array([-99.9, 3], kind)})
    assert features(in_order(path, missing=["-99.9"])) == [[None], [3]]


@pytest.mark.parametrize("encoding", ["PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_parquet_strings_may_have_another_encoding_in_any_file(encoding):
    parquet({"a": ["u", "v"]}, "parts/1.parquet")
    options = {"use_dictionary": False, "column_encoding": {"a": encoding}}
    parquet({"a": ["w", "u"]}, "parts/2.parquet", **options)
    assert features(in_order("parts")) == [[0], [1], [2], [0]]


def test_a_note_under_pandas_name_that_is_not_its_own_is_ignored():
    table = pa.table({"y": [0, 1], "a": [1, 5]}, metadata={"pandas": "2.2"})
    assert features(in_order(table)) == [[1], [5]]


def test_an_int96_that_overflowed_in_spark_is_the_time_that_spark_meant():
    column = pa.array([0], pa.timestamp("us"))
    options = {"compression": "none", "use_dictionary": False, "store_schema": False}
    path = parquet(
        {"a": pa.concat_arrays([column] * 2)}, use_deprecated_int96_timestamps=True, **options
    )
    day, epoch = 86_400 * 10**6, 2_440_588
    overflowed = 2**64 - (105_000_000 * day + 3600 * 10**6 + epoch * day)
    stored = struct.pack("<qi", -(overflowed % day) * 1000, -(overflowed // day))
    write(Path(path).read_bytes().replace(struct.pack("<qi", 0, epoch), stored), path)
    assert features(in_order(path)) == [[105_000_000, 3600]] * 2


def test_an_ordinary_timestamp_is_never_taken_for_an_overflowed_int96():
    days = range(-106_000_000, 0, 1_000_000)
    column = pa.array([day * 86_400 * 10**6 for day in days], pa.timestamp("us"))
    assert features(in_order(parquet({"a": column}))) == [[day] for day in days]


def test_an_index_with_a_name_of_its_own_is_a_feature_with_a_notice():
    pd.DataFrame({"y": [0, 1, 0], "age": [40, 7, 9], "b": 1}).set_index("age").to_parquet(
        "t.parquet"
    )
    dataset = in_order("t.parquet")
    assert dataset.features == ["b", "age"]
    assert noted(dataset, "'age' is a named pandas index")
