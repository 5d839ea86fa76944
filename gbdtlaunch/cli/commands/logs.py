from typing import Annotated

import typer

from ..arguments import Id, Json
from ..output import echo, print_json


def logs(
    name: Id,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until it ends.")] = False,
    as_json: Json = False,
) -> None:
    """Print what a run's instances have logged, each line behind its rank."""
    from ... import Run, Search
    from ...api.inventory import open_by_id
    from ...jobs.status import ENDED
    from ...studies.sweep.study import Study

    found, printed = open_by_id(name), 0
    if isinstance(found, Study):
        found = Run(name)  # refused, with the place where the study lists its runs
    run = found.run if isinstance(found, Search) else found
    while True:
        is_last_poll = not follow or run.state in ENDED
        lines = run.monitor.logs()
        if lines[printed:] and not as_json:
            echo(*lines[printed:])
        printed = len(lines)
        if is_last_poll:
            break
        run.pause()
    if as_json:
        print_json({"run": run.id, "lines": lines})
