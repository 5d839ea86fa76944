from ..arguments import Id, Json
from ..output import show


def status(name: Id, as_json: Json = False) -> None:
    """Show where a run or a study stands, and collect what has ended."""
    from ... import Run
    from ...api.inventory import open_by_id
    from ...common.console import announce

    found = open_by_id(name)
    if isinstance(found, Run):
        announce(found.status().notices)
    show(found, as_json)
