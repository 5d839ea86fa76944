from typing import Annotated, Any

import typer

from ..arguments import Data, DryRun, Json, Yes
from ..launch import asking, launch


def sweep(
    data: Data = None,
    instances: Annotated[
        str | None, typer.Option(metavar="1,2,4,8", help="The instance counts to try.")
    ] = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Train at several instance counts, and compare time, loss, memory and cost."""
    from ...api.once.launch import plan_launch

    planned = plan_launch("sweep", data, instances, options, asking(yes), dry_run)
    launch(planned, as_json=as_json, yes=yes, dry_run=dry_run)
