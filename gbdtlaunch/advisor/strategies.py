"""The ways of dividing a job that the advisor compares, and the instance counts that suit each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..backends import capabilities
from ..common.errors import Problem, Refused, refuse
from ..common.text import count
from ..config.spec import ClusterSpec, Distribution, Spec, SweepSpec
from ..data.datasets.manifest import Manifest
from ..jobs.class_parallel import class_parallel_problems
from ..jobs.params import TrainParams, resolve_params
from ..jobs.workload import Workload, workload_of

_MAX_INSTANCES = 32  # unless more are asked for
_LABELS = {"sharded": "by row", "replicated": "replicated", "classes": "by class"}


@dataclass(frozen=True)
class Strategy:
    distribution: Distribution = "sharded"
    experts: int | None = None

    @property
    def label(self) -> str:
        """For a table or a legend."""
        return count(self.experts, "expert") if self.experts else _LABELS[self.distribution]

    @property
    def flags(self) -> str:
        """What `train` needs for it."""
        if self.experts:
            return f"--experts {self.experts}"
        return "" if self.distribution == "sharded" else f"--distribution {self.distribution}"

    @property
    def exchanges_histograms(self) -> bool:
        """If so, the instance count must also divide the number of shards."""
        return self.distribution != "classes" and not self.experts

    def applied_to(self, spec: Spec, params: TrainParams) -> tuple[Spec, TrainParams]:
        """The job as `train` would get it with this strategy's flags."""
        if not self.experts:
            params = replace(params, experts=None, gate=None)
        cluster = spec.cluster.model_copy(update={"distribution": self.distribution})
        return spec.model_copy(update={"cluster": cluster}), params

    def workload(self, manifest: Manifest, params: TrainParams, cluster: ClusterSpec) -> Workload:
        spec, params = self.applied_to(Spec(cluster=cluster), params)
        return workload_of(manifest, params, spec.cluster, [])


def strategies(
    spec: Spec, params: TrainParams, manifest: Manifest
) -> dict[Strategy, Sequence[int]]:
    """The spec's own comes first. If the distribution is left open, all others that would work."""
    requested, classes = spec.sweep and spec.sweep.instances, params.params.get("num_class", 0)
    offered: dict[Strategy, Sequence[int]] = {}
    if spec.cluster.by_class:
        refuse(_class_problems(spec, params, max(requested or [1])))
        return {Strategy("classes"): requested or _useful_counts(classes)}
    if params.experts:
        offered[Strategy(experts=params.experts)] = requested or _useful_counts(params.experts)
    by_row = [n for n in requested or manifest.instance_counts if _can_divide_rows(spec, n)]
    offered[Strategy(spec.cluster.distribution)] = [
        n for n in by_row if requested or n <= _MAX_INSTANCES
    ]
    if "distribution" not in spec.cluster.model_fields_set and not _class_problems(spec, params, 2):
        by_class = requested or _useful_counts(classes)
        offered[Strategy("classes")] = [n for n in by_class if 1 < n <= classes]
    return {strategy: counts for strategy, counts in offered.items() if counts}


def _class_problems(spec: Spec, params: TrainParams, instances: int) -> list[Problem]:
    # Advice passes over any other option that the backend would refuse.
    unsupported = capabilities(spec.cluster).problems(ClusterSpec(distribution="classes"))
    return [*unsupported, *class_parallel_problems(params.params, instances)]


def _useful_counts(parts: int) -> list[int]:
    """The fewest instances for each load of the busiest: of 10 classes, 6 do no better than 5."""
    fewest = {math.ceil(parts / load) for load in range(1, parts + 1)}
    return sorted(instances for instances in fewest if instances <= _MAX_INSTANCES)


def _can_divide_rows(spec: Spec, instances: int) -> bool:
    model = spec.model.model_copy(update={"experts": None, "gate": None})
    try:
        sweep = SweepSpec(instances=(instances,))
        resolve_params(spec.model_copy(update={"model": model, "sweep": sweep}))
    except Refused:
        return False
    return True
