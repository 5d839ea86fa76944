"""Every hyperparameter and objective that we accept gives the loss of plain XGBoost.

The features have few values, so that our bins are XGBoost's. Only the intercept and the samples
are our own.
"""

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import xgboost

import gbdtlaunch
from gbdtlaunch.api.launching import plan_tuning
from gbdtlaunch.common import machine
from gbdtlaunch.config.hyperparameters import ALIASES, READERS
from gbdtlaunch.runtime.objectives.objective import OBJECTIVES
from gbdtlaunch.runtime.training.row_sample import RowSample, ShardSpan
from tests.runtime.in_process import run_in_process
from tests.support import refusal, skip_unless_installed

ROWS, TRAINING_ROWS, ROUNDS, GROUP_ROWS = 900, 600, 8, 15
DART = {"booster": "dart", "rate_drop": 0.5}
# XGBoost 3.5 has other defaults for the last two, and we keep the earlier ones.
KEPT_DEFAULTS = {
    "nthread": 1,
    "seed_per_iteration": True,
    "max_cat_to_onehot": 4,
    "max_delta_step": 0,
}


@dataclass(frozen=True)
class Case:
    value: object
    beside: dict | None = None  # the parameters without which it has no effect
    table: str = "regression"
    changes_model: bool = True
    tolerance: float = 1e-5


CASES = {
    "aft_loss_distribution": Case("logistic", table="times"),
    "aft_loss_distribution_scale": Case(0.5, table="times"),
    "alpha": Case(3),
    "base_score": Case(4),
    "booster": Case("dart", changes_model=False),  # until trees are dropped
    "colsample_bylevel": Case(0.5),
    "colsample_bynode": Case(0.5),
    "colsample_bytree": Case(0.5),
    "device": Case("cpu", changes_model=False),
    "early_stopping_rounds": Case(1, {"eta": 1, "max_depth": 6, "num_round": 30}),
    "eta": Case(0.1),
    "eval_metric": Case("mae", changes_model=False),
    "expectile_alpha": Case([0.9], {"objective": "reg:expectileerror", "expectile_alpha": [0.5]}),
    "gamma": Case(2),
    "grow_policy": Case("lossguide", {"max_leaves": 5}),
    "huber_slope": Case(3, {"objective": "reg:pseudohubererror"}),
    "interaction_constraints": Case([[0, 1], [2, 3]]),
    "lambda": Case(30),
    "lambdarank_normalization": Case(False, table="ranking"),
    "lambdarank_num_pair_per_sample": Case(2, table="ranking"),
    "lambdarank_pair_method": Case("mean", table="ranking"),
    "lambdarank_score_normalization": Case(False, table="ranking"),
    "max_bin": Case(8, tolerance=0.1),  # with more values than bins, the edges are our own
    "max_cached_hist_node": Case(2, changes_model=False),
    "max_cat_threshold": Case(2),
    "max_cat_to_onehot": Case(16),
    "max_delta_step": Case(0.2),
    "max_depth": Case(2),
    "max_leaves": Case(4),
    "min_child_weight": Case(60),
    "monotone_constraints": Case((-1, 0, 0, 0)),
    "multi_strategy": Case("multi_output_tree", table="multiclass"),
    "ndcg_exp_gain": Case(False, table="ranking"),
    "normalize_type": Case("forest", DART),
    "nthread": Case(2, changes_model=False),
    "num_class": Case(3, table="multiclass", changes_model=False),
    "num_target": Case(1, changes_model=False),  # test_targets.py has several
    "num_parallel_tree": Case(3, {"subsample": 0.6}),
    "num_round": Case(3),
    "objective": Case("reg:gamma"),
    "one_drop": Case(True, {"booster": "dart"}),
    "quantile_alpha": Case([0.9], {"objective": "reg:quantileerror", "quantile_alpha": [0.5]}),
    "rate_drop": Case(0.5, {"booster": "dart"}),
    "sample_type": Case("weighted", DART),
    "sampling_method": Case("uniform", {"subsample": 0.6}, changes_model=False),  # else a GPU
    "scale_pos_weight": Case(12, table="binary"),
    "seed": Case(7, {"subsample": 0.6}),
    "seed_per_iteration": Case(True, {"subsample": 0.6}, changes_model=False),  # always set
    "skip_drop": Case(0.6, DART),
    "subsample": Case(0.6),
    "tree_method": Case("approx", changes_model=False),  # as the bins are exact
    "tweedie_variance_power": Case(1.1, {"objective": "reg:tweedie", "eval_metric": "rmse"}),
    "updater": Case("grow_histmaker", changes_model=False),
    "validate_parameters": Case(True, changes_model=False),
    "verbosity": Case(0, changes_model=False),
}


def make_table(task):
    random = np.random.default_rng(0)
    x = np.round(random.normal(size=(ROWS, 3)) * 3) / 3
    kinds = random.integers(0, 8, ROWS)
    signal = x[:, 0] + x[:, 1] * x[:, 2] + np.sin(2 * kinds) + random.normal(0, 0.5, ROWS)
    labels = {
        "regression": np.exp(signal / 3),
        "times": np.exp(signal / 3),
        "shares": 1 / (1 + np.exp(-signal)),
        "binary": signal > 2,
        "multiclass": np.digitize(signal, [-1, 1.5]),
        "clicks": signal > 1,
        "ranking": np.digitize(signal, [0, 1, 2]),
    }
    table = pd.DataFrame(x, columns=list("abc")).assign(label=labels[task].astype(float))
    if task == "times":
        table["upper"] = table["label"] * random.choice([1, 1, 2, np.inf], ROWS)
    if task in ("ranking", "clicks"):
        table["query"] = np.arange(ROWS) // GROUP_ROWS
    if task != "multiclass":  # whose vector leaves take no categories
        table["kind"] = pd.Categorical.from_codes(kinds, list("ABCDEFGH"))
    return table


class ResumeEachRound(xgboost.callback.TrainingCallback):
    """Before 3.3, our rounds draw the columns that a new booster would, if all weigh the same."""

    def after_iteration(self, model, epoch, evals_log):
        model.reset()
        return False


class Comparison:
    """One table, as a Dataset and as XGBoost's matrices. Both have the rows in the same order."""

    def __init__(self, name, folder):
        tasks = {"shares": "regression", "times": "regression", "clicks": "ranking"}
        self.task = tasks.get(name, name)
        table = make_table(name)
        parts = table[:TRAINING_ROWS], table[TRAINING_ROWS:]
        roles = {"group": "query"} if self.task == "ranking" else {}
        roles |= {"label_upper": "upper"} if "upper" in table else {}
        options = {"label": "label", "task": self.task, "shards": 1, "order": "keep"} | roles
        self.dataset = gbdtlaunch.shard(parts[0], validation=parts[1], to=str(folder), **options)
        self.train, self.validation = (
            xgboost.DMatrix(
                part.drop(columns=["label", *roles.values()]),
                part["label"],
                qid=part.get("query"),
                label_lower_bound=part["label"],
                label_upper_bound=part.get("upper"),
                enable_categorical=True,
            )
            for part in parts
        )

    def ours(self, params):
        """The model, the loss that the run reports, and the parameters that decide the loss."""
        plan = gbdtlaunch.plan(self.dataset, params={"num_round": ROUNDS, "nthread": 1} | params)
        report, model = run_in_process(plan)
        losses = list(report.history.values())[-1]
        names = plan.params.keys() & {"objective", "eval_metric", "num_class"}
        return model, losses[model.num_boosted_rounds() - 1], {n: plan.params[n] for n in names}

    def plain(self, params, columns_by_round=False):
        step = 0.7 if params["objective"] == "count:poisson" else 0
        params = KEPT_DEFAULTS | {"max_delta_step": step} | params
        rounds, patience = params.pop("num_round", ROUNDS), params.pop("early_stopping_rounds", 0)
        if "interaction_constraints" in params:
            params["interaction_constraints"] = json.dumps(params["interaction_constraints"])
        history, evals = {}, [(self.validation, "validation")]
        options = {"evals": evals, "evals_result": history, "verbose_eval": False}
        weights = []
        if columns_by_round and any(name.startswith("colsample") for name in params):
            options["callbacks"] = [ResumeEachRound()]
            weights = [1] * self.train.num_col() if machine.xgboost_version() < (3, 3) else []
        self.train.set_info(feature_weights=np.array(weights, np.float32))
        model = xgboost.train(
            params, self.train, rounds, early_stopping_rounds=patience or None, **options
        )
        model = model[: model.best_iteration + 1] if patience else model
        return model, list(history["validation"].values())[-1][model.num_boosted_rounds() - 1]

    def plain_on_our_samples(self, params):
        """The training margins and validation RMSE of XGBoost's trees, grown on our rows."""
        sample = RowSample(params, [ShardSpan(0, 0, TRAINING_ROWS)])
        trees = params.get("num_parallel_tree", 1)
        one_tree = {"subsample": 1, "num_parallel_tree": 1, "eta": 0.3 / trees, "base_score": 0}
        [start] = np.ravel(json.loads(params["base_score"]))
        train, validation = np.full(TRAINING_ROWS, start), np.full(ROWS - TRAINING_ROWS, start)
        for number in range(ROUNDS):
            errors = train - self.train.get_label()
            for tree in range(trees):
                kept = sample.kept(number, tree).astype(float)
                model = xgboost.Booster(KEPT_DEFAULTS | params | one_tree, [self.train])
                model.boost(self.train, 0, grad=errors * kept, hess=kept)
                train += model.predict(self.train)
                validation += model.predict(self.validation)
        return train, np.mean((validation - self.validation.get_label()) ** 2) ** 0.5

    def margins(self, model):
        return model.predict(self.train, output_margin=True, validate_features=False)


@pytest.fixture(scope="module")
def comparisons(tmp_path_factory):
    folder = tmp_path_factory.mktemp("comparisons")
    names = ("regression", "shares", "times", "binary", "multiclass", "ranking", "clicks")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        return {name: Comparison(name, folder / name) for name in names}


def intercept_of(model):
    return json.loads(model.save_config())["learner"]["learner_model_param"]["base_score"]


def check_equal(comparison, params, tolerance=1e-5):
    """Returns plain XGBoost's margins, from our intercept."""
    model, loss, implied = comparison.ours(params)
    params = {"base_score": intercept_of(model)} | implied | params
    if "subsample" in params:
        margins, plain_loss = comparison.plain_on_our_samples(params)
    else:
        plain, plain_loss = comparison.plain(params, columns_by_round=True)
        margins = comparison.margins(plain)
    if comparison.task == "ranking":  # XGBoost's metrics break ties by the order of the rows
        tolerance = 0.01
    assert loss == pytest.approx(plain_loss, rel=tolerance)
    if "max_bin" not in params:
        np.testing.assert_allclose(comparison.margins(model), margins, atol=1e-4)
    return loss, implied, comparison.margins(model)


def test_every_hyperparameter_that_we_accept_has_a_case():
    assert CASES.keys() == READERS.keys()


@pytest.mark.filterwarnings("ignore:(?s).*(`updater`|deprecated)")
@pytest.mark.parametrize("name", CASES)
def test_a_hyperparameter_gives_plain_xgboosts_loss(comparisons, name):
    case = CASES[name]
    comparison, beside = comparisons[case.table], {"max_depth": 4} | (case.beside or {})
    skip_unless_installed(beside.get("objective", "reg:squarederror"))
    loss, implied, margins = check_equal(comparison, beside | {name: case.value}, case.tolerance)
    _, with_own_intercept = comparison.plain(implied | beside | {name: case.value})
    assert loss == pytest.approx(with_own_intercept, rel=0.1)
    if case.changes_model:  # or else the comparison would pass if we ignored the parameter
        assert np.abs(margins - comparison.margins(comparison.ours(beside)[0])).max() > 0.01


@pytest.mark.slow
@pytest.mark.parametrize(
    ("table", "params"),
    [
        ("regression", {"objective": "reg:absoluteerror"}),
        ("regression", {"num_parallel_tree": 3}),
        ("multiclass", {}),  # whose classes share a sample, unlike XGBoost's
        ("ranking", {}),  # of which we sample queries, and XGBoost rows
    ],
    ids=str,
)
def test_over_many_seeds_our_samples_are_as_good_as_xgboosts(comparisons, table, params):
    params = params | {"subsample": 0.6, "colsample_bynode": 0.7, "max_depth": 4}
    ours, plain = [], []
    for seed in range(12):
        _, loss, implied = comparisons[table].ours(params | {"seed": seed})
        ours.append(loss)
        plain.append(comparisons[table].plain(implied | params | {"seed": seed})[1])
    assert np.mean(ours) == pytest.approx(np.mean(plain), rel=0.03)


@pytest.mark.parametrize("alias", ALIASES)
def test_an_alias_plans_the_job_of_its_hyperparameter(comparisons, alias):
    name, dataset = ALIASES[alias], comparisons["regression"].dataset
    jobs = [
        gbdtlaunch.plan(dataset, params={key: CASES[name].value}).request for key in (alias, name)
    ]
    first, second = ([job[key] for key in ("params", "rounds", "threads")] for job in jobs)
    assert first == second


@pytest.mark.parametrize("name", OBJECTIVES)
def test_an_objective_gives_plain_xgboosts_loss(comparisons, name):
    skip_unless_installed(name)
    tables = {"reg:logistic": "shares", "rank:map": "clicks", "survival:aft": "times"}
    comparison = comparisons[tables.get(name, OBJECTIVES[name].task)]
    params = {"objective": name, "max_depth": 4}
    params |= {each: [0.8] for each in OBJECTIVES[name].parameters if each.endswith("_alpha")}
    check_equal(comparison, params)


@pytest.mark.parametrize("objective", ["binary:logistic", "binary:logitraw", "reg:logistic"])
@pytest.mark.parametrize("options", [{}, {"experts": 2}])
def test_the_intercept_counts_row_weights_and_the_class_weight(objective, options):
    table = make_table("binary").assign(w=np.arange(ROWS) % 4)
    params = {"objective": objective, "scale_pos_weight": 5, "eta": 0}
    plan = gbdtlaunch.plan(table, label="label", weight="w", rounds=1, params=params, **options)
    _, model = run_in_process(plan)
    negative, positive = table.groupby("label")["w"].sum()
    margins = model.inplace_predict(
        np.zeros((1, 4)), predict_type="margin", validate_features=False
    )
    assert margins[0] == pytest.approx(np.log(5 * positive / negative), abs=1e-4)


@pytest.mark.parametrize("folds", [None, 2])
def test_each_trial_starts_from_the_intercept_of_its_own_class_weight(folds):
    table = make_table("binary")
    options = {"validation": table} if folds is None else {"folds": folds}
    options |= {"label": "label", "rounds": 1, "threads": 1, "params": {"eta": 0}, "trials": 3}
    plan = plan_tuning(table, None, options | {"space": {"scale_pos_weight": [3, 20]}})
    report, _ = run_in_process(plan)
    share = table["label"].mean()
    assert len(report.trials) == 3
    for trial in report.trials:
        positive = trial["params"]["scale_pos_weight"] * share
        start = positive / (positive + 1 - share)
        expected = -share * np.log(start) - (1 - share) * np.log(1 - start)
        assert trial["value"] == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("objective", ["reg:absoluteerror", "reg:quantileerror"])
def test_refitted_leaves_keep_a_monotone_constraint_or_are_refused(comparisons, objective):
    params = {"objective": objective, "monotone_constraints": "b:1", "num_round": 30}
    params |= {"quantile_alpha": 0.9, "eval_metric": "quantile"}
    if machine.xgboost_version() < (3, 4):
        assert "would break" in refusal(comparisons["regression"].ours, params).cause
    else:
        rows = np.zeros((40, 4))
        rows[:, 1], rows[:, 2] = np.linspace(-3, 3, 40), -1
        model = comparisons["regression"].ours(params)[0]
        assert np.diff(model.inplace_predict(rows, validate_features=False)).min() >= 0
