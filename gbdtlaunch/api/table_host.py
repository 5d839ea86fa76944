"""The functions that the first instance of a `shard` or `predict` job calls."""

from typing import Any

from ..jobs.definition import Task
from ..jobs.kinds.table import MODEL
from . import verbs


def shard(task: Task, scheduler: str) -> dict[str, Any]:
    options = _options(task, scheduler)
    if share := options.pop("set_aside", None):  # a config's key, but no keyword
        options["set"] = {"data.set_aside": share}
    return verbs.shard(task.sources, **options).to_dict()


def predict(task: Task, scheduler: str) -> dict[str, Any]:
    return verbs.predict(MODEL, task.sources, **_options(task, scheduler)).to_dict()


def _options(task: Task, scheduler: str) -> dict[str, Any]:
    return task.options | {"on": "dask", "scheduler": scheduler}
