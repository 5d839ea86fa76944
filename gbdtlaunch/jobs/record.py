"""The record of a run: written before anything starts."""

from typing import Any

from pydantic import ConfigDict, Field

from ..common.text import count
from ..config.spec import ClusterSpec
from ..store.records import Record
from .parent import ParentRecord
from .workload import Resources, Workload

RUN_RECORD = "run.json"
CONFIG = "config.yaml"
LAUNCH_LOCK = "launch.lock"  # held from before the record is written until the backend has the job


class RunRecord(Record):
    model_config = ConfigDict(populate_by_name=True)

    version: int = 2  # written as 1 unless the distribution is new in version 2
    id: str
    cluster: ClusterSpec
    dataset: str
    dataset_id: str
    workload: Workload
    resources: Resources = Field(alias="fleet")  # the key in stored records
    instance_counts: list[int]  # those that divide the shards
    rounds: int  # asked for
    loss: str  # the metric that stands for the run in a table
    notices: list[str]
    request: dict[str, Any]
    context: dict[str, Any]  # what else the backend needs to follow the run
    submitted: float = 0.0  # seconds since 1970
    launches: int = 1  # each `resume` adds one, and writes the record again
    earlier_cost_usd: float | None = None
    parent: ParentRecord | None = None  # the model that `rounds` are added to
    study: str | None = None  # the id of the search whose trials this job runs
    trials: int | None = None  # asked for
    fold_ids: tuple[str, ...] = ()  # of the Datasets that its trials are scored on

    @property
    def resume_id(self) -> str:
        """The id that the user knows the job by."""
        return self.study or self.id

    @property
    def instances_in_words(self) -> str:
        each = self.cluster.instance_type or count(self.cluster.threads or 1, "thread")
        spot = ", spot" if self.cluster.spot else ""
        shared = ", on shared cores" if self.resources.shared_cores else ""
        return f"{self.cluster.instances} x {each}{spot}{shared}"
