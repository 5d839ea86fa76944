from typing import Annotated, Any

import typer

from ..arguments import Detach, DryRun, Json, Yes
from ..launch import asking, job_switches, launch
from ..output import show


def shard(
    data: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="DATA",
            help="Files, globs, folders or a URL; - for standard input. By default the config's.",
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
    from ...api import sharding, table_jobs, unloading
    from ...backends.executors import runs_as_job
    from ...runs.ending import open_store

    spec = table_jobs.shard_spec(data, instances, options)
    if runs_as_job(spec.cluster):
        if not dry_run:
            spec = unloading.for_sharding(spec, open_store(options), asking(yes))
        plan = table_jobs.plan_shard(spec, open_store(options))
        launch(plan, as_json=as_json, yes=yes, dry_run=dry_run, detach=detach)
        return
    table_jobs.check_runs_as_job(spec, job_switches(dry_run=dry_run, detach=detach))
    spec = unloading.for_sharding(spec, open_store(options), asking(yes))
    show(sharding.shard_here(spec, open_store(options)), as_json)
