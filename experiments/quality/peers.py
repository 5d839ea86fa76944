"""A peer's whole script, which takes the arguments of ours.py.

Each trains at its defaults on one thread, is told which columns are categories, and saves its
predictions for the test rows: a column for each class in sorted order, or for each target.
"""

import sys

import numpy as np
import pandas as pd

from experiments.quality.tasks import CLASSIFICATION, QUANTILE


def catboost(task, train, test, labels, seconds):
    from catboost import CatBoost, Pool

    losses = {
        "binary": "Logloss",
        "multiclass": "MultiClass",
        "regression": "RMSE",
        "counts": "Poisson",
        "quantile": f"Quantile:alpha={QUANTILE}",
        "targets": "MultiRMSE",
        "survival": "SurvivalAft",
        "ranking": "YetiRank",
    }
    y = train[labels].to_numpy().squeeze()
    if task == "survival":
        y = train[[*labels, "upper"]].fillna(-1).to_numpy()
    categories = list(features(train, labels).select_dtypes("category"))

    def pool(table, **more):
        x = features(table, labels)
        text = {name: x[name].astype(object).fillna("") for name in categories}
        return Pool(x.assign(**text), cat_features=categories, **more)

    settings = {"thread_count": 1, "verbose": False, "allow_writing_files": False}
    model = CatBoost({"loss_function": losses[task], **settings})
    model.fit(pool(train, label=y, group_id=train.get("query")))
    kind = "Exponent" if task in ("counts", "survival") else "RawFormulaVal"
    return model.predict(pool(test), "Probability" if task in CLASSIFICATION else kind)


def lightgbm(task, train, test, labels, seconds):
    import lightgbm

    settings = {"num_threads": 1, "verbose": -1} | {
        "binary": {"objective": "binary"},
        "multiclass": {"objective": "multiclass", "num_class": train[labels[0]].nunique()},
        "counts": {"objective": "poisson"},
        "quantile": {"objective": "quantile", "alpha": QUANTILE},
        "ranking": {"objective": "lambdarank"},
    }.get(task, {})
    groups = train.groupby("query").size() if task == "ranking" else None
    columns = []
    for label in labels:
        rows = lightgbm.Dataset(features(train, labels), train[label], group=groups)
        columns.append(lightgbm.train(settings, rows).predict(features(test, labels)))
    return np.column_stack([1 - columns[0], columns[0]] if task == "binary" else columns)


def flaml(task, train, test, labels, seconds):
    from flaml import AutoML

    settings = {"task": "regression", "metric": "rmse"}
    if task in CLASSIFICATION:
        settings = {"task": "classification", "metric": "log_loss"}
    model = AutoML(time_budget=seconds, n_jobs=1, seed=0, verbose=0, mlflow_logging=False)
    model.fit(features(train, labels), train[labels[0]], **settings)
    predict = model.predict_proba if task in CLASSIFICATION else model.predict
    return predict(features(test, labels))


def features(table, labels):
    return table.drop(columns=[*labels, "upper", "query"], errors="ignore")


if __name__ == "__main__":
    peer, task, label, train_file, test_file, out, seconds = sys.argv[1:]
    parts = [pd.read_csv(file) for file in (train_file, test_file)]
    table = pd.concat(parts, ignore_index=True)
    table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
    if task in CLASSIFICATION:
        table[label] = table[label].astype("category").cat.codes
    train, test = table[: len(parts[0])], table[len(parts[0]) :]
    fit = {"catboost": catboost, "lightgbm": lightgbm, "flaml": flaml}[peer]
    np.save(out, fit(task, train, test, label.split(","), float(seconds)))
