import gzip
import json
from pathlib import Path

import polars as pl
import pytest

from gbdtlaunch import predict, train
from gbdtlaunch.models.predicting import parts
from tests.support import cli_json, refusal, write

TOWNS = ["Oslo", "Rome", "Bern"]


def table(rows, towns=TOWNS, labels=("=yes", "no", "no\nway")):
    lines = (
        f'{n % 17}.5,{towns[n % len(towns)]},"{labels[n % 17 > 8 if n % 100 else 2]}"\n'
        for n in range(rows)
    )
    return "age,town,label\n" + "".join(lines)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GBDTLAUNCH_HOME", str(folder))
        return train(write(table(300), folder / "train.csv"), rounds=3).model


@pytest.fixture
def small_splits(small_splits, monkeypatch):
    monkeypatch.setattr("gbdtlaunch.data.readers.formats.delimited.reader._GROWTH", {1: 1})


def names(folder):
    return sorted(path.name for path in Path(folder).iterdir())


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_the_parts_in_order_of_name_are_the_single_file(model, small_splits, suffix):
    write(table(400, [*TOWNS, "Lima"]) + "1,Oslo,maybe\n")
    whole = predict(model, "data.csv", out=f"one{suffix}")
    divided = predict(model, "data.csv", out=f"parts{suffix}/")

    marker, *written = names(f"parts{suffix}")
    assert len(written) > 5
    assert json.loads(Path(divided.path, marker).read_text()) == {"rows": 401, "parts": written}
    read = pl.read_parquet if suffix == ".parquet" else pl.read_csv
    assert pl.concat(read(Path(divided.path, name)) for name in written).equals(whole.to_polars())
    assert divided.to_polars().equals(whole.to_polars())
    assert divided.to_dict() | {"out": None} == whole.to_dict() | {"out": None}
    assert divided.scores
    assert "100 cells of unseen" in divided.notices[0]


def test_one_large_split_makes_several_parts(model, monkeypatch):
    monkeypatch.setattr("gbdtlaunch.models.predicting.results._SCORES_OF_A_BATCH", 100)
    monkeypatch.setattr(parts, "_PART_BYTES", 1500)
    write(gzip.compress(table(400).encode()), "data.csv.gz")
    result = predict(model, "data.csv.gz", out="scores.parquet/")
    assert names("scores.parquet")[1:3] == [f"part-0000000-0000{n}.parquet" for n in (0, 1)]
    assert result.to_polars().equals(predict(model, "data.csv.gz").to_polars())


def test_a_table_with_no_rows_gives_a_header(model):
    result = predict(model, write("age,town\n"), out="scores/")
    assert (result.rows, result.to_polars().columns[0]) == (0, "prediction")


def test_only_earlier_predictions_are_replaced_and_only_on_request(model, small_splits):
    predict(model, write(table(400)), out="scores/")
    before, small = names("scores"), write(table(3), "small.csv")
    assert "--overwrite" in refusal(predict, model, small, out="scores/").remedy
    assert "input" in refusal(predict, model, "scores", out="scores/", overwrite=True).cause
    write("mine", "scores/notes.txt")
    assert "notes.txt" in refusal(predict, model, small, out="scores/", overwrite=True).cause
    Path("scores/notes.txt").unlink()
    assert names("scores") == before
    assert cli_json("predict", model, small, "--out", "scores/", "--overwrite")["rows"] == 3
    assert names("scores") == ["_SUCCESS", "part-0000000-00000.csv"]


@pytest.mark.parametrize("bad_rows", [1, 60])
def test_a_bad_cell_is_placed_as_for_one_file_and_leaves_nothing(model, small_splits, bad_rows):
    write(table(200) + "old,Oslo,=yes\n" * bad_rows + table(200).partition("\n")[2])
    divided = refusal(predict, model, "data.csv", out="scores/")
    assert divided.to_dict() == refusal(predict, model, "data.csv").to_dict()
    assert not list(Path("scores").glob("*"))


@pytest.mark.parametrize("out", ["data.csv/", "data.csv/inner/", "scores.json/", "gs://bucket/a/"])
def test_a_folder_that_cannot_be_is_refused(model, out):
    refusal(predict, model, write(table(3)), out=out)
    assert Path("data.csv").read_text() == table(3)


def test_earlier_predictions_outlive_a_table_that_does_not_suit(model):
    predict(model, write(table(3)), out="scores/")
    refusal(predict, model, write("age,label\n1,no\n"), out="scores/", overwrite=True)
    assert names("scores") == ["_SUCCESS", "part-0000000-00000.csv"]


def test_workers_need_a_folder(model):
    assert refusal(predict, model, write(table(3)), out="a.csv", on="dask").place == "--on dask"


@pytest.mark.slow
def test_dask_workers_write_the_parts_of_a_local_run(model):
    for number in range(600):  # several splits, on the workers too, which no patch reaches
        write(table(4, [*TOWNS, "Lima"]), f"data/{number}.csv")
    asked = {"carry": "town,age", "contributions": True}
    here = predict(model, "data", out="here/", **asked)
    there = predict(model, "data", out="there/", on="dask", workers=2, **asked)
    assert there.to_dict() | {"out": None} == here.to_dict() | {"out": None}
    assert names("there") == names("here")
    for name in names("here"):
        assert Path("there", name).read_bytes() == Path("here", name).read_bytes()


def test_parts_go_to_s3_with_the_marker_last(model, aws, small_splits):
    aws.beyond_the_stack = True
    aws.put("scores/june/", b"")  # as the console makes a folder
    aws.put("scores/june-old/part-0000000-00000.csv")
    result = predict(model, write(table(100)), out=f"{aws.root}/scores/june/")
    assert result.to_dict()["out"] == f"{aws.root}/scores/june/"
    written = [call["Key"] for _, call in aws.writes() if "Key" in call]
    assert [key for key in written if not key.endswith("_WRITING")][-1] == "scores/june/_SUCCESS"
    assert not aws.keys("scores/june/_WRITING")
    assert result.to_polars().equals(predict(model, "data.csv", out="one.csv").to_polars())
    assert "--overwrite" in refusal(predict, model, "data.csv", out=result.path).remedy
