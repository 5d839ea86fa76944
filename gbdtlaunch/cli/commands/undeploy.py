import sys
from typing import Annotated, Any

import typer

from ..arguments import Json, Yes
from ..output import confirm, echo, print_json, show


def undeploy(
    name: Annotated[str, typer.Argument(metavar="NAME", help="An endpoint from `deploy`.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only print the requests.")] = False,
    yes: Yes = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Delete an endpoint, which ends its charge, and all that `deploy` made for it."""
    from ...api.endpoints import open_endpoint

    endpoint = open_endpoint(name, options)
    if dry_run:
        requests = endpoint.deletions()
        if as_json:
            print_json(endpoint.to_dict() | {"requests": [each.to_dict() for each in requests]})
        else:
            echo(*(f"{request}\n" for request in requests), endpoint)
        return
    if sys.stdin.isatty() and not yes:  # a script is not asked: a refusal would leave it billed
        echo(endpoint, err=True)
        confirm("Its clients will get errors.", "Delete it?", yes)
    endpoint.delete()
    show(endpoint, as_json)
