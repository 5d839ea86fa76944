"""A threshold and a calibration are chosen in training, and every use of the model follows them."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xgboost

import gbdtlaunch
from gbdtlaunch.api.launching import plan_tuning
from gbdtlaunch.cli.main import run as command
from gbdtlaunch.common import text
from gbdtlaunch.runtime.model_file.decision import ATTRIBUTE, Decision
from gbdtlaunch.runtime.run_directory import PARENT
from tests.backends.sagemaker.fixtures import STACK
from tests.runtime.in_process import run_in_process
from tests.support import dataset_for, refusal

SMALL = {"rounds": 12, "threads": 1, "params": {"max_depth": 2}}
# This makes the probabilities far too high, which a calibration must undo.
SKEWED = SMALL | {"params": {"max_depth": 2, "scale_pos_weight": 30}}
DECIDING = {"threshold": "recall=0.8", "calibrate": True}


def payments(seed, rows=4000):
    random = np.random.default_rng(seed)
    amount, shop = random.normal(size=rows).round(3), random.choice(list("abc"), rows)
    chance = 1 / (1 + np.exp(4.5 - 1.5 * amount - (shop == "b")))
    return pd.DataFrame(
        {"label": (random.random(rows) < chance) * 1, "amount": amount, "shop": shop}
    )


TRAINING, HELD_OUT, FRESH = payments(0), payments(1), payments(2, 20_000)


def sharded(**options):
    return gbdtlaunch.shard(TRAINING, **{"validation": HELD_OUT, "shards": 2} | options)


def trained(dataset, name="model.ubj", **options):
    """The file of a model that was trained in this process."""
    plan = gbdtlaunch.plan(dataset, preset="xgboost", **options)
    if parent := plan.config.training.parent:
        plan.files.write(PARENT, parent.content)
    run_in_process(plan)[1].save_model(name)
    return name


def decision_in(model):
    return Decision.of(gbdtlaunch.load(model).booster)


def mean_probability(model):
    return gbdtlaunch.predict(model, FRESH).to_pandas()["probability_1"].mean()


def test_a_run_reports_the_decision_that_one_worker_makes_and_predict_follows_it(our_worker):
    dataset = sharded(sample_negatives=0.3)
    run = gbdtlaunch.train(dataset, instances=2, yes=True, **SKEWED, **DECIDING, **our_worker)
    decision, document = decision_in(run), run.to_dict()
    assert decision == decision_in(trained(dataset, **SKEWED, **DECIDING))
    assert Decision.from_dict(document["decision"]) == decision
    assert document["threshold"] == gbdtlaunch.load(run).threshold == decision.threshold
    assert "chosen for recall=0.8" in str(run)

    predicted = gbdtlaunch.predict(run, HELD_OUT)
    assert predicted.scores["recall"] == pytest.approx(decision.recall, rel=1e-5)
    assert predicted.scores["precision"] == pytest.approx(decision.precision, rel=1e-5)
    assert predicted.to_pandas()["prediction"][HELD_OUT["label"] == 1].mean() >= 0.8
    rows = HELD_OUT[:50].to_dict("records")
    assert gbdtlaunch.load(run).predict(rows).to_dicts() == predicted.to_dicts()[:50]
    assert gbdtlaunch.predict(run, HELD_OUT, threshold=1).scores["recall"] == 0
    fresh = gbdtlaunch.predict(run, FRESH)
    assert fresh.to_dict()["drift"]
    assert not fresh.drifted


def test_probabilities_stay_true_when_thinned_and_become_true_when_calibrated():
    share = FRESH["label"].mean()
    of_all_rows = mean_probability(trained(sharded(), **SMALL))
    thinned = trained(sharded(sample_negatives=0.2), calibrate=False, **SMALL)
    assert mean_probability(thinned) == pytest.approx(of_all_rows, rel=0.15)
    assert mean_probability(trained(sharded(), **SKEWED)) > 4 * share
    calibrated = trained(sharded(), **SKEWED, calibrate=True)
    assert mean_probability(calibrated) == pytest.approx(share, rel=0.15)

    table = gbdtlaunch.predict(calibrated, FRESH[:20], contributions=True).to_pandas()
    log_odds = table.filter(like="contribution").sum(axis=1)
    np.testing.assert_allclose(1 / (1 + np.exp(-log_odds)), table["probability_1"], rtol=1e-4)


def test_deep_trees_on_thinned_rows_are_calibrated_unless_that_is_declined():
    dataset, deep = sharded(sample_negatives=0.05), {"rounds": 60, "threads": 1}
    share = FRESH["label"].mean()
    assert mean_probability(trained(dataset, **deep)) == pytest.approx(share, rel=0.15)
    assert mean_probability(parent := trained(dataset, calibrate=False, **deep)) > 2 * share

    def saved(source, **options):
        return gbdtlaunch.plan(source, **options).spec.to_dict()["model"].get("calibrate")

    assert saved(dataset, calibrate=False) is False  # so that `replay` does the same
    assert saved(payments(3), validation=HELD_OUT, sample_negatives=0.5, from_=parent) is True
    assert not saved(dataset, params={"objective": "binary:hinge"})
    assert (
        "--no-calibrate"
        in refusal(gbdtlaunch.plan, TRAINING, sample_negatives=0.5, preset="xgboost").remedy
    )


def test_a_child_chooses_again_by_its_parents_rules_or_is_refused():
    parent, later = trained(sharded(), "parent.ubj", **SKEWED, **DECIDING), payments(3)
    options = {"from_": parent, "rounds": 5, "threads": 1}
    child = trained(later, validation=HELD_OUT, **options)
    assert decision_in(child).rule == "recall=0.8"
    assert decision_in(child).calibration not in (None, decision_in(parent).calibration)
    recall = gbdtlaunch.predict(child, HELD_OUT).scores["recall"]
    assert recall == pytest.approx(decision_in(child).recall, rel=1e-5)

    assert "--no-calibrate" in refusal(gbdtlaunch.plan, later, **options).remedy
    options |= {"calibrate": False, "threshold": 0.5}
    assert decision_in(trained(later, **options)) == Decision(threshold=0.5)
    plan = gbdtlaunch.plan(later, **options)
    assert "The parent had --threshold recall=0.8 --calibrate" in str(plan.notices)
    assert plan.spec.to_dict()["model"]["calibrate"] is False  # so that `resume` does the same


@pytest.mark.slow
@pytest.mark.parametrize("distribution", ["sharded", "replicated"])
def test_a_search_decides_by_its_best_trials_validation_rows(distribution):
    search = {"trials": 2, "space": {"eta": [0.3, 0.6]}, "distribution": distribution}
    ended = gbdtlaunch.tune(sharded(), instances=2, **search, **SKEWED, **DECIDING)
    assert "before calibration" in str(ended)
    best = ended.best
    recall = gbdtlaunch.predict(best, HELD_OUT).scores["recall"]
    assert recall == pytest.approx(best.to_dict()["decision"]["recall"], rel=1e-5)
    assert decision_in(gbdtlaunch.replay(best.id)) == decision_in(best)


@pytest.mark.parametrize(
    "fitted", [{"threshold": "f1"}, {"calibrate": True}, {"sample_negatives": 0.5}], ids=str
)
def test_a_search_never_trains_on_the_rows_that_fit_its_decision(fitted, workspace):
    small = TRAINING[:1500]  # which would otherwise be cross-validated
    refused = refusal(plan_tuning, small, 1, {"folds": 2, **fitted})
    assert (refused.place, "has not trained on" in refused.cause) == ("--folds", True)
    assert re.search("--validation.*--no-calibrate.*--threshold", refused.remedy)
    assert not list(workspace.glob("datasets/*"))

    plan = plan_tuning(small, 1, fitted).plan
    assert (plan.request["search"]["folds"], plan.request["refit"]) == ([], False)
    assert re.search("set aside .* No tree is grown on them.*not refitted", str(plan.notices))


def test_a_search_with_no_rows_to_spare_is_offered_folds_only_if_they_may_work():
    def remedy(is_stream, **options):
        table = pa.table({"label": [0, 1] * 6, "x": range(12)})
        return refusal(plan_tuning, table.to_reader() if is_stream else table, 1, options).remedy

    for is_stream in (False, True):
        assert remedy(is_stream, threshold="f1", shards=1) == "Hold some out with --validation 0.2."
    assert "--folds 5" in remedy(is_stream=True, shards=1)


def test_advice_on_a_thinned_child_of_an_uncalibrated_parent_knows_that_it_is_calibrated():
    child = {"validation": 0.3, "sample_negatives": 0.5, "rounds": 2, "refit": True}
    child["from_"] = trained(sharded(), **SMALL)
    for verb in (gbdtlaunch.plan, gbdtlaunch.advise):
        assert "--sample-negatives implies" in refusal(verb, payments(3), **child).cause


def test_a_thinned_dataset_is_folded_only_without_a_calibration(workspace):
    TRAINING[:1500].to_csv("data.csv", index=False)
    dataset = gbdtlaunch.shard("data.csv", sample_negatives=0.5, shards=1)
    assert "--sample-negatives implies" in refusal(plan_tuning, dataset, 1, {"folds": 2}).cause
    assert len(list(workspace.glob("datasets/*/manifest.json"))) == 1
    assert plan_tuning(dataset, 1, {"folds": 2, "calibrate": False}).request["search"]["folds"]


@pytest.mark.slow
def test_a_fixed_threshold_decides_the_out_of_fold_predictions():
    TRAINING.to_csv("data.csv", index=False)
    options = {"trials": 1, "folds": 2, "shards": 2, "out": "folds.csv", "threshold": 0.1}
    assert decision_in(gbdtlaunch.tune("data.csv", **options, **SMALL).best) == Decision(0.1)
    rows = pd.read_csv("folds.csv")
    assert rows["probability_1"].between(0.1, 0.5).any()
    assert (rows["prediction"] == (rows["probability_1"] >= 0.1)).all()


@pytest.mark.slow
def test_a_colleague_collects_a_detached_job_with_its_decision(aws, monkeypatch):
    plan = gbdtlaunch.plan(sharded(), backend="sagemaker", stack=STACK, **SKEWED, **DECIDING)
    run_id = plan.submit(yes=True).id
    monkeypatch.setenv("GBDTLAUNCH_HOME", "colleague")
    run = gbdtlaunch.Run(run_id, stack=STACK).wait()
    assert run.to_dict()["threshold"] == decision_in(run).threshold
    assert decision_in(run).recall >= 0.8


def test_the_report_shows_calibration_before_and_after_at_the_models_threshold(capsys):
    report = gbdtlaunch.report(run := gbdtlaunch.train(sharded(), **SKEWED, **DECIDING))
    before, after, _ = report.figures()["calibration"].axes[0].lines
    errors = [np.abs(np.subtract(*line.get_data())).mean() for line in (before, after)]
    assert errors[1] < errors[0] / 5
    page = Path(report.path).read_text()
    assert "Brier score" in page
    assert " before calibration</h1>" in page
    loss = f"validation-logloss {text.score(run.metrics['validation-logloss'])}"
    assert f"{loss} before calibration" in str(run)
    plain = gbdtlaunch.train(sharded(), **SMALL)
    assert "before calibration" not in str(plain)
    assert "before calibration" in gbdtlaunch.diff(plain, run).notices[0]
    assert command(["runs"]) == 0
    assert f"{loss} before calibration" in capsys.readouterr().out
    assert f"<td>{HELD_OUT['label'].sum()}<td>{decision_in(run).recall:.1%}" in page


def test_what_cannot_be_decided_is_refused_when_planning():
    def cause(source, **options):
        return str(refusal(gbdtlaunch.plan, source, **options))

    assert "has none" in cause(TRAINING, threshold="f1", preset="xgboost")
    assert "two classes" in cause(dataset_for("multiclass", 60), threshold=0.2)
    assert "probabilities" in cause(sharded(), calibrate=True, params={"objective": "binary:hinge"})
    assert "both classes" in cause(TRAINING, validation=HELD_OUT.assign(label=0), calibrate=True)
    builtin = {"backend": "sagemaker", "mode": "builtin"}
    assert "--mode script" in cause(sharded(), threshold=0.2, **builtin)


def test_a_damaged_decision_is_refused():
    model = xgboost.Booster(model_file=trained(sharded(), **SMALL, **DECIDING))
    stored = json.loads(model.attr(ATTRIBUTE))
    falling = {"calibration": {"slope": -1, "intercept": 0}}
    changes = {"version": 2}, {"threshold": 2}, {"threshold": "high"}, falling
    for damaged in ("?", "[1]", "{}", *(json.dumps(stored | change) for change in changes)):
        model.set_attr(**{ATTRIBUTE: damaged})
        model.save_model("damaged.ubj")
        assert "threshold and calibration" in refusal(gbdtlaunch.load, "damaged.ubj").cause
