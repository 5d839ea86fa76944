import contextlib
import gzip
import json
import math
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xgboost

from gbdtlaunch import predict, train
from gbdtlaunch.common import machine
from gbdtlaunch.models.predicting import output
from tests.data.preprocess.support import noted
from tests.support import cli_json, refusal, write

AGE = "age[y]<5"


def people(rows=300):
    """The label follows from the town, a date and the age."""
    random = np.random.default_rng(0)
    table = pl.DataFrame(
        {
            "id": range(rows),
            AGE: random.integers(10, size=rows) + 0.5,
            "town": random.choice(["Oslo", "Rome", "Bern"], rows),
            "since": random.choice(["03/04/2024", "25/12/2020"], rows),
        }
    )
    is_new = (pl.col("town") == "Rome") | ((pl.col(AGE) < 5) & (pl.col("since") == "03/04/2024"))
    return table.with_columns(label=pl.when(is_new).then(pl.lit("yes")).otherwise(pl.lit("no")))


def trained(folder, table, header=True, **options):
    """Only the model file is kept: it must be enough."""
    with contextlib.chdir(folder):
        table.write_csv("data.csv", include_header=header)
        run = train("data.csv", rounds=15, shards=2, threads=1, **options)
        shutil.copyfile(run.model, "model.ubj")
    shutil.rmtree(folder / ".gbdtlaunch")
    return folder / "model.ubj"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("GBDTLAUNCH_HOME", raising=False)
        return trained(tmp_path_factory.mktemp("model"), people(), where=f'"{AGE}" < 9')


def as_csv(table, **format):
    return write(table.write_csv(**format), "new.csv")


def test_predictions_are_in_the_users_labels_and_are_what_plain_xgboost_gives(model):
    table = people()
    result = predict(model, as_csv(table))
    found = result.to_polars()
    assert found.columns == ["prediction", "probability_no", "probability_yes"]
    assert found["prediction"].to_list() == table["label"].to_list()  # and no step was applied

    since = pl.col("since").str.to_date("%d/%m/%Y").dt
    encoded = table.select(
        AGE,
        pl.col("town").replace_strict({"Bern": 0, "Oslo": 1, "Rome": 2}),
        pl.col("since").replace_strict({"03/04/2024": 19816, "25/12/2020": 18621}),
        weekday=since.weekday() - 1,
        day=since.day(),
        yearday=since.ordinal_day(),
    )
    chances = xgboost.Booster(model_file=model).inplace_predict(encoded.to_numpy())
    np.testing.assert_allclose(found["probability_yes"], chances)
    loss = -np.log(np.where(table["label"] == "yes", chances, 1 - chances)).mean()
    assert (result.scores["accuracy"], result.scores["logloss"]) == pytest.approx((1, loss), 1e-5)


FORMS = {
    "another order": lambda table: as_csv(table.select(reversed(table.columns))),
    "no label": lambda table: as_csv(table.select("since", "town", AGE)),
    "a column more": lambda table: as_csv(table.with_columns(note=pl.lit("inf"))),
    "names in capitals": lambda table: as_csv(table.rename(str.upper)),
    "no header": lambda table: as_csv(table, include_header=False),
    "no header or label": lambda table: as_csv(table.drop("label"), include_header=False),
    "decimal commas": lambda table: as_csv(table, separator=";", decimal_comma=True),
    "gzip": lambda table: write(gzip.compress(table.write_csv().encode())),
    "two files": lambda table: [as_csv(table[:7]), write(table[7:].drop("id").write_csv())],
    "pandas": lambda table: table.to_pandas(),
    "typed dates": lambda table: table.with_columns(pl.col("since").str.to_date("%d/%m/%Y")),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_the_same_predictions(model, form):
    table = people(40)
    assert predict(model, FORMS[form](table)).to_polars().equals(predict(model, table).to_polars())


def test_one_row_is_read_as_training_was(model):
    result = predict(model, write(f"town,since,{AGE}\nOslo,03/04/2024,1\n"))
    assert (result.to_polars()["prediction"].to_list(), result.scores) == (["yes"], {})


def test_an_unseen_category_is_missing_and_is_counted(model):
    result = predict(model, write(f"town,since,{AGE}\nLima,,1\nKyiv,,1\n,,1\n,,\n"))
    chances = result.to_polars()["probability_yes"]
    assert len(chances) == 4
    assert chances[0] == chances[1] == chances[2]
    assert noted(result, "'town' has 2 cells of unseen categories")


def test_rows_with_no_known_label_are_predicted_and_not_scored(model):
    labels = pl.Series(["YES", "no", None, "maybe"])
    result = predict(model, people(4).with_columns(town=pl.lit("Rome"), label=labels))
    assert (result.rows, result.scores["accuracy"]) == (4, 0.5)
    assert noted(result, "2 rows with no known label")


def test_a_missing_column_is_refused_by_name(model):
    error = refusal(predict, model, as_csv(people(3).rename({"town": "towns"})))
    assert (error.place, error.cause) == ("new.csv", "it has no column 'town'")
    assert "'towns'" in error.remedy


def test_a_bad_cell_is_refused_and_nothing_is_written(model):
    table = write(f"town,since,{AGE}\nOslo,,1\nOslo,,old\n")
    error = refusal(predict, model, table, out="out/p.csv")
    assert error.place == f"data.csv, line 3, column 2 ({AGE!r})"
    assert not list(Path("out").iterdir())
    assert "could not be written" in refusal(predict, model, people(3), out="out").cause


@pytest.mark.parametrize("out", ["p.csv", "p.parquet"])
@pytest.mark.parametrize("rows", [0, 5])
def test_a_file_has_a_header_and_a_row_for_each_row(model, out, rows):
    found = predict(model, as_csv(people()[:rows]), out=out).to_polars()
    assert found.columns == ["prediction", "probability_no", "probability_yes"]
    assert found["prediction"].to_list() == people()["label"][:rows].to_list()


@pytest.mark.slow
def test_the_command_writes_the_file_and_prints_the_score(model):
    document = cli_json("predict", model, as_csv(people()), "--out", "p.csv")
    assert (document["rows"], document["scores"]["accuracy"]) == (300, 1)
    assert pl.read_csv("p.csv")["prediction"].to_list() == people()["label"].to_list()


def test_only_labels_that_a_spreadsheet_would_run_are_escaped():
    labels = pl.DataFrame({"prediction": ["=1+1", "@SUM(A1)", "+", "-1", "a=b"]})
    _, notices = output.write_predictions(iter(labels.to_arrow().to_batches()), Path("p.csv"))
    assert Path("p.csv").read_text().split()[1:] == ["'=1+1", "'@SUM(A1)", "+", "-1", "a=b"]
    assert "formulas" in notices[0]


def test_softmax_gives_probabilities_and_the_original_classes_without_a_header(tmp_path):
    table = pl.DataFrame({"label": [5, 1, 2] * 40, "kind": ["u", "v", "w"] * 40})
    model = trained(tmp_path, table, header=False, params={"objective": "multi:softmax"})
    found = predict(model, write("w\nu\nv\n")).to_polars()
    assert found.columns == ["prediction", "probability_1", "probability_2", "probability_5"]
    assert found["prediction"].to_list() == [2, 5, 1]
    np.testing.assert_allclose(found.drop("prediction").sum_horizontal(), 1, rtol=1e-6)
    assert found["probability_5"][1] > 0.9


def test_regression_needs_no_weight_and_is_scored(tmp_path):
    table = pl.DataFrame({"y": [0.5, 10.5, 2.5] * 40, "w": 2, "a": [1, 2, 3] * 40})
    result = predict(trained(tmp_path, table, weight="w"), write("a,y\n1,3.5\n2,6.5\n"))
    np.testing.assert_allclose(result.to_polars()["prediction"], [0.5, 10.5], atol=0.1)
    assert result.scores["rmse"] == pytest.approx(math.sqrt(12.5), abs=0.1)
    assert noted(result, "no column 'w', so scores are unweighted")


def test_ranking_gives_scores_that_order_each_group(tmp_path):
    table = pl.DataFrame({"y": [0, 1, 2] * 40, "q": np.arange(120) // 3, "a": [9, 8, 7] * 40})
    result = predict(trained(tmp_path, table, group="q"), write("q,a,y\nk,7,0\nk,9,1\nj,8,2\n"))
    first, last, middle = result.to_polars()["prediction"]
    assert first > middle > last
    assert result.scores == pytest.approx({"ndcg": (1 / math.log2(3) + 1) / 2})


def test_a_file_that_is_not_our_model_is_refused():
    assert "cannot load" in refusal(predict, write("{}", "empty.json"), people(3)).cause
    xgboost.train({}, xgboost.DMatrix([[1]], [1]), 1).save_model("bare.ubj")
    assert "did not train" in refusal(predict, "bare.ubj", people(3)).cause


def test_xgboost_3_0_is_not_given_a_model_whose_intercept_it_would_lose(model, monkeypatch):
    document = json.loads(xgboost.Booster(model_file=model).save_raw("json"))
    for name, intercept in {"old.json": "5E-1", "new.json": "[5E-1]"}.items():
        document["learner"]["learner_model_param"]["base_score"] = intercept
        write(json.dumps(document), name)
    saved_by_newer = ["new.json", *[model] * (machine.xgboost_version() >= (3, 1))]
    monkeypatch.setattr(machine, "xgboost_version", lambda: (3, 0))
    assert predict("old.json", people(3)).rows == 3
    for path in saved_by_newer:
        assert "without its intercept" in refusal(predict, path, people(3)).cause


@pytest.mark.slow
def test_predicting_from_a_file_does_not_import_pandas(model):
    people().write_parquet("data.parquet")
    code = f"gbdtlaunch.predict({str(model)!r}, 'data.parquet', out='out.parquet')"
    code = f"import gbdtlaunch; {code}; sys.exit('pandas' in sys.modules)"
    code = f"import sys; sys.modules['sklearn'] = None; {code}"  # XGBoost imports it, and it pandas
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_json_lines_may_lack_a_feature_but_not_misspell_it(model):
    table = people(20)
    lacking = write(table.drop("town").write_ndjson(), "lacking.jsonl")
    assert noted(predict(model, lacking), "No file has 'town'")

    misspelt = write(table.rename({"town": "twon"}).write_ndjson(), "misspelt.jsonl")
    refused = refusal(predict, model, misspelt)
    assert "'town'" in refused.cause
    assert "'twon'" in refused.remedy
    assert predict(model, misspelt, union_columns=True).rows == 20
