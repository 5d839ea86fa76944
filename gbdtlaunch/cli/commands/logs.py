from typing import Annotated, Any

import typer

from ..arguments import Id, Json
from ..output import echo, print_json


def logs(
    name: Id,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until it ends.")] = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Print what a run's instances have logged, each line prefixed with its rank."""
    from ...api.opening import job_of
    from ...jobs.status import ENDED
    from ...runs.ending import open_store

    job, printed = job_of(open_store(options).find(name)), 0
    while True:
        is_last_poll = not follow or job.state in ENDED
        lines = job.scheduler.logs()
        if lines[printed:] and not as_json:
            echo(*lines[printed:])
        printed = len(lines)
        if is_last_poll:
            break
        job.pause()
    if as_json:
        print_json({"run": job.id, "lines": lines})
