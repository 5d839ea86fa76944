"""Reads the workload in a run record of version 1 or 2."""

from typing import Any


def with_distribution(stored: dict[str, Any]) -> dict[str, Any]:
    """Those versions have the flags `replicated` and `by_class` in place of `distribution`."""
    by_row = "replicated" if stored.get("replicated") else "sharded"
    return {"distribution": "classes" if stored.get("by_class") else by_row, **stored}
