"""The interface of a strategy: one way to divide a training among instances."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from ...common.errors import Problem
from ...config.spec import Distribution, Spec
from ...data.datasets.manifest import Manifest
from ...runtime.job import Channel, Job
from ..estimates.workload import Workload


@dataclass(frozen=True)
class Share:
    """What the busiest worker holds in memory."""

    rows: float
    validation_rows: float
    boosters: int = 1


@dataclass(frozen=True)
class RoundCosts:
    """What one boosting round takes on one core, as the advisor's probe measured it."""

    seconds_per_row: float
    seconds_per_histogram: float
    histograms: float  # built by the mean tree


@dataclass(frozen=True)
class Traffic:
    """The bytes that each worker puts into all-reduces over a whole job."""

    loading_bytes: float
    training_bytes: float
    allreduces: float  # the number of calls during training
    model_bytes: float = 0  # the final model's size, if saving it gathers it from the workers


@dataclass(frozen=True)
class Strategy(ABC):
    """Everything that depends on how a training is divided, for planning, status and advice.

    A subclass sets the first four attributes and defines `label`, `share` and `traffic`. The
    other members have defaults. Those of the estimates describe one ordinary booster.
    """

    distribution: ClassVar[Distribution]  # the value of --distribution that selects it
    trainer: ClassVar[str]  # its key in runtime/training/registry.py
    reads_all_rows: ClassVar[bool]  # else the shards are divided among the workers
    exchanges_histograms: ClassVar[bool]  # the workers grow each tree together

    changes_model: ClassVar[bool] = False  # even on one instance, compared with plain XGBoost
    is_alternative: ClassVar[bool] = False  # the advisor proposes it without being asked
    supports_search: ClassVar[bool] = False
    has_exact_training_metrics: ClassVar[bool] = False  # else auc is a mean over the workers
    memory_remedy: ClassVar[str] = ""  # advice, if more instances would not lower the memory

    @property
    @abstractmethod
    def label(self) -> str:
        """A short name for a table or a legend."""

    @property
    def flags(self) -> str:
        """The command-line options that select this strategy."""
        return f"--distribution {self.distribution}"

    @property
    def has_own_trainer(self) -> bool:
        """Whether it trains in a way that one ordinary XGBoost booster cannot."""
        return self.trainer != "rows"

    def model_options(self) -> dict[str, Any]:
        """This strategy's own options, which a saved config, a Workload and a Job all keep."""
        return {}

    # Refusals

    def option_problems(self, spec: Spec) -> Iterator[Problem]:
        """Conflicts with the job's other options."""
        yield from ()

    def problems(self, params: dict[str, Any], instances: int) -> Iterator[Problem]:
        """Hyperparameters and instance counts that this strategy cannot train with.

        Planning asks twice: before the table is read, when `params` may lack `objective` and
        `num_class`, and again afterwards.
        """
        yield from ()

    def data_problems(self, params: dict[str, Any], manifest: Manifest) -> Iterator[Problem]:
        """Reasons why this strategy cannot train on a Dataset."""
        yield from ()

    def resize_problems(self) -> Iterator[Problem]:
        """Reasons why a run cannot resume on another number of instances."""
        yield from ()

    # Assignment

    @property
    def models(self) -> int:
        """The number of separate boosters among which the rows are divided."""
        return 1

    def parts(self, params: dict[str, Any]) -> int | None:
        """The number of indivisible parts of the work, or None if it divides at any count."""
        return None

    def row_copies(self, instances: int) -> int:
        """How many times training counts each row, before any scale factor."""
        return 1

    def shard_divisors(self, counts: tuple[int, ...], shards_are_set: bool) -> tuple[int, ...]:
        """Which of the instance counts must divide the number of shards.

        Workers that read all rows take any number of shards. If neither the user nor an existing
        Dataset has set that number, it is still chosen to suit the counts.
        """
        takes_any = self.reads_all_rows and not self.exchanges_histograms
        return (1,) if takes_any and shards_are_set else counts

    def instance_counts(self, manifest: Manifest, planned: int) -> list[int]:
        """The instance counts to consider when the planned one is short of memory."""
        return manifest.instance_counts

    def trained_rows(self, train: Channel) -> int:
        """The training rows that all the workers together keep."""
        return sum(map(train.rows_of, range(len(train.assignment))))

    def has_planned_rows(self, job: Job, reported: list[int]) -> bool:
        """Whether the row counts that the workers reported, by rank, are those of the plan."""
        folds = job.fold_jobs()
        return reported == [sum(f.train.rows_of(r) for f in folds) for r in range(job.instances)]

    # Estimates

    @abstractmethod
    def share(self, work: Workload, instances: int) -> Share: ...

    @abstractmethod
    def traffic(self, work: Workload, instances: int, histograms: float) -> Traffic:
        """`histograms` is the number that the mean tree builds."""

    def working_bytes(self, work: Workload, instances: int) -> float:
        """A worker's memory besides features and trees: labels, gradients and predictions."""
        share = self.share(work, instances)
        rows, held_out = share.rows, share.validation_rows
        by_row = 33 + 4 * work.targets
        return (
            by_row * (rows + held_out)
            + 17 * rows * work.outputs
            + 8 * held_out * (work.outputs - 1)
        )

    def round_seconds(self, work: Workload, instances: int, costs: RoundCosts) -> float:
        """The busiest worker's time for a round. A validation row counts as half a training row."""
        share = self.share(work, instances)
        rows = share.rows + share.validation_rows / 2
        return costs.seconds_per_row * rows + costs.seconds_per_histogram * costs.histograms

    def loading_rows(self, work: Workload, instances: int) -> float:
        """The busiest worker's time to load its data, as a number of rows parsed and binned."""
        share = self.share(work, instances)
        return share.rows + share.validation_rows

    @property
    def calibration_key(self) -> str:
        """Finished runs correct each other's estimates if their strategies have the same key."""
        return self.trainer

    # What a plan shows

    def facts(self, work: Workload, instances: int) -> dict[str, str]:
        return {}

    def notices(self) -> Iterator[str]:
        yield from ()
