from typing import Annotated, Any

import typer

from ..arguments import Data, Detach, DryRun, Json, Yes
from ..launch import asking, launch


def tune(
    data: Data = None,
    instances: Annotated[
        int | None, typer.Option(metavar="N", help="Workers, which share the trials. By default 1.")
    ] = None,
    out: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="With --folds: write out-of-fold predictions, as CSV or .parquet."
        ),
    ] = None,
    carry: Annotated[
        list[str] | None,
        typer.Option(metavar="COLS", help="Columns to copy to --out, such as an id. Repeatable."),
    ] = None,
    detach: Detach = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Search hyperparameters, or cross-validate, loading the data only once."""
    from ...api.out_of_fold import plan_tune

    carried = ",".join(carry) if carry else None
    planned = plan_tune(data, instances, options, asking(yes), out, carried, dry_run)
    launch(planned, as_json=as_json, yes=yes, dry_run=dry_run, detach=detach)
