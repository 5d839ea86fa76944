from typing import Annotated, Any

import typer

from ..arguments import Data, Detach, DryRun, Json, Yes
from ..launch import launch, sharding_first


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
    from ...api import launching

    plan = launching.plan_run(data, instances, options, dry_run, sharding_first(yes))
    launch(plan, as_json=as_json, yes=yes, dry_run=dry_run, detach=detach)
