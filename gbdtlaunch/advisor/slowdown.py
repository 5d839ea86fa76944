"""Warns when dividing the rows is slower than one machine, and another strategy would be faster."""

from ..common import text
from ..jobs.estimates.memory import fits, peak_memory
from ..jobs.strategies import Strategy, strategy_of
from ..runs.plan import Plan
from .cost_model import forecast
from .probe import stored_probe, typical_probe
from .strategies import alternatives

_NOTICEABLE_SECONDS = 5


def slowdown_notice(plan: Plan) -> str | None:
    work, resources = plan.record.workload, plan.record.resources
    if strategy_of(work).reads_all_rows or resources.instances == 1 or resources.shared_cores:
        return None
    notices = (_comparison(plan, other) for other in alternatives(plan.params))
    return next(filter(None, notices), None)


def _comparison(plan: Plan, other: Strategy) -> str | None:
    """Planning must not wait for a probe. Without a stored one, assume a typical machine."""
    work, resources = plan.record.workload, plan.record.resources
    probed = stored_probe(work) or typical_probe(work, resources)
    changed = work.model_copy(update={"distribution": other.distribution})
    count = min(resources.instances, other.parts(plan.params) or resources.instances)
    several = resources.model_copy(update={"instances": count, "is_builtin": False})
    planned = forecast(work, probed, resources).total
    alone = forecast(work, probed, resources.model_copy(update={"instances": 1})).total
    better = forecast(changed, probed, several).total
    is_clear = better < alone < planned and planned - better > _NOTICEABLE_SECONDS
    if not is_clear or not fits(peak_memory(changed, several), several):
        return None
    flags = [other.flags]
    if count < resources.instances:
        flags.append(f"--instances {count}")
    if resources.is_builtin:
        flags.append("--mode script")
    return (
        f"Dividing the rows among {resources.instances} instances is estimated to be slower than "
        f"one: about {text.span(planned)} against {text.span(alone)}, as they exchange histograms. "
        f"With {' '.join(flags)} it would take about {text.span(better)}. "
        "`gbdtlaunch advise` compares them more closely."
    )
