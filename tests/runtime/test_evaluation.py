"""The metrics that we compute ourselves, against XGBoost's, scikit-learn's and brute force."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
import xgboost
from sklearn import metrics

from gbdtlaunch.config.objectives import reported_name
from gbdtlaunch.data.preprocess.schema import Column
from gbdtlaunch.models.description import ATTRIBUTE
from gbdtlaunch.models.evaluation.metrics import Scorer
from gbdtlaunch.models.predicting.predictor import Predictor
from gbdtlaunch.runtime.objectives.metric_params import store_metric_params
from gbdtlaunch.runtime.objectives.objective import OBJECTIVES
from gbdtlaunch.runtime.objectives.ranking_metrics import Ranking, RankingMetric
from gbdtlaunch.runtime.training.evaluation import Evaluator, for_booster
from gbdtlaunch.runtime.training.log_loss import LogLossEvaluator
from tests.models.test_rows import describe
from tests.support import skip_unless_installed

RANKING_METRICS = ["ndcg", "ndcg-", "ndcg@2", "ndcg@3-", "map", "map@2", "map@3-", "pre", "pre@2"]


def by_xgboost(name, labels, scores, size):
    """On groups of one size."""
    rows = xgboost.DMatrix(np.zeros((len(labels), 1)), labels, base_margin=scores, nthread=1)
    rows.set_group([size] * (len(labels) // size))
    params = {"objective": "rank:pairwise", "eval_metric": name, "base_score": 0, "nthread": 1}
    return float(xgboost.Booster(params, [rows]).reset().eval(rows).rpartition(":")[2])


@pytest.mark.parametrize("name", RANKING_METRICS)
def test_a_ranking_metric_is_the_mean_of_xgboosts_over_all_orders_of_the_file(name):
    random = np.random.default_rng(0)
    labels = random.integers(4 if "ndcg" in name else 2, size=(20, 5)).astype(float)
    labels[:3] = 0
    scores = random.choice([-1.5, -0.0, 0.0, 2.0], (20, 5))
    orders = list(permutations(range(5)))
    expected = by_xgboost(name, labels[:, orders].ravel(), scores[:, orders].ravel(), 5)
    mixed = random.permutation(100)
    columns = np.arange(20).repeat(5), labels.ravel(), scores.ravel(), np.ones(100)
    ranking = Ranking.of_rows(*(column[mixed] for column in columns))
    assert ranking.mean(RankingMetric.named(name)) == pytest.approx(expected)


@pytest.mark.parametrize("cut_off", [None, 1, 10])
def test_linear_gains_of_long_weighted_groups_are_scikit_learns(cut_off):
    random = np.random.default_rng(1)
    labels, scores = 50 * random.random((30, 60)), random.normal(size=(30, 60)).round(1)
    weights = random.random(30)
    columns = np.arange(30).repeat(60), labels.ravel(), scores.ravel(), weights.repeat(60)
    metric = RankingMetric.named(f"ndcg@{cut_off}" if cut_off else "ndcg")
    expected = metrics.ndcg_score(labels, scores, k=cut_off, sample_weight=weights)
    assert Ranking.of_rows(*columns, exponential_gain=False).mean(metric) == pytest.approx(expected)


@pytest.mark.parametrize("objective", OBJECTIVES.values(), ids=OBJECTIVES)
def test_predict_gives_every_metric_as_training_does(objective, monkeypatch):
    skip_unless_installed(objective.name)
    monkeypatch.setattr("gbdtlaunch.runtime.training.evaluation._RANKED_ROWS", 37)
    random = np.random.default_rng(2)
    x = random.normal(size=(300, 1)).astype(np.float32)
    share = 1 / (1 + np.exp(random.normal(size=300) - x[:, 0]))
    classes = {"binary": 2, "multiclass": 3}.get(objective.task)
    labels = share if objective.task == "regression" else np.floor(share * (classes or 2))
    if objective.name == "survival:cox":
        labels = np.ceil(10 * labels) * random.choice([1, -1], 300)
    groups, weights = np.arange(60).repeat(5), random.uniform(0.5, 3, 60)
    uppers = labels * random.choice([1, 2, np.inf], 300) if objective.has_bounds else None
    rows = xgboost.DMatrix(x, labels, label_lower_bound=labels, label_upper_bound=uppers, nthread=1)
    if objective.task == "ranking":
        rows.set_info(group=[5] * 60, weight=weights)
    else:
        rows.set_weight(weights[groups])

    params = {"objective": objective.name, "max_depth": 2, "nthread": 1}
    params |= {"num_class": 3} if classes == 3 else {}
    params |= {"quantile_alpha": [0.3]} if "quantile" in objective.metrics else {}
    params |= {"expectile_alpha": [0.8]} if "expectile" in objective.metrics else {}
    params |= {"huber_slope": 0.4} if "mphe" in objective.metrics else {}
    names = [*objective.metrics, *["error@0.2"] * (classes == 2), objective.loss]
    params["eval_metric"] = list(dict.fromkeys(reported_name(name, params) for name in names))
    booster = xgboost.train(for_booster(params), rows, 3)
    expected = Evaluator(params, rows).scores(booster)

    about = replace(describe(Column("x")), task=objective.task, objective=objective.name)
    about = replace(about, classes=classes and list(range(classes)))
    booster.set_attr(**{ATTRIBUTE: about.to_json()})
    store_metric_params(booster, params)
    predictor = Predictor(booster)
    scorer = Scorer(about, params=predictor.params)
    scorer.add(predictor.scores(x), labels, weights[groups], groups, uppers)
    found = scorer.scores()
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=2e-5)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("spread", [3, 1000], ids=["usual", "saturated"])
def test_the_training_log_loss_is_xgboosts(is_weighted, spread):
    random, count = np.random.default_rng(3), 70_000  # in several blocks
    margins = np.rint(spread * random.normal(size=count))
    labels, weights = random.random(count) < 0.3, random.random(count) if is_weighted else None
    rows = xgboost.DMatrix(np.zeros((count, 1)), labels, weight=weights, base_margin=margins)
    params = {"objective": "binary:logistic", "eval_metric": ["logloss"], "nthread": 1}
    booster = xgboost.Booster(params, [rows]).reset()
    expected = Evaluator(params, rows).scores(booster)
    assert LogLossEvaluator(rows).scores(booster) == pytest.approx(expected, rel=1e-6)
