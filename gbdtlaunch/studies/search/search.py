"""A Search: the trials of one `tune`, and the best of them."""

import os
from collections.abc import Callable, Sequence
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

from ...common import text
from ...common.console import announce
from ...common.errors import Refused
from ...common.page import PAGE, table_as_html
from ...config.options import gather, spec_of
from ...jobs.status import ENDED, Status
from ...jobs.training.search import Trial, best_of
from ...runs.access import Where, checked
from ...runs.ending import open_store
from ...runs.run import Run, activity
from ...runs.tracking import mlflow_run
from ...store.layout import CONFIG, RUN_RECORD, SEARCH_RECORD
from ...store.run_store import RunFiles
from .record import SearchRecord
from .results import SearchResults

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ...models.predicting.predictions import Predictions
    from .out_of_fold import Wanted

_SHOWN_TRIALS = 10


class Search:
    """A hyperparameter search. `tune()` makes one; `Search(id)` opens one.

    Members that the reference does not list serve the CLI, and may change.
    """

    def __init__(self, search: str | os.PathLike[str] | RunFiles, **where: Unpack[Where]) -> None:
        if not isinstance(search, RunFiles):
            search = open_store(checked(where)).find(search, SEARCH_RECORD)
        self.files, self.record = search, search.load(SEARCH_RECORD, SearchRecord)
        self.run = Run(search.store.find(search.follow(self.record.run).location, RUN_RECORD))
        search.encrypt_with(self.run.record.cluster.kms_key)
        self.predictions: Predictions | None = None  # those that `tune(out=...)` has just written

    @classmethod
    def of(cls, run: Run) -> Self:
        """The search whose trials this run has."""
        assert run.record.study
        if run.files.is_remote or run.record.name:  # then it is under the run's own root
            search = cls(run.files.follow(f"../../studies/{run.record.study}"))
        else:
            search = cls(open_store().find(run.record.study, SEARCH_RECORD))
        search.run = run
        return search

    @property
    def reused(self) -> bool:
        """Whether the command that gave this handle found the search under its name."""
        return self.run.reused

    @property
    def folder(self) -> Path:
        return self.files.fetch()

    @property
    def status_notices(self) -> list[str]:
        """What `gbdtlaunch status` warns of."""
        return []

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def state(self) -> str:
        """running; completed; or incomplete, which `resume` completes."""
        return _state_of(self.run.status())

    @property
    def trials(self) -> list[dict[str, Any]]:
        """The ended trials, by number: their `params`, `value`, `state`, `rounds`, `seconds`."""
        return [trial.model_dump() for trial in self._results().trials]

    @property
    def best(self) -> Run | None:
        """The Run that has the search's model, once the search has completed."""
        return self.run if self.state == "completed" else None

    @property
    def best_params(self) -> dict[str, Any] | None:
        """The values of the searched parameters in the best trial so far."""
        best = self._results().best
        return dict(best.params) if best else None

    @property
    def average(self) -> dict[str, Any] | None:
        """If the model averages several trials: its `value`, `folds` and `members`."""
        return self._results().average_to_dict()

    @property
    def fold_scores(self) -> list[dict[str, Any]]:
        """Each `fold`'s `train` and `validation` rows, and the `score` of the chosen model."""
        return self._results().fold_scores()

    def out_of_fold(
        self,
        data: Any = None,
        *,
        out: str | os.PathLike[str] | None = None,
        carry: str | int | Sequence[str | int] | None = None,
        steps: Sequence[Callable[[Any], Any]] | None = None,
        objective_function: str | Callable[..., Any] | None = None,
    ) -> "Predictions":
        """Predict each held-out row with the search's model, trained without the row's fold.

        Args:
            data: The search's table. It is needed only if that was a frame, or has moved.
            out: A CSV or .parquet file. Without one, the predictions stay in memory.
            carry: Columns to copy through, such as an id or the label.
            steps: The search's Python steps.
            objective_function: The search's own loss, as the folds' models are trained again.
        """
        from .out_of_fold import Wanted  # loads XGBoost

        spec = spec_of(gather({"source": data, "steps": steps, "config": []}))
        return self.predict_folds(
            Wanted.of(out, carry, spec.data, spec.cluster, objective_function)
        )

    def predict_folds(self, wanted: "Wanted") -> "Predictions":
        from .out_of_fold import predict_out_of_fold

        if not self.record.folds:
            raise Refused("the search has no folds", self.id, "Search with --folds 5.")
        if self.state != "completed":
            raise Refused(f"the search is {self.state}", self.id, "Resume it, or wait for it.")
        return predict_out_of_fold(self.files, self.run, wanted)

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each trial, and a column for each parameter."""
        import pandas as pd

        heading, *rows = self._results().rows()
        return pd.DataFrame(rows, columns=heading)

    def figures(self) -> "dict[str, Figure]":
        """The plots by name: `history`, and one for the effect of each parameter."""
        from .plots import figures

        return dict(figures(self._results()))

    @property
    def report(self) -> str | None:
        """The path of the HTML page. trials.csv is beside it."""
        return str(self.folder / PAGE) if self.files.exists(PAGE) else None

    def wait(self) -> Self:
        """Block until the search ends, and raise RunFailed unless it completed."""
        record = self.run.record

        def progress_of(status: Status) -> tuple[int, str]:
            results = self._results(status)
            label = results.progress if results.trials else activity(status, record)
            return len(results.trials), label

        status = self.run.follow_as("Starting", record.trials or 1, progress_of)
        self.write_report()
        announce(self._results(status).trial_notices)
        self.run.wait()
        return self

    def log_to_mlflow(self) -> None:
        """If the search was given --mlflow and has ended, log what the server still lacks."""
        self.run.log_to_mlflow()

    def stop(self) -> None:
        """End the search. The trials that have ended are kept."""
        self.run.stop()

    def to_dict(self) -> dict[str, Any]:
        """The document that `gbdtlaunch tune --json` prints."""
        status = self.run.status()
        results, state = self._results(status), _state_of(status)
        return {
            "study": self.id,
            "owner": self.record.owner,
            "name": self.run.record.name,
            "reused": self.reused,
            "state": state,
            "reason": status.reason,
            "run": self.run.id,
            "dataset": self.run.record.dataset,
            "metric": self.record.metric,
            "space": self.record.space,
            "folds": self.record.folds,
            "fold_scores": results.fold_scores(),
            "predictions": self.predictions and self.predictions.to_dict(),
            "trials": [trial.model_dump() for trial in results.trials],
            "best_trial": results.best and results.best.number,
            "average": results.average_to_dict(),
            "best": self.run.to_dict() if state == "completed" else None,
            "cost_usd": status.cost_usd,
            "report": self.report,
            "config": str(self.files.local_file(CONFIG)),
            "mlflow_run": mlflow_run(self.run.files, self.run.record.cluster),
            "notices": results.notices,
        }

    def _results(self, status: Status | None = None) -> SearchResults:
        status = status or self.run.status()
        by_number = {trial.number: trial for trial in self.record.trials}
        if status.state == "completed":  # the job has run again any that its checkpoint lacked
            by_number.clear()
        by_number |= {fields["number"]: Trial(**fields) for fields in status.trials}
        trials = [by_number[number] for number in sorted(by_number)]
        best = best_of(trials, self.record.metric, self.record.maximize)
        return SearchResults(self.record, self.run.record, status, trials, best)

    def save_trials(self) -> None:
        self.record = self.record.model_copy(update={"trials": (*self._results().trials,)})
        self.files.save(SEARCH_RECORD, self.record)

    def write_report(self) -> None:
        """Write the trials, their CSV and the HTML page into the search's folder."""
        from .report import write_report

        self.save_trials()
        write_report(self.files, self._results())

    def _closing_facts(self, results: SearchResults) -> dict[str, str]:
        state, status = _state_of(results.status), results.status
        facts = {
            "Search": f"{self.id} ({state})",
            "Reason": status.reason,
            "Next": state == "incomplete" and f"gbdtlaunch resume {self.id}",
            "Best run": state == "completed" and self.run.id,
            "Model": status.model,
            **(self.predictions.facts() if self.predictions else {}),
            "Cost": status.cost_usd and text.dollars(status.cost_usd),
            "Report": self.report,
            "MLflow run": mlflow_run(self.run.files, self.run.record.cluster),
        }
        return {name: str(value) for name, value in facts.items() if value}

    def __str__(self) -> str:
        results = self._results()
        table = text.columns(results.cells(_SHOWN_TRIALS)) if results.trials else ""
        facts = text.facts_as_text(self._closing_facts(results))
        folds = text.columns(cells) if (cells := results.fold_cells()) else ""
        verdict = f"{results.headline}. {results.summary}"
        return "\n\n".join(filter(None, [table, verdict, folds, facts]))

    def _repr_html_(self) -> str:
        results = self._results()
        return (
            f"<p><b>{escape(results.headline)}.</b> {escape(results.summary)}</p>"
            + table_as_html(results.cells(_SHOWN_TRIALS))
            + (table_as_html(cells) if (cells := results.fold_cells()) else "")
            + text.facts_as_html(self._closing_facts(results))
        )

    def __repr__(self) -> str:
        return f"Search({self.id!r})"


def _state_of(status: Status) -> str:
    if status.state not in ENDED:
        return "running"
    return "completed" if status.state == "completed" else "incomplete"
