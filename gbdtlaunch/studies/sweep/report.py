"""A study's report: a CSV, plots, and one HTML page that shows them."""

from collections.abc import Sequence
from pathlib import Path

from ...common.page import PAGE, Page
from ...jobs.notices import SHARED_CORES
from ...runtime.util.files import write_atomically
from ...store.layout import CONFIG
from . import table
from .points import Point
from .recommendation import Recommendation
from .record import StudyRecord

RESULTS = "results.csv"

_CAPTIONS = {
    "variants": "Each variant's validation loss, and its time at its own best count.",
    "time": "From submitting until the last worker has ended. A bar spans a point's repeats.",
    "speedup": "Against the fewest instances. Only points with a fair time are drawn.",
    "loss": "A level line means that more instances cost no accuracy.",
    "memory": "What each instance must have.",
    "cost": "A level line would mean that speed is free.",
    "phases": "Start-up never divides among instances. Loading and part of training do.",
    "curves": "One line for each point. They coincide where every count trains one model.",
}


def write_report(
    folder: Path, record: StudyRecord, points: Sequence[Point], recommendation: Recommendation
) -> None:
    from .plots import figures  # matplotlib takes a second to load

    write_atomically(folder / RESULTS, table.as_csv(points).encode(errors="replace"))
    page = Page(record.id, recommendation.headline, recommendation.why)
    page.plots(figures(points, record.loss), _CAPTIONS, folder)
    page.heading("Results")
    page.html(table.as_html(points, record.loss))
    page.notes(
        note for note in record.notices if note != SHARED_CORES and note not in recommendation.why
    )
    page.heading("Machine and config")
    page.paragraph(f"Measured with {record.setting}.")
    write_with_config(page, folder, record.id, "sweep")


def write_with_config(page: Page, folder: Path, study: str, command: str) -> None:
    """End a study's page with how to repeat the study, and write it."""
    page.paragraph(
        f"`gbdtlaunch replay {study}` runs the study again, "
        f"as does `gbdtlaunch {command} --config` with this file:"
    )
    page.preformatted((folder / CONFIG).read_text())
    page.write(folder / PAGE)
