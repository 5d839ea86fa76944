from ..arguments import Id, Json
from ..output import show


def stop(name: Id, as_json: Json = False) -> None:
    """End a run, or all the runs of a study."""
    from ...api.inventory import open_by_id

    found = open_by_id(name)
    found.stop()
    show(found, as_json)
