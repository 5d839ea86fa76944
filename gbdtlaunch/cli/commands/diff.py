from typing import Annotated

import typer

from ..arguments import SUBJECT_HELP, Json
from ..output import show


def diff(
    a: Annotated[str, typer.Argument(metavar="A", help=SUBJECT_HELP)],
    b: Annotated[str, typer.Argument(metavar="B", help=SUBJECT_HELP)],
    as_json: Json = False,
) -> None:
    """Show how two runs, studies or configs differ, and how their results do."""
    from ...api import verbs

    show(verbs.diff(a, b), as_json)
