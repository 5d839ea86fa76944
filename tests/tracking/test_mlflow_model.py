"""A model in MLflow's format takes raw rows, and answers as `Model.predict` does."""

import contextlib
import json
import urllib.error
import urllib.request
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import yaml

import gbdtlaunch
from gbdtlaunch.tracking.entries import run_entry
from tests.mlflow_server import serving_model
from tests.support import cli_json, refusal, write

ROWS = 400


def make_table():
    """Every column bears on the label, and has cells that MLflow's own types would misread."""
    draw = np.random.default_rng(0)
    size, user, code, flag, day, price = draw.integers(0, 12, (6, ROWS))
    signal = size + user + code + flag % 2 * 6 + day + price
    table = pd.DataFrame(
        {
            "outcome": np.where(signal > 30, "churned", "stayed"),
            "size": np.where(size == 3, np.nan, size),
            "user": [None if each == 3 else str(1000 + each) for each in user],
            "code": [None if each == 3 else f"{each:03}" for each in code],
            "flag": np.where(flag % 2, "yes", "no"),
            "day": [f"2024-03-{10 + each}" for each in day],
            "price": [f"1.{each:02}0" if each % 2 else f"{each * 100},5" for each in price],
        }
    )
    return table.astype(object).where(table.notna(), None)


TABLE = make_table()
RAW = TABLE.drop(columns="outcome")


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """The Model, and its folder."""
    folder = tmp_path_factory.mktemp("exported")
    with contextlib.chdir(folder), pytest.MonkeyPatch.context() as patch:
        patch.delenv("GBDTLAUNCH_HOME", raising=False)
        TABLE.to_csv("table.csv", sep=";", index=False)
        types = {"user": "target", "code": "text"}
        run = gbdtlaunch.train("table.csv", label="outcome", types=types, rounds=20)
        document = cli_json("export", run.id, "--format", "mlflow", "--out", "model")
        return gbdtlaunch.load(run), document["folder"]


def assert_same_answers(found, model, rows):
    expected = model.predict(rows).to_pandas()
    pd.testing.assert_frame_equal(pd.DataFrame(found), expected, check_dtype=False, rtol=1e-6)


def test_the_folder_has_a_signature_of_raw_columns_and_no_pickle(exported):
    model, folder = exported
    signature = yaml.safe_load(Path(folder, "MLmodel").read_text())["signature"]
    inputs, outputs = ([c["name"] for c in json.loads(signature[s])] for s in ("inputs", "outputs"))
    assert inputs == model.columns
    assert outputs == list(model.predict(RAW).to_pandas())
    suffixes = {path.suffix for path in Path(folder).rglob("*") if "__pycache__" not in path.parts}
    assert suffixes == {"", ".py", ".json", ".yaml", ".txt"}


def test_mlflow_loads_the_folder_and_keeps_the_index_of_a_frame(exported):
    import mlflow.pyfunc

    model, folder = exported
    frame = RAW.iloc[::-3]
    assert_same_answers(mlflow.pyfunc.load_model(folder).predict(frame), model, frame)


@pytest.mark.slow
def test_mlflow_models_serve_answers_json_and_csv_and_says_what_it_refuses(exported, tmp_path):
    model, folder = exported
    rows = RAW.to_dict("records")
    with serving_model(folder, tmp_path) as url:

        def post(body, kind="application/json"):
            content = body if isinstance(body, str) else json.dumps(body)
            request = urllib.request.Request(url, content.encode(), {"Content-Type": kind})
            with urllib.request.urlopen(request) as response:
                return json.load(response)["predictions"]

        assert_same_answers(post(RAW.to_csv(index=False), "text/csv"), model, rows)
        numbered = [row | {"user": row["user"] and int(row["user"])} for row in rows]
        alone = [row | {"price": "1.050"} for row in rows[:1]]
        for each in (rows, numbered, [dict.fromkeys(RAW)], alone):
            assert_same_answers(post({"dataframe_records": each}), model, each)
        assert_same_answers(post({"inputs": numbered}), model, numbered)
        assert_same_answers(post(pd.DataFrame(alone).to_csv(index=False), "text/csv"), model, alone)

        with pytest.raises(urllib.error.HTTPError) as refused:
            post({"dataframe_records": [rows[0] | {"size": "large"}]})
        assert refused.value.code == 400
        assert "row 1, column 'size'" in json.load(refused.value)["message"]


def test_only_a_new_folder_and_a_known_format_are_taken(exported):
    model, folder = exported
    for out in (folder, write("notes", "notes.txt"), "ftp://127.0.0.1/model"):
        assert "--out" in refusal(gbdtlaunch.export, model, out, format="mlflow").remedy
    assert refusal(gbdtlaunch.export, model, "model", format="onnx").place == "format"


def double_size(batch):
    return batch.with_columns(size=pl.col("size") * 2)


def test_a_model_whose_steps_changed_a_column_is_never_offered_for_raw_rows():
    table = pd.DataFrame({"label": [0, 1] * 20, "size": [1.0, 2.0] * 20})
    run = gbdtlaunch.train(table, steps=[double_size], rounds=1)
    assert refusal(gbdtlaunch.export, run, "model", format="mlflow").place == "--prepared"
    assert Path(gbdtlaunch.export(run, "model", format="mlflow", prepared=True).folder).is_dir()
    assert next(run_entry(run, run.status()).artifacts())[0] == "model.ubj"
