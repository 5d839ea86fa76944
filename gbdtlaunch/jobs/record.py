"""The record of a job, `run.json`, which is written before anything starts."""

from typing import Any, Literal

from pydantic import ConfigDict, Field, model_validator

from ..common.text import count
from ..config.spec import ClusterSpec
from ..store.layout import RUN_RECORD, TABLE_JOB_RECORD
from ..store.records import Record
from ..store.released.table_jobs import TableJobRecord
from ..store.run_store import RunFiles
from .estimates.workload import Resources, Workload
from .training.parent import ParentRecord

Kind = Literal["train", "search", "shard", "predict"]
TRAINING_KINDS: tuple[Kind, ...] = ("train", "search")
_VERSION = 3


class JobRecord(Record):
    """What every job has. It is all that a scheduler needs to submit and follow one."""

    version: int = _VERSION
    id: str
    kind: Kind = "train"  # versions 1 and 2 have none
    cluster: ClusterSpec
    notices: list[str]
    request: dict[str, Any]  # exactly what the scheduler is sent
    context: dict[str, Any]  # what else the backend needs to follow the job
    owner: str | None = None  # who launched it first; earlier releases recorded none
    submitted: float = 0.0  # seconds since 1970
    launches: int = 1  # each `resume` adds one, and writes the record again
    earlier_cost_usd: float | None = None  # of the launches before this one

    @property
    def resume_id(self) -> str:
        """The id that the user knows the job by."""
        return self.id

    @property
    def instances_in_words(self) -> str:
        each = self.cluster.instance_type or count(self.cluster.threads or 1, "thread")
        return f"{self.cluster.instances} x {each}{', spot' if self.cluster.spot else ''}"


class RunRecord(JobRecord):
    """The record of a job that trains: one model, or the trials of a search."""

    model_config = ConfigDict(populate_by_name=True)

    dataset: str
    dataset_id: str
    workload: Workload
    resources: Resources = Field(alias="fleet")  # the key in stored records
    instance_counts: list[int]  # those that divide the shards
    rounds: int  # asked for
    loss: str  # the metric that is shown for the run in a table
    params: dict[str, Any] | None = None  # earlier releases have them only in the config
    parent: ParentRecord | None = None  # the model that `rounds` are added to
    name: str | None = None  # from --name
    study: str | None = None  # the id of the search whose trials this job runs
    sweep: str | None = None  # from `RunFiles.reference_to`, if the run is a point of a sweep
    trials: int | None = None  # asked for
    fold_ids: tuple[str, ...] = ()  # of the Datasets that its trials are scored on
    functions: dict[str, str] = Field(default_factory=dict)  # as the config's provenance has them
    maximize: bool = False  # higher is better for the user's metric

    @model_validator(mode="before")
    @classmethod
    def _with_kind(cls, fields: dict[str, Any]) -> dict[str, Any]:
        return {"kind": "search" if fields.get("study") else "train"} | fields

    def function_facts(self) -> dict[str, str]:
        titles = {"objective_function": "Own loss", "metric_function": "Own metric"}
        facts = {titles[option]: function for option, function in self.functions.items()}
        if "metric_function" in self.functions:
            facts["Own metric"] += f"; {'higher' if self.maximize else 'lower'} is better"
        return facts

    @property
    def resume_id(self) -> str:
        return self.study or self.id

    @property
    def instances_in_words(self) -> str:
        shared = ", on shared cores" if self.resources.shared_cores else ""
        return super().instances_in_words + shared


class _Header(Record):
    version: int = _VERSION
    kind: Kind = "train"


def trains(files: RunFiles) -> bool:
    """Whether the record here is that of a training or a search."""
    return files.exists(RUN_RECORD) and files.load(RUN_RECORD, _Header).kind in TRAINING_KINDS


def read_record(files: RunFiles) -> JobRecord:
    """Read a job's record. It is a RunRecord if the job trains."""
    if files.record_name == TABLE_JOB_RECORD:
        released = files.load(TABLE_JOB_RECORD, TableJobRecord)
        return JobRecord.parse(released.as_job_record(), files.uri(TABLE_JOB_RECORD))
    record = files.load(RUN_RECORD, RunRecord if trains(files) else JobRecord)
    files.encrypt_with(record.cluster.kms_key)
    cluster = record.cluster.model_copy(update={"profile": files.profile(record.cluster.profile)})
    return record.model_copy(update={"cluster": cluster})
