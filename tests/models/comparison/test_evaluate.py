import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import gbdtlaunch
from gbdtlaunch import evaluate, predict
from gbdtlaunch.cli.main import run as command
from gbdtlaunch.models.comparison.rules import Rules
from gbdtlaunch.models.predicting.predictor import Predictor, choose
from gbdtlaunch.models.predicting.results import Results
from tests.support import refusal

LABELS = ["outcome", "kind", "amount"]


def table(seed, rows=1500):
    draw = np.random.default_rng(seed)
    size, noise = draw.normal(size=(2, rows)).round(4)
    town = draw.choice(["Oslo", "Rome", "<b>$Lima$"], rows)
    signal = size * (town != "Rome") + noise * (town == "Rome") + draw.normal(0, 0.5, rows)
    return pl.DataFrame(
        {
            "outcome": np.where(signal > 0.5, "churned", "stayed"),
            "kind": np.array(["low", "middle", "high"])[np.digitize(signal, [-0.5, 0.8])],
            "amount": signal.round(4),
            "size": size,
            "noise": noise,
            "town": town,
            "weight": draw.integers(1, 4, rows),
        }
    )


TRAINING, NEW = table(0), table(1)


def train(label, data=TRAINING, drop=(), **options):
    unused = [*drop, *(each for each in LABELS if each != label)]
    unused += [] if "weight" in options else ["weight"]
    return gbdtlaunch.train(data, label=label, drop=unused, rounds=8, shards=1, **options).model


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """The rival has fewer features, no weights, another encoding and the other positive class."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("models"))
        good = train("outcome", positive="churned", weight="weight")
        rival = train("outcome", table(2), ["noise"], positive="stayed", types={"town": "target"})
    return good, rival


def without_report(found):
    return found.to_dict() | {"report": None, "drift": None, "prediction_drift": None}


def test_one_model_gets_the_scores_of_predict(models):
    found = evaluate(models[0], NEW, by="town")
    assert found.scores == pytest.approx(predict(models[0], NEW).scores)
    assert (found.metric, found.verdict, found.difference) == ("logloss", None, None)
    assert (found.rows, found.overlap, found.notices) == (len(NEW), 0, [])
    losses = [each.scores["logloss"] for each in found.slices]
    assert losses == sorted(losses, reverse=True)


@pytest.mark.parametrize(
    ("metric", "peer"),
    [("logloss", metrics.log_loss), ("average_precision", metrics.average_precision_score)],
)
def test_two_models_are_scored_on_the_same_rows_weights_and_positive_class(models, metric, peer):
    scored = [predict(model, NEW).to_polars()["probability_churned"] for model in models]

    def expected(is_in):
        labels, weights = (NEW[name].filter(is_in) for name in ("outcome", "weight"))
        return [peer(labels == "churned", p.filter(is_in), sample_weight=weights) for p in scored]

    ours, theirs = expected(NEW["town"].is_not_null())
    found = evaluate(models[0], NEW, against=models[1], metric=metric, by="town")
    assert (found.scores[metric], found.against[metric]) == pytest.approx((ours, theirs), rel=1e-5)
    assert found.difference.value == pytest.approx(ours - theirs, rel=1e-4)
    assert found.verdict == "better"
    assert 0 < found.improvement.low < abs(found.difference.value) < found.improvement.high
    for each in found.slices:
        both = [each.scores[metric], each.against[metric]]
        assert both == pytest.approx(expected(NEW["town"] == each.value), rel=1e-5)
    gains = [each.improvement.value for each in found.slices]
    assert gains == sorted(gains)
    assert sum(each.rows for each in found.slices) == found.rows
    assert "<b>" not in Path(found.report).read_text()


def test_scores_are_shown_with_the_thresholds_that_they_depend_on(models):
    eager = train("outcome", positive="churned", threshold=0.05)
    found = evaluate(eager, NEW, against=models[0])
    assert found.score_table()[-1] == ["at the threshold", "0.05", "0.5"]
    assert "at the threshold" not in str(evaluate(models[0], NEW))


def test_a_threshold_decides_alike_when_the_positive_class_is_the_other(models):
    ours, theirs = (Predictor(gbdtlaunch.load(model).booster) for model in models)
    scores = theirs.scores(theirs.encode(NEW.head(200).to_dicts()).matrix)
    threshold = float(np.sort(scores[:, 1])[60])  # which some rows are exactly at
    rules = Rules.of([Results(ours), Results(theirs, threshold=threshold)], "f1")
    assert list(rules.columns[1]) == [1, 0]
    assert (choose(scores[:, ::-1], rules.thresholds[1]) == 1 - choose(scores, threshold)).all()


def test_the_result_does_not_depend_on_the_files(models, small_splits):
    options = {"against": models[1], "metric": "aucpr", "by": ["town", "size"]}
    rows = NEW.head(200)
    whole = evaluate(models[0], rows, **options)
    rows[:77].write_csv("a.csv")
    rows[77:].write_parquet("b.parquet")
    parts = evaluate(models[0], ["a.csv", "b.parquet"], **options)
    assert without_report(parts) == without_report(whole)
    assert [each.column for each in whole.slices].count("size") == 10


@pytest.mark.slow
def test_dask_gives_the_same_result(models, small_splits):
    NEW.head(300).write_csv("new.csv")
    options = {"against": models[1], "metric": "auc", "by": "town"}
    here = evaluate(models[0], "new.csv", **options).to_dict()
    there = evaluate(models[0], "new.csv", on="dask", workers=1, **options).to_dict()
    assert there | {"report": None} == here | {"report": None}


def test_the_exit_status_is_3_only_if_the_interval_shows_a_loss(models, capsys):
    def status(ours, theirs, rows):
        rows.write_csv("new.csv")
        code = command(
            ["evaluate", ours, "new.csv", "--against", theirs, "--fail-if-worse", "--json"]
        )
        found = json.loads(capsys.readouterr().out)
        return code, found["verdict"], np.sign(found["difference"]["value"])

    good, rival = models
    assert status(rival, good, NEW) == (3, "worse", 1)
    assert status(rival, good, NEW.filter(pl.col("town") == "Rome").head(15)) == (0, "unclear", 1)


@pytest.mark.parametrize(("seen", "rows"), [(0, TRAINING), (1, table(2))], ids=["plain", "ids"])
def test_training_rows_are_refused_in_a_comparison_and_else_named(models, seen, rows):
    mixed = pl.concat([rows.head(500), NEW])
    error = refusal(evaluate, models[0], mixed, against=models[1])
    assert (error.place, "trained on about 2" in error.cause) == (models[seen], True)
    shutil.copy(models[seen], "copy.ubj")  # away from its Dataset
    alone = evaluate("copy.ubj", mixed)
    assert alone.overlap == pytest.approx(0.25, abs=0.06)
    assert "was trained on about" in " ".join(alone.notices)


def test_rows_without_a_label_are_counted_and_missing_values_are_a_slice(models):
    is_early = pl.int_range(pl.len()) < 100
    rows = NEW.with_columns(
        outcome=pl.when(pl.int_range(pl.len()) >= 10).then("outcome"),
        late=pl.when(~is_early).then(1.0),
    )
    found = evaluate(models[0], rows, by="late")
    assert {each.value: each.rows for each in found.slices} == {None: 90, "1": 1400}
    assert "10 rows with no known label" in found.notices[0]


@pytest.mark.parametrize(
    ("rows", "options", "words"),
    [
        (NEW.drop("outcome"), {}, "no column 'outcome'"),
        (NEW.head(0), {}, "it has none"),
        (NEW, {"metric": "ndcg"}, "Choose from"),
        (NEW, {"metric": "error@x"}, "threshold"),
        (NEW.filter(outcome="stayed"), {"metric": "auc"}, "undefined"),
        (NEW, {"by": "twon"}, "--by: there is no column 'twon'\nDid you mean 'town'?"),
        (NEW.with_columns(id=pl.format("n{}", pl.int_range(pl.len()))), {"by": "id"}, "1,000"),
        (NEW.with_columns(size=pl.lit("big")), {}, "is not a number"),
        (NEW, {"report": "new.csv"}, ".html"),
        (NEW, {"on": "sagemaker"}, "--on dask"),
        (NEW, {"fail_if_worse": True}, "requires --against"),
    ],
)
def test_what_cannot_be_evaluated_is_refused(models, rows, options, words):
    assert words in str(refusal(evaluate, models[0], rows, **options))


@pytest.mark.slow
def test_a_time_tells_new_events_from_old_ones_that_are_otherwise_equal():
    def on(day):
        start = pl.datetime(2024, 1, day) + pl.duration(seconds=pl.int_range(pl.len()))
        return TRAINING.with_columns(time=start)

    model = train("amount", on(1), ["time"], types={"town": "target"})
    on(1).write_csv("old.csv")
    assert evaluate(model, "old.csv").overlap == pytest.approx(1)
    assert evaluate(model, on(2)).overlap == 0
    assert evaluate(model, TRAINING).overlap == pytest.approx(1)


def test_a_derived_column_gives_slices_even_if_it_is_no_feature():
    derive = {"place": "upper(town)", "is_noisy": "noise > 0"}
    model = train("amount", drop=["is_noisy", "noise"], derive=derive)
    found = evaluate(model, NEW, by=["place", "is_noisy"])
    rows = {each.name: each.rows for each in found.slices}
    assert rows["place = ROME"] == len(NEW.filter(town="Rome"))
    assert rows["is_noisy = true"] == len(NEW.filter(pl.col("noise") > 0))
    assert "no column 'noise'" in refusal(evaluate, model, NEW.drop("noise"), by="is_noisy").cause


def test_drift_is_reported_and_can_fail(models):
    with pytest.raises(gbdtlaunch.CheckFailed) as failure:
        evaluate(models[0], NEW.with_columns(pl.col("size") * 100), fail_on_drift=True)
    found = failure.value.result
    assert [each["column"] for each in found.to_dict()["drift"] if each["drifted"]] == ["size"]
    assert found.summary.endswith("drifted from training: 'size'; the predictions.")
    assert "<td>size<td>drifted" in Path(found.report).read_text()


@pytest.mark.slow
def test_a_class_that_one_model_lacks_counts_against_it(models):
    whole = train("kind")
    rare = pl.when(pl.col("kind") == "high").then(pl.lit("other")).otherwise("kind")
    lacking = train("kind", TRAINING.with_columns(kind=rare))
    found = evaluate(lacking, NEW, against=whole, metric="accuracy")
    assert (found.rows, found.verdict) == (len(NEW), "worse")
    assert found.against == pytest.approx(predict(whole, NEW).scores)
    assert "one task" in refusal(evaluate, whole, NEW, against=models[0]).cause


@pytest.mark.slow
def test_a_query_is_one_unit_and_is_never_cut_by_a_slice():
    def queries(rows):
        query = pl.int_range(pl.len()) % 100
        return rows.with_columns(amount=pl.col("amount") > 1, query=query, half=query // 50).cast(
            {"amount": int}
        )

    ranker = train("amount", queries(TRAINING), ["half"], group="query")
    found = evaluate(ranker, queries(NEW), against=ranker, by="half", metric="ndcg@3")
    assert "1,500 rows in 100 queries" in str(found)
    assert (found.verdict, found.difference.low, found.difference.high) == ("unclear", 0, 0)
    assert "scored whole" in refusal(evaluate, ranker, queries(NEW), by="town").cause
    assert "group" in refusal(evaluate, ranker, NEW).cause
