from typing import Any

from ..arguments import Id, Json
from ..output import show


def status(name: Id, as_json: Json = False, **options: Any) -> None:
    """Show where a run or a study stands, collect what has ended, and log it to MLflow if due."""
    from ...api.opening import open_by_id
    from ...common.console import announce
    from ...runs.ending import open_store

    found = open_by_id(name, open_store(options))
    announce(found.status_notices)
    found.log_to_mlflow()
    show(found, as_json)
