"""A Study: the runs of one sweep."""

import os
from dataclasses import asdict
from html import escape
from pathlib import Path
from typing import Any

from .. import text
from ..runs.record import RUN_RECORD
from ..runs.run import Run
from ..storage import workspace
from . import report, table
from .points import Point, point_of, recommend, with_speedups
from .record import STOP, STUDY_RECORD, StudyRecord


class Study:
    """Runs over instance counts and scale factors. `sweep()` makes one; `Study(id)` opens one."""

    def __init__(self, study: str | os.PathLike[str]) -> None:
        self._folder = workspace.find("studies", os.fspath(study), STUDY_RECORD)
        self._record = StudyRecord.load(self._folder / STUDY_RECORD)

    @property
    def id(self) -> str:
        return self._record.id

    @property
    def runs(self) -> list[Run]:
        """The runs that have been started, by factor and then by instances."""
        folders = [os.path.normpath(self._folder / point.run) for point in self._record.points]
        return [Run(folder) for folder in folders if Path(folder, RUN_RECORD).exists()]

    @property
    def recommendation(self) -> dict[str, Any]:
        """`instances` (None if no point could be timed fairly) and `why`."""
        return asdict(recommend(self._points()))

    @property
    def report(self) -> str | None:
        """The path of the HTML page. The CSV and the plots are beside it."""
        page = self._folder / report.PAGE
        return str(page) if page.exists() else None

    def stop(self) -> None:
        """End every run that is going on, and start no more."""
        (self._folder / STOP).touch()
        runs = self.runs
        for run in runs:
            run._ask_to_stop()
        for run in runs:
            run._follow()

    def to_dict(self) -> dict[str, Any]:
        """The document that `gbdtlaunch sweep --json` prints."""
        return {
            "study": self.id,
            "dataset": self._record.dataset,
            "points": [run.to_dict() for run in self.runs],
            "report": self.report,
            "recommendation": self.recommendation,
            "notices": list(self._record.notices),
        }

    def _points(self) -> list[Point]:
        return with_speedups([point_of(run._record, run._status()) for run in self.runs])

    def _write_report(self) -> None:
        if points := self._points():
            report.write_report(self._folder, self._record, points, recommend(points))

    def _verdict(self) -> str:
        advice = recommend(self._points())
        return f"{report.headline(advice)}. {advice.why}"

    def __str__(self) -> str:
        parts = [table.as_text(self._points(), self._record.loss), self._verdict()]
        if self.report:
            beside = ", ".join([report.RESULTS, *(f"{name}.png" for name in report.PLOTS)])
            parts.append(text.facts_as_text({"Report": self.report, "Beside it": beside}))
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        return f"<p>{escape(self._verdict())}</p>{table.as_html(self._points(), self._record.loss)}"

    def __repr__(self) -> str:
        return f"Study({self.id!r})"
