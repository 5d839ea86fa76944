"""How often does the 95% interval of `evaluate` cover the true difference of two models?

    python -m experiments.interval_coverage --tables 500

A case is a population of scored rows, whose own difference is the truth. Tables are drawn from it
with replacement (whole queries, for ranking), and go through the code that `evaluate` uses.
"""

import argparse
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import expit, softmax

from gbdtlaunch.common.text import columns
from gbdtlaunch.data.preprocess.schema import Schema
from gbdtlaunch.models.comparison.measuring import measure
from gbdtlaunch.models.comparison.row_file import RowFile
from gbdtlaunch.models.comparison.rules import Rules
from gbdtlaunch.models.description import Description
from gbdtlaunch.runtime.objectives.objective import OBJECTIVES

QUERY_ROWS = 10


@dataclass(frozen=True)
class Case:
    population: str
    metric: str
    units: int  # the rows or queries of a table
    weighted: bool = False


CASES = [
    *(Case("normal", "rmse", rows) for rows in (30, 100, 2000)),
    Case("normal", "mae", 100, weighted=True),
    Case("normal", "r2", 100),
    *(Case("skewed", "rmse", rows) for rows in (100, 2000)),
    Case("quantiles", "pinball", 200),
    *(Case("balanced", metric, 50) for metric in ("logloss", "auc", "aucpr", "accuracy", "f1")),
    *(Case("balanced", metric, 2000) for metric in ("logloss", "auc", "aucpr", "accuracy")),
    *(Case("balanced", metric, 500, weighted=True) for metric in ("logloss", "auc", "aucpr")),
    *(
        Case("rare", metric, rows)  # 1% are positive
        for rows in (1000, 3000, 20_000)
        for metric in ("logloss", "auc", "aucpr", "average_precision", "recall", "precision")
    ),
    *(Case("classes", metric, 300) for metric in ("mlogloss", "auc", "f1_macro")),
    *(Case("queries", "ndcg@5", queries) for queries in (25, 300)),
    Case("queries", "map", 100, weighted=True),
    *(Case("survival", m, rows) for rows in (60, 1000) for m in ("concordance", "cox-nloglik")),
    *(Case("censored", m, rows) for rows in (60, 1000) for m in ("concordance", "aft-nloglik")),
]


def population(name, rows, random):
    """The objective's parameters, the labels, and the scores of two models that err alike."""
    truth = random.normal(size=(rows, 4))
    seen = truth + 0.3 * random.normal(size=truth.shape)
    seen = np.stack([seen + each * random.normal(size=truth.shape) for each in (0.2, 0.35)], axis=1)
    signal, guesses, noise = truth[:, 0], seen[:, :, :1], random.normal(size=rows)
    if name == "normal":
        return {"objective": "reg:squarederror"}, signal + noise, guesses
    if name == "skewed":
        return {"objective": "reg:squarederror"}, np.exp((signal + noise) / 2), np.exp(guesses / 2)
    if name == "quantiles":
        params = {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9]}
        return params, signal + noise, guesses + np.array([-1.3, 1.3])
    if name == "classes":
        labels = (1.5 * truth + random.gumbel(size=truth.shape)).argmax(axis=1)
        return {"objective": "multi:softprob"}, labels, softmax(1.5 * seen, axis=2)
    if name == "queries":
        return {"objective": "rank:ndcg"}, np.digitize(signal + noise, [1, 2]), guesses
    if name == "survival":
        times, ends = random.exponential(np.exp(-signal)), random.exponential(2, rows)
        return {"objective": "survival:cox"}, np.where(times < ends, times, -ends), np.exp(guesses)
    if name == "censored":
        times, ends = np.exp(signal + noise), random.exponential(3, rows)
        bounds = np.minimum(times, ends), np.where(times < ends, times, np.inf)
        return {"objective": "survival:aft"}, bounds, np.exp(guesses)
    slope, intercept = (2, 0) if name == "balanced" else (3, -8.2)
    labels = random.random(rows) < expit(slope * signal + intercept)
    positive = expit(slope * guesses + intercept)
    return {"objective": "binary:logistic"}, labels, np.concatenate([1 - positive, positive], 2)


def scored_rows(case, rows, random):
    params, labels, scores = population(case.population, rows, random)
    task, names = OBJECTIVES[params["objective"]].task, list(range(scores.shape[2]))
    upper = "upper" if OBJECTIVES[params["objective"]].has_bounds else None
    about = Description(
        run="",
        dataset="",
        task=task,
        objective=params["objective"],
        outputs=list(map(str, names)),
        classes=names if task in ("binary", "multiclass") else None,
        features=[],
        encoding=Schema(header=True, columns=[], label="label", label_upper=upper, inputs=[]),
    )
    params["eval_metric"] = [case.metric]
    rules = Rules(
        about, params, case.metric, [names, names], [None, None], own_params=[params, params]
    )
    records = np.zeros(rows, rules.row_type())
    if rules.objective.has_bounds:
        labels, records["upper"] = labels
    records["label"], records["scores"] = labels, scores
    records["weight"] = random.lognormal(0, 0.8, rows) if case.weighted else 1
    records["group"] = np.arange(rows) // (QUERY_ROWS if task == "ranking" else 1)
    return rules, records


def measured(rules, records):
    with tempfile.TemporaryDirectory() as folder:
        rows = RowFile(Path(folder), records.dtype)
        rows.append(records)
        return measure(rows, rules)


def coverage(case, tables, rows=1_000_000, seed=0):
    """The intervals that were given, and how many of them lay below the truth and above it."""
    random = np.random.default_rng(seed)
    rules, records = scored_rows(case, rows, random)
    truth = measured(rules, records).difference.value
    units = records.reshape(-1, QUERY_ROWS if case.population == "queries" else 1)
    given = below = above = 0
    for _ in range(tables):
        table = units[random.integers(len(units), size=case.units)]
        table["group"] = np.arange(case.units)[:, None]
        found = measured(rules, table.ravel()).difference
        if found and found.low is not None:
            given, below, above = (
                given + 1,
                below + (found.high < truth),
                above + (found.low > truth),
            )
    return given, below, above


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tables", type=int, default=500)
    tables = parser.parse_args().tables
    lines = [["population", "metric", "size", "intervals", "cover", "too low", "too high"]]
    for case in CASES:
        given, below, above = coverage(case, tables)
        shares = (f"{each / given:.1%}" for each in (given - below - above, below, above))
        name = case.population + ", weighted" * case.weighted
        lines.append([name, case.metric, str(case.units), str(given), *shares])
    print(columns(lines))


if __name__ == "__main__":
    main()
