"""The peak memory of the worst worker, from the shape of the work alone.

Our worker's constants are fitted by `experiments/advisor_check.py fitting`. Those of AWS's
built-in algorithm come from a few runs of its container's code, and are rougher.
"""

import math
from collections.abc import Callable, Sequence

from ..errors import Refused
from ..text import count, size
from .estimate import Estimate
from .workload import Fleet, Workload

_MIB = 2**20
_HISTOGRAM_BYTES = 16  # for each bin: sums of gradients and of hessians, as doubles
_SMALL_TREE = 16  # histograms; almost any data grows this many
_MARGIN = 1.15


def peak_memory(work: Workload, fleet: Fleet, histograms: float | None = None) -> Estimate:
    """`histograms` are those of the largest tree, which only a probe can tell."""
    model = _of_the_builtin if fleet.is_builtin else _of_our_worker
    most: float = work.most_histograms
    fewest, likely = min(most, _SMALL_TREE), min(most, math.pow(work.rows * work.factor, 0.55))
    if histograms is not None:
        fewest, likely, most = histograms, histograms, min(most, 1.5 * histograms)
    low, value, high = (model(work, fleet, n) for n in (fewest, likely, min(most, 8 * likely)))
    return Estimate(value, low / _MARGIN, high * _MARGIN)


def _of_our_worker(work: Workload, fleet: Fleet, histograms: float) -> float:
    rows, held_out = work.rows_each(fleet.instances), work.validation_rows_each(fleet.instances)
    return 150 * _MIB + rows * work.features * 2 + histograms * work.bins * 32 + held_out


def _of_the_builtin(work: Workload, fleet: Fleet, histograms: float) -> float:
    rows, held_out = work.rows_each(fleet.instances), work.validation_rows_each(fleet.instances)
    for_each_cell = 22 if work.method == "approx" else 16
    # Measured as 0.25 MiB a column, with 32 histograms of 256 bins and their siblings.
    trees = 2 * histograms * work.bins * _HISTOGRAM_BYTES
    return 250 * _MIB + work.features * (for_each_cell * rows + 8 * held_out) + trees


def fits(need: Estimate, fleet: Fleet) -> bool:
    return fleet.memory_bytes is None or need.value <= fleet.memory_bytes


def check_memory(work: Workload, fleet: Fleet, others: Callable[[], Sequence[Fleet]]) -> list[str]:
    """Refuses only if even the low end of the range is too much. Else gives any warning."""
    need, room = peak_memory(work, fleet), fleet.memory_bytes
    if room is None or need.high <= room:
        return []
    cause = f"each instance needs an estimated {need.shown(size)} of memory, and has {size(room)}"
    if need.low <= room:
        return [f"Memory may run out: {cause}."]

    fitting = [other for other in others() if fits(peak_memory(work, other), other)]
    choices = []
    if more := [f.instances for f in fitting if f.instance_type == fleet.instance_type]:
        choices.append(count(min(more), "instance"))
    if larger := [f for f in fitting if f.instances == fleet.instances]:
        smallest = min(larger, key=lambda f: (f.memory_bytes, f.usd_per_hour))
        choices.append(f"{fleet.instances} x {smallest.instance_type}")
    if fitting and not choices:
        smallest = min(fitting, key=lambda f: f.instances * (f.memory_bytes or 0))
        choices.append(f"{smallest.instances} x {smallest.instance_type}")
    if fleet.is_builtin:
        lighter = "--mode script needs less. "
    else:
        lighter = "" if work.external_memory else "--external-memory needs less. "
    way = f"{' or '.join(choices)} would fit" if choices else "No count of these machines would fit"
    raise Refused(cause, "--instances", f"{way}. {lighter}--ignore-memory starts it anyway.")
