"""`from_` adds rounds to a model, whose trees go on meaning what they meant."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xgboost
from scipy.special import gammaln

import gbdtlaunch
from gbdtlaunch import plan, replay, resume, shard, train
from gbdtlaunch.cli.main import run as command
from gbdtlaunch.runtime.model_file.categories import add_categories
from gbdtlaunch.runtime.objectives.defaults import with_defaults
from gbdtlaunch.runtime.util import ubjson
from tests.backends.conftest import options_of
from tests.release.samples import SAMPLES
from tests.support import eventually, refusal, write

PARAMS = {"eta": 0.2, "max_depth": 3, "min_child_weight": 2}
OLD_TOWNS, TOWNS = list("bdfhj"), list("abcdfhj")


def table(towns, seed, values=30):
    """Each table has values of its own, but so few that every one of them gets a bin."""
    random = np.random.default_rng(seed)
    x = random.choice(random.normal(size=values), 400).astype(np.float32)
    town = random.choice([*towns, ""], 400)
    effect = np.array([ord(each or "d") % 3 for each in town])
    label = np.digitize(x + effect + random.normal(scale=0.3, size=400), [0.5, 1.5])
    return pl.DataFrame({"label": label, "x": x, "town": [each or None for each in town]})


LATER = table(TOWNS, seed=1)


def margins(model, frame=LATER, rounds=0):
    """From raw rows, each encoded as this model would."""
    loaded = gbdtlaunch.load(model)
    codes = loaded.transform(frame).to_numpy()
    return loaded.booster.inplace_predict(
        codes, iteration_range=(0, rounds), predict_type="margin", validate_features=False
    )


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    """The path of a model file, far from its run."""
    folder = tmp_path_factory.mktemp("parent")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GBDTLAUNCH_HOME", str(folder / "workspace"))
        run = train(table(OLD_TOWNS, seed=0), rounds=4, params=PARAMS, shards=2)
    return str(shutil.copy(run.model, folder))


def continued_by_xgboost(parent, child, rounds):
    """The margins of plain XGBoost's next rounds on LATER, as the child encodes it."""
    codes = gbdtlaunch.load(child).transform(LATER).to_numpy()
    matrix = xgboost.DMatrix(
        codes, LATER["label"], feature_types=["q", "c"], enable_categorical=True
    )
    matrix.feature_names = ["x", "town"]
    document = ubjson.loads(xgboost.Booster(model_file=child.model)[:4].save_raw())
    add_categories(document, [0, 1], names=None)  # a model with their names trains only on frames
    start = xgboost.Booster(model_file=bytearray(ubjson.dumps(document)))
    np.testing.assert_array_equal(start.predict(matrix, output_margin=True), margins(parent))
    params = with_defaults(PARAMS | {"objective": "multi:softprob", "num_class": 3, "nthread": 1})
    return xgboost.train(params, matrix, rounds, xgb_model=start).predict(
        matrix, output_margin=True
    )


def test_the_child_is_the_parent_and_then_what_xgboost_would_add(parent, our_worker):
    before = Path(parent).read_bytes()
    child = train(LATER, from_=parent, rounds=3, instances=2, shards=2, yes=True, **our_worker)

    np.testing.assert_array_equal(margins(child, rounds=4), margins(parent))
    np.testing.assert_allclose(margins(child), continued_by_xgboost(parent, child, 3), atol=1e-5)
    status, loss = child.to_dict(), gbdtlaunch.predict(child, LATER).scores["logloss"]
    assert (status["rounds"], len(status["history"]["train-mlogloss"])) == (3, 3)
    assert status["metrics"]["train-mlogloss"] == pytest.approx(loss, abs=1e-5)
    assert (status["parent"]["model"], status["parent"]["rounds"]) == (parent, 4)
    assert status["parent"]["run"] in str(child)
    assert Path(parent).read_bytes() == before


@pytest.mark.slow
def test_dividing_the_classes_gives_the_same_child(parent):
    child = train(LATER, from_=parent, rounds=3, instances=2, distribution="classes")
    np.testing.assert_allclose(margins(child), continued_by_xgboost(parent, child, 3), atol=1e-5)


@pytest.mark.slow
def test_a_class_may_be_absent_and_early_stopping_keeps_the_parent(parent):
    rows = LATER.filter(pl.col("label") != 1)
    noise = rows.with_columns(label=2 - pl.col("label"))
    params = {"early_stopping_rounds": 2}
    child = train(rows, from_=parent, validation=noise, params=params, distribution="replicated")
    booster = xgboost.Booster(model_file=child.model)
    assert (child.to_dict()["best_round"], child.to_dict()["rounds"]) == (1, 3)
    assert (booster.num_boosted_rounds(), booster.best_iteration) == (5, 4)

    grandchild = train(LATER, from_=child, rounds=2, external_memory=True)
    booster = xgboost.Booster(model_file=grandchild.model)
    assert (booster.num_boosted_rounds(), booster.attr("best_iteration")) == (7, None)
    np.testing.assert_array_equal(margins(grandchild, rounds=5), margins(child))


@pytest.mark.slow
@pytest.mark.usefixtures("eager_checkpoints")
def test_a_child_resumes_and_replays_when_its_parent_is_gone(parent, held_after):
    moved = shutil.copy(parent, "moved.ubj")
    with held_after(3):
        child = train(LATER, from_=moved, rounds=6, detach=True)
        eventually(lambda: child.to_dict()["rounds"] >= 3)
        child.stop()
    Path(moved).unlink()
    resumed = resume(child)
    assert "going on from the checkpoint" in resumed.logs()
    assert xgboost.Booster(model_file=resumed.model).num_boosted_rounds() == 10
    np.testing.assert_allclose(margins(resumed), margins(replay(child)), atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("maker", ["builtin", "experts"])
def test_a_parent_that_was_trained_in_another_way_keeps_its_meaning(maker, request):
    options = {"experts": 2, "gate": "uniform"}
    if maker == "builtin":
        options = options_of(maker, request)
    parent = train(table(OLD_TOWNS, seed=0), rounds=4, params=PARAMS, yes=True, **options)
    child = train(LATER, from_=parent, rounds=2)
    np.testing.assert_array_equal(margins(child, rounds=4), margins(parent))
    booster = xgboost.Booster(model_file=child.model)
    assert (booster.num_boosted_rounds(), booster.feature_types) == (6, ["q", "c"])
    assert booster.get_dump()


def day_of(kind, seed):
    """A table with an offset and ids, or a sparse one, with more values than bins."""
    random = np.random.default_rng(seed)
    x, users = random.normal(size=300), random.integers(20 + 10 * seed, size=300)
    counts = random.poisson(np.exp(x / 2 + users % 2))
    if kind == "sparse":
        lines = (
            f"{n} 0:{v:.4f} {1 + user}:1\n" for n, v, user in zip(counts, x, users, strict=True)
        )
        return write("".join(lines), f"{seed}.libsvm")
    return pl.DataFrame({"label": counts, "x": x, "user": users, "time": random.random(300)})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "options"),
    [("dense", {"offset": "time", "types": {"user": "target"}}), ("sparse", {})],
)
def test_offsets_ids_and_sparse_columns_are_scored_by_the_parent_as_it_predicts(kind, options):
    params = {"objective": "count:poisson", "max_bin": 8}
    parent = train(day_of(kind, 0), rounds=5, params=params, shards=1, **options)
    later = day_of(kind, 1)
    child = train(later, from_=parent, rounds=1, params={"eta": 0}, shards=1)

    before, after = (gbdtlaunch.predict(run, later).to_polars() for run in (parent, child))
    assert after.equals(before)
    labels = later["label"] if kind == "dense" else day_of("dense", 1)["label"]
    means = before["prediction"].to_numpy()
    loss = (means - labels.to_numpy() * np.log(means) + gammaln(labels.to_numpy() + 1)).mean()
    assert child.metrics["train-poisson-nloglik"] == pytest.approx(loss, abs=1e-5)
    assert kind == "dense" or any("later ones" in n for n in plan(later, from_=parent).notices)
    # A replay that must prepare the table again, once the parent is gone, has only this copy.
    again = plan(later, from_=child.folder / "parent.ubj", shards=1)
    assert again.dataset.id_tables() == plan(later, from_=parent, shards=1).dataset.id_tables()


def release_model(case):
    stored = json.loads((SAMPLES / "documents.json").read_text())["runs"][case]["model"]
    return SAMPLES / stored.removeprefix("/example/")


@pytest.mark.parametrize(
    "case",
    [
        "customers",
        *(
            pytest.param(case, marks=pytest.mark.slow)
            for case in ("european", "ranking", "headerless", "typed", "nested")
        ),
    ],
)
def test_a_model_of_the_release_is_continued_from_the_command_line(case, capsys):
    [rows], [new] = (SAMPLES.glob(f"tables/{name}.*") for name in (case, f"{case}-new"))
    parent = release_model(case)
    assert command(["train", str(rows), "--from", str(parent), "--rounds", "2", "--json"]) == 0
    child = gbdtlaunch.Run(json.loads(capsys.readouterr().out)["run"])
    np.testing.assert_array_equal(margins(child, new, rounds=12), margins(parent, new))
    assert xgboost.Booster(model_file=child.model).num_boosted_rounds() == 14
    loss = gbdtlaunch.predict(child, rows).scores.get("logloss")
    assert loss is None or child.metrics[child.record.loss] == pytest.approx(loss, abs=1e-5)
    assert child.record.request["params"]["max_depth"] == 3  # from the config beside it


def test_a_bare_model_of_the_release_gives_its_objective_and_says_so():
    parent = shutil.copy(release_model("european"), "model.ubj")
    planned = plan(SAMPLES / "tables/european.csv", from_=parent)
    assert (planned.params["objective"], planned.params.get("max_depth")) == (
        "multi:softprob",
        None,
    )
    assert any("records only its objective" in notice for notice in planned.notices)


def test_the_parents_parameters_are_defaults_under_every_spelling(parent):
    config = write(json.dumps({"model": {"from": parent}}), "config.yaml")
    for given in ({"from_": Path(parent)}, {"from": parent}, {"config": config}):
        planned = plan(LATER, params={"learning_rate": 0.5}, **given)
        assert (planned.params["eta"], planned.params["max_depth"]) == (0.5, 3)
        assert planned.spec.to_dict()["model"]["from"] == parent


def test_a_dataset_serves_only_if_it_was_prepared_like_the_parent(parent):
    error = refusal(plan, shard(LATER), from_=parent)
    assert "'town'" in error.cause
    assert f"--like {parent}" in error.remedy
    assert plan(shard(LATER, like=parent), from_=parent).to_dict()["parent"]["rounds"] == 4


@pytest.mark.parametrize(
    ("options", "place"),
    [
        ({"experts": 2}, "--experts"),
        ({"params": {"booster": "dart"}}, "-p booster=dart"),
        ({"params": {"objective": "multi:softmax"}}, "-p objective=multi:softmax"),
        ({"params": {"base_score": 0.1}}, "-p base_score=0.1"),
    ],
)
def test_what_cannot_add_to_the_parent_is_refused(parent, options, place):
    assert refusal(plan, LATER, from_=parent, **options).place == place


def test_a_dataset_is_no_parent():
    assert "--like" in refusal(plan, LATER, from_=shard(LATER)).remedy


def test_a_search_takes_no_parent(parent):
    assert refusal(gbdtlaunch.tune, LATER, from_=parent, trials=2).place == "--from"


def test_sagemaker_refuses_where_it_cannot_continue(parent, request):
    builtin = options_of("builtin", request)
    assert refusal(plan, LATER, from_=parent, **builtin).place == "--from"
    old_image = builtin | {"mode": "script", "image_version": "3.0-5"}
    assert "intercept" in refusal(plan, LATER, from_=parent, **old_image).cause
