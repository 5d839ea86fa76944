"""A Study: the runs of one sweep."""

import os
from dataclasses import asdict
from html import escape
from typing import TYPE_CHECKING, Any, Unpack

from ...common.console import announce
from ...common.errors import Error, as_error, as_notice
from ...common.page import PAGE
from ...config.spec import ClusterSpec
from ...jobs.status import ENDED
from ...runs.access import Where, checked
from ...runs.ending import open_store
from ...runs.run import Run
from ...runs.tracking import Ended, catch_up, mlflow_run
from ...store.layout import CONFIG, LAUNCH_LOCK, STUDY_RECORD
from ...store.run_store import RunFiles
from . import report, table
from .points import Point, point_of, with_repeats_merged, with_speedups
from .recommendation import at_largest_factor, recommend
from .record import STOP, PlannedPoint, StudyRecord

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Study:
    """Runs over a grid of settings. `sweep()` makes one; `Study(id)` opens one."""

    reused = False  # whether the command that gave this handle found the study under its name

    def __init__(self, study: str | os.PathLike[str] | RunFiles, **where: Unpack[Where]) -> None:
        if not isinstance(study, RunFiles):
            study = open_store(checked(where)).find(study, STUDY_RECORD)
        self.files, self.record = study, study.load(STUDY_RECORD, StudyRecord)
        for point in self.record.points[:1]:
            study.encrypt_with(point.config.get("cluster", {}).get("kms_key"))
        self._damage_notices: list[str] = []

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def tracking(self) -> ClusterSpec:
        """The options `mlflow` and `experiment`, which all the points share."""
        saved = self.record.points[0].config.get("cluster", {}) if self.record.points else {}
        return ClusterSpec(mlflow=saved.get("mlflow"), experiment=saved.get("experiment"))

    @property
    def runs(self) -> list[Run]:
        """The runs that have started, in the order of the plan."""
        return [run for _, run in self.planned_runs() if run]

    @property
    def state(self) -> str:
        """running, completed (every point is), or incomplete (`resume` runs the rest)."""
        states = {run and run.state for _, run in self.planned_runs()}
        if states == {"completed"}:
            return "completed"
        is_running = states - {None, *ENDED} or self.files.is_leased(LAUNCH_LOCK)
        return "running" if is_running else "incomplete"

    @property
    def status_notices(self) -> list[str]:
        """What `gbdtlaunch status` warns of. Damaged runs are announced as they are opened."""
        return []

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each point: the medians of its repeats, and their spread."""
        import pandas as pd

        return pd.DataFrame([point.as_row() for point in self.points()])

    def figures(self) -> "dict[str, Figure]":
        """The plots by name: time, speedup, loss, memory, cost, phases, curves and variants."""
        from .plots import figures

        return dict(figures(self.points(), self.record.loss))

    @property
    def recommendation(self) -> dict[str, Any]:
        """The recommended `instances` and `variant`, and `why`.

        `instances` is None if no point has a fair time, and `variant` is None unless the
        variants' losses can be compared.
        """
        return asdict(recommend(self.points()))

    @property
    def report(self) -> str | None:
        """The path of the HTML page. The CSV and the plots are beside it."""
        return str(self.files.fetch() / PAGE) if self.files.exists(PAGE) else None

    def stop(self) -> None:
        """End every run that is going on, and start no more."""
        self.files.write(STOP, b"")
        runs = self.runs
        for run in runs:
            run.request_stop()
        for run in runs:
            run.follow()

    def log_to_mlflow(self) -> None:
        """If the sweep was given --mlflow and is not running, log what the server still lacks."""
        if self.tracking.mlflow and self.state != "running" and (ended := self.ended_runs()):
            catch_up(self.files, ended, self.id)

    def ended_runs(self) -> Ended:
        statuses = [(run.status(), run) for run in self.runs]
        return [(run.record, status) for status, run in statuses if status.state in ENDED]

    def to_dict(self) -> dict[str, Any]:
        """The document that `gbdtlaunch sweep --json` prints."""
        return {
            "study": self.id,
            "owner": self.record.owner,
            "name": self.record.name,
            "reused": self.reused,
            "state": self.state,
            "dataset": self.record.dataset,
            "points": [
                run.to_dict() | {"variant": planned.variant or None}
                for planned, run in self.planned_runs()
                if run
            ],
            "summary": [point.as_row() for point in self.points()],
            "report": self.report,
            "config": str(self.files.local_file(CONFIG)),
            "recommendation": self.recommendation,
            "mlflow_run": mlflow_run(self.files, self.tracking),
            "notices": self.record.notices + self._damage_notices,
        }

    def planned_runs(self) -> list[tuple[PlannedPoint, Run | None]]:
        return [(point, self._open_run(point)) for point in self.record.points]

    def _open_run(self, point: PlannedPoint) -> Run | None:
        """The point's run, or None if it has not started or is damaged. Damage is reported once."""
        if not (files := self.files.follow(point.run)).record_name:
            return None
        try:
            (run := Run(files)).stored_status()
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
        """Store the CSV, the plots and the HTML page with the study."""
        points = self.points()
        report.write_report(self.files, self.record, points, recommend(points))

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
        links["MLflow"] = mlflow_run(self.files, self.tracking)
        parts.append("\n".join(f"{name:<8}{value}" for name, value in links.items() if value))
        return "\n\n".join(filter(None, parts))

    def _repr_html_(self) -> str:
        return (
            f"<p>{escape(self._conclusion())}</p>{table.as_html(self.points(), self.record.loss)}"
        )

    def __repr__(self) -> str:
        return f"Study({self.id!r})"
