from typing import Annotated, Any

import typer

from ..arguments import SUBJECT_HELP, Json
from ..output import show


def diff(
    a: Annotated[str, typer.Argument(metavar="A", help=SUBJECT_HELP)],
    b: Annotated[str, typer.Argument(metavar="B", help=SUBJECT_HELP)],
    as_json: Json = False,
    **options: Any,
) -> None:
    """Show how two runs, studies or configs differ, and how their results do."""
    from ...api import verbs

    show(verbs.diff(a, b, **options), as_json)
