from typing import Any

from ..arguments import Json
from ..output import show


def models(as_json: Json = False, **options: Any) -> None:
    """List the named models, each with its history."""
    from ...api import promoting

    show(promoting.models(**options), as_json)
