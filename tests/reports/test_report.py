"""`report RUN`, from end to end."""

import json
import re
import shutil
from html import escape, unescape
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import gbdtlaunch
from gbdtlaunch.cli import main
from tests.backends.sagemaker.fixtures import STACK
from tests.release.samples import SAMPLES
from tests.support import dataset_for, learnable, refusal, write, write_table

MARKUP = "<img src=x>$\\oops$"
BINARY_PLOTS = ["roc", "precision_recall", "calibration", "confusion"]


def words(report):
    """The page's text, with a bar between its elements."""
    body = Path(report.path).read_text().partition("</style>")[2]
    return unescape(re.sub(r"(<[^>]*>)+", "|", body))


def titles(report):
    return {name: plot.axes[0].get_title("left") for name, plot in report.figures().items()}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder, (labels, x) = tmp_path_factory.mktemp("report"), learnable(rows=1200)
    table = pl.DataFrame(
        {
            f"{MARKUP} label": np.where(labels, f"{MARKUP} yes", f"{MARKUP} no"),
            MARKUP: x[:, 0],
            "seen": (x[:, 1] * 1e10 + 1.7e12).astype("datetime64[ms]"),
            "shop": np.where(x[:, 2] > 0, "north", "south"),
            "same": np.ones(1200),
            "note": x[:, 3],
            "w": np.where(x[:, 4] > 0, 5.0, 1.0),
        }
    )
    table[800:].write_parquet(held := folder / "held.parquet")
    options = {"label": f"{MARKUP} label", "positive": f"{MARKUP} yes", "weight": "w"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GBDTLAUNCH_HOME", str(folder))
        run = gbdtlaunch.train(table[:800], validation=held, drop=["note"], rounds=5, **options)
    return run, table[800:]


@pytest.fixture
def run(trained, workspace):
    """A copy with no Dataset in its workspace, which a test may damage."""
    return gbdtlaunch.Run(shutil.copytree(trained[0].folder, workspace / "runs" / trained[0].id))


@pytest.fixture
def released(workspace):
    """The release's runs, in a workspace that has been moved since."""
    shutil.copytree(SAMPLES / "workspace", workspace)
    return json.loads((SAMPLES / "documents.json").read_text())["runs"]


def test_the_page_tells_of_the_model_in_the_users_own_terms(trained, run):
    report, held = gbdtlaunch.report(run), trained[1]
    html, page = Path(report.path).read_text(), words(report)
    assert not report.notices
    assert escape(MARKUP) in html
    assert "<img src=x" not in html
    assert re.findall(r'(?:src|href)="(\w+)', html) == ["data"] * 5

    chances = gbdtlaunch.predict(run, held).to_polars()[f"probability_{MARKUP} yes"]
    auc = roc_auc_score(held[:, 0] == f"{MARKUP} yes", chances, sample_weight=held["w"])
    assert titles(report)["roc"] == f"ROC: area {auc:.3f}"
    assert list(report.figures()) == ["curve_logloss", *BINARY_PLOTS]
    assert [each["feature"] for each in report.importance][::3] == [MARKUP, "same"]
    for part in (
        "all 400 validation rows, weighted by 'w'",
        f"|auc|{auc:.5f}|",
        "No tree splits on 'same'.",
        "|Dates|seen (with calendar features)|",
        "|Categories|shop (2 values)|",
        "|Left out|note|",
        "|objective|binary:logistic|",
        "|Peak memory|",
    ):
        assert part in page


def test_a_headline_does_not_blame_calibration_for_a_score_that_it_leaves_alone():
    options = {"rounds": 2, "calibrate": True, "params": {"eval_metric": "auc"}}
    run = gbdtlaunch.train(dataset_for(rows=400, validation=0.5), **options)
    assert re.search(r"validation auc [\d.]+\|", words(gbdtlaunch.report(run)))


def test_the_command_prints_the_path_and_the_importance(run, capsys):
    assert main.run(["report", run.id, "--json"]) == 0
    document = json.loads(capsys.readouterr().out)
    assert document["report"] == str(run.folder / "report.html")
    assert document["importance"] == gbdtlaunch.load(run).importance().to_dict("records")
    assert "there is no" in refusal(gbdtlaunch.report, "run-none").cause


@pytest.mark.parametrize(("state", "headline"), [("failed", "failed"), ("stopped", "was stopped")])
def test_a_run_without_a_model_has_its_curves_and_its_reason(run, state, headline):
    outcome = run.folder / "outcome.json"
    ending = {"state": state, "reason": MARKUP}
    outcome.write_text(json.dumps(json.loads(outcome.read_text()) | ending))
    report = gbdtlaunch.report(run.id)
    assert (list(report.figures()), report.importance) == (["curve_logloss"], [])
    assert f"|The run {headline}|" in words(report)
    assert f"5 rounds: {MARKUP}" in words(report)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lost", "lacking", "kept"),
    [
        ("datasets", "the Dataset's steps", "|Importance|"),
        ("datasets/*/validation", "validation plots", "|hold out|"),
        ("runs/*/model.ubj", "importance", "|hold out|"),
        ("runs/*/config.yaml", "the parameters", "|Thresholds|"),
    ],
)
def test_what_is_gone_is_named_and_the_rest_is_shown(released, workspace, lost, lacking, kept):
    for path in workspace.glob(lost):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    report = gbdtlaunch.report(released["customers"]["run"])
    [notice] = report.notices
    assert notice.startswith(f"The report lacks {lacking}")
    assert kept in words(report)
    assert "|Left out|customer_id|" in words(report)


@pytest.mark.parametrize(
    ("case", "plots"),
    [
        ("headerless", ["calibration", "confusion"]),
        ("steps", ["predicted", "residuals", "errors"]),
        ("ranking", ["ndcg", "groups"]),
    ],
)
def test_a_run_of_the_release_gets_the_plots_of_its_task(released, case, plots):
    report = gbdtlaunch.report(released[case]["run"])
    assert (list(report.figures())[1:], report.notices) == (plots, [])
    if case == "ranking":
        at_every_depth = report.figures()["ndcg"].axes[0].lines[0].get_ydata()[-1]
        assert f"|ndcg|{at_every_depth:.5f}|" in words(report)
        # The release left tied rows in the order of the file, where they are now averaged.
        recorded = released[case]["metrics"]["validation-ndcg"]
        assert at_every_depth == pytest.approx(recorded, abs=0.002)


@pytest.mark.slow
def test_hundreds_of_columns_and_no_validation_rows():
    x = np.random.default_rng(0).random((300, 400))
    table = pl.DataFrame(np.column_stack([x.sum(axis=1), x]))
    report = gbdtlaunch.report(gbdtlaunch.train(table, rounds=5))
    assert len(report.importance) == 400
    assert list(report.figures()) == ["curve_rmse"]
    assert "No rows were held out" in words(report)
    assert " and 360 more|" in words(report)


@pytest.mark.slow
def test_a_run_that_is_still_going():
    run = gbdtlaunch.train(dataset_for(validation=0.2), rounds=10**6, detach=True)
    try:
        report = gbdtlaunch.report(run)
    finally:
        run.stop()
    assert report.to_dict()["state"] in ("pending", "running")
    assert "how it stands so far" in words(report)


@pytest.mark.slow
@pytest.mark.parametrize("way", [{"distribution": "classes"}, {"experts": 2}], ids=str)
def test_the_plots_are_of_the_model_that_the_workers_scored(way):
    dataset, params = dataset_for("multiclass", validation=0.2), {"eval_metric": "merror"}
    run = gbdtlaunch.train(dataset, instances=2, rounds=3, params=params, **way)
    rows = re.findall(r"\|(\d+)\|([\d.]+)%\|[\d.]+%", words(gbdtlaunch.report(run)))
    right = sum(round(int(count) * float(recall) / 100) for count, recall in rows)
    assert 1 - right / 400 == pytest.approx(run.metrics["validation-merror"], abs=1e-6)


@pytest.mark.slow
def test_the_cut_the_encodings_the_offset_and_the_parent_are_shown():
    random, rows = np.random.default_rng(0), np.arange(1000)
    exposure = random.normal(size=1000)
    claims = random.poisson(np.exp(exposure + rows % 2))
    shops = np.where(rows < 3, "small", "large")
    table = pl.DataFrame(
        {"claims": claims, "day": rows, "user": rows % 50, "shop": shops, "exposure": exposure}
    )
    cut, params = {"split_by": "day", "validation": 0.2}, {"objective": "count:poisson"}
    options = {"offset": "exposure", "types": {"user": "target"}, "min_count": 5}
    parent = gbdtlaunch.train(table[:500], params=params, rounds=3, **options)
    child = gbdtlaunch.train(table[500:], from_=parent, rounds=2, **cut)
    page = words(gbdtlaunch.report(child))
    rmse = gbdtlaunch.predict(child, table[900:]).scores["rmse"]
    for part in (
        f"|rmse|{rmse:#.5g}|",
        f"adds 2 rounds to the 3 of {parent.id}",
        f"|Prepared like|{parent.model}|",
        "|Held out|100 rows with 'day' from 900",
        "|Offset|exposure|",
        "|Ids, as their mean label|user|",
        "|Categories|shop (1 value, and one for the rare)|",
    ):
        assert part in page


@pytest.mark.slow
def test_sparse_rows_are_plotted_whole_or_sampled(monkeypatch):
    labels, x = learnable(rows=1000)
    cells = (" ".join(f"{900 * n}:{v}" for n, v in enumerate(row) if v > -0.5) for row in x)
    table = write("".join(map("{:g} {}\n".format, labels, cells)), "data.libsvm")
    run = gbdtlaunch.train(table, validation=0.5, shards=2, rounds=3)
    report = gbdtlaunch.report(run)
    assert f"|logloss|{run.metrics['validation-logloss']:.5f}|" in words(report)
    assert "3,601 sparse features" in words(report)
    assert report.importance[0]["feature"] == "features_0"
    monkeypatch.setattr("gbdtlaunch.reports.validation.MOST_ROWS", 400)
    assert re.search(r"a sample of 3\d\d of the 500 val", words(gbdtlaunch.report(run)))


@pytest.mark.slow
def test_the_model_of_a_cross_validated_search_points_to_the_folds():
    table = write_table(*learnable(rows=200))
    search = gbdtlaunch.tune(table, folds=2, trials=2, rounds=2).to_dict()
    page = words(gbdtlaunch.report(search["best"]["run"]))
    assert f"|gbdtlaunch report {search['study']}| has those of the folds" in page
    assert gbdtlaunch.report(search["study"]).report == search["report"]


@pytest.mark.slow
def test_a_run_of_the_built_in_algorithm_is_read_from_s3(aws, workspace):
    cloud = {"backend": "sagemaker", "stack": STACK, "yes": True}
    params = {"eval_metric": "auc"}
    run = gbdtlaunch.train(dataset_for(validation=0.2), rounds=3, params=params, **cloud)
    shutil.rmtree(workspace / "datasets")
    report = gbdtlaunch.report(run)
    assert titles(report)["roc"] == f"ROC: area {run.metrics['validation-auc']:.3f}"
    assert "|Cost|$" in words(report)


def test_many_sources_are_given_by_their_first_and_last():
    for day in range(6):
        write_table(*learnable(rows=50, seed=day), f"day-{day}.csv")
    page = words(gbdtlaunch.report(gbdtlaunch.train("day-*.csv", rounds=1, shards=1)))
    assert re.search(r"6 files, from \S*day-0.csv \(50 rows\) to \S*day-5.csv \(50 rows\)", page)
