"""A sweep chooses among variants by validation loss, and only then by time and cost."""

from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pytest

from gbdtlaunch import Study, sweep
from gbdtlaunch.api.launching import plan_sweep
from gbdtlaunch.runs import resolved
from gbdtlaunch.store.layout import owner_of
from gbdtlaunch.studies.sweep import plots, table
from gbdtlaunch.studies.sweep.points import Point
from gbdtlaunch.studies.sweep.recommendation import recommend
from gbdtlaunch.studies.sweep.scoring import Scoring
from tests.support import cli_json, dataset_for, learnable, refusal, write_table


def point(variant, loss, seconds, instances=1, metric="validation-rmse", model=None, **more):
    scoring = Scoring(metric, {"params": model or variant})
    known = {"factor": 1, "state": "completed", "total_seconds": seconds, "loss": loss}
    return Point(instances=instances, variant=variant, scoring=scoring, **known | more)


def choice(*points):
    advice = recommend(points)
    return advice.variant, advice.instances


@pytest.mark.parametrize(("metric", "best"), [("logloss", None), ("aucpr", "thinned")])
def test_a_loss_from_before_calibration_says_so_and_chooses_no_variant(metric, best):
    metric = f"validation-{metric}"
    thinned = replace(point("thinned", 0.3, 5), scoring=Scoring(metric, {"calibrate": True}))
    points = [point("whole", 0.2, 10, metric=metric), thinned]
    assert recommend(points).variant == best
    for shown in (recommend(points).why, table.as_text(points, metric), table.as_csv(points)):
        assert ("before calibration" in shown) == (best is None)


def test_the_best_variant_gets_its_own_count_and_the_cheapest_is_weighed_against_it():
    advice = recommend(
        [
            *(point("stump", 0.9, 10, 1), point("stump", 0.9, 12, 2)),
            *(point("middle", 0.7, 40, 1), point("middle", 0.7, 30, 2)),
            *(point("deep", 0.6, 90, 1), point("deep", 0.6, 50, 2), point("deep", 0.6, 48, 4)),
        ]
    )
    assert (advice.variant, advice.instances) == ("deep", 2)
    assert advice.why == (
        "deep has the best validation-rmse, 0.60000; next is middle, at 0.70000. "
        "2 instances with deep took 50.0 s, within 10% of the fastest (48.0 s on 4). "
        "The cheapest, stump, needs 90% less machine time (10.0 s on 1), "
        "but its validation-rmse is 0.90000, worse by 0.3 (50%)."
    )


@pytest.mark.parametrize(
    ("metric", "quick", "slow", "best"),
    [
        ("validation-rmse", 0.603, 0.6, "slow"),
        ("validation-rmse", 0.6003, 0.6, "quick"),
        ("validation-rmse", 0, 0, "quick"),
        ("validation-error", 0.1, 0, "slow"),
        ("validation-gamma-nloglik", -1, -2, "slow"),
        ("validation-auc", 0.6, 0.9, "slow"),
        ("validation-auc", 0.999, 0.9999, "slow"),
        ("validation-ndcg@5", 0.9, 0.6, "quick"),
        ("validation-rmse", None, 0.6, "slow"),
        ("validation-rmse", None, None, None),
    ],
)
def test_time_only_breaks_a_tie(metric, quick, slow, best):
    points = point("quick", quick, 5, metric=metric), point("slow", slow, 9, metric=metric)
    assert choice(*points)[0] == best


def test_a_variant_with_no_fair_time_can_still_be_the_best():
    advice = recommend([point("stump", 0.9, 5), point("deep", 0.6, 9, shared_cores=True)])
    assert (advice.instances, advice.headline) == (None, "Use deep")


def test_a_variant_that_failed_at_the_largest_factor_is_named_and_not_chosen():
    small = [point("stump", 0.9, 5), point("deep", 0.6, 9)]
    large = [point("stump", 0.9, 20, factor=4), point("deep", None, None, factor=4, state="failed")]
    advice = recommend(small + large)
    assert advice.variant == "stump"
    assert "Left out, with no result: deep." in advice.why


@pytest.mark.parametrize("metric", ["train-rmse", "validation-rmse"])
def test_clusters_that_train_one_model_go_by_time_and_then_dollars(metric):
    def machine(name, seconds, instances, dollars):
        return point(name, 0.5, seconds, instances, metric, model="one", cost_usd=dollars)

    points = [machine("gpu", 100, 1, 9), machine("cpu", 105, 4, 2), machine("tiny", 900, 1, 1)]
    assert choice(*points) == ("cpu", 4)
    assert "tiny, costs 50% less (900.0 s and $1.00 on 1)" in recommend(points).why


def test_different_metrics_are_named_and_not_ranked():
    points = [point("squared", 0.9, 9), point("absolute", 0.6, 5, metric="validation-mae")]
    assert choice(*points) == (None, 1)
    assert "validation-mae" in table.as_text(points, "loss")
    figures = plots.figures(points, "loss")
    assert "variants" not in figures
    assert figures["loss"].legends[0].get_texts()[1].get_text() == "absolute (validation-mae)"


@pytest.mark.parametrize(
    ("vary", "options", "cause"),
    [
        ({"max_depth": [1, 6]}, {}, None),
        ({"max_depth": [1, 6]}, {"validation": None}, "no validation rows"),
        ({"distribution": ["sharded", "replicated"]}, {"validation": None}, None),
        ({"objective": ["reg:squarederror", "reg:absoluteerror"]}, {}, "different metrics"),
        (
            {"objective": ["reg:squarederror", "reg:absoluteerror"]},
            {"params": {"eval_metric": "mae"}},
            None,
        ),
        (
            {"quantile_alpha": [0.1, 0.5]},
            {"params": {"objective": "reg:quantileerror"}},
            "changes with quantile_alpha",
        ),
        ({"data.seed": [1, 2]}, {}, "changes with data.seed"),
        ({"data.sample": [0.5, 1]}, {}, "changes with data.sample"),
        ({"data.sample": [0.5, 1]}, {"validation": "held.csv"}, None),
        ({"data.drop": [[1], [2]]}, {}, None),
        ({"shard_format": ["csv", "binary"]}, {}, None),
    ],
)
def test_the_plan_says_when_variants_will_not_be_comparable(vary, options, cause):
    data = write_table(*learnable("regression", 100))
    Path("held.csv").write_text(Path(data).read_text())
    planned = plan_sweep(data, {"vary": vary}, {"validation": 0.2, "shards": 1} | options)
    said = [notice for notice in planned.to_dict()["notices"] if "cannot be compared" in notice]
    assert [cause in notice for notice in said] == ([True] if cause else [])


@pytest.mark.slow
def test_stumps_are_not_recommended_for_being_fast():
    dataset_for(validation=0.2)
    printed = cli_json("sweep", "--instances", 1, "--vary", "max_depth=1,4", "--rounds", 10)
    stump, deep = (row["loss"] for row in printed["summary"])
    assert stump > 1.1 * deep
    assert printed["recommendation"]["variant"] == "max_depth=4"
    assert f"max_depth=1, at {stump:.5f}" in printed["recommendation"]["why"]
    assert "Use 1 instance with max_depth=4" in Path(printed["report"]).read_text()
    [axes] = Study(printed["study"]).figures()["variants"].axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["max_depth=4", "max_depth=1"]
    folder = Path(printed["report"]).parent
    assert (folder / "variants.png").exists()
    assert all(owner_of(f"studies/{folder.name}/{path.name}") for path in folder.iterdir())


def test_a_table_that_changes_between_the_variants_is_refused(monkeypatch):
    deltalake = pytest.importorskip("deltalake")
    rows = pa.table({"label": [0, 1] * 20, "x": range(40)})
    deltalake.write_deltalake("lake", rows)
    resolve = resolved.resolve_config

    def resolve_then_append(*arguments):
        config = resolve(*arguments)
        deltalake.write_deltalake("lake", rows, mode="append")
        return config

    monkeypatch.setattr(resolved, "resolve_config", resolve_then_append)
    assert "table changed" in refusal(sweep, "lake", vary={"data.shards": [1, 2]}).cause
