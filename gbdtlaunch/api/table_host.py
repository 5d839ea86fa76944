"""The functions that the first instance of a `shard` or `predict` job calls."""

from typing import Any

from ..jobs.definition import Task
from ..jobs.kinds.table import MODEL
from . import predicting, sharding


def shard(task: Task, scheduler: str) -> dict[str, Any]:
    options = _options(task, scheduler)
    if keys := options.keys() & {"set_aside", "for_refit"}:  # a config's keys, but no keywords
        options["set"] = {f"data.{key}": options.pop(key) for key in keys}
    return sharding.shard(task.sources, **options).to_dict()


def predict(task: Task, scheduler: str) -> dict[str, Any]:
    return predicting.predict(MODEL, task.sources, **_options(task, scheduler)).to_dict()


def _options(task: Task, scheduler: str) -> dict[str, Any]:
    return task.options | {"on": "dask", "scheduler": scheduler}
