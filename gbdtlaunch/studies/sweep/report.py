"""A study's report: a CSV, plots, and one HTML page that shows them."""

from collections.abc import Sequence

from ...common.page import PAGE, Page
from ...jobs.training.notices import SHARED_CORES
from ...store.layout import CONFIG
from ...store.run_store import RunFiles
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
    files: RunFiles, record: StudyRecord, points: Sequence[Point], recommendation: Recommendation
) -> None:
    from .plots import figures  # matplotlib takes a second to load

    files.write(RESULTS, table.as_csv(points).encode(errors="replace"))
    page = Page(record.id, recommendation.headline, recommendation.why)
    for name, png in page.plots(figures(points, record.loss), _CAPTIONS).items():
        files.write(f"{name}.png", png)
    page.heading("Results")
    page.html(table.as_html(points, record.loss))
    page.notes(
        note for note in record.notices if note != SHARED_CORES and note not in recommendation.why
    )
    page.heading("Machine and config")
    page.paragraph(f"Measured with {record.setting}.")
    write_with_config(page, files, "sweep")


def write_with_config(page: Page, files: RunFiles, command: str) -> None:
    """End a study's page with how to repeat the study, and write it."""
    page.paragraph(
        f"`gbdtlaunch replay {files.id}` runs the study again, "
        f"as does `gbdtlaunch {command} --config` with this file:"
    )
    page.preformatted(files.local_file(CONFIG).read_text())
    files.write(PAGE, page.content())
