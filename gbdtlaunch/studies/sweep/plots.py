"""A study's plots. A comparable time is a solid dot, any other hollow, and an estimate a cross."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from ...common.plotting import Plot, escape_math, new_plot, series_style
from ...common.text import count, score, seconds
from .points import Point, loss_heading
from .recommendation import Variant, at_largest_factor, completed_variants, recommend
from .scoring import why_incomparable

Measure = Callable[[Point], float | None]

# Equal losses should look level, not have their rounding errors fill the plot.
_MIN_LOSS_RANGE = 0.05
_MIB = 2**20


def figures(points: Sequence[Point], loss: str) -> dict[str, Plot]:
    compared, loss = _compared_variants(points), loss_heading(points, loss)
    variants = {"variants": _variants(compared, recommend(points).variant)} if compared else {}
    return variants | {
        "time": _time(points),
        "speedup": _speedup(points),
        "loss": _loss(points, loss),
        "memory": _against_instances(
            points,
            "Peak memory of the worst worker",
            "MiB",
            lambda point: point.peak_memory_bytes and point.peak_memory_bytes / _MIB,
            lambda point: point.predicted_memory_bytes and point.predicted_memory_bytes / _MIB,
        ),
        "cost": _cost(points),
        "phases": _phases(points),
        "curves": _curves(points, loss),
    }


def _compared_variants(points: Sequence[Point]) -> list[Variant]:
    """The variants, best first. Empty unless several have comparable validation losses."""
    variants = [v for v in completed_variants(at_largest_factor(points)) if v.loss is not None]
    scorings = [variant.scoring for variant in variants]
    if len(variants) < 2 or not scorings[0].is_validated or why_incomparable(scorings):
        return []
    return sorted(variants, key=lambda v: v.loss or 0, reverse=scorings[0].is_maximised)


def _variants(variants: Sequence[Variant], chosen: str | None) -> Plot:
    plot, axes = new_plot("Variants, best first", variants[0].scoring.metric, "")
    for row, variant in enumerate(variants):
        colour = "black" if variant.name == chosen else "grey"
        label = score(variant.loss)
        if choice := variant.choice:
            label += f", {seconds(choice.comparable_seconds)} on {choice.instances}"
        axes.plot(variant.loss or 0, row, "o", color=colour)
        axes.annotate(
            label,
            (1, row),
            xycoords=axes.get_yaxis_transform(),
            xytext=(4, 0),
            textcoords="offset points",
            va="center",
            fontsize=8,
            fontweight="bold" if variant.name == chosen else "normal",
        )
    names = [escape_math(variant.name).replace(", ", ",\n") for variant in variants]
    plot.set_figheight(max(3.3, 1 + 0.18 * sum(name.count("\n") + 1.5 for name in names)))
    axes.set_yticks(range(len(variants)), names, fontsize=8)
    axes.set(xlim=_loss_range([v.loss or 0 for v in variants]), ylim=(len(variants) - 0.5, -0.5))
    axes.xaxis.set_major_locator(MaxNLocator(4))
    return plot


def _loss_range(losses: Sequence[float]) -> tuple[float, float]:
    low, high = min(losses), max(losses)
    margin = max(0.15 * (high - low), _MIN_LOSS_RANGE * abs(high)) or 1
    return low - margin, high + margin


def _time(points: Sequence[Point]) -> Plot:
    return _against_instances(
        points,
        "Total time",
        "seconds",
        lambda point: point.total_seconds,
        lambda point: point.predicted_seconds,
        with_spread=True,
    )


def _speedup(points: Sequence[Point]) -> Plot:
    counts = sorted({point.instances for point in points})
    fewest = min((point.instances for point in points if point.speedup), default=counts[0])
    steps = [counts[0] * (counts[-1] / counts[0]) ** (step / 32) for step in range(33)]
    ideal = Line2D(steps, [step / fewest for step in steps], color="grey", ls="--", label="ideal")
    return _against_instances(points, "Speed-up", "times as fast", lambda p: p.speedup, guide=ideal)


def _loss(points: Sequence[Point], loss: str) -> Plot:
    plot = _against_instances(points, "Loss", loss, lambda point: point.loss)
    if measured := [point.loss for point in points if point.loss is not None]:
        plot.axes[0].set_ylim(_loss_range(measured))
    plot.axes[0].ticklabel_format(axis="y", useOffset=False)
    return plot


def _cost(points: Sequence[Point]) -> Plot:
    if any(point.cost_usd is not None for point in points):
        return _against_instances(points, "Cost", "US dollars", lambda point: point.cost_usd)
    return _against_instances(
        points,
        "Cost in machine time",
        "instance-seconds",
        lambda point: point.total_seconds and point.total_seconds * point.instances,
    )


def _series(points: Sequence[Point]) -> dict[str, list[Point]]:
    has_factors = any(point.factor > 1 for point in points)
    series: dict[str, list[Point]] = {}
    metrics = {point.variant: point.loss_metric for point in points if point.loss_metric}
    for point in points:
        factor = f"factor {point.factor}" if has_factors else ""
        name = ", ".join(filter(None, [point.variant, factor]))
        if len(set(metrics.values())) > 1 and point.variant in metrics:  # they share one axis
            name += f" ({metrics[point.variant]})"
        series.setdefault(name, []).append(point)
    return series


def _against_instances(
    points: Sequence[Point],
    title: str,
    unit: str,
    measure: Measure,
    estimate: Measure = lambda point: None,
    guide: Line2D | None = None,
    with_spread: bool = False,
) -> Plot:
    plot, axes = new_plot(title, "instances", unit)
    legend: list[Artist] = []
    for number, (name, series) in enumerate(_series(points).items()):
        colour, marker = series_style(number)
        _line(axes, series, measure, colour, marker)
        legend.append(Line2D([], [], color=colour, marker=marker, label=name or "measured"))
        for point in series:
            if (value := estimate(point)) is not None:
                axes.plot(point.instances * 1.06, value, "x", color=colour, alpha=0.7)
            if with_spread and point.fastest_seconds and point.slowest_seconds:
                axes.vlines(point.instances, point.fastest_seconds, point.slowest_seconds, colour)
    drawn = [point for point in points if measure(point) is not None]
    causes = {
        "shared cores": any(p.shared_cores for p in drawn),
        "resumed": any(p.resumed for p in drawn),
    }
    if label := " or ".join(cause for cause, applies in causes.items() if applies):
        legend.append(Line2D([], [], color="grey", marker="o", mfc="white", ls=":", label=label))
    if any(map(estimate, points)):
        legend.append(Line2D([], [], color="grey", marker="x", ls="", label="estimated"))
    if guide:
        legend.append(axes.add_line(guide))
        axes.autoscale_view()

    counts = sorted({point.instances for point in points})
    axes.set_xscale("log", base=2)
    axes.set_xticks(counts, map(str, counts))
    axes.set(xlim=(counts[0] / 1.2, counts[-1] * 1.2), ylim=(0, axes.get_ylim()[1] * 1.08))
    axes.minorticks_off()
    plot.add_legend(legend)
    return plot


def _line(axes: Axes, points: Sequence[Point], measure: Measure, colour: str, marker: str) -> None:
    drawn = [(point, value) for point in points if (value := measure(point)) is not None]
    for (left, y1), (right, y2) in pairwise(drawn):
        style = "-" if left.comparable_seconds and right.comparable_seconds else ":"
        axes.plot([left.instances, right.instances], [y1, y2], color=colour, linestyle=style)
    for point, value in drawn:
        face = colour if point.comparable_seconds else "white"
        axes.plot(point.instances, value, marker, color=colour, markerfacecolor=face, zorder=3)


def _timed(points: Sequence[Point]) -> list[tuple[str, Point]]:
    series = _series(points).items()
    return [(name, point) for name, each in series for point in each if point.total_seconds]


def _phases(points: Sequence[Point]) -> Plot:
    plot, axes = new_plot("Where the time went", "seconds", "")
    timed = _timed(points)
    plot.set_figheight(max(3.3, 1 + 0.2 * len(timed)))
    ends, legend = [0.0] * len(timed), []
    for number, phase in enumerate(("startup", "load", "train")):
        widths = [getattr(point, f"{phase}_seconds") or 0 for _, point in timed]
        bars = axes.barh(
            range(len(timed)), widths, left=ends, color=series_style(number)[0], edgecolor="white"
        )
        for bar, (_, point) in zip(bars, timed, strict=True):
            bar.set_hatch("" if point.comparable_seconds else "////")
        ends = [end + width for end, width in zip(ends, widths, strict=True)]
        legend.append(
            Patch(color=series_style(number)[0], label=phase.replace("startup", "start-up"))
        )
    if not all(point.comparable_seconds for _, point in timed):
        legend.append(
            Patch(facecolor="grey", edgecolor="white", hatch="////", label="no fair time")
        )
    names = [
        f"{name}, on {p.instances}" if name else count(p.instances, "instance") for name, p in timed
    ]
    axes.set_yticks(range(len(timed)), map(escape_math, names), fontsize=8)
    axes.invert_yaxis()
    axes.grid(axis="y", visible=False)
    plot.add_legend(legend)
    return plot


def _curves(points: Sequence[Point], loss: str) -> Plot:
    """Plot each point's learning curve. Curves coincide if the counts train the same model."""
    plot, axes = new_plot("Learning curves", "round", loss)
    legend = []
    for number, (name, series) in enumerate(_series(points).items()):
        colour, marker = series_style(number)
        for point in series:
            scores = [
                float("nan") if s is None else s for s in point.history.get(point.loss_metric, [])
            ]
            rounds, every = range(1, len(scores) + 1), max(1, len(scores) // 6)
            axes.plot(rounds, scores, color=colour, lw=1.2, marker=marker, ms=4, markevery=every)
        legend.append(Line2D([], [], color=colour, marker=marker, ms=4, label=name or "each count"))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    plot.add_legend(legend)
    return plot
