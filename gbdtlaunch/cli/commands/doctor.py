from typing import Annotated, Any

import typer

from ..arguments import Json
from ..output import show


def doctor(
    instances: Annotated[int, typer.Option(metavar="N", help="The quota to look for.")] = 1,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Check AWS credentials, region, bucket, role and quota."""
    from ...api.account import check_account

    checkup = check_account({**options, "instances": instances})
    show(checkup, as_json)
    if not checkup.passed:
        raise typer.Exit(2)
