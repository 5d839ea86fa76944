"""Turns XGBoost's outputs into probabilities and losses, for both training and `predict`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]


def class_probabilities(outputs: Floats, are_margins: bool) -> Floats:
    """Return a column for each class. A binary model outputs only the positive class's."""
    if outputs.shape[1] == 1:
        outputs = np.hstack([np.zeros_like(outputs) if are_margins else 1 - outputs, outputs])
    if are_margins:
        outputs = np.exp(outputs - outputs.max(axis=1, keepdims=True))
        outputs /= outputs.sum(axis=1, keepdims=True)
    return outputs


def pinball(
    labels: NDArray[Any], predicted: NDArray[Any], quantiles: Sequence[float]
) -> NDArray[np.float64]:
    """Each row's quantile loss, as the mean over the columns of `predicted`."""
    errors, shares = labels.astype(np.float64)[:, None] - predicted, np.array(quantiles)
    return np.asarray(np.maximum(shares * errors, (shares - 1) * errors).mean(axis=1))


def expectile_loss(
    labels: NDArray[Any], predicted: NDArray[Any], levels: Sequence[float]
) -> NDArray[np.float64]:
    """Each row's expectile loss, as the mean over the columns of `predicted`."""
    errors, alphas = labels.astype(np.float64)[:, None] - predicted, np.array(levels)
    return np.asarray((np.where(errors > 0, alphas, 1 - alphas) * errors**2).mean(axis=1))


# By metric: the losses of a model that has an output for each of several levels.
LEVEL_LOSSES = {"quantile": pinball, "expectile": expectile_loss}
