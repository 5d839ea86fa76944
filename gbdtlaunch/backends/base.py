"""The backend interface: a Launcher starts a job, and a JobMonitor gives its status."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from ..common.aws import Account
from ..common.errors import Problem, Refused
from ..config.options import flag
from ..config.spec import ClusterSpec, Distribution, ShardFormat, Spec
from ..data.datasets.dataset import Dataset
from ..jobs.params import TrainParams
from ..jobs.record import RunRecord
from ..jobs.spec import JobSpec
from ..jobs.status import Status
from ..jobs.workload import Resources
from ..runtime.run_directory import RunDirectory


class Busy(Refused):
    """The backend has no room now, but will when other jobs end."""


@dataclass(frozen=True)
class Capabilities:
    """What a backend cannot do. The defaults are those of gbdtlaunch's own worker."""

    unsupported: Mapping[str, tuple[str, str]]  # cluster option -> cause and remedy
    shard_formats: tuple[ShardFormat, ...] = ("csv", "binary")  # those that a job can read
    unsupported_distributions: Mapping[Distribution, tuple[str, str]] = field(default_factory=dict)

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


@dataclass(frozen=True)
class DryRun:
    """The request that `submit` would send, and what it implies."""

    request: dict[str, Any]
    dataset: str  # the location that the instances will read
    resources: Resources
    max_cost_usd: float | None = None
    notices: list[str] = field(default_factory=list)
    facts: dict[str, str] = field(default_factory=dict)  # shown with the plan
    context: dict[str, Any] = field(default_factory=dict)  # stored for the monitor


class Launcher(ABC):
    """Only `stage` and `submit` change anything outside the workspace."""

    cluster: ClusterSpec  # with the backend's defaults filled in
    to: str | None  # the root, if it is not the workspace
    folder: Path  # holds `runs/`, and `datasets/` for a table that planning shards
    billed = False
    our_worker: ClassVar[Mapping[str, Any]] = {}  # the cluster options that choose it
    # Where the user left the choice open: whether the job needs our worker, or could change to it.
    needs_our_worker = may_use_our_worker = False
    # The limit for concurrent runs. With 0 they take turns, so that they do not skew timings.
    instances_at_once: int | None = 0

    @abstractmethod
    def __init__(self, spec: Spec, training: TrainParams, account: Account) -> None:
        """Refuse what the backend cannot do, at any instance count in the spec."""

    @staticmethod
    @abstractmethod
    def capabilities(cluster: ClusterSpec) -> Capabilities: ...

    @staticmethod
    @abstractmethod
    def candidate_resources(
        spec: Spec, training: TrainParams, counts: Sequence[int]
    ) -> list[Resources]:
        """What the backend could run on, at each of the counts that it can provide."""

    @classmethod
    def candidates_for(
        cls, spec: Spec, training: TrainParams, counts: Sequence[int], dataset: Dataset
    ) -> list[Resources]:
        """As `candidate_resources`, with what the backend would choose for this Dataset."""
        return cls.candidate_resources(spec, training, counts)

    @property
    def shard_formats(self) -> tuple[ShardFormat, ...] | None:
        """Those that the job reads. None while that depends on a Dataset not yet seen."""
        return self.capabilities(self.cluster).shard_formats

    def fit(self, dataset: Dataset, training: TrainParams) -> None:  # noqa: B027
        """Make the choices that depend on the Dataset, and refuse what cannot train on it."""

    @abstractmethod
    def accept(self, dataset: Dataset) -> Dataset:
        """The Dataset, or a copy of it that the instances can read."""

    def inexact_metrics(self, training: TrainParams) -> list[str]:
        """The metrics that are averaged over instances instead of computed on all rows."""
        return []

    @abstractmethod
    def dry_run(self, job_spec: JobSpec) -> DryRun: ...

    def stage(self, job_spec: JobSpec) -> None:  # noqa: B027
        """Upload whatever the instances cannot read where it is."""

    @abstractmethod
    def submit(self, folder: Path, record: RunRecord) -> None:
        """Raises Refused only if it is certain that nothing has started."""


class JobMonitor(ABC):
    """Works in any process, from the run's folder and record alone."""

    billed = False
    poll_seconds: tuple[float, float]  # the shortest and longest wait between polls
    queue_seconds: float | None = None  # how long a run may wait for machines

    def __init__(self, folder: Path, record: RunRecord) -> None:
        self._folder, self._record, self._directory = folder, record, RunDirectory(folder)

    @abstractmethod
    def status(self) -> Status:
        """Once the run has ended, this also collects its results into the folder."""

    def stored_status(self) -> Status | None:
        """The status, if it is known without the network."""
        return self.status()

    def adopt(self) -> None:  # noqa: B027
        """Start the job if the process that was submitting it died first."""

    @abstractmethod
    def logs(self) -> list[str]:
        """Every line so far, prefixed with its rank. Later calls only add to the end."""

    @abstractmethod
    def stop(self, reason: str) -> None:
        """Request a stop, unless the job has ended. `status` tells when it has happened."""
