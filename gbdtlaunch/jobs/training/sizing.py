"""Works out a training's Workload from its Dataset and its hyperparameters."""

import hashlib
import json

from ...config.preset import Shape
from ...config.spec import ClusterSpec
from ...data.datasets.manifest import Manifest
from ...runtime.job import is_sampled
from ...runtime.objectives.objective import objective_of
from ..estimates.workload import TreeGrowth, Workload
from .params import TrainParams, tree_sums

_DEEPEST = 24  # stands for no limit on depth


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
    outputs = objective_of(params).output_count(params)
    members = [params | member.params for member in training.members] or [params]
    missing = manifest.missing_cells
    identity = [manifest.id, params, bool(cluster.external_memory)]
    identity += map(vars, training.members)
    identity += training.functions.checksums.values()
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
        targets=len(manifest.labels),
        trees=outputs * params.get("num_parallel_tree", 1),
        depth=min(max(each.get("max_depth", 6) or _DEEPEST for each in members), _DEEPEST),
        max_leaves=params.get("max_leaves", 0),
        method=params["tree_method"],
        rounds=training.rounds,
        factor=cluster.factor,
        distribution=training.strategy.distribution,
        has_inexact_metrics=bool(inexact or training.functions.metric),
        external_memory=bool(cluster.external_memory),
        growth=_growth_of(training, outputs, _distinct_rows(rows, bins, missing > 0)),
        sparse=manifest.encoding.is_sparse,
        members=len(members),
        refit_rounds=training.rounds if training.refit else 0,  # at most
        **training.strategy.model_options(),
    )


def shape_of(
    fitted: TrainParams, manifest: Manifest, rounds: int | None, stops_early: bool
) -> Shape:
    """What the preset and a search's portfolio are chosen by."""
    sums = tree_sums(fitted, manifest)
    return Shape(
        rows=sum(shard.rows for shard in manifest.shards),
        features=manifest.encoding.feature_count,
        categories=tuple(filter(None, manifest.encoding.category_counts)),
        classes=len(manifest.label.classes or []),
        hessian_ratio=sums.hessian_ratio if sums else 1,
        params=fitted.params,
        rounds=rounds,
        stops_early=stops_early,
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
