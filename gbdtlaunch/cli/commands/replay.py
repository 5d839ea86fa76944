from typing import Annotated, Any

import typer

from ..arguments import SUBJECT_HELP, DryRun, Json, Yes
from ..launch import launch


def replay(
    name: Annotated[str, typer.Argument(metavar="ID", help=SUBJECT_HELP)],
    data: Annotated[
        list[str] | None, typer.Argument(metavar="DATA", help="In place of the data that it used.")
    ] = None,
    instances: Annotated[str | None, typer.Option(metavar="N", help="Other counts.")] = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Repeat a run or a study, and say what is not as it was."""
    from ...api import launching

    planned = launching.plan_replay(name, data, instances, options)
    launch(planned, as_json=as_json, yes=yes, dry_run=dry_run)
