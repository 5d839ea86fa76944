"""What counts as drift. Models are trained in this process; tests/backends has the real runs."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xgboost
from scipy import sparse

import gbdtlaunch
from gbdtlaunch.cli.main import run as command
from gbdtlaunch.models.description import Description
from gbdtlaunch.runtime.profile.fitting import with_profile
from gbdtlaunch.runtime.profile.references import Chance, Histogram, Share
from gbdtlaunch.runtime.profile.sample import Sample
from tests.data.preprocess.support import floats
from tests.drift import IDS, moved, payments, times_100
from tests.support import REPOSITORY, refusal

PROFILE = "gbdtlaunch_profile"


def profiled(table, rounds=10, parent=None, **options):
    """A model of the table with its profile, as a run would leave it."""
    dataset = gbdtlaunch.shard(table, shards=1, **options)
    manifest, shards = dataset.manifest, dataset.manifest.train
    rows = dataset.shard_format.parse(dataset.storage.read(shards[0].path))
    objective = "binary:logistic" if manifest.label.classes else "reg:squarederror"
    booster = xgboost.train(
        {"objective": objective, "nthread": 1}, xgboost.DMatrix(rows.features, rows.label), rounds
    )
    about = Description(
        run="run",
        dataset=dataset.id,
        task=manifest.task,
        objective=objective,
        outputs=["prediction"],
        classes=manifest.label.classes,
        features=manifest.features,
        encoding=manifest.encoding,
    )
    tables = dataset.id_tables()
    booster.set_attr(gbdtlaunch=about.to_json(), gbdtlaunch_ids=tables and tables.decode())
    sample, path = Path("sample.npz"), Path(f"{dataset.id}.ubj").absolute()
    sample.write_bytes(dataset.sample(parent and parent.booster.attr(PROFILE)))
    path.write_bytes(with_profile(booster.save_raw("ubj"), sample))
    return gbdtlaunch.load(path)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("drift"))
        patch.delenv("GBDTLAUNCH_HOME", raising=False)
        return profiled(payments(6_000, 0), validation=0.2, **IDS)


def next_day(rows=1_000, seed=1):
    return payments(rows, seed, first_day=28, days=1)


@pytest.mark.parametrize("rows", [1, 100, 20_000])
def test_the_next_day_has_not_drifted(model, rows):
    result = model.predict(table := next_day(rows))
    assert not result.drifted
    assert result.facts()["Drift"] == "none"
    assert [each["column"] for each in result.drift] == model.importance()["feature"].tolist()
    [age] = (each for each in result.drift if each["column"] == "age")
    assert age["missing"] == table["age"].null_count() / rows
    assert age["missing_in_training"] == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize(
    ("column", "change"),
    [
        ("amount", pl.col("amount") * 100),
        ("amount", pl.lit(None, pl.Float64)),
        ("age", pl.when(pl.int_range(pl.len()) % 4 > 0).then("age")),
        ("code", pl.col("code").replace({"c1": "c3", "c3": "c1"})),
        ("code", pl.col("code").str.to_uppercase()),
        ("user", pl.col("user").str.to_uppercase()),
        ("user", pl.lit(None, pl.String)),
        ("device", pl.col("device") + 5_000),
        ("time", pl.lit(None, pl.Datetime)),
        ("time", pl.col("time").dt.offset_by("-54y")),
    ],
    ids=str,
)
def test_a_corrupted_column_is_named_and_no_other(model, column, change):
    result = model.predict(next_day().with_columns(change.alias(column)))
    assert moved(result) == [column]
    assert any(notice.startswith(f"{column!r} has drifted") for notice in result.notices)


def test_the_usual_turnover_of_ids_is_not_drift(model):
    user = pl.when(pl.int_range(pl.len()) % 4 > 0).then("user").otherwise(pl.lit("new"))
    assert not moved(model.predict(next_day().with_columns(user=user)))


def test_the_distance_is_the_share_of_rows_that_moved(model):
    table = next_day(4_000)
    result = model.predict(pl.concat([table[:2_800], times_100(table[2_800:])]))
    assert result.drift[0]["column"] == "amount"
    assert result.drift[0]["distance"] == pytest.approx(0.3, abs=0.04)
    assert result.prediction_drift["drifted"]


def test_the_model_holds_a_small_profile_and_no_value_of_a_row(model):
    profile = model.booster.attr(PROFILE)
    assert len(profile) < 5_000
    assert "user-" not in profile
    [amount] = (each for each in json.loads(profile)["features"] if each["column"] == "amount")
    cuts = np.array(amount["values"]["cuts"], np.float32)
    assert len(cuts) > 10
    assert not np.isin(cuts, payments(6_000, 0)["amount"].to_numpy().astype(np.float32)).any()


def test_overconfidence_on_training_rows_is_not_drift():
    table = payments(800, 0)
    overfitted = profiled(table, rounds=150, **IDS)
    fresh = payments(5_000, 1)
    on_trained, on_fresh = (overfitted.predict(each).scores["logloss"] for each in (table, fresh))
    assert on_fresh > 2 * on_trained
    assert not overfitted.predict(fresh).drifted
    assert overfitted.predict(times_100(fresh)).prediction_drift["drifted"]


def with_clocks(table):
    """Columns that follow the day: by hand, as a number, and as the label's main cause."""
    weekday = pl.col("time").dt.weekday()
    return table.drop("user", "device").with_columns(
        weekday=weekday,
        day_name=pl.col("time").dt.strftime("%a"),
        seconds=pl.col("time").dt.epoch("s"),
        label=pl.col("amount").log() + 10 * (weekday == 1),
    )


@pytest.mark.parametrize(
    "options",
    [{}, {"drop": ["time"]}, {"drop": ["time", "seconds"], "split_by": "time", "validation": 0.1}],
    ids=["a date", "a sorted number", "--split-by"],
)
def test_what_differed_between_the_days_of_training_is_not_drift(options):
    model = profiled(with_clocks(payments(6_000, 0)), label="label", **options)
    monday = with_clocks(next_day())
    assert not model.predict(monday).drifted
    assert moved(model.predict(times_100(monday))) == ["amount"]
    for broken in (pl.col("weekday") * 1_000, pl.lit(None, pl.Int64)):
        assert moved(model.predict(monday.with_columns(weekday=broken))) == ["weekday"]


def test_what_is_derived_from_a_dropped_time_advances_with_it():
    derive = {"weekday": "dayofweek(time)", "month": "month(time)", "cents": "amount * 100"}
    model = profiled(payments(2_000, 0), label="label", derive=derive, drop="time,amount,user")
    day = payments(300, 1, first_day=35, days=1)
    assert not model.predict(day).drifted
    assert moved(model.predict(times_100(day))) == ["cents"]


def test_a_model_continued_on_one_day_knows_from_its_parent_how_days_differ():
    parent = profiled(with_clocks(payments(6_000, 0)), label="label")
    monday = times_100(with_clocks(next_day()))
    child = profiled(monday, parent=parent, like=parent.path)
    tuesday = with_clocks(payments(1_000, 2, first_day=29, days=1))
    assert not child.predict(times_100(tuesday)).drifted
    assert moved(child.predict(tuesday)) == ["amount"]


def test_one_faulty_day_in_training_does_not_excuse_the_next():
    table = pl.concat([payments(3_000, 0, days=9), times_100(payments(300, 1, 9, 1))])
    assert moved(profiled(table, **IDS).predict(times_100(next_day()))) == ["amount"]


def test_a_table_sorted_by_an_amount_has_no_clock():
    model = profiled(payments(3_000, 0).drop("time").sort("amount"), **IDS)
    assert moved(model.predict(next_day().with_columns(pl.col("amount") * 2))) == ["amount"]


def test_rare_categories_that_are_new_by_chance_are_not_drift():
    def table(rows, seed):
        shops = np.random.default_rng(seed).zipf(1.5, rows) % 500
        return payments(rows, seed).select("label", "amount", shop=pl.Series(shops).cast(str))

    model = profiled(table(300, 0), label="label", categorical=["shop"])
    result = model.predict(table(20_000, 1))
    assert max(each["missing"] for each in result.drift) > 0.08
    assert not result.drifted


def test_the_rows_of_a_few_queries_are_not_independent():
    def queries(count, seed):
        random = np.random.default_rng(seed)
        columns = {"query": np.arange(count).repeat(50), "label": random.integers(0, 3, 50 * count)}
        return pl.DataFrame(columns | {"length": random.normal(size=count).repeat(50)})

    model = profiled(queries(100, 0), label="label", group="query")
    assert not any(model.predict(queries(3, seed)).drifted for seed in range(1, 6))
    assert moved(model.predict(queries(100, 1).with_columns(pl.col("length") + 9))) == ["length"]


def test_a_sparse_table_is_profiled_by_the_features_that_the_model_uses():
    def matrix(seed, scale=1):
        random = np.random.default_rng(seed)
        signal = sparse.csr_matrix(scale * random.random((600, 1)))
        return sparse.hstack([sparse.random(600, 999, 0.01, rng=random), signal], format="csr")

    labels = matrix(0)[:, 999].toarray().ravel()
    lines = (
        f"{label} " + " ".join(f"{n}:{v}" for n, v in zip(row.indices, row.data, strict=True))
        for label, row in zip(labels, matrix(0).sorted_indices(), strict=True)
    )
    Path("train.libsvm").write_text("\n".join(lines))
    model = profiled("train.libsvm")
    assert not model.predict(matrix(1)).drifted
    result = model.predict(matrix(1, scale=100))
    assert moved(result) == [result.drift[0]["column"]] == [model.importance()["feature"][0]]


def test_the_sample_is_the_same_for_any_shards_and_splits(monkeypatch, request):
    monkeypatch.setattr("gbdtlaunch.data.datasets.profile_sample._MOST_ROWS", 600)
    payments(2_000, 0).write_csv("data.csv")
    whole = gbdtlaunch.shard("data.csv", shards=1, order="keep", validation=0.2, **IDS)
    request.getfixturevalue("small_splits")
    split = gbdtlaunch.shard("data.csv", shards=3, validation=0.2, **IDS)
    assert whole.sample() == split.sample()
    sample, rows = Sample.unpack(whole.sample()), floats(whole, "train")[:, 1:]
    assert sample.trained in (533, 534)
    trained = {row.tobytes() for row in rows}
    is_trained = [row.tobytes() in trained for row in sample.features]
    assert is_trained == [True] * sample.trained + [False] * 400


def test_a_folder_of_parts_gives_the_drift_of_one_file(model, small_splits, monkeypatch):
    monkeypatch.setattr("gbdtlaunch.models.evaluation.drift._MOST_ROWS", 200)
    times_100(next_day(600)).write_csv("day.csv")
    in_parts = gbdtlaunch.predict(model, "day.csv", out="parts/")
    in_one = gbdtlaunch.predict(model, "day.csv")
    assert moved(in_one) == ["amount"]
    assert (in_parts.drift, in_parts.prediction_drift) == (in_one.drift, in_one.prediction_drift)


def test_fail_on_drift_exits_with_3_after_writing_the_predictions(model, capsys):
    def predict(table, *words):
        table.write_csv("day.csv")
        status = command(["predict", model.path, "day.csv", "--out=scores.csv", "--json", *words])
        return status, json.loads(capsys.readouterr().out)

    assert predict(next_day(200), "--fail-on-drift")[0] == 0
    assert predict(times_100(next_day(200)))[0] == 0
    status, document = predict(times_100(next_day(300)), "--fail-on-drift")
    assert (status, len(pl.read_csv("scores.csv"))) == (3, 300)
    assert document["drift"][0]["drifted"]
    assert document["prediction_drift"]["drifted"]
    with pytest.raises(gbdtlaunch.CheckFailed, match="amount") as caught:
        gbdtlaunch.predict(model, "day.csv", fail_on_drift=True)
    assert caught.value.result.drift == document["drift"]


def test_fail_on_drift_refuses_a_model_with_no_profile():
    released = REPOSITORY / "tests/formats/ids/model.ubj"
    table = pl.DataFrame({"user": ["new"], "device": [1], "shop": ["s1"]})
    assert gbdtlaunch.predict(released, table).to_dict()["drift"] is None
    error = refusal(gbdtlaunch.predict, released, table, out="scores.csv", fail_on_drift=True)
    assert error.place == "--fail-on-drift"
    assert not Path("scores.csv").exists()


def test_a_damaged_profile_is_refused_before_anything_is_written(model):
    booster = xgboost.Booster(model_file=model.path)
    booster.set_attr(**{PROFILE: '{"version": 1}'})
    booster.save_model("damaged.ubj")
    assert "damaged" in refusal(gbdtlaunch.predict, "damaged.ubj", next_day(), out="a.csv").cause
    assert not Path("a.csv").exists()


@pytest.mark.parametrize("rows", [30, 100, 1_000])
def test_chance_alone_stays_within_the_bound_on_false_alarms(rows):
    random, chance, tables = np.random.default_rng(rows), Chance(tests=1), 2_000
    deciles = Histogram([10**6] * 10, cuts=np.linspace(0.1, 0.9, 9).tolist())
    alarms = sum(deciles.shift(np.sort(random.random(rows)), chance).drifted for _ in range(tables))
    assert alarms <= 0.005 * tables
    for share in (0.01, 0.2, 0.5):
        reference, found = Share(share, 10**6), random.binomial(rows, share, tables) / rows
        assert sum(reference.shift(each, rows, chance).drifted for each in found) <= 0.005 * tables
