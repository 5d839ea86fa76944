from typing import Annotated, Any

import typer

from ..arguments import Data, Detach, DryRun, Json, Yes
from ..launch import asking, launch


def train(
    data: Data = None,
    instances: Annotated[
        str | None,
        typer.Option(metavar="N|auto", help="Workers. By default 1; auto follows advise."),
    ] = None,
    detach: Detach = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Train one model on N instances."""
    from ...api.once.launch import plan_launch

    plan = plan_launch("train", data, instances, options, asking(yes), dry_run)
    launch(plan, as_json=as_json, yes=yes, dry_run=dry_run, detach=detach)
