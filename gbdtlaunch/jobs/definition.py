"""A JobDef: what a scheduler must provide and run, whatever the job computes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..common.bundle import Bundle
from ..config.spec import ClusterSpec
from ..store.records import Record

TASK = "task.json"  # the Task, in the job's code bundle


@dataclass(frozen=True)
class Input:
    """A prefix whose files are copied to the instances before the job starts."""

    name: str
    prefix: str
    replicated: bool = True  # otherwise each instance gets a share of the files
    content_type: str | None = None


class Task(Record):
    """The call that the job's first instance makes: `entry(task, dask_scheduler_address)`.

    The function returns the job's result, as a dict that can be written as JSON.
    """

    entry: str  # as in "package.module:function"
    sources: list[str]
    options: dict[str, Any]
    storage: str = ""  # where the result is written; the scheduler fills it in


@dataclass(frozen=True)
class Needs:
    """What the job's own code does with storage. A scheduler refuses what it cannot allow."""

    reads: Sequence[str] = ()
    writes: str | None = None  # None if the job writes a Dataset under the root


@dataclass(frozen=True)
class JobDef:
    id: str
    cluster: ClusterSpec
    disk_gb: Callable[[int], int]  # for each instance, given its number of vCPUs
    root: str | None = None  # holds `runs/` and `datasets/`; None leaves it to the scheduler
    task: Task | None = None  # None for training, whose entry point depends on the backend
    code: Callable[[], Bundle] = Bundle  # built only when the job is submitted
    inputs: Sequence[Input] = ()
    needs: Needs = Needs()
    tags: Mapping[str, str] = field(default_factory=dict)
    facts: Mapping[str, str] = field(default_factory=dict)  # shown with the plan
