"""The strategies that the advisor compares, and the instance counts that suit each."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..backends import capabilities
from ..common.errors import Problem, Refused, refuse
from ..config.spec import ClusterSpec, ModelSpec, Spec, SweepSpec
from ..data.datasets.manifest import Manifest
from ..jobs.estimates.workload import Workload
from ..jobs.strategies import DISTRIBUTIONS, Strategy
from ..jobs.training.params import TrainParams, resolve_params
from ..jobs.training.sizing import workload_of

_MAX_INSTANCES = 32  # unless more are asked for


def strategies(
    spec: Spec, params: TrainParams, manifest: Manifest
) -> dict[Strategy, Sequence[int]]:
    """The spec's own strategy, and after it the alternatives that its options leave open."""
    requested = spec.sweep and spec.sweep.instances

    def counts(strategy: Strategy) -> Sequence[int]:
        parts = strategy.parts(params.params)
        useful = _useful_counts(parts) if parts else manifest.instance_counts
        return requested or [n for n in useful if n <= _MAX_INSTANCES]

    offered: dict[Strategy, Sequence[int]] = {}
    if params.strategy.changes_model:
        offered[params.strategy] = counts(params.strategy)
    plain = DISTRIBUTIONS[spec.cluster.distribution]
    if plain.exchanges_histograms:
        offered[plain] = [n for n in counts(plain) if _can_divide_rows(spec, params, n)]
    else:
        refuse(_problems(plain, spec, params, max(requested or [1])))
        offered[plain] = counts(plain)
    if "distribution" not in spec.cluster.model_fields_set:
        for other in alternatives(params.params):
            offered[other] = [
                n for n in counts(other) if n > 1 and not _problems(other, spec, params, n)
            ]
    return {strategy: suitable for strategy, suitable in offered.items() if suitable}


def alternatives(params: dict[str, Any]) -> list[Strategy]:
    """The strategies that could train with these hyperparameters in place of dividing the rows."""
    return [
        s for s in DISTRIBUTIONS.values() if s.is_alternative and not any(s.problems(params, 2))
    ]


def with_strategy(strategy: Strategy, spec: Spec, params: TrainParams) -> tuple[Spec, TrainParams]:
    """The job as `train` would get it with the strategy's flags."""
    cluster = spec.cluster.model_copy(update={"distribution": strategy.distribution})
    return spec.model_copy(update={"cluster": cluster}), replace(params, strategy=strategy)


def workload_with(
    strategy: Strategy, manifest: Manifest, params: TrainParams, cluster: ClusterSpec
) -> Workload:
    return workload_of(manifest, replace(params, strategy=strategy), cluster, [])


def strategy_keys(strategy: Strategy | None) -> dict[str, Any]:
    """The keys that name a strategy in `advise --json`."""
    return {
        "distribution": strategy and strategy.distribution,
        "experts": strategy and strategy.model_options().get("experts"),
    }


def _problems(strategy: Strategy, spec: Spec, params: TrainParams, instances: int) -> list[Problem]:
    # Advice passes over any other option that the backend would refuse.
    alone = ClusterSpec(distribution=strategy.distribution)
    unsupported = capabilities(spec.cluster).problems(alone)
    return [*unsupported, *strategy.problems(params.params, instances)]


def _useful_counts(parts: int) -> list[int]:
    """Skip counts that leave the busiest worker as many parts: for 10, 6 do no better than 5."""
    return sorted({math.ceil(parts / load) for load in range(1, parts + 1)})


def _can_divide_rows(spec: Spec, params: TrainParams, instances: int) -> bool:
    own_options = params.strategy.model_options()
    model = spec.model.model_copy(
        update={name: ModelSpec.model_fields[name].default for name in own_options}
    )
    try:
        sweep = SweepSpec(instances=(instances,))
        resolve_params(spec.model_copy(update={"model": model, "sweep": sweep}))
    except Refused:
        return False
    return True
