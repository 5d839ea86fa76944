from typing import Any

from ..arguments import Id, Json
from ..output import show


def report(name: Id, as_json: Json = False, **options: Any) -> None:
    """Write the HTML report of a run, or a study's again with all that has ended since."""
    from ...api import verbs

    show(verbs.report(name, **options), as_json)
