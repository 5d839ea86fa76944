"""The files that a study leaves: its CSV, its plots, and one page that shows them."""

import base64
import io
from collections.abc import Sequence
from html import escape
from pathlib import Path

from ..text import count
from ..worker.files import write_atomically
from . import table
from .points import Point, Recommendation
from .record import StudyRecord

PAGE = "report.html"
RESULTS = "results.csv"
PLOTS = ("time", "loss", "memory")

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
.table { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .8rem; text-align: right; white-space: nowrap }
tr { border-bottom: 1px solid #ddd }
.plots { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(22rem, 100%), 1fr)) }
img { width: 100% }
footer { color: #555; overflow-wrap: anywhere }
"""


def headline(advice: Recommendation) -> str:
    return f"Use {count(advice.instances, 'instance')}" if advice.instances else "No recommendation"


def write_report(
    folder: Path, record: StudyRecord, points: Sequence[Point], advice: Recommendation
) -> None:
    from .plots import figures  # matplotlib takes a second to load

    write_atomically(folder / RESULTS, table.as_csv(points, record.loss).encode())
    images = []
    for name, figure in figures(points, record.loss).items():
        figure.savefig(png := io.BytesIO(), format="png")
        write_atomically(folder / f"{name}.png", png.getvalue())
        source = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
        images.append(f'<img alt="{name} against instances" src="{source}">')

    setting = f"Measured on {record.dataset}, with {record.setting}. Memory is the worst worker's."
    page = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(record.id)}</title>
<style>{_STYLE}</style>
<h1>{headline(advice)}</h1>
<p>{escape(advice.why)}</p>
<div class="plots">{"".join(images)}</div>
<div class="table">{table.as_html(points, record.loss)}</div>
<footer>{"".join(f"<p>{escape(note)}</p>" for note in [setting, *record.notices])}</footer>
</html>
"""
    write_atomically(folder / PAGE, page.encode(errors="replace"))
