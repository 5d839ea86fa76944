"""The interface of a backend.

A Scheduler starts, follows and cancels a job of any kind. Two more parts fit training to the
backend: a TrainingPlanner turns a training into the scheduler's request, and a TrainingReader
gets the rounds, metrics and model back.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from ..common import machine
from ..common.aws import Account
from ..common.errors import Problem, Refused
from ..config.options import flag
from ..config.spec import ClusterSpec, DataSpec, Distribution, ShardFormatName, Spec
from ..data.datasets.dataset import Dataset
from ..jobs.definition import JobDef
from ..jobs.estimates.workload import Resources
from ..jobs.record import JobRecord, RunRecord
from ..jobs.status import ENDED, JobStatus, Status, status_from_reports
from ..jobs.training.params import TrainParams, version_problems
from ..jobs.training.spec import JobSpec
from ..jobs.training.targets import vector_leaf_problems
from ..runtime.run_directory import (
    MODEL,
    OUTCOME,
    RESTARTS,
    STOP,
    Outcome,
    RunDirectory,
    report_name,
)
from ..store import Storage
from ..store.folder import Folder
from ..store.run_store import RunFiles

T = TypeVar("T")
Why = tuple[str, str]  # the cause and the remedy of a refusal


class Busy(Refused):
    """The backend has no room now, but will when other jobs end."""


@dataclass(frozen=True)
class Capabilities:
    """What a backend cannot do. By default it can do all that gbdtlaunch's own worker can."""

    unsupported: Mapping[str, Why] = field(default_factory=dict)  # by cluster option
    shard_formats: tuple[ShardFormatName, ...] = ("csv", "binary")  # those that a job can read
    unsupported_distributions: Mapping[Distribution, Why] = field(default_factory=dict)
    unsupported_roles: Mapping[str, Why] = field(default_factory=dict)  # by a column's option
    no_parent_model: Why | None = None  # set if it cannot add trees to an earlier model
    no_model_changes: Why | None = None  # set if it cannot train what a strategy adds to the model
    no_refit: Why | None = None  # set if it cannot train a second time in one job
    xgboost: tuple[int, int] | None = None  # the newest that jobs have, if not the installed one

    def problems(self, cluster: ClusterSpec) -> list[Problem]:
        problems = [
            Problem(cause, flag(option), remedy)
            for option, (cause, remedy) in self.unsupported.items()
            if getattr(cluster, option)
        ]
        if cluster.distribution in self.unsupported_distributions:
            cause, remedy = self.unsupported_distributions[cluster.distribution]
            problems.append(Problem(cause, f"--distribution {cluster.distribution}", remedy))
        return problems

    def training_problems(self, training: TrainParams) -> Iterator[Problem]:
        if (why := self.no_model_changes) and training.strategy.changes_model:
            yield Problem(why[0], training.strategy.flags, why[1])
        if (why := self.no_parent_model) and training.parent:
            yield Problem(why[0], "--from", why[1])
        if (why := self.no_refit) and training.refit:
            yield Problem(why[0], "--refit", why[1])
        xgboost = self.xgboost or machine.xgboost_version()
        yield from version_problems(training, xgboost)
        yield from vector_leaf_problems(training.params, xgboost)

    def role_problems(self, columns: object) -> list[Problem]:
        """`columns` names the weight, offset and group: a DataSpec, or a Dataset's Schema."""
        return [
            Problem(cause, flag(role), remedy)
            for role, (cause, remedy) in self.unsupported_roles.items()
            if getattr(columns, role) is not None
        ]


@dataclass(frozen=True)
class DryRun:
    """The request that `submit` would send, and what it implies."""

    request: dict[str, Any]
    cluster: ClusterSpec  # with the backend's defaults filled in
    max_cost_usd: float | None = None
    notices: list[str] = field(default_factory=list)
    facts: dict[str, str] = field(default_factory=dict)  # shown with the plan
    context: dict[str, Any] = field(default_factory=dict)  # stored in the job's record
    stage: Callable[[], None] = lambda: None  # uploads what the request refers to
    root: str | None = None  # for a job with a Task: where its record goes, if not the workspace


@dataclass(frozen=True, kw_only=True)
class TrainingDryRun(DryRun):
    dataset: str  # the location that the instances will read
    resources: Resources
    warm_cache: Callable[[], None] | None = None  # if the job's workers keep a cache of its Dataset


class Scheduler(ABC):
    """Controls one job, in any process, from its files and record alone."""

    billed = False
    poll_seconds: tuple[float, float]  # the shortest and longest wait between polls
    queue_seconds: float | None = None  # how long a job may wait for instances

    def __init__(self, files: RunFiles, record: JobRecord) -> None:
        self.files, self.record = files, record

    @staticmethod
    def capabilities(cluster: ClusterSpec) -> Capabilities:
        """What a job on this cluster can do. It needs no data, credentials or network."""
        return Capabilities()

    @staticmethod
    def dry_run(job: JobDef) -> DryRun:
        """Plan a job that has a Task. Only a backend that `--on` submits jobs to needs this."""
        backend = job.cluster.backend
        raise Refused(f"the {backend} backend only trains", f"--on {backend}", "Use --on dask.")

    @staticmethod
    def cluster_for_tasks(cluster: ClusterSpec) -> ClusterSpec:
        """A training's cluster options, without those that would not suit a Task."""
        return cluster

    @abstractmethod
    def submit(self) -> None:
        """Send `record.request`. Raise Refused only if it is certain that nothing has started."""

    def adopt(self) -> None:  # noqa: B027
        """Start the job if the process that was submitting it died first."""

    def pause(self, seconds: float) -> None:
        """Wait between two polls. A scheduler that is told when the job ends may return sooner."""
        time.sleep(seconds)

    def with_credentials(self, action: Callable[[], T]) -> T:
        """Run an action that may call AWS, and say what expired credentials mean for the job."""
        return action()

    @abstractmethod
    def describe(self) -> JobStatus: ...

    @abstractmethod
    def logs(self) -> list[str]:
        """Every line so far, prefixed with its rank. Later calls only add to the end."""

    @abstractmethod
    def cancel(self, reason: str) -> None:
        """Ask the job to stop. `describe` tells when it has."""


class TrainingPlanner(ABC):
    """Fits one spec to a backend. It changes nothing outside the workspace."""

    cluster: ClusterSpec  # with the backend's defaults filled in
    to: str | None  # the root, if it is not the workspace
    folder: Path  # holds `datasets/` for a table that planning shards
    # The cluster options that make the backend run our own worker, if it has another trainer.
    script_mode_options: ClassVar[Mapping[str, Any]] = {}
    # Where the user left the mode open: whether the job needs script mode, or could change to it.
    needs_script_mode = may_use_script_mode = False
    is_mode_decided = True  # False until `fit`, if the Dataset may still change the mode
    # The limit for concurrent runs. With 0 they take turns, so that they do not skew timings.
    instances_at_once: int | None = 0
    price_notice: ClassVar[str | None] = None  # where `candidate_resources` gets its prices

    @abstractmethod
    def __init__(self, spec: Spec, training: TrainParams, account: Account) -> None:
        """Refuse what the backend cannot do, at any instance count in the spec."""

    @staticmethod
    @abstractmethod
    def candidate_resources(
        spec: Spec, training: TrainParams, counts: Sequence[int], dataset: Dataset | None = None
    ) -> list[Resources]:
        """What the backend could run on, at each of the counts that it can provide."""

    @staticmethod
    def accepts(spec: Spec, training: TrainParams, dataset: Dataset) -> bool:
        """Whether the trainer that the job has without the preset takes the preset's choices."""
        return True

    @staticmethod
    def surely_stops_early(spec: Spec, training: TrainParams) -> bool:
        """Whether `accepts` will allow early stopping, whatever the Dataset turns out to be."""
        return True

    def root_for_copy(self, dataset: Dataset) -> Storage | None:
        """Where to write a changed copy of a Dataset, or None if the workers could not read one."""
        return Folder(self.folder)

    def check_table(self, data: DataSpec) -> None:  # noqa: B027
        """Refuse data options whose Dataset could not be trained on, before it is paid for."""

    def fit(self, dataset: Dataset, training: TrainParams) -> None:  # noqa: B027
        """Make the choices that depend on the Dataset, and refuse what cannot train on it."""

    @abstractmethod
    def accept(self, dataset: Dataset) -> Dataset:
        """The Dataset, or a copy of it that the instances can read."""

    def location_of(self, dataset: Dataset) -> str:
        """Where an accepted Dataset, or one of its folds, is once the job has been submitted."""
        return dataset.location

    def upload(self, dataset: Dataset) -> None:  # noqa: B027
        """Send an accepted Dataset, or a fold, to `location_of`, unless it is there already."""

    def create_root(self) -> None:  # noqa: B027
        """Create the root's bucket, if it is a default one that does not exist yet."""

    def inexact_metrics(self, training: TrainParams) -> list[str]:
        """The metrics that are averaged over instances instead of computed on all rows."""
        return []

    @abstractmethod
    def dry_run(self, job_spec: JobSpec, files: RunFiles) -> TrainingDryRun: ...

    def sdk_objects(self, record: RunRecord) -> Any:
        """What `Plan.to_sagemaker` returns."""
        raise Refused("this is not a SageMaker plan", record.id, 'Plan with backend="sagemaker".')


class TrainingReader:
    """Reads the status of a training from the reports that our workers write in its folder."""

    def __init__(self, scheduler: Scheduler, record: RunRecord) -> None:
        self._scheduler, self._record = scheduler, record

    def status(self) -> Status:
        """Once the run has ended, this also collects its results into its files."""
        job, files, outcome = self._scheduler.describe(), self._scheduler.files, None
        reports = map(report_name, range(self._record.cluster.instances))
        with files.checkout(OUTCOME, RESTARTS, STOP, *reports) as folder:
            directory = RunDirectory(folder)
            if job.state in ENDED:
                outcome = directory.read_outcome() or Outcome("failed", job.reason)
            status = status_from_reports(directory, self._record, outcome)
        return replace(status, model=status.model and str(files.local_folder() / MODEL))

    def stored_status(self) -> Status | None:
        """The status, if it is known without the network."""
        return None if self._scheduler.files.needs_network else self.status()

    def is_provisional(self) -> bool:
        """Whether an ended run's status lacks something that a later look may find."""
        return False


@dataclass(frozen=True)
class Backend:
    scheduler: type[Scheduler]
    planner: type[TrainingPlanner]
    reader: type[TrainingReader] = TrainingReader
