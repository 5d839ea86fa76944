from typing import Any

from ..arguments import Id, Json
from ..output import show


def stop(name: Id, as_json: Json = False, **options: Any) -> None:
    """End a run, or all the runs of a study."""
    from ...api.opening import open_by_id
    from ...runs.ending import open_store

    found = open_by_id(name, open_store(options))
    found.stop()
    show(found, as_json)
