"""Time, loss and memory against instances, one line for each factor."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.typing import LineStyleType

from .points import Point

Measure = Callable[[Point], float | None]

_SHARED_LINE: LineStyleType = ":"
# Equal losses should look level, not have their rounding errors fill the plot.
_LEAST_LOSS_RANGE = 0.05


def figures(points: Sequence[Point], loss: str) -> dict[str, Figure]:
    plots = {
        "time": _plot(points, lambda point: point.total_seconds, "Total time", "seconds"),
        "loss": _plot(points, lambda point: point.loss, "Loss", loss),
        "memory": _plot(points, _mebibytes, "Peak memory of the worst worker", "MiB"),
    }
    time, losses, memory = (figure.axes[0] for figure in plots.values())
    for axes in (time, memory):
        axes.set_ylim(0, axes.get_ylim()[1] * 1.08)
    if measured := [point.loss for point in points if point.loss is not None]:
        low, high = min(measured), max(measured)
        margin = max(0.15 * (high - low), _LEAST_LOSS_RANGE * abs(high)) or 1
        losses.set_ylim(low - margin, high + margin)
    losses.ticklabel_format(axis="y", useOffset=False)
    return plots


def _mebibytes(point: Point) -> float | None:
    return None if point.peak_memory_bytes is None else point.peak_memory_bytes / 2**20


def _plot(points: Sequence[Point], measure: Measure, title: str, unit: str) -> Figure:
    figure = Figure(figsize=(6, 4), dpi=130, layout="constrained")
    axes = figure.subplots()
    legend = []
    for number, factor in enumerate(sorted({point.factor for point in points})):
        colour = f"C{number}"
        _line(axes, [point for point in points if point.factor == factor], measure, colour)
        legend.append(Line2D([], [], color=colour, marker="o", label=f"factor {factor}"))
    if any(point.shared_cores for point in points):
        label = "shared cores: not a cluster's speed"
        legend.append(
            Line2D([], [], color="grey", marker="o", mfc="white", ls=_SHARED_LINE, label=label)
        )

    counts = sorted({point.instances for point in points})
    axes.set_xscale("log", base=2)
    axes.set_xticks(counts, map(str, counts))
    axes.set_xlim(counts[0] / 1.2, counts[-1] * 1.2)
    axes.minorticks_off()
    axes.set(xlabel="instances", ylabel=unit)
    axes.set_title(title, loc="left", fontweight="bold")
    axes.grid(axis="y", alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(handles=legend, loc="outside lower center", ncols=3, frameon=False)
    return figure


def _line(axes: Axes, points: Sequence[Point], measure: Measure, colour: str) -> None:
    drawn = [(point, value) for point in points if (value := measure(point)) is not None]
    for (left, y1), (right, y2) in pairwise(drawn):
        style = _SHARED_LINE if right.shared_cores else "-"
        axes.plot([left.instances, right.instances], [y1, y2], color=colour, linestyle=style)
    for point, value in drawn:
        face = "white" if point.shared_cores else colour
        axes.plot(point.instances, value, "o", color=colour, markerfacecolor=face)
