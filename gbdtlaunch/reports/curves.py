"""The numbers behind the validation plots. Every row counts by its weight."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..models.predicting.predictor import choose

Floats = NDArray[np.floating[Any]]


def binned_means(x: Floats, y: Floats, weights: Floats, bins: int) -> tuple[Floats, Floats]:
    """The means of x and y in bins of x of about equal weight. Equal values share a bin."""
    edges = np.unique(quantiles(x, weights, np.arange(1, bins) / bins))
    members = np.searchsorted(edges, x)
    total, of_x, of_y = (np.bincount(members, weights * each) for each in (1, x, y))
    used = total > 0
    return of_x[used] / total[used], of_y[used] / total[used]


def quantiles(values: Floats, weights: Floats, shares: Any) -> Floats:
    order = np.argsort(values, kind="stable")
    return values[order[at_shares(weights[order], shares)]]


def at_shares(weights: Floats, shares: Any) -> NDArray[np.intp]:
    """The rows at which the running weight reaches these shares of the total."""
    running = np.cumsum(weights)
    return np.asarray(np.searchsorted(running, np.asarray(shares) * running[-1]))


def overshoot_shares(labels: Floats, predicted: Floats, weights: Floats) -> list[float]:
    """For each column, the share of the absolute error that comes from predicting too high."""
    errors = predicted - labels.astype(np.float64)[:, None]
    with np.errstate(invalid="ignore"):  # a model with no error has no share
        return list(weights @ np.maximum(errors, 0) / (weights @ np.abs(errors)))


def confusion(labels: Floats, scores: Any, weights: Floats, threshold: float | None = None) -> Any:
    """The weighted confusion matrix: a row per actual class, a column per predicted class."""
    classes = scores.shape[1]
    cells = labels.astype(np.intp) * classes + choose(scores, threshold)
    return np.bincount(cells, weights, classes**2).reshape(classes, classes)


def kaplan_meier(labels: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The survival curve, as times and shares surviving. A label of 0 or less is censored."""
    times, members = np.unique(np.abs(labels), return_inverse=True)
    at_risk = np.cumsum(np.bincount(members, weights)[::-1])[::-1]
    events = np.bincount(members, weights * (labels > 0))
    return np.append(0, times), np.append(1, np.cumprod(1 - events / at_risk))
