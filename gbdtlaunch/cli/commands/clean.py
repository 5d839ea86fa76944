from typing import Annotated, Any

import typer

from ..arguments import Json, Yes
from ..output import confirm, echo, print_json


def clean(
    older_than: Annotated[
        str | None, typer.Option(metavar="TIME", help="Only items older than this, such as 30d.")
    ] = None,
    everyones: Annotated[bool, typer.Option("--all", help="Other people's items too.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list.")] = False,
    yes: Yes = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """List, then delete, your Datasets, runs and studies in the workspace or under --to."""
    from ...api.cleaning import plan_cleaning

    cleaning = plan_cleaning(**options, everyones=everyones, older_than=older_than)
    echo(cleaning, err=as_json)
    if cleaning and not dry_run:
        confirm("Models among these cannot be brought back.", "Delete them?", yes)
        cleaning.delete()
        echo("Deleted.", err=True)
    if not dry_run:
        cleaning.prune()
    if as_json:
        print_json(cleaning.to_dict())
