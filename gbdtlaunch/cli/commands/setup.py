from typing import Annotated, Any

import typer

from ..arguments import Json, Yes
from ..output import confirm, echo, print_json, show


def setup(
    stack: Annotated[
        str | None, typer.Option(metavar="NAME", help="By default the config's, or gbdtlaunch.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only show what would change.")
    ] = False,
    print_template: Annotated[
        bool, typer.Option("--template", help="Only print the template. Needs no account.")
    ] = False,
    yes: Yes = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Create or update the CloudFormation stack: a bucket, a role and policies for SageMaker."""
    from ...api.account import plan_deployment, template

    if print_template:
        if as_json:
            print_json({"template": template()})
        else:
            print(template(), end="")
        return
    deployment = plan_deployment({**options, "stack": stack})
    if deployment.action != "none" and not dry_run:
        echo(deployment, err=True)
        confirm("This changes IAM roles and policies in your account.", "Deploy?", yes)
        deployment.deploy()
    show(deployment, as_json)
