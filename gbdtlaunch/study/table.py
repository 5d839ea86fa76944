"""A study's results as text, as HTML and as CSV."""

import csv
import io
from collections.abc import Sequence
from dataclasses import astuple, fields
from html import escape

from .. import text
from .points import Point

SHARED_MARK = "*"
_SHARED_NOTE = f"{SHARED_MARK} Workers shared cores, so these times are not a cluster's speed."


def _cells(points: Sequence[Point], loss: str) -> list[list[str]]:
    """The heading, then a row for each point."""
    rows = [
        [
            str(point.factor),
            str(point.instances) + (SHARED_MARK if point.shared_cores else " "),
            text.seconds(point.total_seconds) if point.state == "completed" else point.state,
            *map(text.seconds, (point.startup_seconds, point.load_seconds, point.train_seconds)),
            text.UNKNOWN if point.speedup is None else f"{point.speedup:.2f}x",
            text.UNKNOWN if point.efficiency is None else f"{point.efficiency:.0%}",
            text.score(point.loss),
            text.size(point.peak_memory_bytes),
            text.dollars(point.cost_usd),
        ]
        for point in points
    ]
    times = ["Total", "Start-up", "Load", "Train", "Speed-up", "Efficiency"]
    table = [["Factor", "Instances", *times, loss, "Memory", "Cost"], *rows]
    first = 0 if any(point.factor > 1 for point in points) else 1
    last = None if any(point.cost_usd is not None for point in points) else -1
    return [row[first:last] for row in table]


def _notes(points: Sequence[Point]) -> list[str]:
    return [_SHARED_NOTE] if any(point.shared_cores for point in points) else []


def as_text(points: Sequence[Point], loss: str) -> str:
    return "\n".join([text.columns(_cells(points, loss), str.rjust), *_notes(points)])


def as_html(points: Sequence[Point], loss: str) -> str:
    def line(cells: list[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    heading, *rows = _cells(points, loss)
    table = line(heading, "th") + "".join(line(row, "td") for row in rows)
    return f"<table>{table}</table>" + "".join(f"<p>{escape(n)}</p>" for n in _notes(points))


def as_csv(points: Sequence[Point], loss: str) -> str:
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow([*(field.name for field in fields(Point)), "loss_metric"])
    writer.writerows([*astuple(point), loss] for point in points)
    return output.getvalue()
