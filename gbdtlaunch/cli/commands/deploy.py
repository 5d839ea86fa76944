from typing import Annotated, Any

import typer

from ..arguments import Json, Yes
from ..output import confirm, echo, show


def deploy(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A run's id, a file, s3://... or @NAME.")
    ],
    endpoint: Annotated[
        str, typer.Option(metavar="NAME", help="The endpoint to create, or to give this model.")
    ],
    instance_type: Annotated[
        str | None, typer.Option(metavar="TYPE", help="By default the endpoint's, or ml.m5.large.")
    ] = None,
    instances: Annotated[
        int | None, typer.Option(metavar="N", help="By default the endpoint's, or 1.")
    ] = None,
    price: Annotated[
        float | None,
        typer.Option(metavar="USD", help="The price of an instance-hour, in place of AWS's."),
    ] = None,
    out: Annotated[
        str | None,
        typer.Option(metavar="s3://...", help="The archive. By default beside the record."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only print the price and the requests.")
    ] = False,
    yes: Yes = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Serve a model on a SageMaker endpoint, which is billed by the hour until you undeploy it."""
    from ...api.endpoints import plan_deploy

    fleet = {"instance_type": instance_type, "instances": instances, "price": price}
    rollout = plan_deploy(model, endpoint, out, fleet, options)
    if dry_run:
        if not as_json:  # the plan comes last, so that it stays on the screen
            echo(*(f"{request}\n" for request in rollout.requests))
        show(rollout, as_json)
        return
    echo(rollout, err=True)
    confirm(rollout.stake, "Deploy?", yes)
    show(rollout.submit(yes=True), as_json)
