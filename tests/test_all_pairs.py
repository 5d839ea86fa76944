"""Every pair of features, used together, is refused when planning or gives one consistent model.

A new feature joins by adding a factor or a level to FACTORS, and any refusals to REFUSALS.
"""

import io
import random
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import product
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy.special import expit

import gbdtlaunch
from gbdtlaunch.models.evaluation.metrics import Scorer
from gbdtlaunch.models.predicting.predictor import Predictor
from gbdtlaunch.runtime.job import Job
from gbdtlaunch.runtime.objectives.objective import OBJECTIVES
from gbdtlaunch.runtime.run_directory import BEFORE_REFIT
from gbdtlaunch.runtime.shards.reading import read_shard
from gbdtlaunch.runtime.util.xgboost_version import XGBOOST_VERSION
from tests import iceberg_tables
from tests.handler import IMAGE, handler
from tests.kafka_broker import Broker
from tests.pairwise import all_pairs, choose_cases, pairs_in, runnable_pairs
from tests.support import refusal, skip_unless_installed

SEED, ROWS = 0, 360
FIRST_SERIAL = (
    100_000  # no other cell is this large, so a row is recognised in a shard of any format
)


def rewrite_size(batch):
    return batch.with_columns(size=pl.col("size") * -3 + 50)


def squared_error_leaning_up(margin, label):
    cost = np.where(margin < label, 3.0, 1.0)
    return cost * (margin - label), cost


def closeness(prediction, label, weight):
    """A metric for any objective, by the last output and the last label."""
    prediction, label = (each.reshape(len(weight), -1)[:, -1] for each in (prediction, label))
    return -np.average((prediction - label) ** 2, weights=weight)


def objective(name, label, **params):
    return {"label": label, "params": {"objective": name, **params}}


def merged(*layers):
    options = {}
    for added in layers:
        nested = {key: options.get(key, {}) | added[key] for key in {"params", "types"} & {*added}}
        options |= added | nested
    return options


def ranking(name, label):
    return objective(name, label) | {"group": "query"}


# Before XGBoost 3.4 these trees cannot split on categories.
VECTOR_LEAVES = {"params": {"multi_strategy": "multi_output_tree"}, "types": {"colour": "count"}}

# {factor: {level: the options that it adds}}. The table has the columns that any level names.
FACTORS = {
    "objective": {
        "logistic": objective("binary:logistic", "outcome"),
        # Neither thinning nor a calibration changes the AUC that a run and `predict` must agree on.
        # Replicas have no regularisation, and with no limit on a step they end worse than chance.
        "rare events": objective("binary:logistic", "outcome", eval_metric="auc", max_delta_step=2)
        | {"sample_negatives": 0.6, "calibrate": True, "threshold": "f1"},
        "softprob": objective("multi:softprob", "kind"),
        "vector leaves": merged(objective("multi:softprob", "kind"), VECTOR_LEAVES),
        "squared": objective("reg:squarederror", "amount"),
        "poisson": objective("count:poisson", "events"),
        "tweedie": objective("reg:tweedie", "claim"),
        # Rounding gives a pure node a gain near XGBoost's least, which two replicas would double.
        "quantiles": objective(
            "reg:quantileerror", "amount", quantile_alpha=[0.4, 0.5, 0.6], gamma=1e-4
        ),
        "ndcg": ranking("rank:ndcg", "grade"),
        "cox": objective("survival:cox", "survival", max_delta_step=2),  # or replicas diverge
    },
    "weights": {
        "unweighted": {},
        "weighted": {"weight": "weight"},
        "own metric": {"weight": "weight", "metric_function": closeness, "maximize": True},
    },
    "offset": {"no offset": {}, "offset": {"offset": "offset"}},
    "ids": {
        "no ids": {},
        "target": {"types": {"user": "target"}},
        "count": {"types": {"user": "count"}},
        "rare": {"categorical": ["user"], "min_count": 8},
    },
    "sparse": {"dense": {}, "sparse": {}},
    "split": {
        "random": {"validation": 0.25},
        "by time": {"validation": 0.25, "split_by": "time", "gap": "2d"},
        # Sampling shares a level, and so meets every other feature with no cases of its own.
        "by entity": {"validation": 0.25, "split_group": "entity"}
        | {"params": {"subsample": 0.8, "colsample_bynode": 0.8}},
        "by condition": {"validation_where": "entity < 4"},
        "second file": {"validation": "validation.parquet"},
    },
    "steps": {
        "no steps": {},
        "filters": {"where": "size > -1.2", "sample": 0.9, "dedup": True},
        "derived": {"derive": {"size": "size * -3 + coalesce(gaps, 0)", "colour": "upper(colour)"}},
        "python": {"steps": [rewrite_size]},
    },
    "parent": {"no parent": {}, "parent": {}, "like": {}},
    "division": {
        "rows": {"distribution": "sharded"},
        # Two replicas count each row twice, which changes nothing if nothing regularises the sums.
        "replicated": {
            "distribution": "replicated",
            "params": {"lambda": 0, "min_child_weight": 0},
        },
        "classes": {"distribution": "classes"},
        "learned experts": {"experts": 2},
        "uniform experts": {"experts": 2, "gate": "uniform"},
    },
    "format": {
        "csv": {"shard_format": "csv"},
        # A time zone shares a level too. It adds a column of times with a zone to those without.
        "binary": {"shard_format": "binary", "timezone": "America/Denver"},
    },
    "source": {"parquet": {}, "iceberg": {}, "kafka": {}, "cursor": {}},
    "tuning": {
        "untuned": {},
        "refitted": {"refit": True},  # a search with a fraction refits too, by default
        # Both choices are tried whichever worker is quicker, so the search does not depend on time.
        # These two differ by chance alone, so their average usually wins.
        "tuned": {"trials": 2, "space": {"seed": [0, 1]}, "params": {"eta": 0.8, "subsample": 0.6}},
        "folds": {"trials": 2, "space": {"eta": [0.3, 0.5]}, "folds": 2},
    },
}
# A level costs six cases, so each remaining objective repeats one case of the level most like it.
OTHER_OBJECTIVES = {
    "logitraw": ("logistic", objective("binary:logitraw", "outcome")),
    "hinge": ("logistic", objective("binary:hinge", "relevant")),
    "softmax": ("softprob", objective("multi:softmax", "kind")),
    "squared log": ("squared", objective("reg:squaredlogerror", "amount")),
    "huber": ("squared", objective("reg:pseudohubererror", "amount", huber_slope=2)),
    "share": ("squared", objective("reg:logistic", "share")),
    "absolute": ("squared", objective("reg:absoluteerror", "amount")),
    "expectiles": ("quantiles", objective("reg:expectileerror", "amount", expectile_alpha=0.8)),
    "gamma": ("tweedie", objective("reg:gamma", "amount")),
    "pairwise": ("ndcg", ranking("rank:pairwise", "grade")),
    "map": ("ndcg", ranking("rank:map", "relevant")),
}
COMMON = {"rounds": 4, "threads": 1, "shards": 2, "params": {"max_depth": 3}}

EXPERTS, SEARCHES = ["learned experts", "uniform experts"], ["tuned", "folds"]
MANY_CLASSES = ["softprob", "vector leaves"]
# Levels of one factor, the levels of another that they are refused with, and a word of the refusal.
REFUSALS = [
    (["offset"], [*MANY_CLASSES, "quantiles"], "offset"),
    (["classes"], [name for name in FACTORS["objective"] if name != "softprob"], "classes"),
    (["classes"], SEARCHES, "classes"),
    (EXPERTS, ["ndcg", "cox", "vector leaves", "own metric", "sparse", "parent"], "experts"),
    (EXPERTS, SEARCHES, "experts"),
    (["own metric"], ["ndcg"], "--metric-function"),
    (["vector leaves"], ["rare"], "categories"),
    (["sparse"], ["csv"], "--shard-format"),
    (["parent"], SEARCHES, "--from"),
    (["refitted"], ["rare events", *EXPERTS], "--refit"),
    (["folds"], ["rare events", "by condition", "second file"], "--folds"),
]

FACTOR_OF = {level: factor for factor, levels in FACTORS.items() for level in levels}
REFUSED = {
    frozenset((FACTOR_OF[level], level) for level in levels): word
    for first, second, word in REFUSALS
    for levels in product(first, second)
}
RUNNING, REFUSING = choose_cases(FACTORS, set(REFUSED), SEED)
REPEATS = [
    random.Random(name).choice([case for case in RUNNING if case["objective"] == like])
    | {"objective": name}
    for name, (like, _) in OTHER_OBJECTIVES.items()
]


def cases_without_experts(objective):
    return [c for c in RUNNING if c["objective"] == objective and c["division"] not in EXPERTS]


# So does a user's loss, with two cases of squared error.
OWN_LOSS = objective("reg:squarederror", "amount") | {
    "objective_function": squared_error_leaning_up
}
REPEATS += [case | {"objective": "own loss"} for case in cases_without_experts("squared")[:2]]
# And so does the preset, which sets rows aside itself, and by default refits on them.
REPEATS += {
    case["division"]: case | {"split": "set aside"}
    for case in RUNNING
    if case["parent"] != "parent"
    and case["tuning"] == "untuned"
    and case["objective"] != "rare events"  # it would stop on a second metric
    and case["objective"] != "ndcg"  # it has too few queries to spare some
}.values()
REPEATS += [
    cases_without_experts("tweedie")[0]
    | {"split": "set aside", "parent": "like", "tuning": "untuned"}
]
REPEATS += [
    cases_without_experts(like)[0]
    | {"split": "preset's refit", "parent": "no parent", "tuning": "untuned"}
    for like in ("logistic", "squared")
]
# And a search of the default space.
REPEATS += [
    cases_without_experts("softprob")[0]
    | {"parent": "no parent", "division": "replicated", "tuning": "default space"}
]
# And censored times, with three cases of counts.
CENSORED = objective("survival:aft", "lower", aft_loss_distribution_scale=1.3)
CENSORED["label_upper"] = "upper"
REPEATS += [
    case | {"objective": "censored", "weights": weights}
    for case, weights in zip(
        cases_without_experts("poisson")[:3], ["unweighted", "weighted", "weighted"], strict=True
    )
]
# And several targets, with two cases of each kind. One of the two has a parent.
TARGETS = {
    "amounts": ("squared", objective("reg:squarederror", "amount,claim")),
    "flags": ("logistic", objective("binary:logistic", "outcome,relevant")),
    "vector amounts": (
        "vector leaves",
        merged(objective("reg:squarederror", "amount,claim"), VECTOR_LEAVES),
    ),
}
for name, (like, _) in TARGETS.items():
    cases = cases_without_experts(like)
    continued = next(case for case in cases if case["tuning"] not in SEARCHES)
    other = next(case for case in cases if case != continued and case["parent"] != "parent")
    for case in continued | {"parent": "parent"}, other:
        ids = "count" if case["ids"] == "target" else case["ids"]
        REPEATS.append(case | {"objective": name, "offset": "no offset", "ids": ids})
# A replay costs another training, so only the last case of each way of tuning has one.
REPLAYED = list({case["tuning"]: case for case in RUNNING}.values())
OPTIONS_OF_LEVEL = {level: added for levels in FACTORS.values() for level, added in levels.items()}
OPTIONS_OF_LEVEL |= {name: added for name, (_, added) in (OTHER_OBJECTIVES | TARGETS).items()}
OPTIONS_OF_LEVEL["own loss"] = OWN_LOSS
OPTIONS_OF_LEVEL["set aside"] = {"preset": "auto", "refit": False}
OPTIONS_OF_LEVEL["preset's refit"] = {"preset": "auto"}
# These trials are the user's own and two starting settings, so none depends on another's score.
OPTIONS_OF_LEVEL["default space"] = {"trials": 3}
OPTIONS_OF_LEVEL["censored"] = CENSORED


def make_table(seed):
    """Every label follows the same signal. A query's rows share a weight, a time and an entity."""
    draw = np.random.default_rng([SEED, seed])
    query = draw.permutation(ROWS) // 6
    size, colour = draw.normal(size=ROWS).round(2), draw.integers(0, 4, ROWS)
    user, offset = draw.geometric(0.06, ROWS), draw.normal(0, 0.3, ROWS).round(2)
    cells = np.where(draw.random((ROWS, 4)) < 0.6, draw.integers(0, 3, (ROWS, 4)), np.nan)
    signal = size + (colour == 2) + user % 3 - 1 + (cells[:, 0] == 0) + draw.normal(0, 0.5, ROWS)
    events = draw.poisson(np.exp(signal / 3 + offset))
    survival = draw.exponential(np.exp(-signal / 2)) * draw.choice([1, 1, -1], ROWS)
    stored = [np.flatnonzero(~np.isnan(row)) for row in cells]
    return pa.table(
        {
            "outcome": np.where(signal > 1.8, "churned", "stayed"),
            "kind": np.array(["low", "middle", "high"])[np.digitize(signal, [-0.3, 1])],
            "amount": (np.exp(signal / 3)).round(3),
            "share": (1 / (1 + np.exp(-signal))).round(3),
            "relevant": (signal > 0.8).astype(int),
            "events": events,
            "claim": (events * draw.gamma(2, size=ROWS)).round(3),
            "grade": np.digitize(signal, [-0.3, 0.8, 1.8]),
            "survival": survival,  # a negative time is censored
            "lower": np.abs(survival) * (query % 5 > 0),
            "upper": pa.array(survival * (1 + query % 2), mask=survival < 0),
            "weight": query * 7 % 11 / 4,  # some are 0
            "offset": offset,
            "query": query + 100 * seed,
            "entity": query // 4,
            "time": [datetime(1990, 1, 1) + timedelta(days=int(each)) for each in query],
            "stamp": [
                datetime(1990, 3, 1, tzinfo=UTC) + timedelta(hours=int(each * 300 + 700))
                for each in signal  # which cross the change to summer time
            ],
            "serial": FIRST_SERIAL + ROWS * seed + draw.permutation(ROWS),
            "size": size,
            "gaps": pa.array(cells[:, 1], from_pandas=True),
            "colour": np.array(["red", "green", "blue", "grey"])[colour],
            "user": [f"user-{each}" for each in user],
            "cells": [  # as Spark stores a sparse vector
                {"type": 0, "size": 4, "indices": at.tolist(), "values": row[at].tolist()}
                for row, at in zip(cells, stored, strict=True)
            ],
        }
    )


TABLES = {name: make_table(seed) for seed, name in enumerate(["train", "validation", "earlier"])}


def options_of(case):
    options = merged(COMMON, *(OPTIONS_OF_LEVEL[level] for level in case.values()))
    if "folds" in options and options.get("validation") == 0.25:
        del options["validation"]  # folds take its place
    if options["label"] == "outcome" and "offset" in options:
        options["positive"] = "churned"  # an offset is refused unless the rare class is named
    if options["label"] == "events":
        options["task"] = "regression"
    used = {"serial", "size", "gaps", "colour", "time"}
    used |= {*options["label"].split(",")}
    used |= {options.get(role) for role in ("label_upper", "weight", "offset", "group")}
    used |= {"user"} if case["ids"] != "no ids" else set()
    used |= {"cells"} if case["sparse"] == "sparse" else set()
    used |= {"stamp"} if "timezone" in options else set()
    unused = [name for name in TABLES["train"].column_names if name not in used]
    return options | {"drop": unused, "keep": ["serial"]}


def prepare(case):
    """Write the tables and train any parent, on rows of its own. Returns the case's options."""
    for name, table in TABLES.items():
        parquet.write_table(table, f"{name}.parquet")
    if case["parent"] == "no parent":
        return options_of(case)
    plain = {"division": "rows", "tuning": "untuned", "split": "random"}
    for pair in pairs_in(case | plain) & REFUSED.keys():  # so that the parent can be trained
        [factor] = dict(pair).keys() - {"objective", "sparse"}
        plain[factor] = next(level for level in FACTORS[factor] if level != case[factor])
    parent = gbdtlaunch.train("earlier.parquet", **options_of(case | plain))
    return options_of(case) | {"like" if case["parent"] == "like" else "from_": parent}


@pytest.fixture
def source(case, monkeypatch):
    """The DATA that gives the training table, in two splits if its kind has several."""
    table = TABLES["train"]
    halves = table[: ROWS // 2], table[ROWS // 2 :]
    if case["source"] == "iceberg":
        with iceberg_tables.new_table(monkeypatch, table.schema) as stored:
            for half in halves:
                stored.append(half)
            stored.update_schema().move_first("colour").commit()  # so its files are projected
        yield iceberg_tables.URL
    elif case["source"] == "kafka":
        with closing(Broker()) as broker:
            topic = broker.create()
            for partition, half in enumerate(halves):
                with pa.ipc.new_stream(sink := io.BytesIO(), half.schema) as writer:
                    writer.write_table(half, max_chunksize=50)
                broker.send([sink.getvalue()], partition)
            yield topic
    elif case["source"] == "cursor":
        with duckdb.connect() as connection:
            yield lambda: connection.execute("FROM 'train.parquet'")  # a cursor is read once
    else:
        yield "train.parquet"


def fit(source, options, instances):
    source = source() if callable(source) else source
    if "trials" in options:
        return gbdtlaunch.tune(source, instances=instances, **options).best
    return gbdtlaunch.train(source, instances=instances, **options)


def rows_of(run, channel):
    """The raw rows that went into one channel of the run's Dataset."""
    serials = []
    for shard in gbdtlaunch.Dataset(run.to_dict()["dataset"]).to_dict()[channel]:
        path = Path(shard["uri"])
        cells = (
            np.loadtxt(path, delimiter=",") if path.suffix == ".csv" else np.fromfile(path, "<f4")
        )
        serials += (
            found := cells[np.isfinite(cells) & (cells >= FIRST_SERIAL)].astype(int).tolist()
        )
        assert len(found) == shard["rows"]
    table = pa.concat_tables(TABLES.values())
    return table.filter(np.isin(table["serial"], serials))


def scores_of_training_shards(run, workspace):
    """`predict`'s scores for the training rows, with their features as the shards hold them."""
    job = Job.from_json((workspace / "runs" / run.id / "job.json").read_bytes())
    predictor = Predictor(gbdtlaunch.load(run).booster)
    scorer = Scorer(predictor.about, params=predictor.params)
    for number, shard in enumerate(job.train.shards):
        with read_shard(job, shard) as blocks:
            for _, rows in blocks:
                groups = None if rows.group is None else rows.group + ROWS * number
                scores = predictor.scores(rows.features, rows.offset)
                scorer.add(scores, rows.label.astype(float), rows.weight, groups, rows.upper)
    return scorer.scores()


def closeness_of_validation_shards(run, model, workspace):
    """What the metric function gives for all the validation rows, before any calibration."""
    job = Job.from_json((workspace / "runs" / run.id / "job.json").read_bytes())
    predictor, columns = Predictor(gbdtlaunch.load(model).booster), []
    for shard in job.validation.shards:
        with read_shard(job, shard) as blocks:
            for _, rows in blocks:
                scores = predictor.scores(rows.features, rows.offset)
                if predictor.decision.calibration:
                    scores = expit(predictor.margins(rows.features, rows.offset))
                columns.append((scores, rows.labels, rows.weight))
    return closeness(*map(np.concatenate, zip(*columns, strict=True)))


def as_dicts(table, steps):
    """Single rows, which are sent prepared, and hold a sparse vector as {index: value}."""
    frame = pl.from_arrow(table)
    for step in steps:
        frame = step(frame)
    return [
        row | {"cells": dict(zip(row["cells"]["indices"], row["cells"]["values"], strict=True))}
        for row in frame.to_dicts()
    ]


def assert_same_answers(found, expected):
    pd.testing.assert_frame_equal(pd.DataFrame(found), pd.DataFrame(expected), rtol=1e-5, atol=1e-5)


def answers_of_mlflow(run, rows):
    import mlflow.pyfunc

    folder = gbdtlaunch.export(run, "for-mlflow", format="mlflow", prepared=True).folder
    return mlflow.pyfunc.load_model(folder).predict(pd.DataFrame(rows)).to_dict("records")


def name_of(case):
    return ", ".join(case.values())


@pytest.fixture(scope="module")
def exported_handler():
    with handler() as answer:
        yield answer


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, id=name_of(case), marks=[] if n % 20 == 0 else pytest.mark.slow)
        for n, case in enumerate(RUNNING + REPEATS)
    ],
)
def test_a_case_gives_one_model_and_reports_its_true_loss(
    case, source, exported_handler, workspace, monkeypatch
):
    if case["split"] == "by time":  # two workers then load from the cache that one has filled
        monkeypatch.setattr("gbdtlaunch.backends.load_cache.FEWEST_BYTES", 0)
    skip_unless_installed(options_of(case)["params"]["objective"])
    if case["objective"] == "vector amounts" and XGBOOST_VERSION < (3, 2):
        pytest.skip("this XGBoost has no vector leaves for several labels")
    options = prepare(case)
    steps = options.get("steps", [])
    run = fit(source, options, instances=1)

    # After folds, the final model has no validation rows.
    channel = "train" if case["tuning"] == "folds" else "validation"
    table = rows_of(run, channel)
    predicted = gbdtlaunch.predict(run, table, steps=steps)
    answers = predicted.to_dicts()
    assert len({tuple(answer.values()) for answer in answers}) > 1, "the model has learned nothing"

    assert predicted.drift, "the model has no profile"
    assert predicted.prediction_drift

    scores = predicted.scores
    # A training row's target encoding leaves out its own fold, so `predict` encodes it otherwise.
    if (channel, case["ids"]) == ("train", "target"):
        scores = scores_of_training_shards(run, workspace)
    validated = run
    if is_refitted := bool(run.status().refit):
        validated = run.folder / BEFORE_REFIT
        scores = gbdtlaunch.predict(validated, table, steps=steps).scores
    assert is_refitted or case["split"] != "preset's refit"
    losses = {name: value for name, value in run.metrics.items() if name.startswith(channel)}
    if (channel, case["weights"]) == ("validation", "own metric"):
        expected = closeness_of_validation_shards(run, validated, workspace)
        assert losses.pop("validation-closeness") == pytest.approx(expected, rel=1e-4)
    [(metric, loss)] = losses.items()
    assert scores[metric.removeprefix(f"{channel}-")] == pytest.approx(loss, rel=1e-4)
    evaluated = gbdtlaunch.evaluate(run, table, steps=steps)
    assert evaluated.scores == pytest.approx(predicted.scores)
    if channel == "validation":
        # No model trains on rows of weight 0.
        learned = (table["weight"].to_numpy() > 0).mean() if "weight" in options else 1
        assert evaluated.overlap > 0.8 * learned if is_refitted else evaluated.overlap == 0

    rows = as_dicts(table, steps)
    assert_same_answers(gbdtlaunch.load(run).predict(rows, prepared=True).to_dicts(), answers)
    archive = gbdtlaunch.export(run, "model.tar.gz", image_version=IMAGE, prepared=True).archive
    assert_same_answers(exported_handler(archive, rows), answers)
    if case["split"] == "random":  # one level meets every level of the other factors
        assert_same_answers(answers_of_mlflow(run, rows), answers)

    if case in REPLAYED:
        replayed = gbdtlaunch.replay(run, metric_function=options.get("metric_function"))
        assert gbdtlaunch.predict(replayed, table, steps=steps).to_dicts() == answers
        unseen = make_table(len(TABLES))
        assert gbdtlaunch.evaluate(run, unseen, against=run, steps=steps).difference.value == 0

    # Cox's rows cannot be divided, so only a search's trials can go to two workers.
    divides_trials = case["tuning"] in SEARCHES and case["division"] == "replicated"
    if case["objective"] == "cox" and not divides_trials:
        assert "survival:cox" in str(refusal(fit, source, options, instances=2))
        return
    on_two, retried = (fit(source, options | {"name": "nightly"}, instances=2) for _ in range(2))
    assert retried.id == on_two.id
    assert_same_answers(gbdtlaunch.predict(on_two, table, steps=steps).to_dicts(), answers)
    assert on_two.metrics == pytest.approx(run.metrics, rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("case", REFUSING, ids=name_of)
def test_a_case_that_cannot_work_is_refused_before_a_run_starts(case, source, workspace):
    if (case["objective"], case["ids"]) == ("vector leaves", "rare") and XGBOOST_VERSION >= (3, 4):
        pytest.skip("this XGBoost splits vector leaves on categories")
    options = prepare(case)
    runs = set(workspace.glob("runs/*"))
    instances = 1 if case["objective"] == "cox" else 2  # two would be refused for Cox alone
    message = str(refusal(fit, source, options, instances))
    assert any(REFUSED[pair] in message for pair in pairs_in(case) & REFUSED.keys()), message
    assert set(workspace.glob("runs/*")) == runs


def test_every_pair_is_covered_and_by_a_case_that_runs_wherever_one_can():
    assert len(FACTOR_OF) == sum(map(len, FACTORS.values())), "levels need distinct names"
    run, refused = (set().union(*map(pairs_in, cases)) for cases in (RUNNING, REFUSING))
    assert run == runnable_pairs(FACTORS, set(REFUSED))
    assert run | refused == set(all_pairs(FACTORS))


def test_every_objective_is_in_a_case_that_runs():
    used = {options_of(case)["params"]["objective"] for case in RUNNING + REPEATS}
    assert used == set(OBJECTIVES)
