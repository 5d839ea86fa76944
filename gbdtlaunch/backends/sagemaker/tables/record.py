"""What is stored of a table job: here, for its hosts, and by them."""

from typing import Any, Literal

from ....config.spec import ClusterSpec
from ....store.records import Record

Verb = Literal["shard", "predict"]

TASK, MODEL = "task.json", "model.ubj"  # in the archive
OUTCOME = "table-result.json"  # in the job's prefix, and once it has ended in its folder here


class TableJobRecord(Record):
    """Written before the job is created."""

    id: str
    verb: Verb
    cluster: ClusterSpec
    storage: str  # the job's own prefix
    output: str
    usd_per_hour: float | None
    request: dict[str, Any]
    notices: list[str]
    submitted: float = 0.0  # seconds since 1970

    @property
    def instances_in_words(self) -> str:
        return f"{self.cluster.instances} x {self.cluster.instance_type}"


class Task(Record):
    """The call that the first host makes."""

    verb: Verb
    sources: list[str]
    options: dict[str, Any]
    storage: str


class Outcome(Record):
    """The first host gives `result` or `error`, as `--json` would print them."""

    result: dict[str, Any] | None = None
    error: dict[str, Any] | None = None
    # The rest is filled in here, from SageMaker's description of the job.
    state: Literal["pending", "running", "stopping", "completed", "failed", "stopped"] = "running"
    reason: str | None = None
    phase: str | None = None
    seconds: float | None = None
    billable_seconds: int | None = None
