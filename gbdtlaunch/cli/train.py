import sys
from typing import Annotated, Any

import typer

from .options import DATA, JOB, Data, DryRun, Json, only, taking
from .output import show


@taking(JOB, DATA)
def train(
    data: Data = None,
    instances: Annotated[int, typer.Option(metavar="N", help="How many workers train.")] = 1,
    dry_run: DryRun = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Train one model on N instances."""
    from .. import RunFailed, verbs

    plan = verbs.plan(only(data), instances=instances, **options)
    try:
        show(plan if dry_run else plan._run_to_end(), as_json)
    except RunFailed as failure:
        show(failure.run, as_json)
        print(f"error: {failure}", file=sys.stderr)
        raise typer.Exit(1) from None
