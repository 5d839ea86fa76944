"""The manifests of the Datasets that earlier releases made."""

from collections.abc import Sequence
from typing import Any


def with_positive_class(
    command: dict[str, Any], version: int, task: str, classes: Sequence[object]
) -> dict[str, Any]:
    """Name the positive class. Before version 3 it was the last in sorted order, not the rarer."""
    if version < 3 and task == "binary" and isinstance(classes[1], str):
        return {**command, "positive": command.get("positive", classes[1])}
    return command
