from typing import Annotated, Any, Literal

import typer

from ..arguments import Json
from ..output import show


def export(
    model: Annotated[str, typer.Argument(metavar="RUN|MODEL", help="A run's id or a model file.")],
    out: Annotated[
        str,
        typer.Option(
            metavar="FILE|s3://...", help="The archive, such as model.tar.gz, or MLflow's folder."
        ),
    ],
    format: Annotated[
        Literal["sagemaker", "mlflow"], typer.Option(help="What is to serve the model.")
    ] = "sagemaker",
    as_json: Json = False,
    **options: Any,
) -> None:
    """Package a model to answer raw rows in AWS's XGBoost image or MLflow. Nothing is deployed."""
    from ...api import verbs

    show(verbs.export(model, out=out, format=format, **options), as_json)
