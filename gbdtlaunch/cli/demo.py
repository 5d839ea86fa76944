from .options import Json, taking
from .sweep import show_study


@taking()
def demo(as_json: Json = False) -> None:
    """Generate a table, shard it and sweep it, in about a minute."""
    from ..demo import run_demo

    show_study(run_demo(), as_json)
