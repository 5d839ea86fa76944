"""The test loss of each task, computed by scikit-learn and scipy, and not by any side."""

import numpy as np
import polars as pl
from scipy.stats import lognorm
from sklearn import metrics

from experiments.quality.tables import Table
from experiments.quality.tasks import CLASSIFICATION, QUANTILE


def loss(table: Table, rows: pl.DataFrame, predictions: np.ndarray) -> float:
    truth, predictions = rows.select(table.labels).to_numpy().squeeze(), predictions.squeeze()
    if table.task in CLASSIFICATION:
        return metrics.log_loss(truth, predictions / predictions.sum(axis=1, keepdims=True))
    if table.task == "counts":
        return metrics.mean_poisson_deviance(truth, predictions)
    if table.task == "quantile":
        return metrics.mean_pinball_loss(truth, predictions, alpha=QUANTILE)
    if table.task == "survival":
        # Both libraries fit log times with normal noise of scale 1, by default. The density is
        # that of the log time, so that the unit of time does not change the ratios.
        times, died = lognorm(1, scale=predictions), rows["upper"].is_not_null().to_numpy()
        return -np.where(died, times.logpdf(truth) + np.log(truth), times.logsf(truth)).mean()
    if table.task == "ranking":
        queries = [(rows["query"] == query).to_numpy() for query in rows["query"].unique()]
        queries = [query for query in queries if query.sum() > 1 and truth[query].any()]
        gains = [metrics.ndcg_score([2 ** truth[q] - 1], [predictions[q]], k=10) for q in queries]
        return 1 - np.mean(gains)
    return metrics.root_mean_squared_error(truth, predictions)
