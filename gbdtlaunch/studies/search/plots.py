"""A search's plots. Completed trials are solid points, pruned ones hollow, and the best a star."""

from collections.abc import Callable
from itertools import accumulate
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from ...common.plotting import Plot, new_plot, series_style
from ...config.space import Dimension
from ...jobs.training.search import Trial
from ...runtime.job import is_maximised
from .results import SearchResults

_POINTS: dict[str, Any] = {"marker": "o", "ms": 5, "linestyle": ""}


def figures(results: SearchResults) -> dict[str, Plot]:
    if len(results.scored) < 2:
        return {}
    effects = {name: _effect(results, name, d) for name, d in results.record.space.items()}
    return {"history": _history(results), **effects}


def _history(results: SearchResults) -> Plot:
    plot, axes = new_plot("History", "trial", results.record.metric)
    completed = [trial for trial in results.scored if trial.state == "completed"]
    better = max if is_maximised(results.record.metric, results.record.maximize) else min
    so_far = list(accumulate((trial.value or 0 for trial in completed), better))
    numbers = [trial.number for trial in completed]
    if completed:  # the line goes on to the last trial
        numbers.append(results.trials[-1].number)
        so_far.append(so_far[-1])
    line = axes.step(numbers, so_far, "0.5", where="post", label="best so far")
    if average := results.average:
        style: dict[str, Any] = {"color": series_style(1)[0], "linestyle": "--", "linewidth": 1}
        line.append(axes.axhline(average.value, label="average of the best", **style))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    plot.add_legend([*_scatter(axes, results, lambda trial: trial.number), *line])
    return plot


def _effect(results: SearchResults, name: str, dimension: Dimension) -> Plot:
    plot, axes = new_plot(name, "", results.record.metric)
    values = [trial.params[name] for trial in results.scored]
    if "choices" in dimension:
        choices = list(dict.fromkeys([*dimension["choices"], *values]))
        _scatter(axes, results, lambda trial: choices.index(trial.params[name]))
        axes.set_xticks(range(len(choices)), ["default" if c is None else str(c) for c in choices])
        axes.set_xlim(-0.5, len(choices) - 0.5)
        return plot
    _scatter(axes, results, lambda trial: trial.params[name])
    if dimension["log"]:
        axes.set_xscale("log", nonpositive="mask")  # the user's own value may be 0
        if dimension["high"] <= 200 * dimension["low"]:  # whole decades would give few labels
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.xaxis.set_major_formatter("{x:g}")
    elif isinstance(dimension["low"], int):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return plot


def _scatter(axes: Axes, results: SearchResults, x_of: Callable[[Trial], Any]) -> list[Artist]:
    blue, red = series_style(0)[0], series_style(1)[0]
    groups: list[tuple[str, list[Trial], dict[str, Any]]] = [
        ("completed", [t for t in results.scored if t.state == "completed"], {"color": blue}),
        ("pruned", [t for t in results.scored if t.state == "pruned"], {"color": blue, "mfc": "w"}),
        ("best", [results.best] if results.best else [], {"color": red, "marker": "*", "ms": 12}),
    ]
    handles: list[Artist] = []
    for label, trials, style in groups:
        if points := [(x_of(t), t.value) for t in trials if x_of(t) is not None]:
            handles += axes.plot(*zip(*points, strict=True), label=label, **_POINTS | style)
    return handles
