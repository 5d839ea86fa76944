from typing import Annotated, Any

import typer

from ..arguments import Json, Yes
from ..output import confirm, echo, print_json


def clean(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list.")] = False,
    yes: Yes = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """List, then delete, the Datasets, runs and studies in the workspace or under --to."""
    from ...api.cleaning import plan_cleaning
    from ...runs.ending import open_store

    cleaning = plan_cleaning(**options, store=open_store())
    echo(cleaning, err=as_json)
    if cleaning and not dry_run:
        confirm("Models among these cannot be brought back.", "Delete them?", yes)
        cleaning.delete()
        echo("Deleted.", err=True)
    if not dry_run:
        cleaning.prune()
    if as_json:
        print_json(cleaning.to_dict())
