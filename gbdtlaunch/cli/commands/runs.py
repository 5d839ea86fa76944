from typing import Any

from ..arguments import Json
from ..output import show


def runs(as_json: Json = False, **options: Any) -> None:
    """List the runs and studies in this workspace, and in the bucket of --to or --stack."""
    from ...api.inventory import Overview
    from ...runs.ending import open_store

    is_named = bool(options.get("to") or options.get("stack"))
    show(Overview(open_store(options), must_reach=is_named), as_json)
