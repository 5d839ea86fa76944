from typing import Annotated, Any

import typer

from ..arguments import Json
from ..output import show


def export(
    model: Annotated[str, typer.Argument(metavar="RUN|MODEL", help="A run's id or a model file.")],
    out: Annotated[
        str, typer.Option(metavar="FILE|s3://...", help="The archive, such as model.tar.gz.")
    ],
    as_json: Json = False,
    **options: Any,
) -> None:
    """Package a model for AWS's XGBoost image, to answer raw rows. No endpoint is created."""
    from ...api import verbs

    show(verbs.export(model, out=out, **options), as_json)
