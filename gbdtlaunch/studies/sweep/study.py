"""A Study: the runs of one sweep."""

import os
from dataclasses import asdict
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...common.console import announce
from ...common.errors import Error, as_error, as_notice
from ...common.page import PAGE
from ...jobs.record import CONFIG, LAUNCH_LOCK, RUN_RECORD
from ...jobs.status import ENDED
from ...runs.run import Run
from ...store import workspace
from ...store.locks import is_held
from . import report, table
from .points import Point, point_of, with_repeats_merged, with_speedups
from .recommendation import at_largest_factor, recommend
from .record import STOP, STUDY_RECORD, PlannedPoint, StudyRecord

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Study:
    """Runs over a grid of settings. `sweep()` makes one; `Study(id)` opens one."""

    def __init__(self, study: str | os.PathLike[str]) -> None:
        self.folder = workspace.find("studies", os.fspath(study), STUDY_RECORD)
        self.record = StudyRecord.load(self.folder / STUDY_RECORD)
        self._damage_notices: list[str] = []

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def runs(self) -> list[Run]:
        """The runs that have started, in the order of the plan."""
        return [run for _, run in self.planned_runs() if run]

    @property
    def state(self) -> str:
        """running; completed, if every point has; or incomplete, which `resume` completes."""
        states = {run and run.state for _, run in self.planned_runs()}
        if states == {"completed"}:
            return "completed"
        is_running = states - {None, *ENDED} or is_held(self.folder / LAUNCH_LOCK)
        return "running" if is_running else "incomplete"

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each point: the medians of its repeats, and their spread."""
        import pandas as pd

        return pd.DataFrame([point.as_row() for point in self.points()])

    def figures(self) -> "dict[str, Figure]":
        """time, speedup, loss, memory, cost, phases, curves, and variants if they compare."""
        from .plots import figures

        return dict(figures(self.points(), self.record.loss))

    @property
    def recommendation(self) -> dict[str, Any]:
        """`instances` (None with no fair time), `variant` (None unless they compare), `why`."""
        return asdict(recommend(self.points()))

    @property
    def report(self) -> str | None:
        """The path of the HTML page. The CSV and the plots are beside it."""
        page = self.folder / PAGE
        return str(page) if page.exists() else None

    def stop(self) -> None:
        """End every run that is going on, and start no more."""
        (self.folder / STOP).touch()
        runs = self.runs
        for run in runs:
            run.request_stop()
        for run in runs:
            run.follow()

    def to_dict(self) -> dict[str, Any]:
        """The document that `gbdtlaunch sweep --json` prints."""
        return {
            "study": self.id,
            "state": self.state,
            "dataset": self.record.dataset,
            "points": [
                run.to_dict() | {"variant": planned.variant or None}
                for planned, run in self.planned_runs()
                if run
            ],
            "summary": [point.as_row() for point in self.points()],
            "report": self.report,
            "config": str(self.folder / CONFIG),
            "recommendation": self.recommendation,
            "notices": self.record.notices + self._damage_notices,
        }

    def run_folder(self, point: PlannedPoint) -> Path:
        return Path(os.path.normpath(self.folder / point.run))

    def planned_runs(self) -> list[tuple[PlannedPoint, Run | None]]:
        return [(point, self._open_run(point)) for point in self.record.points]

    def _open_run(self, point: PlannedPoint) -> Run | None:
        """None if the point has not started, or its files are damaged, which is announced once."""
        if not ((folder := self.run_folder(point)) / RUN_RECORD).exists():
            return None
        try:
            (run := Run(folder)).monitor.stored_status()
        except (Error, OSError) as error:
            if (notice := as_notice(as_error(error))) not in self._damage_notices:
                self._damage_notices.append(notice)
                announce([notice])
            return None
        return run

    def points(self) -> list[Point]:
        """The rows of results, with repeats merged."""
        runs = [
            point_of(p, (run.record, run.status()) if run else None)
            for p, run in self.planned_runs()
        ]
        return with_speedups(with_repeats_merged(runs))

    def write_report(self) -> None:
        """Write the CSV, the plots and the HTML page into the study's folder."""
        points = self.points()
        report.write_report(self.folder, self.record, points, recommend(points))

    def _recommended_run(self) -> str | None:
        """The id of a completed run of the recommended point, for `predict` and `export`."""
        points = self.points()
        best = recommend(points)
        for point in at_largest_factor(points):
            if (point.instances, point.variant) == (best.instances, best.variant or ""):
                repeats = [run for run in self.runs if run.id in point.run.split()]
                return next((run.id for run in repeats if run.state == "completed"), None)
        return None

    def _conclusion(self) -> str:
        recommendation = recommend(self.points())
        return f"{recommendation.headline}. {recommendation.why}"

    def __str__(self) -> str:
        parts = [table.as_text(self.points(), self.record.loss), self._conclusion()]
        if (state := self.state) != "completed":
            parts.append(f"The study is {state}.")
            if state == "incomplete":
                parts[-1] += f" `gbdtlaunch resume {self.id}` runs the missing points."
        links = {"Run": self._recommended_run(), "Report": self.report}
        parts.append("\n".join(f"{name:<8}{value}" for name, value in links.items() if value))
        return "\n\n".join(filter(None, parts))

    def _repr_html_(self) -> str:
        return (
            f"<p>{escape(self._conclusion())}</p>{table.as_html(self.points(), self.record.loss)}"
        )

    def __repr__(self) -> str:
        return f"Study({self.id!r})"
