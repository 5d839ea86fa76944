from typing import Annotated, Any

import typer

from ..arguments import Json
from ..output import show


def promote(
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL", help="A run's id, a file, s3://... or @NAME. Not with --rollback."
        ),
    ],
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="Such as churn.")] = None,
    rollback: Annotated[
        bool, typer.Option("--rollback", help="Undo NAME's latest promotion.")
    ] = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Point @NAME at a model, which other commands then take as their MODEL."""
    from ...api import promoting

    show(promoting.promote(model, name, rollback=rollback, **options), as_json)
