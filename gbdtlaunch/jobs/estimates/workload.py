"""The inputs of time and memory estimates: the workload, and the resources that run it."""

from typing import Any

from pydantic import model_validator

from ...config.spec import Distribution, Gate
from ...store.records import Frozen
from ...store.released.workloads import with_distribution

BIN_BYTES = 16  # a histogram's sums of gradients and of hessians for one bin, as doubles
SAMPLE_BYTES = 8 * 2**20  # the size of the sample from which the workers agree on bins
_TREE_BYTES, _NODE_BYTES = 700, 34  # in UBJSON


class Resources(Frozen):
    """A number of instances of one type. Amounts are per instance."""

    platform: str  # runs on the same platform calibrate each other
    instances: int
    threads: int
    cores: float  # the cores that one worker gets; below 1 if workers share cores
    memory_bytes: int | None
    startup_seconds: float  # from submitting the job until a worker's process starts
    gbit: float | None = None  # the link speed; None on loopback
    instance_type: str | None = None
    usd_per_hour: float | None = None
    max_seconds: int | None = None  # the runtime limit that a plan would set
    shared_cores: bool = False
    is_here: bool = True  # the workers run on the machine that runs the probe
    is_builtin: bool = False  # AWS's algorithm trains, not our worker
    is_cached: bool = False  # the workers find the Dataset in their cache, and load it faster


class TreeGrowth(Frozen):
    """The settings besides depth and leaves that decide how large trees grow."""

    min_child_rows: float = 1  # the rows whose hessians add up to `min_child_weight`
    subsample: float = 1
    distinct_rows: int | None = None  # the most rows that the bins can tell apart
    cached_histograms: int = 2**16
    leaf_outputs: int = 1  # above 1 with `multi_output_tree`
    early_stopping_rounds: int | None = None
    is_sampled: bool = False  # each tree sees only some of the rows or columns


class Workload(Frozen):
    """The size and shape of a training, which is all that estimates need to know of it."""

    key: str  # equal for workloads that can share a probe
    rows: int  # training rows, before the scale factor
    validation_rows: int
    validation_shards: int
    features: int
    bins: int  # of all features together
    widest_bins: int  # of the feature that has the most
    missing_share: float
    outputs: int  # classes, quantiles or targets
    targets: int = 1
    trees: int  # per round
    depth: int
    max_leaves: int
    method: str
    rounds: int
    factor: int
    distribution: Distribution
    has_inexact_metrics: bool
    external_memory: bool
    growth: TreeGrowth = TreeGrowth()
    experts: int = 0
    gate: Gate | None = None
    sparse: bool = False
    members: int = 1  # the models that are boosted side by side, to be averaged
    refit_rounds: int = 0  # of a second training, on the validation rows too

    @model_validator(mode="before")
    @classmethod
    def _read_released(cls, stored: dict[str, Any]) -> dict[str, Any]:
        return with_distribution(stored)

    @property
    def stages(self) -> list["Workload"]:
        """The trainings that follow each other in the job, each as a plain one."""
        if not self.refit_rounds:
            return [self]
        first = self.model_copy(update={"refit_rounds": 0})
        whole = {"rows": self.rows + self.validation_rows, "rounds": self.refit_rounds}
        return [first, first.model_copy(update=whole | {"validation_rows": 0})]

    @property
    def row_cells(self) -> float:
        """The cells that a row takes up: all of them, or those that a sparse row stores."""
        return max(1, self.features * (1 - self.missing_share)) if self.sparse else self.features

    def is_same_job(self, other: "Workload") -> bool:
        """Compare everything but `growth`, which older records lack."""
        return self.model_copy(update={"growth": other.growth}) == other

    def splits(self, histograms: float) -> float:
        """A tree's splits. Its last level needs no histograms, so a full tree has twice as many."""
        return histograms * (1 + histograms / (1 << (self.depth - 1)))

    def tree_bytes(self, histograms: float) -> float:
        """The size of one saved tree."""
        return _TREE_BYTES + _NODE_BYTES * (1 + 2 * self.splits(histograms))

    def summary_bytes(self, instances: int) -> float:
        """The bytes that workers with different rows exchange to agree on bins."""
        if self.sparse:  # they merge XGBoost's sketches, and count each feature's cells
            sketches = min(instances * self.bins, self.rows * self.row_cells)
            return BIN_BYTES * (sketches + instances * self.features)
        sampled = min(self.rows, max(SAMPLE_BYTES / 4 / self.features, 4096), 2**16)
        return self.features * (4 * sampled + instances * 8 * self.widest_bins)

    @property
    def most_histograms(self) -> int:
        """The most histograms in a tree: the root's, and one per split above the last level."""
        return min(1 << (self.depth - 1), self.max_leaves or self.rows, max(1, self.rows // 2))
