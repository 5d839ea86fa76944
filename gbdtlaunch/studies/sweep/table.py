"""A study's results as text, as HTML and as CSV."""

from collections.abc import Sequence

from ...common import text
from ...common.page import note_as_html, table_as_html
from .points import Point, loss_heading

_SHARED, _RESUMED = "*", "+"
_NOTES = {
    _SHARED: "Workers shared cores, so these times are not a cluster's speed.",
    _RESUMED: "Resumed, so these times are left out of the comparison.",
    "~": "Estimated before the sweep. All else is measured.",
}


def _marks(point: Point) -> str:
    return (_SHARED if point.shared_cores else "") + (_RESUMED if point.resumed else "")


def _cells(points: Sequence[Point], loss: str) -> list[list[str]]:
    """The heading, then a row for each point. An empty column is left out."""
    has_factors = any(point.factor > 1 for point in points)

    def row(point: Point) -> dict[str, str]:
        spread = f"{point.fastest_seconds or 0:.1f} to {point.slowest_seconds or 0:.1f} s"
        seconds, memory = point.predicted_seconds, point.predicted_memory_bytes
        return {
            "Variant": point.variant,
            "Factor": str(point.factor) if has_factors else "",
            "Instances": f"{point.instances}{_marks(point):1}",
            "Total": text.seconds(point.total_seconds)
            if point.state == "completed"
            else point.state,
            "Spread": spread if point.repeats > 1 else "",
            "Predicted": f"~{text.seconds(seconds)}" if seconds else "",
            "Start-up": text.seconds(point.startup_seconds),
            "Load": text.seconds(point.load_seconds),
            "Train": text.seconds(point.train_seconds),
            "Speed-up": text.UNKNOWN if point.speedup is None else f"{point.speedup:.2f}x",
            "Efficiency": text.UNKNOWN if point.efficiency is None else f"{point.efficiency:.0%}",
            loss_heading(points, loss): text.score(point.loss),
            "Metric": "" if point.loss_metric == loss else point.loss_metric,
            "Memory": text.size(point.peak_memory_bytes),
            "Predicted memory": f"~{text.size(memory)}" if memory else "",
            "Cost": "" if point.cost_usd is None else text.dollars(point.cost_usd),
        }

    rows = [row(point) for point in points]
    names = [name for name in rows[0] if any(each[name] for each in rows)]
    body = [[each[name] or text.UNKNOWN for name in names] for each in rows]
    return [names, *body]


def _notes(points: Sequence[Point]) -> list[str]:
    used = "".join(map(_marks, points))
    if any(point.predicted_memory_bytes for point in points):
        used += "~"
    return [f"{mark} {note}" for mark, note in _NOTES.items() if mark in used]


def as_text(points: Sequence[Point], loss: str) -> str:
    return "\n".join([text.columns(_cells(points, loss), str.rjust), *_notes(points)])


def as_html(points: Sequence[Point], loss: str) -> str:
    unfair = [row for row, point in enumerate(points) if _marks(point)]
    notes = "".join(map(note_as_html, _notes(points)))
    return table_as_html(_cells(points, loss), unfair) + notes


def as_csv(points: Sequence[Point]) -> str:
    def safe(cell: object) -> object:
        return text.escape_formula(cell) if isinstance(cell, str) else cell

    rows = (map(safe, point.as_row().values()) for point in points)
    return text.as_csv([points[0].as_row(), *rows])
