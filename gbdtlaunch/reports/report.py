"""A Report: the page that was written for a run."""

from typing import TYPE_CHECKING, Any

from ..common import text
from ..common.console import announce
from ..common.page import PAGE
from ..runs.run import Run

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Report(text.ShownAsFacts):
    """What `report()` gives for a run.

    Attributes:
        path: The HTML page, in the run's folder.
        importance: Each column's total gain, largest first. It is empty without a model.
        notices: What the page lacks, and why.
    """

    def __init__(self, run: Run) -> None:
        from .findings import Findings  # loads XGBoost and matplotlib
        from .sections import page_of
        from .summary import headline, summary

        found = Findings(run)
        run.files.write(PAGE, page_of(found).content())
        announce(found.notices)
        self.path = str(run.files.local_file(PAGE))
        self.importance: list[dict[str, Any]] = found.importance
        self.notices = found.notices
        self._run, self._state = run.id, found.status.state
        self._conclusion = f"{headline(found)}. {summary(found)}"
        self._figures = found.curves | found.evaluation.plots

    def figures(self) -> "dict[str, Figure]":
        """The page's plots, by name: a curve for each metric, and those that suit the task."""
        return dict(self._figures)

    def to_dict(self) -> dict[str, Any]:
        """The document that `gbdtlaunch report RUN --json` prints."""
        return {
            "run": self._run,
            "state": self._state,
            "report": self.path,
            "importance": self.importance,
            "notices": self.notices,
        }

    def facts(self) -> dict[str, str]:
        return {"Run": self._run, "Result": self._conclusion, "Report": self.path}

    def __repr__(self) -> str:
        return f"<Report of {self._run}>"
