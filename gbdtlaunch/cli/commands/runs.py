from ..arguments import Json
from ..output import show


def runs(as_json: Json = False) -> None:
    """List this workspace's runs and studies."""
    from ...api.inventory import Overview
    from ...runs.ending import open_store

    show(Overview(open_store()), as_json)
