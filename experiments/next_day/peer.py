"""The polars and xgboost script that recipe.sh replaces. Run it in the same folder.

It is one process, so it never has to store its encodings, as a nightly job would.
"""

import numpy as np
import polars as pl
import xgboost

CATEGORIES = ["carrier", "origin", "dest"]
FOLDS, SMOOTHING, MIN_COUNT = 5, 20, 100
PARAMS = {"objective": "binary:logistic", "eta": 0.1}


def read(name: str) -> pl.DataFrame:
    return pl.read_csv(name, try_parse_dates=True)


history = read("history.csv")
cut = history["scheduled"].sort()[int(0.9 * len(history))]
train = history.filter(pl.col("scheduled") < cut)
validation = history.filter(pl.col("scheduled") >= cut)

prior = train["late"].mean()
flights = train.group_by("flight").agg(rows=pl.len(), lates=pl.col("late").sum())
planes = train["plane"].value_counts(name="plane_count")
common = {
    name: train[name].value_counts().filter(pl.col("count") >= MIN_COUNT)[name].sort()
    for name in CATEGORIES
}


def matrix(log: pl.DataFrame, is_fitted_on: bool = False) -> xgboost.DMatrix:
    log = log.join(flights, "flight", "left", maintain_order="left")
    log = log.join(planes, "plane", "left", maintain_order="left")
    rows, lates = pl.col("rows").fill_null(0), pl.col("lates").fill_null(0)
    if is_fitted_on:  # no row may see its own label, so its fold is taken out
        log = log.with_columns(fold=np.random.default_rng(0).integers(FOLDS, size=len(log)))
        rows -= pl.len().over("flight", "fold")
        lates -= pl.col("late").sum().over("flight", "fold")
    features = log.select(
        *(
            pl.col(name).replace_strict(known, range(len(known)), default=len(known))
            for name, known in common.items()
        ),
        hour="hour",
        flight=(lates + SMOOTHING * prior) / (rows + SMOOTHING),
        plane=pl.col("plane_count").fill_null(0),
        miles="miles",
    )
    types = ["c" if name in CATEGORIES else "q" for name in features.columns]
    x = features.cast(pl.Float32).to_numpy()
    return xgboost.DMatrix(x, log["late"].to_numpy(), feature_types=types, enable_categorical=True)


base = xgboost.train(
    PARAMS,
    matrix(train, is_fitted_on=True),
    300,
    evals=[(matrix(validation), "validation")],
    callbacks=[xgboost.callback.EarlyStopping(rounds=20, save_best=True)],
    verbose_eval=False,
)
fresh = xgboost.train(PARAMS, matrix(read("last-week.csv")), 5, xgb_model=base)
today = read("today.csv")
scores = today.select("scheduled", "flight", probability_1=fresh.predict(matrix(today)))
scores.write_csv("scores.csv")
