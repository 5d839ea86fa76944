"""From a plan to its printed result and exit status, for every command that launches."""

from typing import TYPE_CHECKING

import typer

from ..common.errors import Refused
from .output import confirm_launch, echo, show, show_dry_run

if TYPE_CHECKING:
    from .. import Run, Search, Study
    from ..api.launching import Planned, Prepare
    from ..runs.table_job import TableJobPlan


def launch(
    planned: "Planned",
    *,
    as_json: bool,
    yes: bool,
    dry_run: bool = False,
    detach: bool = False,
) -> None:
    from .. import Run, RunFailed, Search
    from ..api import launching

    if not isinstance(planned, Run | Search):
        if dry_run:
            show_dry_run(planned, as_json)
            return
        confirm_launch(planned, yes)
    try:
        show_result(launching.finish(planned, yes=True, detach=detach), as_json)
    except RunFailed as failure:
        search = failure.run.record.study
        show(Search(search) if search else failure.run, as_json)
        echo(f"error: {failure}", err=True)
        raise typer.Exit(1) from None


def launch_table_job(
    plan: "TableJobPlan", *, as_json: bool, yes: bool, dry_run: bool, detach: bool
) -> None:
    if dry_run:
        show_dry_run(plan, as_json)
        return
    confirm_launch(plan, yes)
    job = plan.submit(yes=True)
    if not detach:
        job.wait()
    show(job, as_json)


def sharding_first(yes: bool) -> "Prepare":
    """Asks before a job that shards the table, as `launch` will before training."""
    from ..api.chaining import sharded_first

    def approve(plan: "TableJobPlan") -> bool:
        confirm_launch(plan, yes)
        return True

    return lambda layer: sharded_first(layer, approve)


def refuse_without_a_job(*, dry_run: bool, detach: bool) -> None:
    if dry_run or detach:
        flag = "--dry-run" if dry_run else "--detach"
        raise Refused(
            "this is for a job on SageMaker", flag, "Add --on sagemaker, or leave it out."
        )


def show_result(result: "Run | Study | Search", as_json: bool) -> None:
    show(result, as_json)
    if result.state == "incomplete":
        raise typer.Exit(1)
