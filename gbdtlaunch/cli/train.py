import sys
from typing import Annotated, Any

import typer

from .options import DATA, JOB, Data, DryRun, Json, Yes, taking
from .output import confirm_launch, show, show_dry_run


@taking(JOB, DATA)
def train(
    data: Data = None,
    instances: Annotated[
        int | None, typer.Option(metavar="N", help="Workers. By default 1.")
    ] = None,
    detach: Annotated[bool, typer.Option("--detach", help="Start it, and do not wait.")] = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Train one model on N instances."""
    from .. import RunFailed, verbs

    plan = verbs.plan(data, instances=instances, **options)
    if dry_run:
        show_dry_run(plan, [plan], as_json)
        return
    confirm_launch(plan, yes)
    try:
        show(plan._launch(yes=True, detach=detach), as_json)
    except RunFailed as failure:
        show(failure.run, as_json)
        print(f"error: {failure}", file=sys.stderr)
        raise typer.Exit(1) from None
