"""An exported archive answers as `predict` does.

`make test-image` sets IMAGE_PYTHON, and the archives then run with only the image's packages.
"""

import base64
import datetime
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost
from pyarrow import parquet

import gbdtlaunch
from gbdtlaunch.runtime.util import ubjson
from tests.handler import IMAGE
from tests.release.samples import CASES, SAMPLES
from tests.support import REPOSITORY, write

CSV, JSON, LINES = "text/csv", "application/json", "application/jsonlines"
BARE_CSV = "text/csv; header=absent"
RELEASED = json.loads((SAMPLES / "documents.json").read_text())["runs"]


@dataclass
class Endpoint:
    model: Path
    folder: Path
    host: subprocess.Popen

    def post(self, body, content_type=JSON, accept=None):
        """The response's status, type and text."""
        content = base64.b64encode(body if isinstance(body, bytes) else body.encode()).decode()
        request = {"body": content, "content_type": content_type, "accept": accept}
        print(json.dumps({"folder": str(self.folder), **request}), file=self.host.stdin, flush=True)
        return json.loads(self.host.stdout.readline())

    def text(self, body, content_type=JSON, accept=None):
        status, _, text = self.post(body, content_type, accept)
        assert status == 200, text
        return text

    def answers(self, body, content_type=JSON):
        return json.loads(self.text(body, content_type))["predictions"]

    def predicted(self, table, **options):
        return gbdtlaunch.predict(self.model, table, **options).to_polars().to_dicts()


@pytest.fixture(scope="module")
def serve(tmp_path_factory):
    root, numbers = tmp_path_factory.mktemp("served"), count()
    python = os.environ.get("IMAGE_PYTHON", sys.executable)
    command = [python, "-I", Path(__file__).with_name("host.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env={"OMP_NUM_THREADS": "1"}, **pipes) as host:

        def endpoint(model):
            folder = root / str(next(numbers))
            exported = gbdtlaunch.export(model, f"{folder}.tar.gz", image_version=IMAGE)
            with tarfile.open(exported.archive) as archive:
                archive.extractall(folder, filter="data")
            return Endpoint(model, folder, host)

        yield endpoint


def released(case):
    return SAMPLES / RELEASED[case]["model"].removeprefix("/example/")


def as_json(value):
    """A time of day or a duration is a number of seconds."""
    if isinstance(value, datetime.time):
        value = pd.Timedelta(value.isoformat())
    return value.total_seconds() if isinstance(value, datetime.timedelta) else str(value)


def as_lines(rows):
    return "".join(f"{json.dumps(row, default=as_json)}\n" for row in rows)


def as_csv(rows, delimiter=","):
    return pd.DataFrame(rows, dtype=object).to_csv(index=False, sep=delimiter)


def assert_same(found, expected):
    """Another build of XGBoost may round its last bit otherwise."""
    assert expected
    pd.testing.assert_frame_equal(pd.DataFrame(found), pd.DataFrame(expected), rtol=1e-6, atol=1e-7)


def assert_json_is_answered(endpoint, rows, expected):
    assert_same(endpoint.answers(json.dumps(rows, default=as_json)), expected)
    assert_same(endpoint.answers(as_lines(rows), LINES), expected)


def assert_answered_as_predict_does(endpoint, rows):
    text = as_csv(rows)
    expected = endpoint.predicted(write(text))
    assert len({tuple(row.values()) for row in expected}) > 1
    assert_same(endpoint.answers(text, CSV), expected)
    assert_json_is_answered(endpoint, rows, expected)
    return expected


def customers(rows, seed):
    """Every kind of column, each of which bears on the label."""
    random = np.random.default_rng(seed)
    for draws in random.integers(0, 6, (rows, 8)).tolist():
        age, amount, day, hour, code, flag, street, noise = draws
        yield {
            "age": [None, -999, 18, 30, 45.5, 70][age],
            "amount": ["0,5", "12,25", "980", "1.250", "2.500,75", "n/a"][amount],
            "signed": f"{1 + 5 * day:02}/{day + 2:02}/2024",
            "seen": f"2024-03-01T{4 * hour:02}:30:00+02:00",
            "code": ["007", "7", "07a", "Zürich", 'a "b", c', None][code],
            "member": [True, False, True, False, None, True][flag],
            "home[street]": f"street {street}",
            "churned": "=left" if sum(draws) + noise > 20 else "stayed",
        }


@pytest.fixture(scope="module")
def churn(serve, tmp_path_factory):
    folder = tmp_path_factory.mktemp("churn")
    table = write(as_csv(list(customers(600, 0)), ";"), folder / "churn.csv")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.delenv("GBDTLAUNCH_HOME", raising=False)
        options = {"label": "churned", "missing": ["-999"], "rounds": 15, "threads": 1}
        return serve(gbdtlaunch.train(table, **options).model)


ROWS = list(customers(40, 1))
ROW = {**ROWS[0], "age": 30, "amount": "12,25", "code": "007", "member": True}


def test_every_kind_of_column_is_read_as_predict_reads_it(churn):
    booster = xgboost.Booster(model_file=churn.model)
    assert {"age", "amount", "signed", "seen_time", "code", "member"} <= booster.get_score().keys()
    expected = assert_answered_as_predict_does(churn, ROWS)
    assert {row["prediction"] for row in expected} == {"=left", "stayed"}
    for row, answer in zip(ROWS, expected, strict=True):
        assert_same(churn.answers(json.dumps(row)), [answer])
        assert_same(churn.answers(as_csv([row], ";"), CSV), [answer])


def test_007_is_not_7(churn):
    first, second = churn.answers(as_csv([ROW, ROW | {"code": "7"}]), CSV)
    assert first != second


SPELLINGS = {
    "semicolons": as_csv(ROWS, ";").encode(),
    "tabs": as_csv(ROWS, "\t").encode(),
    "as Excel saves it": as_csv(ROWS).replace("\n", "\r\n").encode("utf-8-sig"),
    "windows-1252": as_csv(ROWS).encode("windows-1252"),
    "no final newline": as_csv(ROWS).strip().encode(),
    "spaces after delimiters": as_csv(ROWS, ";").replace(";", "; ").encode(),
    "joined files": (as_csv(ROWS[:9]) + "\n" + as_csv(ROWS[9:]) + "\n\n").encode(),
    "a row of empty cells": (as_csv(ROWS) + ",,,,,,,\n").encode(),
    "other columns": as_csv(
        [{"note": "a\nb", **{k.upper(): row[k] for k in list(row)[-2::-1]}} for row in ROWS]
    ).encode(),
    "decimal points": as_csv([ROW | {"amount": "1.250"}, ROW | {"amount": "2.5"}], ";").encode(),
    "a point beside commas": as_csv([ROW | {"amount": "1.250"}]).encode(),
    "months first": as_csv([ROW | {"signed": d} for d in ("07/02/2024", "04/20/2024")]).encode(),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_request_is_read_like_a_file(churn, spelling):
    content = SPELLINGS[spelling]
    assert_same(churn.answers(content, "Text/CSV; v=1"), churn.predicted(write(content)))


def test_json_may_be_wrapped_and_its_lines_may_leave_out_nulls(churn):
    sparse = as_lines({k: v for k, v in row.items() if v is not None} for row in ROWS)
    expected = churn.predicted(write(sparse, "rows.jsonl"))
    assert_same(churn.answers(sparse, "application/x-ndjson"), expected)
    assert_same(churn.answers(json.dumps({"instances": ROWS}), None), expected)


def test_each_type_of_response_has_the_same_answers(churn):
    text = as_csv(ROWS)
    _, kind, lines = churn.post(text, CSV, f"text/html, {LINES};q=0.9")
    assert (kind, list(map(json.loads, lines.splitlines()))) == (LINES, churn.answers(text, CSV))
    gbdtlaunch.predict(churn.model, write(text), out="out.csv")
    served = pd.read_csv(io.StringIO(churn.text(text, CSV, CSV)))
    pd.testing.assert_frame_equal(served, pd.read_csv("out.csv"))
    assert "'=left" in set(served.prediction)
    assert len(churn.text(text, CSV, BARE_CSV).splitlines()) == len(ROWS)


def test_no_rows_give_no_answers(churn):
    assert churn.answers("[]") == churn.answers(",".join(ROW), CSV) == []


def test_what_was_read_as_missing_is_told(churn):
    row = {name: cell for name, cell in ROW.items() if name != "age"} | {"code": "new"}
    absent, unseen = json.loads(churn.text(json.dumps(row), LINES))["notices"]
    assert "No row has 'age'" in absent
    assert "'code' has 1 cell of unseen categories" in unseen


def test_json_lines_may_have_other_keys_and_lack_a_column(churn):
    row = {name: cell for name, cell in ROW.items() if name not in ("age", "amount")}
    others = {"wage": 1, "amount2": 2, "amount_due": 3, "members": 4}
    expected = churn.answers(json.dumps(row | {"age": None, "amount": None}))
    assert churn.answers(as_lines([row | others]), LINES) == expected


def test_a_file_may_be_split_by_line_as_a_transform_job_does(churn):
    text = as_csv(ROWS, ";")
    lines = text.splitlines(keepends=True)
    parts = ["".join(part) for part in (lines[:1], lines[1:2], lines[2:20], lines[20:])]
    answered = [churn.text(part, BARE_CSV, CSV) for part in parts]
    assert [part.count("\n") for part in answered] == [part.count("\n") for part in parts]
    assert "".join(answered) == churn.text(text, CSV, CSV)
    unlabelled = "".join(line.rpartition(";")[0] + "\n" for line in lines[1:])
    assert churn.answers(unlabelled, BARE_CSV) == churn.answers(text, CSV)


def without(name):
    return {key: cell for key, cell in ROW.items() if key != name}


TWO = as_csv([ROW, ROW])
BAD = {
    "a word in CSV": (as_csv([ROW, ROW | {"age": "old"}]), CSV, "row 2, column 'age'"),
    "a word in JSON": (json.dumps(ROW | {"amount": "much"}), JSON, "column 'amount'"),
    "no date": (as_lines([ROW | {"signed": "31/02/2024"}]), LINES, "column 'signed'"),
    "no boolean": (json.dumps(ROW | {"member": 2}), JSON, "column 'member'"),
    "infinity": (json.dumps(ROW | {"age": float("inf")}), JSON, "column 'age'"),
    "a huge integer": (json.dumps(ROW | {"age": 10**400}), JSON, "column 'age'"),
    "a list for a number": (json.dumps(ROW | {"age": [1, "a"]}), JSON, "column 'age'"),
    "an object for a number": (json.dumps(ROW | {"age": {"a": 1}}), JSON, "column 'age'"),
    "a lacking column": (as_csv([without("seen")]), CSV, "no column 'seen'"),
    "a misspelled name": (TWO.replace("amount", "amuont"), CSV, "Did you mean 'amuont'"),
    "a lacking key": (json.dumps([ROW, without("code")]), JSON, "no column 'code'"),
    "a misspelled key": (as_lines([ROW, without("amount") | {"amuont": 1}]), LINES, "'amuont'"),
    "a key that lacks a letter": (as_lines([without("signed") | {"signd": 1}]), LINES, "'signd'"),
    "no known key": ('{"features": [1, 2]}', LINES, "no column 'age'"),
    "a short row": (TWO + "1,2\n", CSV, "line 4, column 'signed'"),
    "a long row": (TWO.strip() + ",1\n", CSV, "9 cells, not 8"),
    "a cut quote": (TWO + '1,"2\n', CSV, "line 4"),
    "no header": (TWO.partition("\n")[2], CSV, "header=absent"),
    "a header in another order": (as_csv([dict(sorted(ROW.items()))]), BARE_CSV, "'signed'"),
    "too few cells": ("1,2,3\n", BARE_CSV, "3 cells"),
    "replaced bytes": (SPELLINGS["windows-1252"], CSV, "charset"),
    "a wrong charset": (SPELLINGS["windows-1252"], "text/csv; charset=utf-8", "not text in utf-8"),
    "an unknown charset": (TWO, "text/csv; charset=klingon", "klingon"),
    "nothing": ("", CSV, "empty"),
    "broken JSON": (as_lines([ROW]) + "{\n", LINES, "line 2"),
    "lines as one document": (as_lines([ROW, ROW]), JSON, LINES),
    "bare values": ("[[1, 2]]", JSON, "row 1"),
    "null": ("null", JSON, "row 1"),
}


@pytest.mark.parametrize("fault", BAD)
def test_bad_input_gets_a_400_that_says_where(churn, fault):
    body, content_type, words = BAD[fault]
    status, kind, text = churn.post(body, content_type, CSV)
    assert (status, kind) == (400, JSON), text
    error = json.loads(text)["error"]
    assert all(error[part] for part in ("cause", "place", "remedy"))
    assert words in "{place}: {cause} {remedy}".format(**error)
    assert "--" not in error["remedy"]  # a caller can give no flag


def test_other_types_are_refused_by_name(churn):
    assert churn.post("1 0:1", "text/libsvm")[0] == 415
    status, _, text = churn.post(TWO, CSV, "application/x-npy")
    assert (status, LINES in text) == (406, True)


@pytest.mark.parametrize("fault", ["intercept", "leaves", "categories"])
def test_a_model_that_is_misread_does_not_load(churn, fault, tmp_path):
    folder = shutil.copytree(churn.folder, tmp_path / "model")
    document = json.loads(xgboost.Booster(model_file=churn.model).save_raw("json"))
    learner = document["learner"]
    if fault == "intercept":  # what XGBoost 3.0 makes of a newer file
        learner["learner_model_param"]["base_score"] = "5E-1"
    for tree in learner["gradient_booster"]["model"]["trees"][-3:]:
        if fault == "leaves":
            nodes = zip(tree["split_conditions"], tree["left_children"], strict=True)
            tree["split_conditions"] = [v * 1.01 if child < 0 else v for v, child in nodes]
        elif fault == "categories":
            tree["categories"] = [code + 1 for code in tree["categories"]]
    (folder / "xgboost-model").write_text(json.dumps(document))
    status, _, log = Endpoint(churn.model, folder, churn.host).post(json.dumps(ROW))
    assert status == 500
    assert "does not give its stored answers" in log


@pytest.mark.parametrize("case", CASES)
def test_a_model_of_the_release_answers_as_it_did(serve, case):
    endpoint = serve(released(case))
    [table] = SAMPLES.glob(f"tables/{case}-new.*")
    expected = endpoint.predicted(table)
    if table.suffix == ".parquet":
        rows = parquet.read_table(table).to_pylist()
        assert_json_is_answered(endpoint, rows, expected)
        return
    content = table.read_bytes().removeprefix(b"Bericht\r\n").removeprefix(b"Bericht\n")
    assert_same(endpoint.answers(content, "text/csv; v=1"), expected)
    if case != "headerless":
        options = {"sep": ";", "encoding": "windows-1252"} if case == "european" else {}
        frame = pd.read_csv(io.BytesIO(content), dtype=str, keep_default_na=False, **options)
        assert_json_is_answered(endpoint, frame.to_dict("records"), expected)


@pytest.mark.parametrize(
    "model",
    sorted(REPOSITORY.glob("tests/formats/[ce]*/runs/*/model.ubj")),
    ids=lambda model: model.parts[-4],
)
def test_models_by_class_and_of_experts_are_served(serve, model):
    rows = [{"size": size, "colour": c} for size in (1, 5, 30, 55) for c in ("red", "grey", None)]
    assert_answered_as_predict_does(serve(model), rows)


def test_a_model_in_the_format_of_the_oldest_image_is_served(serve):
    """`make test-worker` runs this on that image's Python and XGBoost."""
    document = ubjson.loads(released("customers").read_bytes()) | {"version": [3, 0, 5]}
    document["learner"]["learner_model_param"]["base_score"] = "4E-1"
    endpoint = serve(write(ubjson.dumps(document), "old.ubj"))
    table = SAMPLES / "tables/customers-new.csv"
    assert_same(endpoint.answers(table.read_bytes(), CSV), endpoint.predicted(table))


def test_a_model_of_the_built_in_algorithm_is_served_with_corrected_thresholds(serve):
    endpoint = serve(released("builtin"))
    shipped = xgboost.Booster(
        model_file=bytearray((endpoint.folder / "xgboost-model").read_bytes())
    )
    assert shipped.attr("gbdtlaunch_thresholds_corrected")
    table = SAMPLES / "tables/headerless-new.csv"
    assert_same(endpoint.answers(table.read_bytes(), CSV), endpoint.predicted(table))


def visits(rows, seed):
    random = np.random.default_rng(seed)
    for user, page, shop, exposure in random.integers(0, [30, 12, 9, 4], (rows, 4)).tolist():
        yield {
            "user": [f"{user:03}", str(user), None][user % 3],
            "exposure": f"{exposure / 4:.2f}".replace(".", ","),
            "page": 2**62 + int(page**0.5),
            "shop": f"shop {min(shop, page)}",
            "visits": int(random.poisson(1 + user % 4 + page / 3 + shop / 4 + exposure)),
        }


@pytest.mark.slow
def test_offsets_encoded_ids_and_rare_categories_are_served(serve):
    options = {"label": "visits", "offset": "exposure", "min_count": 20, "rounds": 8}
    options |= {"types": {"user": "target", "page": "count"}, "threads": 1}
    table = write(as_csv(list(visits(400, 0))))
    run = gbdtlaunch.train(table, params={"objective": "count:poisson"}, **options)
    assert xgboost.Booster(model_file=run.model).get_score().keys() == {"user", "page", "shop"}
    endpoint, rows = serve(run.model), list(visits(30, 1))
    rows.append(rows[0] | {"user": "new", "page": 5, "shop": "new"})
    assert_answered_as_predict_does(endpoint, rows)
    for row in ({**rows[0], "exposure": None}, {k: rows[0][k] for k in ("user", "page", "shop")}):
        for body, kind in ((json.dumps(row), JSON), (as_lines([row]), LINES), (as_csv([row]), CSV)):
            status, _, text = endpoint.post(body, kind)
            assert (status, "'exposure'" in text) == (400, True)


@pytest.mark.slow
def test_a_sparse_column_is_an_object_of_indices_and_values(serve):
    random = np.random.default_rng(0)
    vectors = [
        {1000 * int(k): int(random.integers(0, 4)) for k in sorted(random.permutation(9)[:3])}
        for _ in range(200)
    ]
    lines = (
        f"{sum(vector.values()) / 2} {' '.join(f'{k}:{v}' for k, v in vector.items())}\n"
        for vector in vectors
    )
    table = write("".join(lines), "train.libsvm")
    endpoint = serve(gbdtlaunch.train(table, rounds=8, threads=1).model)
    rows = [{"features": vector} for vector in vectors]
    assert_json_is_answered(endpoint, rows, endpoint.predicted(table))
    assert endpoint.answers("[]") == []
    status, _, text = endpoint.post('{"features": {"one": 1}}')
    assert (status, "'features'" in text) == (400, True)
    stored = (endpoint.folder / "code/checks.json").read_bytes()
    assert len(stored) < 2000
    assert len(np.unique(json.loads(stored)["margins"])) > 3


@pytest.mark.slow
@pytest.mark.parametrize(
    "params",
    [
        {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9]},
        {"objective": "multi:softmax"},
        {"objective": "count:poisson", "booster": "dart", "rate_drop": 0.3},
    ],
    ids=lambda params: params["objective"],
)
def test_other_objectives_are_served(serve, params):
    rows = [row | {"churned": len(row["amount"]) % 3} for row in customers(200, 2)]
    run = gbdtlaunch.train(write(as_csv(rows)), label="churned", rounds=5, params=params)
    assert_answered_as_predict_does(serve(run.model), ROWS)
