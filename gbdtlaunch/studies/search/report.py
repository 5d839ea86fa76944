"""A search's report: a CSV of the trials, and one HTML page."""

from functools import partial

from ...common import text
from ...common.page import Page
from ...config.space import spelled
from ...runtime.job import is_maximised
from ...runtime.training.search.sampler import importances
from ...store.run_store import RunFiles
from ..sweep.report import write_with_config
from .plots import figures
from .results import SearchResults

TRIALS = "trials.csv"

_TRIALS_FOR_IMPORTANCE = 8
_HISTORY = "Each trial's best score. A pruned trial was cut short, and might have gone further."
_IMPORTANCE = (
    "Each parameter's share in what sets the best quarter of the trials apart, by Optuna's "
    "PED-ANOVA. It is rough below some 50 trials."
)


def write_report(files: RunFiles, results: SearchResults) -> None:
    record = results.record
    files.write(TRIALS, text.as_csv(results.rows()).encode(errors="replace"))

    page = Page(record.id, results.headline, results.summary)
    page.columns(partial(_overview, page, results), partial(_best_parameters, page, results))
    if folds := results.fold_cells():
        page.heading(f"The {'average' if results.average else 'best trial'}, fold by fold")
        page.table(folds)
    if plots := figures(results):
        page.heading("History, and the effect of each parameter")
        ranges = {name: f"--space {name}={spelled(d)}" for name, d in record.space.items()}
        page.plots(plots, {"history": _HISTORY, **ranges})
    if len(record.space) > 1 and len(results.scored) >= _TRIALS_FOR_IMPORTANCE:
        trials = [trial.model_dump() for trial in results.scored]
        shares = importances(record.space, trials, is_maximised(record.metric, record.maximize))
        page.heading("What mattered most")
        page.bars(list(shares.items()), max(shares.values()))
        page.notes([_IMPORTANCE])
    page.heading("Trials, best first")
    cut_short = [row for row, trial in enumerate(results.ranked()) if trial.state != "completed"]
    page.table(results.cells(), dimmed=cut_short)
    page.notes(results.notices)
    page.heading("Config")
    write_with_config(page, files, "tune")


def _best_parameters(page: Page, results: SearchResults) -> None:
    if results.best and results.best.changes:
        page.heading("The best trial's parameters" if results.average else "The best parameters")
        flags = (f"-p {name}={value}" for name, value in results.best.changes.items())
        page.preformatted(" \\\n".join(flags))


def _overview(page: Page, results: SearchResults) -> None:
    best, status = results.best, results.status
    scores = (best and best.folds) or []
    in_trials = sum(trial.seconds for trial in results.trials)
    facts = {
        "Best run": status.state == "completed" and results.job.id,
        "Folds": not results.record.hold_outs and ", ".join(map(text.score, scores)),
        "Instances": results.job.instances_in_words,
        "Time": f"{text.seconds(status.seconds.total)}; trials add up to {text.seconds(in_trials)}",
        "Cost": status.cost_usd and text.dollars(status.cost_usd),
        "Reason": status.reason,
    }
    page.heading("The search")
    page.facts({name: str(value) for name, value in facts.items() if value})
    if status.state == "completed":
        page.notes([f"`gbdtlaunch report {results.job.id}` describes the best model."])
