"""The ways to divide a training among instances, and which of them a job's options select."""

from ...common.errors import Refused
from ...config.spec import Distribution, Gate, Spec
from ..estimates.workload import Workload
from .base import Strategy
from .classes import Classes
from .experts import Experts
from .replicated import Replicated
from .rows import Rows
from .trials import Trials

__all__ = ["DISTRIBUTIONS", "Strategy", "requested_strategy", "strategy_for", "strategy_of"]

# The strategies that --distribution selects.
DISTRIBUTIONS: dict[Distribution, Strategy] = {
    strategy.distribution: strategy for strategy in (Rows(), Replicated(), Classes())
}


def strategy_for(
    distribution: Distribution, experts: int | None = None, gate: Gate | None = None
) -> Strategy:
    return Experts(experts, gate or "learned") if experts else DISTRIBUTIONS[distribution]


def requested_strategy(spec: Spec) -> Strategy:
    if spec.model.gate and not spec.model.experts:
        raise Refused("--gate requires --experts", f"--gate {spec.model.gate}", "Add --experts K.")
    strategy = strategy_for(spec.cluster.distribution, spec.model.experts, spec.model.gate)
    return Trials() if spec.tune and isinstance(strategy, Replicated) else strategy


def strategy_of(work: Workload) -> Strategy:
    """The strategy of a planned or stored job."""
    return strategy_for(work.distribution, work.experts, work.gate)
