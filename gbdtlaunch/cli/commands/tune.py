from typing import Annotated, Any

import typer

from ..arguments import Data, Detach, DryRun, Json, Yes
from ..launch import asking, launch


def tune(
    data: Data = None,
    instances: Annotated[
        int | None, typer.Option(metavar="N", help="Workers, which share the trials. By default 1.")
    ] = None,
    detach: Detach = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Search hyperparameters, or cross-validate, loading the data only once."""
    from ...api.once.launch import plan_launch

    planned = plan_launch("tune", data, instances, options, asking(yes), dry_run)
    launch(planned, as_json=as_json, yes=yes, dry_run=dry_run, detach=detach)
