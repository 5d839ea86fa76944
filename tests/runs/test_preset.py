"""`--preset auto`: when it applies, the rows that it sets aside, and what repeats it."""

import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

import gbdtlaunch
from gbdtlaunch import plan, shard
from gbdtlaunch.api.launching import plan_replay, plan_run, plan_sweep, plan_tuning
from gbdtlaunch.config.file import dump_config
from gbdtlaunch.config.preset import CHOSEN, Shape, choose, share_to_set_aside
from gbdtlaunch.runs import hold_out, preset
from tests.backends.sagemaker.fixtures import STACK
from tests.runtime.in_process import run_in_process
from tests.support import REPOSITORY, all_lines, dataset_for, learnable, refusal, write, write_table

ROWS = 1000
WEIGHTED = {"weight": "w", "task": "regression"}
CLOUD = {"backend": "sagemaker", "stack": STACK}


def table(**more):
    draw = np.random.default_rng(0)
    x = draw.normal(size=ROWS).round(3)
    columns = {"label": (x + draw.normal(size=ROWS) > 0).astype(int), "x": x, "z": x[::-1]}
    return pl.DataFrame(columns | more)


def stored(frame):
    frame.write_csv("data.csv")
    return "data.csv"


def rows(planned, channel):
    return sum(each["rows"] for each in planned.dataset.to_dict()[channel])


def uses_preset(planned):
    return planned.to_dict()["preset"] == "auto"


def stops_early(planned):
    return "early_stopping_rounds" in planned.to_dict()["params"]


def saved(planned):
    return write(dump_config(planned.spec), "saved.yaml")


def squared(margin, label):
    return margin - label, np.ones_like(label)


@pytest.fixture(params=["table", "Dataset"])
def source(request):
    """Plans on a table, or on a Dataset of it whose source has gone."""

    def planned(frame, data=None, **options):
        if request.param == "table":
            return plan(stored(frame), **{"shards": 4} | (data or {}), **options)
        dataset = shard(stored(frame), **{"shards": 4} | (data or {}))
        Path("data.csv").unlink()
        return plan(dataset, **options)

    return planned


# When it applies


@pytest.mark.parametrize(
    ("options", "applies"),
    [
        ({}, True),
        ({"params": {"max_bin": 64, "objective": "binary:logistic"}}, True),
        ({"rounds": 100}, False),
        ({"params": {"n_estimators": 7}}, False),
        ({"params": {"learning_rate": 0.3}}, False),
        ({"preset": "xgboost"}, False),
    ],
)
def test_it_applies_unless_the_user_has_chosen(options, applies):
    planned = plan(stored(table()), **options)
    assert uses_preset(planned) == stops_early(planned) == applies
    assert ("max_depth" in planned.params, rows(planned, "validation") > 0) == (applies, applies)


def test_when_asked_for_it_keeps_the_users_parameters_and_limit():
    own = {"max_depth": 2, "early_stopping_rounds": 3}
    shown = plan(stored(table()), preset="auto", rounds=7, params=own).to_dict()
    assert shown["rounds"] == shown["request"]["rounds"] == 7
    assert own.items() <= shown["params"].items()
    assert "eta" in shown["params"]


def test_it_chooses_only_the_documented_names():
    for size, stops in [(10, False), (10**4, True), (10**4, False), (10**7, True)]:
        shape = Shape(size, 9, (3, 500), 2, 1, {"objective": "binary:logistic"}, None, stops)
        assert choose(shape).params.keys() <= {*CHOSEN}
    section = (REPOSITORY / "docs/training.md").read_text().split("## The preset")[1]
    assert all(f"`{name}`" in section.split("\n## ")[0] for name in CHOSEN)


def test_sweeps_searches_and_added_rounds_do_without_it():
    dataset = dataset_for(rows=300, shards=1, validation=0.2)
    run_in_process(first := plan(dataset, rounds=2))
    parent = str(first.files.local_folder() / "model.ubj")
    write("model: {preset: auto}", "gbdtlaunch.yaml")
    assert not uses_preset(plan(dataset, from_=parent))
    assert not uses_preset(plan_sweep(dataset, {"instances": [1]}, {}).plans[0])
    assert not uses_preset(plan_tuning(dataset, None, {}).plan)
    for verb, options in [
        (gbdtlaunch.train, {"from_": parent, "preset": "auto"}),
        (gbdtlaunch.tune, {"preset": "auto"}),
        (gbdtlaunch.sweep, {"instances": [1], "preset": "auto"}),
        (gbdtlaunch.sweep, {"instances": [1], "vary": {"preset": ["auto", "xgboost"]}}),
    ]:
        assert "does not use the preset" in refusal(verb, dataset, **options).cause


# The rows that it sets aside


def test_it_says_what_it_chose_and_set_aside(source):
    planned = source(table())
    held = round(ROWS * share_to_set_aside(ROWS))
    assert (rows(planned, "train"), rows(planned, "validation")) == (ROWS - held, held)
    notices = " ".join(planned.notices)
    assert f"set aside {held} of 1,000 rows" in notices
    assert f"eta={planned.params['eta']}" in notices
    assert f"at most {planned.request['rounds']:,} rounds" in planned.facts()["Preset"]
    assert planned.to_dict()["refit"]
    assert not source(table(), refit=False).to_dict()["refit"]
    assert not source(table(), threshold="f1").to_dict()["refit"]


def test_the_users_validation_rows_stay_held_out():
    planned = plan(stored(table()), validation=0.3)
    assert stops_early(planned)
    assert (rows(planned, "validation"), planned.to_dict()["refit"]) == (300, False)


@pytest.mark.parametrize("order", ["mixed", "keep"])
def test_each_class_gives_its_share_and_keeps_a_row(source, order):
    labels = np.repeat([0, 1, 2, 3], [700, 289, 10, 1])
    planned = source(table(label=labels), {"order": order, "task": "multiclass"})
    train, held = (
        Counter(int(line[0]) for line in all_lines(planned.dataset, channel))
        for channel in ("train", "validation")
    )
    assert train + held == Counter(labels.tolist())
    share = held.total() / ROWS
    assert all(abs(held[code] - share * (labels == code).sum()) < 1 for code in range(4))
    assert train[3] == 1


def test_queries_stay_whole_and_keep_their_weights(source):
    queries = np.arange(ROWS) // 5
    planned = source(table(q=queries, w=queries % 3 + 1), {"group": "q", "weight": "w"})
    train, held = (
        np.loadtxt(all_lines(planned.dataset, channel), delimiter=",")
        for channel in ("train", "validation")
    )
    assert not {*train[:, 2]} & {*held[:, 2]}
    assert train[:, 1].sum() + held[:, 1].sum() == (queries % 3 + 1).sum()


def test_a_stream_is_read_once_and_keeps_every_category():
    frame = table(town=["Oslo", "Rome"] * (ROWS // 2 - 10) + [f"t{n}" for n in range(20)])
    planned = plan(pa.RecordBatchReader.from_stream(frame.to_arrow()))
    assert rows(planned, "validation")
    assert planned.request["categories"][-1] == 22


@pytest.mark.parametrize("kind", ["binary", "sparse"])
def test_a_copy_holds_the_same_rows_in_any_format(kind):
    labels, x = learnable(rows=ROWS)
    x = scipy.sparse.csr_matrix(x * (x > 0)) if kind == "sparse" else x
    whole = shard((x, labels), shards=4, shard_format="binary")

    def parsed(dataset):
        content = b"".join(Path(dataset.uri(s)).read_bytes() for s in dataset.manifest.shards)
        return sorted(dataset.shard_format.split_rows(content).cast(pa.binary()).to_pylist())

    copy = plan(whole).dataset
    copy.verify()
    assert copy.manifest.validation
    assert parsed(copy) == parsed(whole)


def test_target_encodings_never_see_the_labels_that_it_stops_on():
    frame = table(user=[f"u{n % 200}" for n in range(ROWS)])
    ours = plan(stored(frame), types={"user": "target"}).dataset
    share = ours.manifest.options.validation_fraction
    fair = shard("data.csv", types={"user": "target"}, validation=share)
    assert ours.manifest.shards == fair.manifest.shards
    planned = plan(shard("data.csv", types={"user": "target"}))
    assert not stops_early(planned)
    assert "target encodings have seen every label" in " ".join(planned.notices)


@pytest.mark.parametrize(
    ("frame", "data", "options"),
    [
        (table()[:30], {}, {}),
        (table(label=(np.arange(ROWS) < 3).astype(int)), {}, {}),
        (table(q=np.arange(ROWS) // 250), {"group": "q"}, {}),
        (table(w=(np.arange(ROWS) < 20).astype(int)), {"weight": "w"}, {}),
        (table()[:300], {"shards": 300}, {}),
        (table(), {}, {"params": {"booster": "dart"}}),
        (table(), {}, {"params": {"objective": "binary:hinge"}}),
        (table(), {}, {"objective_function": squared}),
    ],
    ids=["tiny", "rare", "few queries", "weightless", "a row a shard", "dart", "hinge", "own loss"],
)
def test_what_cannot_stop_early_trains_on_all_rows(source, frame, data, options):
    planned = source(frame, data, **options)
    assert uses_preset(planned)
    assert not stops_early(planned)
    assert (rows(planned, "train"), rows(planned, "validation")) == (len(frame), 0)


@pytest.mark.parametrize(("refit", "share"), [(False, 0.4), (True, 0.5)])
def test_a_copy_counts_the_rows_that_it_set_aside_only_if_they_are_trained_on(refit, share):
    planned = plan(shard(stored(table())), refit=refit, rounds=2, preset="auto")
    run_in_process(planned)
    half_new = pl.concat([table(), table().with_columns(pl.col("x") + 0.0005)])
    found = gbdtlaunch.evaluate(f"{planned.request['storage']}/model.ubj", half_new)
    assert found.overlap == pytest.approx(share, abs=0.04)


def test_a_refit_is_not_refused_where_it_trains_on_all_rows_anyway(source):
    planned = source(table()[:30], refit=True)
    assert (rows(planned, "train"), planned.to_dict()["refit"]) == (30, False)


def test_a_dataset_that_is_too_large_is_not_copied(monkeypatch):
    monkeypatch.setattr(hold_out, "_MOST_COPIED_BYTES", 1000)
    planned = plan(dataset := shard(stored(table())))
    assert planned.dataset.id == dataset.id
    assert "too large to copy" in " ".join(planned.notices)


def test_it_leaves_out_what_the_job_cannot_take():
    assert "colsample_bynode" not in plan(stored(table()), params={"tree_method": "exact"}).params
    forest = {"booster": "dart", "num_parallel_tree": 2}  # which would sample by worker
    assert plan("data.csv", params=forest).params.get("subsample", 1) == 1


def test_it_stops_on_the_loss_and_not_on_a_metric_that_moves_in_steps():
    params = plan(stored(table()), params={"eval_metric": "error"}).params
    assert params["eval_metric"] == ["error", "logloss"]
    times = stored(table(label=np.arange(1, ROWS + 1), upper=np.arange(ROWS) + 9))
    within = "interval-regression-accuracy"
    params = plan(times, label="label", label_upper="upper", params={"eval_metric": within}).params
    assert params["eval_metric"] == [within, "aft-nloglik"]


# The model


@pytest.mark.parametrize("size", [60, 600])
def test_it_beats_xgboosts_defaults_on_noisy_labels(size):
    draw = np.random.default_rng(1)
    x = draw.normal(size=(size + 3000, 4))
    labels = x[:, 0] + draw.normal(size=len(x))
    write_table(labels[:size], x[:size])

    def error(name):
        _, model = run_in_process(plan("data.csv", preset=name, shards=1, threads=1))
        return np.square(model.inplace_predict(x[size:]) - labels[size:]).mean()

    assert error("auto") < error("xgboost")


@pytest.mark.slow
def test_the_model_is_the_same_at_any_count_and_advice_knows_its_rounds():
    dataset, job = shard(stored(table()), shards=4), {"threads": 1}
    predicted = gbdtlaunch.advise(dataset, instances=[1], **job)
    one, two = (gbdtlaunch.train(dataset, instances=count, **job) for count in (1, 2))
    first, second = (gbdtlaunch.predict(run, "data.csv").to_pandas() for run in (one, two))
    assert first.equals(second)
    status = one.to_dict()
    assert status["refit"]["rows"] == ROWS

    [notice] = (each for each in predicted.notices if "likely" in each)
    likely = int(notice.split("for the ")[1].split()[0].replace(",", ""))
    assert status["rounds"] / 2 < likely < status["rounds"] * 2
    [option] = predicted.options
    assert option["ranges"]["train_seconds"][1] > 3 * option["train_seconds"]
    [again] = gbdtlaunch.advise(dataset, instances=[1], **job).options
    assert again["basis"]["seconds"] == "measured"


# Repeating it


@pytest.mark.parametrize("is_table", [True, False])
def test_a_replay_repeats_it_even_if_the_dataset_and_the_numbers_have_gone(
    is_table, workspace, monkeypatch
):
    first = plan(stored(table()) if is_table else shard(stored(table())))
    config = saved(first)
    shutil.rmtree(workspace / "datasets")
    monkeypatch.setattr(preset, "choose", None)
    again = plan_replay(config, None, None, {})
    assert (again.dataset.id, again.spec.model) == (first.dataset.id, first.spec.model)


def test_a_replay_takes_other_rows_or_another_preset():
    config = saved(first := plan(stored(table())))
    other = plan_replay(config, shard(write_table(*learnable(rows=500), "other.csv")), None, {})
    assert (other.spec.model, other.dataset.manifest.is_set_aside) == (first.spec.model, True)
    assert rows(plan_replay(config, None, None, {"validation": 0.5}), "validation") == ROWS // 2
    plain = plan_replay(config, None, None, {"preset": "xgboost"}).to_dict()
    assert (plain["rounds"], plain["params"].keys() & CHOSEN) == (100, set())
    assert not plan_sweep(None, {"instances": [1]}, {"config": config}).plans[0].to_dict()["refit"]


@pytest.mark.parametrize("planner", [plan_run, plan_tuning])
def test_a_replay_refits_on_the_users_own_validation_rows_only_if_asked(planner):
    first = planner(stored(pl.concat([table(), table()])), None, {})
    config, held_out = saved(getattr(first, "plan", first)), "held-out.csv"
    table()[:300].write_csv(held_out)

    def refits(data=None, **options):
        return plan_replay(config, data, None, options).to_dict()["refit"]

    assert refits()
    assert refits("data.csv")
    assert refits(validation=held_out, refit=True)
    assert not refits(validation=held_out)
    assert not refits(validation_where="x > 1")
    assert not refits(shard("data.csv", validation=held_out))


@pytest.mark.parametrize(
    ("planner", "options"), [(plan_run, {}), (plan_tuning, {}), (plan_tuning, {"validation": 0.2})]
)
def test_a_replays_default_refit_gives_way_to_what_needs_the_validation_rows(planner, options):
    first = planner(stored(pl.concat([table(), table()])), None, options)
    config = saved(getattr(first, "plan", first))
    for decision in ({"threshold": "f1"}, {"calibrate": True}):
        again = plan_replay(config, None, None, decision).to_dict()
        assert not again["refit"]
        assert any("is not refitted" in notice for notice in again["notices"])
        assert (
            refusal(plan_replay, config, None, None, decision | {"refit": True}).place == "--refit"
        )
    assert plan_replay(config, None, None, {"threshold": 0.3}).to_dict()["refit"]


def test_a_name_tells_the_preset_from_a_hundred_rounds():
    job = {"name": "nightly", "shards": 1, "threads": 1}
    run = gbdtlaunch.train(stored(table()[:30]), **job)
    assert gbdtlaunch.train("data.csv", preset="auto", **job).id == run.id
    assert refusal(gbdtlaunch.train, "data.csv", rounds=100, **job).place == "model.preset"


# SageMaker


@pytest.mark.parametrize(
    ("more", "options", "mode", "stops"),
    [
        ({}, {}, "builtin", True),
        ({}, {"params": {"objective": "reg:tweedie"}}, "builtin", False),
        ({}, {"task": "regression", "order": "keep"}, "builtin", True),
        ({"town": ["Oslo", "Rome", "Zug", "Ulm"] * 250}, {}, "script", True),
        ({"town": ["Oslo", "Rome", "Zug", "Ulm"] * 250}, {"mode": "builtin"}, "builtin", True),
        ({"w": [1, 2] * 500}, {"mode": "builtin", **WEIGHTED}, "builtin", False),
    ],
)  # fmt: skip
def test_it_never_changes_the_mode(aws, more, options, mode, stops):
    job = {"instances": 2, "shards": 2, **CLOUD, **options}
    planned, plain = plan(stored(table(**more)), **job), plan("data.csv", rounds=100, **job)
    assert planned.to_dict()["mode"] == plain.to_dict()["mode"] == mode
    assert stops_early(planned) == bool(rows(planned, "validation")) == stops
    assert planned.to_dict()["refit"] == (mode == "script")
    if mode == "builtin":
        assert float(planned.request["HyperParameters"]["eta"]) == planned.params["eta"]
    assert not aws.writes()


def test_the_copy_of_a_dataset_on_s3_goes_beside_it(aws):
    aws.beyond_the_stack = True
    dataset = shard(stored(table()), shards=2, shard_format="binary", to=f"{aws.root}/team")
    aws.calls.clear()
    shown = plan(dataset, backend="sagemaker", role=aws.role).to_dict()
    assert shown["mode"] == "script"  # as without the preset, since those shards are not text
    assert shown["dataset"].startswith(f"{aws.root}/team/datasets/")
    assert shown["dataset"] != dataset.location
    assert not aws.writes()


@pytest.mark.slow
def test_the_built_in_algorithm_stops_early_on_the_rows_set_aside(aws):
    status = gbdtlaunch.train(shard(stored(table()), shards=2), yes=True, **CLOUD).to_dict()
    assert status["mode"] == "builtin"
    assert status["best_round"] < status["rounds"] < 1000
    assert gbdtlaunch.load(status["run"]).booster.num_boosted_rounds() == status["best_round"]
