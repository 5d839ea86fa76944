"""A loaded Model, and the columns that `predict` adds on request."""

import datetime
import json
import pickle
import uuid
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost
from pyarrow import parquet
from scipy.special import logit
from sklearn.metrics import roc_auc_score

from gbdtlaunch import load, predict, report, train
from gbdtlaunch.common import machine
from gbdtlaunch.models.description import ATTRIBUTE
from tests.data.preprocess.support import noted
from tests.release.samples import CASES, SAMPLES
from tests.release.support import command
from tests.support import refusal, write

COLUMNS = ["bias", "<town>", "seen", "member", "taste"]


def customers(rows=300):
    random = np.random.default_rng(0)
    table = pl.DataFrame(
        {
            "id": [f"{n:03}" for n in range(rows)],
            "bias": random.normal(size=rows),
            "<town>": random.choice(["7", "Oslo", "Rome"], rows),
            "seen": np.datetime64("2024-01-01", "ms") + random.integers(10**9, size=rows),
            "member": random.random(rows) < 0.5,
            "taste": random.random((rows, 2)),
            "w": random.integers(1, 9, rows),
        }
    )
    signal = 2 * (pl.col("<town>") == "Oslo") + pl.col("bias") + (pl.col("seen").dt.hour() > 12)
    is_gone = signal + random.normal(size=rows) > 1
    return table.with_columns(
        pl.when(pl.col("w") > 1).then("bias"),
        label=pl.when(is_gone).then(pl.lit("yes")).otherwise(pl.lit("no")),
    )


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GBDTLAUNCH_HOME", str(tmp_path_factory.mktemp("model")))
        return load(train(customers(), weight="w", drop="id", rounds=15, threads=1))


def margins_of(model, table):
    features = xgboost.DMatrix(model.transform(table))
    return model.booster.predict(features, output_margin=True, strict_shape=True)


def assert_contributions_add_up(model, table):
    expected = margins_of(model, table)
    found = model.predict(table, contributions=True).to_polars().select("^contribution_.*$")
    sums = found.to_numpy().reshape(*expected.shape, -1).sum(axis=2)
    np.testing.assert_allclose(sums, expected, rtol=1e-4, atol=1e-4)
    return found.columns


def test_dicts_frames_and_files_give_one_answer(model, workspace):
    table, asked = customers(40), {"carry": "id", "threshold": 0.2, "contributions": True}
    table.write_parquet("new.parquet")
    expected = predict(model, "new.parquet", **asked)
    for form in (table, table.to_pandas(), table.to_arrow(), Path("new.parquet"), table.to_dicts()):
        found = model.predict(form, **asked)
        assert found.to_dicts() == expected.to_dicts()
        assert found.scores == pytest.approx(expected.scores)
    as_json = json.loads(table.write_json())
    assert [model.predict(row, **asked).to_dicts()[0] for row in as_json] == expected.to_dicts()
    assert (
        model.predict([], contributions=True).to_polars().columns
        == list(expected.to_dicts()[0])[1:]
    )
    assert model.predict(table.to_pandas().iloc[3], **asked).to_dicts() == expected.to_dicts()[3:4]
    assert not workspace.exists()
    refusal(model.predict, None)


def test_an_unseen_category_in_a_dict_is_noted(model):
    assert noted(model.predict(customers(1).to_dicts()[0] | {"<town>": "Lima"}), "1 cell of unseen")


def test_threads_get_the_answers_of_one(model):
    table = customers(48)
    requests = [table[n] if n % 8 == 0 else row for n, row in enumerate(table.to_dicts())]
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda r: model.predict(r, contributions=True).to_dicts()[0], requests)
    assert list(found) == model.predict(table, contributions=True).to_dicts()


def test_the_booster_takes_what_transform_gives_and_is_the_users_own(model):
    frame, own = customers(30).to_pandas().set_axis(range(100, 130)), load(model.path)
    features = own.transform(frame)
    assert features.index.equals(frame.index)
    assert list(features) == own.booster.feature_names
    assert own.transform(frame.to_dict("records")).equals(features.reset_index(drop=True))
    chances = own.predict(frame).to_pandas()["probability_yes"]
    for form in (features, features.to_numpy()):
        np.testing.assert_array_equal(own.booster.inplace_predict(form), chances)
    np.testing.assert_array_equal(own.booster.inplace_predict(features.iloc[:5]), chances[:5])
    with pytest.raises(ValueError, match="feature_names mismatch"):
        own.booster.inplace_predict(features.iloc[:, ::-1])
    unmarked = pd.DataFrame(features.to_numpy(), columns=list(features))
    with pytest.raises(xgboost.core.XGBoostError):  # these could be raw values, and no codes
        own.booster.inplace_predict(unmarked)
    assert type(pickle.loads(pickle.dumps(own.booster))) is xgboost.Booster
    own.booster.set_param({"objective": "reg:squarederror"})
    assert own.predict(frame).to_pandas()["probability_yes"].equals(chances)
    assert own.transform(frame[:0]).shape == (0, 10)


def test_importance_and_contributions_go_by_the_tables_columns(model):
    gains, found = model.booster.get_score(importance_type="total_gain"), model.importance()
    assert sorted(found["feature"]) == sorted(COLUMNS) == sorted(model.columns)
    assert found["gain"].is_monotonic_decreasing
    of_the_date = [gain for name, gain in gains.items() if name.startswith("seen")]
    assert len(of_the_date) > 2
    assert found.set_index("feature")["gain"]["seen"] == pytest.approx(sum(of_the_date))

    table = customers(30)
    names = assert_contributions_add_up(model, table)
    assert names == [f"contribution_{name}" for name in ["bias.1", *COLUMNS[1:], "bias"]]
    result = model.predict(table, contributions=True).to_polars()
    features = xgboost.DMatrix(model.transform(table))
    values = model.booster.predict(features, pred_contribs=True)
    of_the_date = values[:, [2, 3, 7, 8, 9]].sum(axis=1)  # its calendar features come last
    np.testing.assert_allclose(result["contribution_seen"], of_the_date, atol=1e-6)
    np.testing.assert_allclose(values.sum(axis=1), logit(result["probability_yes"]), atol=1e-4)


def test_the_display_escapes_names(model):
    assert "15 rounds of binary:logistic" in str(model)
    assert "&lt;town&gt;" in model._repr_html_()
    assert "<town>" not in model._repr_html_()


def test_a_threshold_moves_the_cut_and_scores_are_weighted(model):
    table = customers()
    cut = model.predict(table).to_polars()["probability_yes"].sort()[40]
    result = predict(model, table, threshold=cut)
    found = result.to_polars()
    assert ((found["prediction"] == "yes") == (found["probability_yes"] >= cut)).all()
    is_right = (found["prediction"] == table["label"]).to_numpy()
    assert result.scores["accuracy"] == pytest.approx(np.average(is_right, weights=table["w"]))
    auc = roc_auc_score(table["label"], found["probability_yes"], sample_weight=table["w"])
    assert result.scores["auc"] == pytest.approx(auc)
    for bad in (1.5, -0.1, float("nan"), "high"):
        assert refusal(model.predict, table, threshold=bad).cause == "this is not a probability"


EXACT = ["007", "1.50", " padded ", "NA", "", "-5", "-1e-05", 'a "b", c\nd', "9007199254740993"]
FORMULAS = ["=1+1", "@a", "+49 30", "-a", "\t=1"]


@pytest.mark.parametrize("out", ["out.csv", "parts/"])
def test_text_is_carried_exactly_but_for_formulas_in_csv(stored, out):
    model, table = stored["customers"], SAMPLES / "tables/customers-new.csv"
    rows = pl.read_csv(table, infer_schema=False)[: len(EXACT + FORMULAS)]
    notes = pl.Series("=note", [cell or None for cell in EXACT + FORMULAS])
    rows.with_columns(notes).write_csv("new.csv")
    exact = predict(model, "new.csv", carry="=note,zip", out="out.parquet").to_polars()
    assert exact[:, :2].equals(rows.select(notes, "zip"))

    result = predict(model, "new.csv", carry=["=note", "zip"], out=out)
    found = result.to_polars()
    assert found.columns[:3] == ["'=note", "zip", "prediction"]
    assert found["'=note"].fill_null("").to_list() == EXACT + [f"'{cell}" for cell in FORMULAS]
    assert found["zip"].equals(rows["zip"])
    assert noted(result, "In '=note', text that a spreadsheet would run")


def test_typed_columns_are_carried_in_their_types(model, small_splits):
    rows = 700
    extra = {
        "key": pa.array(2**63 + np.arange(rows, dtype=np.uint64)),
        "price": pa.array([Decimal("1.10"), None] * (rows // 2)),
        "stay": pa.array([datetime.timedelta(days=1)] * rows),
        "uuid": pa.array([uuid.UUID(int=7).bytes] * rows, pa.uuid()),
        "home": pa.array([{"city": "Bern"}] * rows),
    }
    table = customers(rows).to_arrow()
    table = pa.table(dict(zip(table.column_names, table.columns, strict=True)) | extra)
    parquet.write_table(table, "new.parquet", row_group_size=200)
    names = [*extra, "id", "seen", "<town>"]
    for source in (table, "new.parquet"):
        predict(model, source, carry=names, out="out.parquet")
        assert parquet.read_table("out.parquet").select(names).equals(table.select(names))
    predict(model, table, carry="key,price,home.city", out="out.csv")
    assert Path("out.csv").read_text().split()[1].startswith(f"{2**63},1.10,Bern,")
    for name in ("stay", "uuid", "home", "taste"):
        assert name in refusal(predict, model, table, carry=name, out="out.csv").cause


def test_a_column_that_files_store_differently_is_carried_as_text(model):
    table = customers(2)
    for day, ids in {"mon": [7, 8], "tue": ["007", None]}.items():
        Path(f"new/day={day}").mkdir(parents=True)
        table.with_columns(id=pl.Series(ids)).write_parquet(f"new/day={day}/a.parquet")
    found = model.predict("new", carry=["day", 0]).to_polars()
    assert found[:, :2].rows() == [("mon", "7"), ("mon", "8"), ("tue", "007"), ("tue", None)]
    assert model.predict("new/day=mon", carry="day").to_dicts()[0]["day"] == "mon"


def test_long_ids_beside_a_missing_one_stay_whole_in_pandas(model):
    table = customers(2).with_columns(id=pl.Series([2**60 + 1, None]))
    assert model.predict(table, carry="id").to_pandas()["id"].tolist() == [2**60 + 1, pd.NA]


def test_what_cannot_be_carried_is_refused_by_name(model):
    table = customers(2)
    assert "'id'" in refusal(predict, model, table, carry="idd").remedy
    assert "no column 'id'" in refusal(predict, model, [table, table.drop("id")], carry="id").cause
    clashing = table.with_columns(prediction=1)
    assert "of their own" in refusal(predict, model, clashing, carry="prediction").cause
    objects = table.with_columns(id=pl.Series([object(), object()]))
    assert "Python objects" in refusal(predict, model, objects, carry="id").cause


def test_the_command_takes_the_options(model):
    customers(20).write_parquet("new.parquet")
    options = ["--carry", "id", "--carry", "w", "--threshold", 0, "--contributions", "--json"]
    done = command("predict", model.path, "new.parquet", "--out", "p.csv", *options)
    assert json.loads(done.stdout)["scores"]["recall"] == 1
    heading, first, *_ = Path("p.csv").read_text().splitlines()
    assert heading.startswith("id,w,prediction,")
    assert heading.endswith(",contribution_bias")
    assert first.startswith("000,")


@pytest.fixture(scope="module")
def stored():
    """The model files of the release, by the name of their table."""
    runs = json.loads((SAMPLES / "documents.json").read_text())["runs"]
    return {name: SAMPLES / f"workspace/runs/{run['run']}/model.ubj" for name, run in runs.items()}


@pytest.mark.parametrize("case", CASES)
def test_a_model_of_the_release_takes_dicts_and_explains_them(stored, case):
    model, [path] = load(stored[case]), SAMPLES.glob(f"tables/{case}-new.*")
    assert_contributions_add_up(model, path)
    cells = model.predict(path, carry=model.columns)
    rows = [{name: row[name] for name in model.columns} for row in cells.to_dicts()]
    assert model.predict(rows).to_polars().equals(cells.to_polars().drop(model.columns))


@pytest.mark.parametrize(
    "path",
    [
        p
        for kind in ("classes", "experts")
        for p in sorted(SAMPLES.parent.glob(f"{kind}/*/*/*.ubj"))
    ],
    ids=lambda path: path.parent.name,
)
def test_contributions_add_up_on_trees_that_were_joined_or_grafted(path):
    model = load(path)
    inputs = json.loads(model.booster.attr(ATTRIBUTE))["encoding"]["inputs"]
    random = np.random.default_rng(0)
    values = {c["name"]: c["categories"] or random.normal(size=50).tolist() for c in inputs}
    rows = pd.DataFrame({name: random.choice([*each, None], 50) for name, each in values.items()})
    names = assert_contributions_add_up(model, rows.to_dict("records"))
    ending = f"_{model.classes[-1]}" if model.task == "multiclass" else ""
    assert names[-1] == f"contribution_bias{ending}"


def test_an_offset_and_encoded_ids_contribute_under_their_own_names():
    random = np.random.default_rng(0)
    users, exposure = random.integers(20, size=400), random.uniform(1, 3, 400)
    table = pl.DataFrame({"user": 2**60 + users, "exposure": np.log(exposure), "shop": users % 7})
    table = table.with_columns(label=random.poisson(exposure * (1 + users / 5)))
    options = {"types": {"user": "target", "shop": "count"}, "offset": "exposure"}
    params = {"objective": "count:poisson"}
    model = load(train(table, task="regression", params=params, rounds=5, threads=1, **options))

    result = model.predict(table[:20], contributions=True)
    found, names = result.to_polars(), ["user", "shop", "exposure", "bias"]
    assert found.columns == ["prediction", *(f"contribution_{name}" for name in names)]
    np.testing.assert_allclose(np.exp(found[:, 1:].sum_horizontal()), found[:, 0], rtol=1e-5)
    np.testing.assert_allclose(found["contribution_exposure"], table["exposure"][:20], rtol=1e-6)
    assert found["contribution_bias"].n_unique() == 1 < found["contribution_user"].n_unique()
    rows = table[:20].to_dicts()
    rows[::2] = [{name: str(cell) for name, cell in row.items()} for row in rows[::2]]
    from_rows = model.predict(rows, contributions=True)
    assert from_rows.to_polars().equals(found)
    assert from_rows.scores == pytest.approx(result.scores)
    assert refusal(model.predict, rows[0] | {"exposure": None}).place == "row 1, column 'exposure'"


def test_the_features_of_an_id_for_several_classes_are_summed():
    table = pl.DataFrame({"user": np.arange(300) % 30, "age": np.arange(300) % 7})
    table = table.with_columns(label=pl.col("user") % 3)
    model = load(train(table, types={"user": "target"}, experts=2, rounds=2, threads=1))
    rows = table[:30].to_dicts()
    names = assert_contributions_add_up(model, rows)
    assert model.transform(rows).shape == (30, 4)
    columns = [*model.columns, "bias"]
    assert names == [f"contribution_{name}_{each}" for each in model.classes for name in columns]


def test_a_sparse_model_is_explained_by_the_elements_that_it_splits_on():
    rows = [{n % 3: 1.5, 500 + n % 50: 0.0} for n in range(150)]
    lines = (f"{int(1 in row)} {' '.join(f'{k}:{v}' for k, v in row.items())}\n" for row in rows)
    model = load(train(write("".join(lines), "data.libsvm"), rounds=3, threads=1))
    assert model.importance()["feature"].tolist() == ["features_1"]
    names = assert_contributions_add_up(model, "data.libsvm")
    assert names == ["contribution_features_1", "contribution_bias"]
    features, expected = model.transform("data.libsvm"), model.predict("data.libsvm").to_dicts()
    assert (features.shape, features.nnz) == ((150, 550), 300)
    assert model.predict(features).to_dicts() == expected
    assert model.predict([{"features": row} for row in rows]).to_dicts() == expected


def retrained(model, params, **description):
    """Another kind of model with the same encodings, without the cost of a run."""
    features = np.random.default_rng(0).random((60, 10))
    labels = np.arange(60) % 3
    booster = xgboost.train(params | {"nthread": 1}, xgboost.DMatrix(features, labels), 3)
    about = json.loads(model.booster.attr(ATTRIBUTE)) | {"objective": params["objective"]}
    booster.set_attr(**{ATTRIBUTE: json.dumps(about | description)})
    booster.save_model("other.ubj")
    return load("other.ubj")


def test_each_quantile_has_its_contributions_and_all_share_a_score(model):
    params = {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9]}
    outputs = ["prediction_0.1", "prediction_0.9"]
    other = retrained(model, params, task="regression", classes=None, outputs=outputs)
    table = customers(20).drop("w").with_columns(label=9.0)
    assert assert_contributions_add_up(other, table)[-1] == "contribution_bias_0.9"
    result = other.predict(table)
    losses = (9 - result.to_polars().to_numpy()) * [0.1, 0.9]
    assert result.scores["pinball"] == pytest.approx(losses.mean())
    assert "two classes" in refusal(other.predict, table, threshold=0.5).cause


def test_leaves_of_several_classes_are_predicted_and_not_explained(model):
    params = {"objective": "multi:softprob", "num_class": 3, "multi_strategy": "multi_output_tree"}
    other = retrained(model, params, task="multiclass", classes=["a", "b", "c"])
    assert other.predict(customers(2)).rows == 2
    if machine.xgboost_version() < (3, 3):  # later ones may learn to
        assert "no SHAP" in refusal(other.predict, customers(2), contributions=True).cause


def test_a_model_stands_for_its_run_in_a_report(model):
    assert Path(report(model).path).parent == Path(model.path).parent
    copy = write(Path(model.path).read_bytes(), "copy.ubj")
    assert "GBDTLAUNCH_HOME" in refusal(report, copy).remedy


def test_dicts_in_the_wrong_place_or_shape_are_refused(model):
    rows = customers(2).to_dicts()
    for given in (rows, rows[0]):
        assert "load(" in refusal(predict, model, given).remedy
    listed = [rows[0] | {"<town>": None}, rows[1] | {"<town>": ["Oslo"]}]
    assert refusal(model.predict, listed).place == "row 2, column '<town>'"


def test_a_file_that_is_not_our_model_is_refused():
    xgboost.train({}, xgboost.DMatrix([[1]], [1]), 1).save_model("bare.ubj")
    for verb in (load, report):
        assert "did not train" in refusal(verb, "bare.ubj").cause
    assert "cannot load" in refusal(load, write("a,b\n")).cause
    assert refusal(load, "nowhere.ubj").cause == "there is no such file"
    assert refusal(load, xgboost.Booster()).place == "the Booster"
