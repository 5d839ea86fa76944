"""A run's plots: its learning curves, and those of the validation rows that suit its task."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..common.plotting import Plot, can_draw, escape_math, new_plot, series_style
from ..runtime.objectives.auc import ThresholdCurve
from ..runtime.objectives.ranking_metrics import Ranking, RankingMetric
from . import curves
from .curves import Floats

MOST_CLASSES = 12
MOST_POINTS = 3000

CAPTIONS = {
    "curve": "The score after each round.",
    "roc": "Each point is a threshold. The diagonal is what chance would give.",
    "precision_recall": "The level line is the share of positive rows, which chance would give.",
    "calibration": "Rows binned by probability. On the diagonal, a probability means what it says.",
    "confusion": "Each row shows where the rows of one class went.",
    "predicted": f"At most {MOST_POINTS:,} rows are drawn. One on the diagonal has no error.",
    "residuals": "A mean that stays at zero shows no bias at any size of prediction.",
    "errors": "The outermost bars also hold the 0.5% of rows that lie beyond them.",
    "expectiles": "On the diagonal, overshooting makes up a share alpha of an expectile's error.",
    "coverage": "On the diagonal, a predicted quantile has as many labels below it as it should.",
    "ndcg": "How near the first results of a group are to the best order.",
    "groups": "Rows with equal scores count as the mean of all their orders.",
    "times": "The rows in thirds by predicted time. A dashed curve is what the model expects.",
    "survival": "The rows in thirds by hazard. The further apart the curves, the better the model.",
}

_BLUE, _ORANGE = series_style(0)[0], series_style(1)[0]
_GUIDE: dict[str, Any] = {"color": "grey", "lw": 0.8, "ls": "--"}
_UNIT = (-0.02, 1.02)
_ROWS_OF_A_BIN, _MOST_BINS = 30, 20
_LONGEST_TICK = 14
_TICK_CHARACTERS = 44  # how many characters of tick labels fit side by side
_TOP = 20


def learning_curves(
    history: Mapping[str, Sequence[float | None]], best_round: int | None
) -> dict[str, Plot]:
    """One plot for each metric, with its training and validation scores together."""
    plots = {}
    for metric in dict.fromkeys(name.partition("-")[2] for name in history):
        plot, axes = new_plot(f"Learning curve: {metric}", "round", metric)
        for channel, colour in (("train", _ORANGE), ("validation", _BLUE)):
            if scores := history.get(f"{channel}-{metric}"):
                rounds, marker = range(1, len(scores) + 1), "o" if len(scores) < 20 else ""
                values = np.array(scores, float)
                axes.plot(rounds, values, color=colour, marker=marker, ms=3, label=channel)
        if best_round:
            axes.axvline(best_round, label=f"best: round {best_round}", **_GUIDE)
        axes.xaxis.set_major_locator(_whole_numbers())
        axes.legend(frameon=False, fontsize=9)
        plots[f"curve_{metric}"] = plot
    return plots


def roc(curve: ThresholdCurve) -> Plot:
    plot, axes = _unit_plot(f"ROC: area {curve.auc:.3f}", "false positive rate", "recall")
    axes.plot(np.append(0, curve.false_positive_rate), np.append(0, curve.recall), color=_BLUE)
    _diagonal(axes)
    return plot


def precision_recall(curve: ThresholdCurve) -> Plot:
    title = f"Precision and recall: average {curve.average_precision:.3f}"
    plot, axes = _unit_plot(title, "recall", "precision")
    precision = np.append(curve.precision[0], curve.precision)
    axes.step(np.append(0, curve.recall), precision, where="pre", color=_BLUE)
    axes.axhline(precision[-1], **_GUIDE)
    return plot


def calibration(chances: Floats, happened: Floats, weights: Floats, x: str, y: str) -> Plot:
    plot, axes = new_plot("Calibration", x, y)
    predicted, observed = curves.binned_means(chances, happened, weights, _bins(len(chances)))
    axes.plot(predicted, observed, "o-", color=_BLUE, ms=4)
    span = min(predicted.min(), observed.min()), max(predicted.max(), observed.max())
    axes.plot(span, span, **_GUIDE)
    return plot


def calibrations(lines: Mapping[str, tuple[Floats, Floats]]) -> Plot:
    """The predicted and observed shares before and after. The axes keep rare events apart."""
    plot, axes = new_plot("Calibration", "predicted probability", "share that is positive")
    for (name, line), colour in zip(lines.items(), (_ORANGE, _BLUE), strict=True):
        axes.plot(*line, "o-", color=colour, ms=4, label=name, clip_on=False)
    shares = np.concatenate([each for line in lines.values() for each in line])
    lowest = 10 ** np.floor(np.log10(max(shares[shares > 0].min(), 1e-6)))
    axes.plot([0, 1], [0, 1], **_GUIDE)
    for set_scale, axis in ((axes.set_xscale, axes.xaxis), (axes.set_yscale, axes.yaxis)):
        set_scale("symlog", linthresh=lowest, linscale=0.5)
        axis.set_major_formatter("{x:g}")
    axes.set(xlim=(0, 1), ylim=(0, 1))
    axes.legend(frameon=False, fontsize=9)
    return plot


def confusion(matrix: Floats, names: Sequence[str]) -> Plot:
    """Plot the classes with the most mistakes. One whose name cannot be drawn gets a number."""
    mistakes = matrix.sum(axis=0) + matrix.sum(axis=1) - 2 * matrix.diagonal()
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:MOST_CLASSES])
    title = "Confusion" if len(shown) == len(names) else f"The {len(shown)} most confused classes"
    ticks = [_shortened(names[number]) for number in shown]
    if len(set(ticks)) < len(ticks) or not all(map(can_draw, ticks)):
        ticks = [f"#{number}" for number in shown]
    totals = matrix.sum(axis=1, keepdims=True)
    percent = (100 * matrix / np.where(totals, totals, np.nan))[np.ix_(shown, shown)]

    plot, axes = new_plot(title, "predicted", "actual")
    axes.grid(False)
    axes.imshow(percent, cmap="Blues", vmin=0, vmax=100, aspect="auto")
    size = 9 if len(shown) <= 6 else 6.5
    for row, column in np.argwhere(percent > 0):
        share = percent[row, column]
        label = f"{share:.0f}%" if share >= 1 else "<1%"
        colour = "white" if share > 60 else "black"
        axes.text(column, row, label, ha="center", va="center", color=colour, fontsize=size)
    axes.set_xticks(range(len(ticks)), list(map(escape_math, ticks)), fontsize=size)
    axes.set_yticks(range(len(ticks)), list(map(escape_math, ticks)), fontsize=size)
    if len(ticks) * max(map(len, ticks)) > _TICK_CHARACTERS:
        for tick in axes.get_xticklabels():
            tick.set(rotation=35, horizontalalignment="right", rotation_mode="anchor")
    return plot


def regression(labels: Floats, predicted: Floats, weights: Floats) -> dict[str, Plot]:
    residuals = labels - predicted
    drawn = np.unique(curves.at_shares(weights, (np.arange(MOST_POINTS) + 0.5) / MOST_POINTS))
    dots: dict[str, Any] = {
        "color": _BLUE,
        "ms": 3,
        "mew": 0,
        "alpha": 0.6 if len(drawn) < 500 else 0.25,
    }

    against, axes = new_plot("Labels against predictions", "prediction", "label")
    axes.plot(predicted[drawn], labels[drawn], "o", **dots)
    span = predicted[drawn].min(), predicted[drawn].max()
    axes.plot(span, span, **_GUIDE)

    by_size, axes = new_plot("Residuals", "prediction", "label minus prediction")
    axes.plot(predicted[drawn], residuals[drawn], "o", **dots)
    axes.axhline(0, **_GUIDE)
    means = curves.binned_means(predicted, residuals, weights, _bins(len(labels)))
    axes.plot(*means, "o-", color=_ORANGE, ms=3, label="mean")
    axes.legend(frameon=False, fontsize=9)

    errors, axes = new_plot("Errors", "label minus prediction", "share of rows")
    clipped = residuals.clip(*curves.quantiles(residuals, weights, [0.005, 0.995]))
    axes.hist(clipped, 2 * _bins(len(labels)) + 9, weights=weights / weights.sum(), color=_BLUE)
    axes.axvline(0, **_GUIDE)
    for plot in (against, by_size, errors):
        plot.axes[0].xaxis.set_major_locator(MaxNLocator(5))
    return {"predicted": against, "residuals": by_size, "errors": errors}


def coverage(quantiles: Sequence[float], below: Sequence[float]) -> Plot:
    plot, axes = _unit_plot("Coverage", "quantile", "share of labels at or below it")
    axes.plot(quantiles, below, "o-", color=_BLUE)
    _diagonal(axes)
    return plot


def expectiles(alphas: Sequence[float], shares: Sequence[float]) -> Plot:
    plot, axes = _unit_plot("Expectiles", "alpha", "share of error from overshooting")
    axes.plot(alphas, shares, "o-", color=_BLUE)
    _diagonal(axes)
    return plot


def survival(labels: Floats, hazards: Floats, weights: Floats) -> Plot:
    plot, axes = new_plot("Survival by predicted hazard", "time", "share with no event yet")
    thirds = np.searchsorted(curves.quantiles(hazards, weights, [1 / 3, 2 / 3]), hazards)
    for number, name in enumerate(("lowest hazards", "middle", "highest hazards")):
        if (rows := thirds == number).any():
            times, shares = curves.kaplan_meier(labels[rows], weights[rows])
            axes.step(times, shares, where="post", color=series_style(number)[0], label=name)
    axes.set(ylim=_UNIT)
    axes.legend(frameon=False, fontsize=9)
    return plot


def ranking(ranked: Ranking, ndcg: RankingMetric, name: str) -> dict[str, Plot]:
    """The ranking plots. `ndcg` is the metric that scored the run, and `name` its label."""
    groups = ranked.groups
    at_random = Ranking(groups, np.zeros(len(groups.labels)))  # all tied: the mean of all orders
    by_depth, axes = new_plot("NDCG of the first results", "k", "NDCG@k")
    tops = range(1, min(groups.sizes.max(), _TOP) + 1)
    model, chance = (
        [each.mean(replace(ndcg, cut_off=top)) for top in tops] for each in (ranked, at_random)
    )
    axes.plot(tops, model, "o-", color=_BLUE, ms=3, label="the model")
    axes.plot(tops, chance, label="a random order", **_GUIDE)
    axes.xaxis.set_major_locator(_whole_numbers())
    axes.legend(frameon=False, fontsize=9)

    by_group, axes = new_plot("NDCG of each group", name, "share of groups")
    shares = groups.weights / groups.weights.sum()
    scores = ranked.by_group(ndcg).clip(0, 1)
    axes.hist(scores, 20, range=(0, 1), weights=shares, color=_BLUE)
    return {"ndcg": by_depth, "groups": by_group}


def _unit_plot(title: str, x: str, y: str) -> tuple[Plot, Axes]:
    plot, axes = new_plot(title, x, y)
    axes.set(xlim=_UNIT, ylim=_UNIT)
    return plot, axes


def _diagonal(axes: Axes) -> None:
    axes.plot((0, 1), (0, 1), **_GUIDE)


def _whole_numbers() -> MaxNLocator:
    return MaxNLocator(integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)


def _bins(rows: int) -> int:
    return max(2, min(_MOST_BINS, rows // _ROWS_OF_A_BIN))


def _shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_TICK else f"{name[: _LONGEST_TICK - 1].rstrip()}…"
