from typing import Annotated, Any

import typer

from ..arguments import Json, Yes
from ..launch import asking
from ..output import show


def evaluate(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A run's id, a file, s3://... or @NAME.")
    ],
    data: Annotated[list[str], typer.Argument(metavar="DATA", help="A labelled table.")],
    against: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Compare with this model on the same rows.")
    ] = None,
    metric: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The score to go by. By default, that of training."),
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLS", help="Score each value of these columns. Repeatable."),
    ] = None,
    fail_if_worse: Annotated[
        bool,
        typer.Option("--fail-if-worse", help="Exit with 3 if the interval shows MODEL is worse."),
    ] = False,
    fail_on_drift: Annotated[
        bool,
        typer.Option("--fail-on-drift", help="Exit with 3 if the table has drifted from MODEL's."),
    ] = False,
    report: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="The HTML page to write. By default in the workspace."),
    ] = None,
    yes: Yes = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Score a model on a labelled table, or tell whether it is better than another."""
    from ...api import evaluating, unloading

    data, options = unloading.for_scoring([model, against], data, options, asking(yes))
    options |= {"against": against, "metric": metric, "by": ",".join(by) if by else None}
    options |= {"fail_if_worse": fail_if_worse, "fail_on_drift": fail_on_drift, "report": report}
    show(evaluating.evaluate(model, data, **options), as_json)
