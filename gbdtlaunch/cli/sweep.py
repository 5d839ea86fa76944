from typing import TYPE_CHECKING, Annotated, Any

import typer

from .options import DATA, JOB, Data, DryRun, Json, Yes, taking
from .output import confirm_launch, show, show_dry_run

if TYPE_CHECKING:
    from .. import Study


@taking(JOB, DATA)
def sweep(
    instances: Annotated[str, typer.Option(metavar="1,2,4,8", help="The instance counts to try.")],
    data: Data = None,
    factors: Annotated[
        str | None, typer.Option(metavar="1,2,4,8", help="Scale factors: copies of the rows.")
    ] = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Train at several instance counts, and compare time, loss and memory."""
    from .. import verbs

    plan = verbs.plan_sweep(data, instances, factors, options)
    if dry_run:
        show_dry_run(plan, plan._plans, as_json)
    else:
        confirm_launch(plan, yes)
        show_study(plan.run(yes=True), as_json)


def show_study(study: "Study", as_json: bool) -> None:
    show(study, as_json)
    if any(run.state != "completed" for run in study.runs):
        raise typer.Exit(1)
