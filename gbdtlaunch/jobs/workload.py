"""The inputs of time and memory estimates: the workload, and the resources that run it."""

import hashlib
import json
import math

from ..config.spec import ClusterSpec
from ..data.datasets.manifest import Manifest
from ..runtime.job import is_sampled
from ..runtime.objectives.objective import objective_of
from ..store.records import Frozen
from .params import TrainParams

_DEEPEST = 24  # stands for no limit on depth


class Resources(Frozen):
    """Some instances of one kind. Amounts are for each of them."""

    platform: str  # runs on the same platform calibrate each other
    instances: int
    threads: int
    cores: float  # whole cores' worth of processor
    memory_bytes: int | None
    startup_seconds: float  # until a worker's process is started
    gbit: float | None = None  # None on loopback
    instance_type: str | None = None
    usd_per_hour: float | None = None
    max_seconds: int | None = None  # the runtime limit that a plan would set
    shared_cores: bool = False
    is_here: bool = True  # on the machine that runs the probe
    is_builtin: bool = False  # AWS's algorithm trains, not our worker


class TreeGrowth(Frozen):
    """What, besides depth and leaves, sets the memory that trees take. Defaults are XGBoost's."""

    min_child_rows: float = 1  # the rows whose hessians add up to `min_child_weight`
    subsample: float = 1
    distinct_rows: int | None = None  # that the bins can tell apart, at most
    cached_histograms: int = 2**16
    leaf_outputs: int = 1  # above 1 with `multi_output_tree`
    early_stopping_rounds: int | None = None
    is_sampled: bool = False  # rows or columns


class Workload(Frozen):
    key: str  # equal for workloads that can share a probe
    rows: int  # without copies
    validation_rows: int
    validation_shards: int
    features: int
    bins: int  # of all features together
    widest_bins: int  # of the feature that has the most
    missing_share: float
    outputs: int  # classes, or quantiles
    trees: int  # in a round
    depth: int
    max_leaves: int
    method: str
    rounds: int
    factor: int
    replicated: bool
    has_inexact_metrics: bool
    external_memory: bool
    growth: TreeGrowth = TreeGrowth()
    by_class: bool = False
    experts: int = 0
    gate: str | None = None
    sparse: bool = False

    @property
    def row_cells(self) -> float:
        """The cells that a row takes up: all of them, or those that a sparse row stores."""
        return max(1, self.features * (1 - self.missing_share)) if self.sparse else self.features

    def is_same_job(self, other: "Workload") -> bool:
        """`growth` is left out, since earlier records lack it."""
        return self.model_copy(update={"growth": other.growth}) == other

    def experts_each(self, instances: int) -> int:
        """The experts that the busiest worker trains."""
        return math.ceil(self.experts / instances)

    def rows_each(self, instances: int) -> float:
        if self.experts:
            return self.rows * self.factor * self.experts_each(instances) / self.experts
        return self.rows * self.factor / (1 if self.replicated or self.by_class else instances)

    def validation_rows_each(self, instances: int) -> float:
        if self.experts:
            share = self.experts_each(instances) / self.experts if self.gate == "learned" else 1
            return self.validation_rows * share
        whole = self.replicated or self.has_inexact_metrics or self.validation_shards % instances
        return self.validation_rows / (1 if whole or self.by_class else instances)

    def outputs_each(self, instances: int) -> int:
        """The outputs whose trees the busiest worker grows."""
        return math.ceil(self.outputs / instances) if self.by_class else self.outputs

    def splits(self, histograms: float) -> float:
        """Splits on the last level need no histogram, so a full tree has twice as many splits."""
        return histograms * (1 + histograms / (1 << (self.depth - 1)))

    @property
    def most_histograms(self) -> int:
        """For one tree: the root's, and one for each split that has children to split."""
        return min(1 << (self.depth - 1), self.max_leaves or self.rows, max(1, self.rows // 2))


def bins_of(manifest: Manifest, max_bin: int) -> list[int]:
    """The number of bins of each feature; in no order for a sparse table."""
    if manifest.sparsity:
        tally = manifest.sparsity.distinct.items()
        return [n for values, features in tally for n in [max(1, min(values, max_bin))] * features]
    pairs = zip(manifest.encoding.category_counts, manifest.distinct, strict=True)
    return [categories or max(1, min(values, max_bin)) for categories, values in pairs]


def workload_of(
    manifest: Manifest, training: TrainParams, cluster: ClusterSpec, inexact: list[str]
) -> Workload:
    params, rows = training.params, sum(shard.rows for shard in manifest.train)
    bins = bins_of(manifest, params.get("max_bin", 256))
    quantiles = params.get("quantile_alpha")
    outputs = params.get("num_class") or (len(quantiles) if isinstance(quantiles, list) else 1)
    missing = sum(shard.missing for shard in manifest.train)
    if manifest.sparsity:
        missing = rows * len(bins) - manifest.sparsity.cells
    identity = [manifest.id, params, bool(cluster.external_memory)]
    return Workload(
        key=hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:16],
        rows=rows,
        validation_rows=sum(shard.rows for shard in manifest.validation),
        validation_shards=len(manifest.validation),
        features=len(bins),
        bins=sum(bins),
        widest_bins=max(bins),
        missing_share=missing / (rows * len(bins)),
        outputs=outputs,
        trees=outputs * params.get("num_parallel_tree", 1),
        depth=min(params.get("max_depth", 6) or _DEEPEST, _DEEPEST),
        max_leaves=params.get("max_leaves", 0),
        method=params["tree_method"],
        rounds=training.rounds,
        factor=cluster.factor,
        replicated=cluster.distribution == "replicated",
        has_inexact_metrics=bool(inexact),
        external_memory=bool(cluster.external_memory),
        growth=_growth_of(training, outputs, _distinct_rows(rows, bins, missing > 0)),
        by_class=cluster.by_class,
        experts=training.experts or 0,
        gate=training.gate,
        sparse=manifest.encoding.is_sparse,
    )


def _growth_of(training: TrainParams, outputs: int, distinct_rows: int | None) -> TreeGrowth:
    params = training.params
    leaf_outputs = outputs if params.get("multi_strategy") == "multi_output_tree" else 1
    hessian = objective_of(params).usual_hessian(params)
    return TreeGrowth(
        min_child_rows=params.get("min_child_weight", 1) / hessian,
        subsample=params.get("subsample", 1),
        distinct_rows=distinct_rows,
        cached_histograms=params.get("max_cached_hist_node", TreeGrowth().cached_histograms),
        leaf_outputs=leaf_outputs,
        early_stopping_rounds=training.early_stopping_rounds,
        is_sampled=is_sampled(params),
    )


def _distinct_rows(rows: int, bins: list[int], has_missing: bool) -> int | None:
    """The most rows that the bins can tell apart, or None if they could tell all apart."""
    combinations = 1
    for count in bins:
        combinations *= count + has_missing  # a missing value acts as one more bin
        if combinations >= rows:
            return None
    return combinations
