from typing import Annotated, Any

import typer

from ..arguments import Detach, DryRun, Json, Yes
from ..launch import launch_table_job, refuse_without_a_job
from ..output import show


def shard(
    data: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="DATA",
            help="Files, globs, folders or s3://; - for standard input. By default the config's.",
        ),
    ] = None,
    instances: Annotated[
        str | None,
        typer.Option(metavar="1,2,4,8", help="Counts that the shards must divide among."),
    ] = None,
    detach: Detach = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Check a table and divide its rows into balanced shards."""
    from ...api import table_jobs, verbs

    if table_jobs.is_job(spec := table_jobs.shard_spec(data, instances, options)):
        plan = table_jobs.plan_shard(spec)
        launch_table_job(plan, as_json=as_json, yes=yes, dry_run=dry_run, detach=detach)
        return
    refuse_without_a_job(dry_run=dry_run, detach=detach)
    show(verbs.shard_here(spec), as_json)
