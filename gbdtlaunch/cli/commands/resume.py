from typing import Annotated, Any

import typer

from ..arguments import Detach, Id, Json, Yes
from ..launch import launch


def resume(
    name: Id,
    instances: Annotated[int | None, typer.Option(metavar="N", help="Another count.")] = None,
    detach: Detach = False,
    yes: Yes = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Continue a run from its last checkpoint, or run the points or trials that a study lacks."""
    from ...api import launching

    planned = launching.plan_resumption(name, {**options, "instances": instances})
    launch(planned, as_json=as_json, yes=yes, detach=detach)
