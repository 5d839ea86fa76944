"""The survival curves of a model of censored times: those observed, and those it predicts."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..common.plotting import Plot, new_plot, series_style
from .curves import Floats, quantiles

_TIMES, _MARGINS = 200, 200  # the points of a curve, and the predictions that it is the mean of
_ITERATIONS = 500
_THIRDS = ("shortest times", "middle", "longest times")


def observed_and_predicted(
    lowers: Floats, uppers: Floats, times: Floats, weights: Floats, params: Mapping[str, Any]
) -> Plot:
    from ..runtime.objectives.aft import TimeDistribution  # loads scipy

    plot, axes = new_plot("Survival by predicted time", "time", "share with no event yet")
    thirds = np.searchsorted(quantiles(times, weights, [1 / 3, 2 / 3]), times)
    for number, name in enumerate(_THIRDS):
        if not (rows := thirds == number).any():
            continue
        colour = series_style(number)[0]
        steps, shares = turnbull(lowers[rows], uppers[rows], weights[rows])
        axes.step(steps, shares, where="post", color=colour, label=name)
        typical = quantiles(times[rows], weights[rows], (np.arange(_MARGINS) + 0.5) / _MARGINS)
        even = np.linspace(0, steps[-1], _TIMES)
        expected = TimeDistribution.of(params).survival(even[:, None], np.log(typical))
        axes.plot(even, expected.mean(axis=1), color=colour, lw=1, ls="--")
    axes.set(ylim=(-0.02, 1.02))
    axes.legend(frameon=False, fontsize=9)
    return plot


def turnbull(lowers: Floats, uppers: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Turnbull's survival curve, as times and shares surviving.

    It is Kaplan and Meier's, extended to left- and interval-censored rows. Each iteration spreads
    a row's weight over the steps within its bounds, in proportion to what they have so far.
    """
    bounds = np.concatenate([lowers[lowers > 0], uppers[uppers < np.inf], [0]])
    times = np.unique(bounds)
    if len(times) > _TIMES:
        times = np.unique(np.quantile(bounds, np.linspace(0, 1, _TIMES), method="higher"))
    ends = np.searchsorted(times, uppers) + 1  # the last step is after all the times
    starts = np.minimum(np.searchsorted(times, lowers, "right"), ends - 1)
    size = len(times) + 2
    spans, members = np.unique(starts * size + ends, return_inverse=True)
    (starts, ends), totals = np.divmod(spans, size), np.bincount(members, weights / weights.sum())
    shares: Any = np.bincount(ends - 1, totals, size - 1)  # the curve falls only at an upper bound
    for _ in range(_ITERATIONS):
        before = np.append(0, np.cumsum(shares))
        spread = totals / np.maximum(before[ends] - before[starts], totals)
        changes = np.bincount(starts, spread, size) - np.bincount(ends, spread, size)
        shares *= np.cumsum(changes)[:-1]
    return times, 1 - np.cumsum(shares[:-1])
