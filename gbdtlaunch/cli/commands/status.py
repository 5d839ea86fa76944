from typing import Any

from ..arguments import Id, Json
from ..output import show


def status(name: Id, as_json: Json = False, **options: Any) -> None:
    """Show where a run or a study stands, and collect what has ended."""
    from ...api.opening import open_by_id
    from ...common.console import announce
    from ...runs.ending import open_store

    found = open_by_id(name, open_store(options))
    announce(found.status_notices)
    show(found, as_json)
