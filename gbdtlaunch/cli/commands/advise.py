from typing import Annotated, Any

import typer

from ..arguments import Data, Json
from ..output import show


def advise(
    data: Data = None,
    instances: Annotated[
        str | None,
        typer.Option(
            metavar="1,2,4,8", help="The counts. By default, those that divide the shards."
        ),
    ] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Estimate time, memory and cost at each count and type, before paying for any."""
    from ...api import verbs

    advice = verbs.advise(data, instances=instances, **options)
    advice.write_plot()
    show(advice, as_json)
