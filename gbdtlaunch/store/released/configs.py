"""The configs that earlier releases saved with their runs and studies."""

from typing import Any


def with_saved_mode(config: dict[str, Any]) -> dict[str, Any]:
    """Add the SageMaker mode. Before it was saved, the built-in algorithm was the default."""
    cluster = config.get("cluster", {})
    if "provenance" not in config or cluster.get("backend") != "sagemaker":
        return config
    return config | {"cluster": {"mode": "builtin"} | cluster}


def with_saved_refit(config: dict[str, Any]) -> dict[str, Any]:
    """Add `refit` to a search's config. Before it was saved, only folds led to a refit."""
    search = config.get("tune")
    if "provenance" not in config or not search or search.get("folds"):
        return config
    return config | {"model": {"refit": False} | config.get("model", {})}


def with_saved_average(config: dict[str, Any]) -> dict[str, Any]:
    """Add `average` to a search's config. Before it was saved, the best trial stood alone."""
    if "provenance" not in config or not config.get("tune"):
        return config
    return config | {"tune": {"average": 1} | config["tune"]}


def with_released_defaults(recipe: dict[str, Any]) -> dict[str, Any]:
    """Before a recipe listed them, two classes were in sorted order, and no date had a calendar."""
    return {"earlier_classes": (), "earlier_calendars": ()} | recipe
