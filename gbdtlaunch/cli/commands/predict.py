from functools import partial
from typing import Annotated, Any

import typer

from ..arguments import Detach, DryRun, Json, Yes
from ..launch import asking, job_switches, launch
from ..output import show


def predict(
    model: Annotated[str, typer.Argument(metavar="RUN|MODEL", help="A run's id or a model file.")],
    data: Annotated[list[str], typer.Argument(metavar="DATA", help="A table, labelled or not.")],
    out: Annotated[
        str,
        typer.Option(
            metavar="FILE|DIR/",
            help="A CSV or .parquet file, or a folder/ for parts, here or in s3://.",
        ),
    ],
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the predictions in that folder.")
    ] = False,
    carry: Annotated[
        list[str] | None,
        typer.Option(metavar="COLS", help="Columns to copy through, such as an id. Repeatable."),
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(metavar="P", help="The probability to decide at, in place of the model's."),
    ] = None,
    contributions: Annotated[
        bool, typer.Option("--contributions", help="Add the SHAP values of each column.")
    ] = False,
    expert: Annotated[
        int | None, typer.Option(metavar="K", help="Score with this one of the experts, from 0.")
    ] = None,
    fail_on_drift: Annotated[
        bool,
        typer.Option("--fail-on-drift", help="Exit with 3 if the table has drifted from training."),
    ] = False,
    detach: Detach = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Predict from a raw table, in its own labels. With labels present, print the score."""
    from ...api import predicting, table_jobs, unloading
    from ...backends.executors import runs_as_job
    from ...common.errors import Refused
    from ...models.predicting.drift_report import Drift
    from ...runs.ending import open_store

    asked: dict[str, Any] = {"carry": ",".join(carry) if carry else None}
    asked |= {"threshold": threshold, "contributions": contributions}
    if not dry_run:
        check = partial(table_jobs.check_predict, model, out, expert, overwrite, asked)
        data, options = unloading.for_scoring([model], data, options, asking(yes), check)
    spec = table_jobs.predict_spec(data, options)
    if runs_as_job(spec.cluster):
        store = open_store(options)
        if fail_on_drift:
            if detach:
                cause = "--fail-on-drift must wait for the job's result"
                raise Refused(cause, "--detach", "Leave out one of the two.")
            table_jobs.check_has_profile(model, store)
        plan = table_jobs.plan_predict(model, spec, out, expert, overwrite, asked, store)
        job = launch(plan, as_json=as_json, yes=yes, dry_run=dry_run, detach=detach)
        if fail_on_drift and job:
            Drift.from_dict(job.result).check()
        return
    table_jobs.check_runs_as_job(spec, job_switches(dry_run=dry_run, detach=detach))
    options |= asked | {"out": out, "overwrite": overwrite, "expert": expert}
    show(predicting.predict(model, data, fail_on_drift=fail_on_drift, **options), as_json)
