from ..arguments import Json
from ..launch import show_result


def demo(as_json: Json = False) -> None:
    """Generate a table, shard it and sweep it, in about a minute."""
    from ...api.demo import run_demo

    show_result(run_demo(), as_json)
